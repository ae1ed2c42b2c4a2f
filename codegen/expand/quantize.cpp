#include <algorithm>

#include "codegen/expand/expansions.h"
#include "octile/tensor.h"

namespace octile::codegen {
namespace {

constexpr float default_amax_floor = 1e-10F;
constexpr float smallest_normal = 0x1p-126F;
constexpr int32_t mantissa_bits = 0x007fffff;
constexpr int32_t infinity_bits = 0x7f800000;

/// The values before their cast, and the scales.
struct Scaled {
  Tile values;
  Tile scales;
};

/// The bits of the least power of two that is no smaller in magnitude. `scale` is neither subnormal nor NaN.
Tile pow2_bits(const Tile& scale) { return (bitcast(scale, i32) + mantissa_bits) & ~mantissa_bits; }

Scaled apply(const Tile& x, const Tile& scale, const QuantizeOptions& options) {
  return {.values = options.scale_apply == ScaleApply::divide ? x / scale : x * (1 / scale), .scales = scale};
}

Scaled by_given_scale(const Tile& x, const QuantizeOptions& options) {
  const Tile& scale = options.scale;
  if (options.scale_rounding == ScaleRounding::none) return apply(x, scale, options);
  const Tile subnormal = abs(scale) < smallest_normal;
  const Tile rounded = bitcast(pow2_bits(select(subnormal, scale * 0x1p24F, scale)), f32);
  return apply(x, select(is_nan(scale), scale, select(subnormal, rounded * 0x1p-24F, rounded)), options);
}

Scaled by_amax(const Tile& x, const Tile& largest, const QuantizeOptions& options) {
  const Tile floored = maximum(largest, options.amax_floor.value_or(default_amax_floor));
  const Tile scale = maximum(floored / options.fp8_max.value_or(fp8_max(options.format)), smallest_normal);
  if (options.scale_rounding == ScaleRounding::none) return apply(x, scale, options);

  // Negating the exponent gives twice the reciprocal, which is normal for every finite scale, and zero for infinity.
  // The reciprocal is exact, so the product is also the quotient.
  const Tile bits = pow2_bits(scale);
  const Tile nan = is_nan(scale);
  const Tile reciprocal = select(nan, scale, bitcast(infinity_bits - bits, f32) * 0.5F);
  return {.values = x * reciprocal, .scales = select(nan, scale, bitcast(bits, f32))};
}

/// How a tile is cut into groups. For [5, 300] in groups of 2 by 128:
///
///     padded [6, 384]     split [3, 2, 3, 128]     counts [3, 3]     within {3, 1}
struct Groups {
  Shape padded;
  Shape split;
  Shape counts;
  std::vector<int> within; ///< The axes of `split` that run inside a group, the columns' first.
};

Groups cut_into_groups(const Shape& shape, const QuantizeOptions& options) {
  Shape sizes{options.group_size};
  if (options.group_rows > 1) sizes.insert(sizes.begin(), options.group_rows);
  const size_t leading = shape.size() - sizes.size();

  Groups groups{.padded = shape, .split = shape, .counts = shape, .within = {}};
  groups.split.resize(leading);
  if (shape.size() + sizes.size() > max_rank) {
    int64_t count = 1;
    for (const int64_t extent : groups.split) count *= extent;
    groups.split = {count};
  }
  for (size_t axis = leading; axis < shape.size(); ++axis) {
    const int64_t size = std::min(sizes[axis - leading], shape[axis]);
    const int64_t count = ceil_div(shape[axis], size);
    groups.counts[axis] = count;
    groups.padded[axis] = count * size;
    if (count > 1) groups.split.push_back(count);
    groups.within.insert(groups.within.begin(), static_cast<int>(groups.split.size()));
    groups.split.push_back(size);
  }
  return groups;
}

Scaled by_groups(const Tile& x, const QuantizeOptions& options) {
  const Groups groups = cut_into_groups(x.shape(), options);
  const Tile split = reshape(resize(x, groups.padded, 0), groups.split);
  Tile largest = split;
  for (const int axis : groups.within) largest = amax(largest, axis, Keep::dims);
  const auto [values, scales] = by_amax(split, largest, options);
  return {.values = resize(reshape(values, groups.padded), x.shape()), .scales = reshape(scales, groups.counts)};
}

} // namespace

Quantized expand_quantize(const Tile& x, const QuantizeOptions& options) {
  const auto [values, scales] = options.scale.present()  ? by_given_scale(x, options)
                                : options.amax.present() ? by_amax(x, options.amax, options)
                                                         : by_groups(x, options);
  return {.codes = cast(values, options.format, options.overflow), .scales = scales};
}

} // namespace octile::codegen
