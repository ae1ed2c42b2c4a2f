#include <bit>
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
  const int64_t width = x.shape().back();
  const Tile total = centre == Centre::yes ? sum(x, -1, Keep::dims) : Tile();
  const Tile middle = total.present() ? total / width : Tile();
  const Tile h = middle.present() ? x - middle : x;
  const Tile rstd = rsqrt(padded_mean_square(h, options));
  // What the division rounded away would shift a row whose mean is large. Putting it back costs nothing an element.
  const bool rounded = middle.present() && !std::has_single_bit(static_cast<uint64_t>(width));
  Tile y = rounded ? fma(h, rstd, fma(middle, width, -total) * (1 / static_cast<double>(width)) * rstd) : h * rstd;
  if (weight.present()) y = y * weight;
  if (options.bias.present()) y = y + options.bias;
  return {.values = y, .mean = middle, .rstd = rstd};
}

} // namespace octile::codegen
