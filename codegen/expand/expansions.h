#pragma once

// What the named ops mean, written in the public tile language: whatever the library can do, a user can do.

#include "octile/tile.h"

namespace octile::codegen {

/// All tiles are f32, and `options.eps` is set.
Normalized expand_norm(const Tile& x, Centre centre, const Tile& weight, const NormOptions& options);

/// All tiles are f32, and `options.format` is a format's own name.
Quantized expand_quantize(const Tile& x, const QuantizeOptions& options);

} // namespace octile::codegen
