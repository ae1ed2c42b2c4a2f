// Takes the place of the kernel half in liboctile_runtime.

#include "ops/library.h"

namespace octile::ops {

RecipeSource library_source(std::string_view /*op*/) { return {}; }

} // namespace octile::ops
