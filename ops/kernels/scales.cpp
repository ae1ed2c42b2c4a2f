#include "ops/kernels/scales.h"

namespace octile::ops {
namespace {

using enum ScaleLayout;

constexpr int exponent_shift = 23;

Operand times(const Operand& count, int64_t factor) {
  return count.kind == Operand::Kind::integer ? Operand(count.integer * factor) : Operand(count * factor);
}

Operand rounded_up(const Operand& count, int64_t multiple) { return times(groups_of(count, multiple), multiple); }

Tile index_of(const Tile& position, int64_t per_scale) {
  return per_scale == 0 ? zeros({}, i64) : position / per_scale;
}

} // namespace

Operand groups_of(const Operand& count, int64_t size) {
  if (size == 1) return count;
  return count.kind == Operand::Kind::integer ? Operand(ceil_div(count.integer, size))
                                              : Operand(ceil_div(count, Operand(size)));
}

Scales::Scales(const Arguments& arguments, std::string_view name, bool written, const Operand& height,
               const Operand& width)
    : layout_(arguments.description().scale_layout) {
  const Description d = arguments.description();
  if (d.granularity == Granularity::group || d.granularity == Granularity::block) columns_per_scale_ = d.group_size;
  if (d.granularity == Granularity::group || d.granularity == Granularity::row) rows_per_scale_ = 1;
  if (d.granularity == Granularity::block) rows_per_scale_ = d.group_size;
  if (rows_per_scale_ > 0) rows_ = groups_of(height, rows_per_scale_);
  if (columns_per_scale_ > 0) groups_ = groups_of(width, columns_per_scale_);

  std::vector<Operand> shape{rounded_up(rows_, row_multiple()), groups_};
  if (layout_ == ue8m0_packed) shape = {shape[0], groups_of(groups_, 4), 4};
  if (layout_ == mx_swizzled) shape = {groups_of(rows_, 128), 4, 32, groups_of(groups_, 4), 4};
  view_ = written ? arguments.output(name, shape) : arguments.input(name, shape);
}

int64_t Scales::row_multiple() const {
  if (layout_ == mx_swizzled) return 128;
  return layout_ == column_major_tma || layout_ == ue8m0_packed ? 4 : 1;
}

int64_t Scales::group_multiple() const { return layout_ == ue8m0_packed || layout_ == mx_swizzled ? 4 : 1; }

Operand Scales::height_with_padding() const {
  return present() && row_multiple() > 1 ? times(rounded_up(rows_, row_multiple()), rows_per_scale_) : 0;
}

Operand Scales::width_with_padding() const {
  return present() && group_multiple() > 1 ? times(rounded_up(groups_, 4), columns_per_scale_) : 0;
}

std::pair<View, Shape> Scales::window(const Tile& row, const Tile& column, const Shape& shape) const {
  const Tile r = index_of(row, rows_per_scale_);
  const Tile c = index_of(column, columns_per_scale_);
  std::vector<Operand> offsets{r, c};
  Shape extents = shape;
  if (group_multiple() > 1) {
    offsets = {r, c >> 2, shape[1] >= 4 ? Operand(0) : c & 3};
    extents = {shape[0], ceil_div(shape[1], 4), std::min<int64_t>(shape[1], 4)};
  }
  if (layout_ == mx_swizzled) {
    offsets = {r >> 7, (r >> 5) & 3, r & 31, offsets[1], offsets[2]};
    extents = {ceil_div(shape[0], 128), std::clamp<int64_t>(shape[0] / 32, 1, 4), std::min<int64_t>(shape[0], 32),
               extents[1], extents[2]};
  }
  return {view_.window(offsets, extents), extents};
}

void Scales::store(const Tile& row, const Tile& column, const Tile& scales, bool ends_rows) const {
  Shape shape = scales.shape();
  // A scale is positive, or a NaN of either sign.
  Tile values = holds_exponents() ? (bitcast(scales, i32) >> exponent_shift) & 0xff : scales;
  const auto inside = [](const Operand& count, const Tile& first, int64_t length) {
    return iota(length) < cast(clamp(count - first, 0, length), i32);
  };
  if (row_multiple() > 1)
    values = select(reshape(inside(rows_, index_of(row, rows_per_scale_), shape[0]), {-1, 1}), values, 0);
  if (group_multiple() > 1) {
    values = select(inside(groups_, index_of(column, columns_per_scale_), shape[1]), values, 0);
    if (ends_rows) shape[1] = ceil_div(shape[1], 4) * 4;
    values = resize(values, shape);
  }
  const auto [view, extents] = window(row, column, shape);
  octile::store(view, reshape(values, extents));
}

void Scales::store_single(const Tile& scale) const {
  const Tile origin = zeros({}, i64);
  store(origin, origin, broadcast(scale, {row_multiple(), 1}), true);
}

Tile Scales::load(const Tile& row, int64_t rows, const Tile& column, int64_t columns) const {
  const Shape shape{rows_per_scale_ == 0 ? 1 : ceil_div(rows, rows_per_scale_),
                    columns_per_scale_ == 0 ? 1 : ceil_div(columns, columns_per_scale_)};
  const Tile stored = reshape(octile::load(window(row, column, shape).first), shape);
  if (!holds_exponents()) return stored;
  // 2^-127 is subnormal, and 255 stands for NaN: both have the top bit of the mantissa set.
  const Tile exponent = cast(stored, i32) & 0xff;
  return bitcast((exponent << exponent_shift) | select((exponent == 0) | (exponent == 0xff), full({}, 1 << 22, i32), 0),
                 f32);
}

} // namespace octile::ops
