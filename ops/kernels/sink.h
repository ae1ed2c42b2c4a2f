#pragma once

// Where the values of a forward row op go: into y, or through the quantiser, with all that is given besides.

#include "ops/kernels/scales.h"
#include "ops/kernels/source.h"

namespace octile::ops {

/// The largest magnitude among those of a window's values that lie inside the tensor, as a scalar.
Tile amax_of(const Source& source, const Source::Values& values);

class Quantiser {
public:
  /// Declares its tensors, and takes the next two scalars.
  Quantiser(const Arguments& arguments, const Rows& rows);

  bool present() const { return q_.present(); }
  bool transposes() const { return q_t_.present(); }

  /// What the windows must cover.
  Tile height() const;
  int64_t width() const;

  /// `amax` is that of each row or of the tensor, if the window does not hold all that shares a scale.
  void write(const Window& window, const Tile& y, const Tile& amax) const;

  /// Padding a matrix of blocks' scales can take many times the windows that the tensor has. This is all that they do.
  bool pads_blocks() const;
  void write_block_padding(const Window& window) const;

  /// The scales that belong to no window: those of rows that are too wide for one, and the tensor's.
  void write_row_scales(const Window& rows, const Tile& amax) const;
  void write_single_scale(const Tile& amax) const;

  /// For the transposed copy with Granularity::row, where `amax` is that of each of a window's columns.
  void write_transposed(const Window& window, const Tile& y, const Tile& amax) const;
  void write_column_scales(const Tile& column, const Tile& amax) const;

private:
  Quantized quantized(const Tile& y, const Tile& amax) const;
  void store_transposed(const Window& window, const Tile& codes) const;

  Description d_;
  Tile rows_;
  View q_, q_t_, static_scale_;
  Scales scales_, scales_t_;
  Tile amax_floor_, fp8_max_;
};

/// The outputs that need no quantiser. Any may be absent.
struct Sink {
  View residual_out, y, rstd, mean, amax;

  void write_residual(const Source::Loaded& loaded) const;
  void write_statistics(const Window& rows, const Statistics& statistics) const;
  void write(const Source& source, const Source::Values& values) const;
};

} // namespace octile::ops
