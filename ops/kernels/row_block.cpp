#include "ops/kernels/row_block.h"

#include <string>

namespace octile::ops {

Rows::Rows(Builder& k, int leading_axes) {
  for (int axis = 0; axis < leading_axes; ++axis)
    axes_.push_back(k.dim(leading_axes == 1 ? "rows" : "axis" + std::to_string(axis)));
}

std::vector<Operand> Rows::shape(int64_t width) const {
  std::vector<Operand> extents(axes_.begin(), axes_.end());
  extents.emplace_back(width);
  return extents;
}

Tile Rows::count() const {
  Tile product = axes_[0];
  for (size_t axis = 1; axis < axes_.size(); ++axis) product = product * axes_[axis];
  return product;
}

void Rows::require_count(Builder& k, int64_t min, int64_t max) const {
  if (min > 1) k.require(!k.at_most(axes_[0], min - 1), "the call has too few rows for this schedule");
  if (max < INT64_MAX) k.require(k.at_most(axes_[0], max), "the call has too many rows for this schedule");
}

RowBlock::RowBlock(const Rows& rows, const Tile& block, int64_t rows_per_block) : size_(rows_per_block) {
  const std::vector<Dim>& axes = rows.axes();
  Tile row = block * size_;
  if (axes.size() > 1 && size_ > 1) row = row + iota(size_);
  // A row past the last lands beyond the first axis, where views mask it.
  for (size_t axis = axes.size() - 1; axis > 0; --axis) {
    indices_.emplace(indices_.begin(), row % axes[axis]);
    row = row / axes[axis];
  }
  indices_.emplace(indices_.begin(), row);
}

View RowBlock::of(const View& tensor) const {
  if (!tensor.present()) return tensor;
  return size_ > 1 && indices_.size() == 1 ? tensor.slice(0, indices_[0], size_) : tensor.at(indices_);
}

} // namespace octile::ops
