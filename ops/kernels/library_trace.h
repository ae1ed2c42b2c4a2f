#pragma once

#include <string_view>

#include "octile/program.h"

namespace octile::ops {

/// The kernel that serves this call of the op of this name.
Program trace_library_op(std::string_view op, const Target& target, const Call& call);

} // namespace octile::ops
