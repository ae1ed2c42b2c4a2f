#pragma once

// What the named ops mean, written in the public tile language: whatever the library can do, a user can do.

#include "octile/target.h"
#include "octile/tile.h"

namespace octile::codegen {

/// `weight` and `bias` may be absent. With `centred` it is a layer norm.
Tile expand_norm(const Tile& x, const Tile& eps, const Tile& weight, const Tile& bias, bool centred);

Quantized expand_quantize(const Tile& x, DType format, int64_t group_size, const Target& target);

} // namespace octile::codegen
