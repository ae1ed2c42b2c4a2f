#pragma once

#include "octile/op_table.h"
#include "octile/program.h"

namespace octile::ops {

/// The kernel that `request` would launch on `target`, to read or to compile with no device. The tensors' addresses
/// count for their alignment and identity, and are never followed. Throws UsageError for a wrong argument, and for
/// empty input, which has no kernel.
OCTILE_API Program trace(const Request& request, const Target& target);

} // namespace octile::ops
