#pragma once

#include <vector>

#include "octile/kernel.h"

namespace octile::ops {

/// The rows of a row op, numbered through the leading axes that its tensors share.
class Rows {
public:
  Rows(Builder& k, int leading_axes);

  /// The shape of a tensor with `width` elements a row.
  std::vector<Operand> shape(const Operand& width) const;

  /// M. A tensor must have been declared before it is used as an extent.
  Tile count() const;

  const std::vector<Dim>& axes() const { return axes_; }

private:
  std::vector<Dim> axes_;
};

/// The part of the row tensors that a block holds at one time, as a tile of rank 2. It may reach past their ends.
class Window {
public:
  /// Whole rows. Rows of no columns are given one, which lies outside.
  Window(const Rows& all, const Tile& row, int64_t rows, const Operand& width);

  /// The same rows, and `columns` columns from `column`.
  Window part(const Tile& column, int64_t columns) const;

  /// Other rows, `offset` further on.
  Window moved(const Operand& offset, int64_t rows) const;

  const Tile& row() const { return row_; }
  int64_t rows() const { return rows_; }
  Tile column() const { return is_whole() ? zeros({}, i64) : column_; }
  int64_t columns() const { return columns_; }
  Tile rows_inside() const { return clamp(all_->count() - row_, 0, rows_); }
  bool is_whole() const { return !column_.present(); }

  /// Of a row tensor, of a vector with an element for each column, and of one with an element for each row.
  View of(const View& tensor) const;
  View columns_of(const View& vector) const;
  View rows_of(const View& vector) const { return vector.slice(0, row_, rows_); }

  /// Prefetches those of the row tensors that are present.
  void prefetch(std::initializer_list<View> tensors) const;

  /// `values`, with `fill` past the end of each row, or in the rows past the last.
  Tile masked_columns(const Tile& values, float fill = 0) const;
  Tile masked_rows(const Tile& values) const;

private:
  bool gathers() const { return rows_ > 1 && all_->axes().size() > 1; }

  const Rows* all_;
  Tile row_;
  int64_t rows_;
  Operand width_;
  Tile column_;
  int64_t columns_;
};

/// Lays a grid over windows of `rows` x `columns` that cover `height` x `width`, along the rows first.
struct Place {
  Tile row, column;
};
Place place_in_grid(Builder& k, const Operand& height, int64_t rows, const Operand& width, int64_t columns);

} // namespace octile::ops
