#pragma once

#include <vector>

#include "octile/op_signature.h"
#include "octile/program.h"

namespace octile::ops {

/// The kernels that `request` would launch on `target`, in order, to read or to compile with no device. Most calls have
/// one. The tensors' addresses count for their alignment and identity, and are never followed. Throws UsageError for a
/// wrong argument, and if every output is empty, since there is then no kernel.
OCTILE_API std::vector<Program> trace(const Request& request, const Target& target);

/// The same for a signature's example.
OCTILE_API std::vector<Program> trace(const Signature& signature, const Target& target);

} // namespace octile::ops
