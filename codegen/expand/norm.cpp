#include <cmath>

#include "codegen/expand/expansions.h"

namespace octile::codegen {
namespace {

/// mean(h^2) + eps. Under the square root the last bit does not matter, and a product is much quicker than a division.
Tile padded_mean_square(const Tile& h, const NormOptions& options) {
  const auto width = static_cast<double>(h.shape().back());
  if (!options.fast_math) return fma(sum(h * h, -1, Keep::dims), 1 / width, *options.eps);
  const Tile share = cast(h * (1 / std::sqrt(width)), f16);
  return cast(sum(share * share, -1, Keep::dims), f32) + *options.eps;
}

} // namespace

Normalized expand_norm(const Tile& x, Centre centre, const Tile& weight, const NormOptions& options) {
  // A true division keeps the mean of a constant row exact, so that the row is centred to zero.
  const Tile middle = centre == Centre::yes ? sum(x, -1, Keep::dims) / x.shape().back() : Tile();
  const Tile h = middle.present() ? x - middle : x;
  const Tile rstd = rsqrt(padded_mean_square(h, options));
  Tile y = h * rstd;
  if (weight.present()) y = y * weight;
  if (options.bias.present()) y = y + options.bias;
  return {.values = y, .mean = middle, .rstd = rstd};
}

} // namespace octile::codegen
