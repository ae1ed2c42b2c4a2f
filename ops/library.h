#pragma once

// Where the library's two halves meet. The host half (ops/host) checks arguments and builds a Call; the kernel half
// (ops/kernels) is reached only when a call misses the memory cache.

#include <string_view>

#include "octile/dispatcher.h"

namespace octile::ops {

/// The compiler for the op of this name. In liboctile_runtime it is empty.
RecipeSource library_source(std::string_view op);

} // namespace octile::ops
