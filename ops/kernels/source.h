#pragma once

// The values of a forward row op, before they are stored or quantised:
//
//     h = x + residual       n = (h - mean) * rstd       z = n * (weight + weight_offset) + bias       y = gate(z)
//
// or h itself, or silu(x) * x_second_half. They are the same bits however the rows are cut into windows.

#include "ops/calls.h"
#include "ops/kernels/window.h"

namespace octile::ops {

/// Any block can hold a row of this width. On a chip with clusters, a cluster holds as many times more as it has
/// blocks.
inline constexpr int64_t widest_row_of_a_block = 16384;

/// The columns that a loop over a row of this width takes at a time. A sum's order depends on it from 256 chunks on, so
/// it depends on nothing else.
int64_t chunk_width(const Target& target, int64_t width);

/// For each row of a window, as a column. The RMS norm has no mean, and no `total` from which that was rounded.
struct Statistics {
  Tile mean, rstd, total;
};

struct Source {
  Description d;
  int64_t width = 0;
  int64_t chunk = 0;
  View x, second_half, residual, weight, bias;
  Tile eps, weight_offset;

  /// What is read from memory. Loads cannot pass stores, so a kernel reads all that it can before it writes.
  struct Loaded {
    Window window;
    Tile h, weight, bias;
  };

  struct Values {
    Window window;
    Tile h, y;
    Statistics statistics;
  };

  bool is_norm() const { return d.formula == Formula::rms_norm || d.formula == Formula::layer_norm; }

  void prefetch(const Window& window) const;
  Loaded read(const Window& window, bool with_weights = true) const;

  /// A norm needs `known` unless the window has whole rows.
  Values compute(Loaded loaded, const Statistics& known = {}) const;

  /// Reads whole rows, as many or as wide as they may be, for their statistics alone.
  Statistics measure(const Window& rows) const;

private:
  void read_weights(Loaded& loaded) const;
  Normalized normalized(const Tile& h) const;
  Statistics measure_in_chunks(const Window& row) const;
};

/// How many rows of this width a block takes at a time, when it has to go through `rows` of them.
int64_t rows_at_a_time(int64_t rows, int64_t width);

} // namespace octile::ops
