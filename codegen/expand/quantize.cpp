#include <algorithm>

#include "codegen/expand/expansions.h"
#include "octile/tensor.h"

namespace octile::codegen {
namespace {

constexpr float amax_floor = 1e-10F;
constexpr float smallest_scale = 0x1p-126F;

/// The largest magnitude along the last axis, or NaN if there is one.
Tile amax(const Tile& x, const Target& target) {
  if (target.has(Feature::nan_max)) return max(abs(x), -1, Keep::dims);
  // Magnitudes are ordered as their bits are, with NaN above infinity.
  return bitcast(max(bitcast(x, i32) & 0x7fffffff, -1, Keep::dims), f32);
}

} // namespace

Quantized expand_quantize(const Tile& x, DType format, int64_t group_size, const Target& target) {
  const Shape shape = x.shape();
  const int64_t group = std::min(group_size, shape.back());
  Shape per_group = shape;
  per_group.back() = ceil_div(shape.back(), group);
  Shape padded = shape;
  padded.back() = per_group.back() * group;

  const Tile groups = reshape(resize(x, padded, 0), {-1, group});
  const Tile scale = maximum(maximum(amax(groups, target), amax_floor) / fp8_max(format), smallest_scale);
  const Tile scaled = resize(reshape(groups * (1 / scale), padded), shape);
  return {.codes = cast(scaled, format), .scales = reshape(scale, per_group)};
}

} // namespace octile::codegen
