#include "ops/kernels/window.h"

#include <algorithm>
#include <string>

namespace octile::ops {

Rows::Rows(Builder& k, int leading_axes) {
  for (int axis = 0; axis < leading_axes; ++axis)
    axes_.push_back(k.dim(leading_axes == 1 ? "rows" : "axis" + std::to_string(axis)));
}

std::vector<Operand> Rows::shape(const Operand& width) const {
  std::vector<Operand> extents(axes_.begin(), axes_.end());
  extents.push_back(width);
  return extents;
}

Tile Rows::count() const {
  Tile product = axes_[0];
  for (size_t axis = 1; axis < axes_.size(); ++axis) product = product * axes_[axis];
  return product;
}

Window::Window(const Rows& all, const Tile& row, int64_t rows, const Operand& width)
    : all_(&all), row_(row), rows_(rows), width_(width), columns_(std::max<int64_t>(width.integer, 1)) {}

Window Window::part(const Tile& column, int64_t columns) const {
  Window result = *this;
  result.column_ = column;
  result.columns_ = columns;
  return result;
}

Window Window::moved(const Operand& offset, int64_t rows) const {
  Window result = *this;
  result.row_ = row_ + offset;
  result.rows_ = rows;
  return result;
}

View Window::columns_of(const View& vector) const {
  return is_whole() && width_.integer > 0 ? vector : vector.slice(-1, column(), columns_);
}

View Window::of(const View& tensor) const {
  const std::vector<Dim>& axes = all_->axes();
  // A row past the last lands beyond the first axis, where views mask it.
  Tile row = gathers() ? row_ + iota(rows_) : row_;
  std::vector<Operand> indices;
  for (size_t axis = axes.size() - 1; axis > 0; --axis) {
    indices.emplace(indices.begin(), row % axes[axis]);
    row = row / axes[axis];
  }
  indices.emplace(indices.begin(), row);
  if (gathers()) return columns_of(tensor).at(indices);
  const Operand last = indices.back();
  indices.pop_back();
  return columns_of(tensor).at(indices).slice(0, last, rows_);
}

void Window::prefetch(std::initializer_list<View> tensors) const {
  for (const View& tensor : tensors)
    if (tensor.present() && !gathers()) octile::prefetch(of(tensor));
}

Tile Window::masked_columns(const Tile& values, float fill) const {
  if (is_whole() && width_.integer > 0) return values;
  return select(iota(columns_) < cast(clamp(width_ - column(), 0, columns_), i32), values, fill);
}

Tile Window::masked_rows(const Tile& values) const {
  return select(reshape(iota(rows_), {rows_, 1}) < cast(rows_inside(), i32), values, 0);
}

Place place_in_grid(Builder& k, const Operand& height, int64_t rows, const Operand& width, int64_t columns) {
  const Tile across = ceil_div(width, columns);
  const auto [block] = k.grid(ceil_div(height, rows) * across);
  return {.row = block / across * rows, .column = block % across * columns};
}

} // namespace octile::ops
