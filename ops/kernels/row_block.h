#pragma once

#include <vector>

#include "octile/kernel.h"

namespace octile::ops {

/// The rows of a row op, numbered through the leading axes that its tensors share.
class Rows {
public:
  Rows(Builder& k, int leading_axes);

  /// The shape of a tensor with `width` elements a row.
  std::vector<Operand> shape(int64_t width) const;

  /// These need a tensor to have been declared.
  Tile count() const;
  void require_count(Builder& k, int64_t min, int64_t max) const;

  const std::vector<Dim>& axes() const { return axes_; }

private:
  std::vector<Dim> axes_;
};

/// The rows that one block works on.
class RowBlock {
public:
  RowBlock(const Rows& rows, const Tile& block, int64_t rows_per_block);

  /// This block's part of a tensor: [width] for one row, and [rows_per_block, width] for more. Absent stays absent.
  View of(const View& tensor) const;

  /// Whether `of` gathers, as it does for several rows of several leading axes.
  bool gathers() const { return size_ > 1 && indices_.size() > 1; }

private:
  int64_t size_;
  std::vector<Operand> indices_;
};

} // namespace octile::ops
