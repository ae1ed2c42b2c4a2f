#pragma once

#include "ops/kernels/arguments.h"

namespace octile::ops {

/// ceil(count / size). A C++ integer stays one, so that an extent stays static.
Operand groups_of(const Operand& count, int64_t size);

/// A matrix of scales in one of the layouts of ops/calls.h. A tile's rows number a power of two and start at a multiple
/// of that; its columns are 1, 2 or a multiple of 4 and start likewise, or else are all of the row's.
class Scales {
public:
  /// The scales of a matrix of `height` x `width` elements. Absent if the call has no such tensor.
  Scales(const Arguments& arguments, std::string_view name, bool written, const Operand& height, const Operand& width);

  bool present() const { return view_.present(); }

  /// How many of the matrix's rows and columns windows must cover, for all the padding to be written.
  Operand height_with_padding() const;
  Operand width_with_padding() const;

  /// These take the place in the matrix of the elements that the scales belong to. `load` takes their counts too.
  /// With `ends_rows`, the padding after the tile's columns is written with it.
  void store(const Tile& row, const Tile& column, const Tile& scales, bool ends_rows) const;
  Tile load(const Tile& row, int64_t rows, const Tile& column, int64_t columns) const;

  /// For Granularity::tensor and Granularity::static_scale.
  void store_single(const Tile& scale) const;

private:
  bool holds_exponents() const { return layout_ >= ScaleLayout::ue8m0_packed; }
  int64_t row_multiple() const;
  int64_t group_multiple() const;

  /// Where a tile of scales lies, and the shape that it has there.
  std::pair<View, Shape> window(const Tile& row, const Tile& column, const Shape& shape) const;

  ScaleLayout layout_;
  int64_t rows_per_scale_ = 0; ///< 0 if one scale serves them all.
  int64_t columns_per_scale_ = 0;
  Operand rows_ = 1;
  Operand groups_ = 1;
  View view_;
};

} // namespace octile::ops
