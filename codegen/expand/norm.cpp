#include "codegen/expand/expansions.h"

namespace octile::codegen {

Tile expand_norm(const Tile& x, const Tile& eps, const Tile& weight, const Tile& bias, bool centred) {
  // A true division keeps the mean of a constant row exact, so that the row is centred to zero. Under the square root
  // the last bit does not matter, and a product is much quicker.
  const Tile h = centred ? x - mean(x, -1, Keep::dims) : x;
  const double share = 1.0 / static_cast<double>(x.shape().back());
  Tile y = h * rsqrt(fma(sum(h * h, -1, Keep::dims), share, eps));
  if (weight.present()) y = y * weight;
  if (bias.present()) y = y + bias;
  return y;
}

} // namespace octile::codegen
