#pragma once

// The forward pass's mathematics, whatever the schedule. Each row keeps an origin m, the sum of exp(score - m), and the
// values weighted likewise. When a score lies far above m, m moves up to it, and the other two shrink to match. That is
// rare after the first tile, so most turns skip the shrinking.

#include "codegen/expand/attention/enlargement.h"
#include "codegen/expand/attention/scores.h"

namespace octile::codegen::attention {

/// Rows of attention over some keys, before their division.
struct Weighted {
  Tile values; ///< [rows, Dv]
  Tile top;    ///< [rows, 1]: the origin, in natural units.
  Tile total;  ///< [rows, 1]
};

class RunningSoftmax {
public:
  /// A score at the origin weighs 2^`lift`.
  RunningSoftmax(const Scoring& scoring, const Rows& rows, double lift = 0);
  virtual ~RunningSoftmax() = default;

  /// Takes a tile of scores, and gives their 16-bit weights. The caller adds the weighted values to `values`.
  Tile weigh(const Tile& scores);

  /// A quicker way, for a caller that has the registers to keep a tile's scores beside its weights. After the first
  /// tile it does not look for the largest score. It keeps the origin, and starts again only if a weight is too large.
  virtual Tile weigh_first(const Tile& scores);
  virtual Tile weigh_later(const Tile& scores);

  /// That caller also leaves room for FP8 (fp8_softmax.h). It has each tile's weights totalled, sets `values` to the
  /// weighted values plus `addend`, and ends with `all_values`.
  virtual Pending start_total(const Tile& /*weights*/) const { return {}; }
  virtual void await_total(const Pending& /*total*/) {}
  virtual Tile addend() const { return values; }
  virtual Tile all_values() const { return values; }

  Weighted result() const;

  Var values;

protected:
  Tile least_origin() const;
  Tile slope_at(const Tile& origin) const;
  void set_origin(const Tile& origin);

  /// Gives what `values` are to shrink by.
  Tile move_origin(const Tile& moves, const Tile& top);
  Tile exponentials_of(const Tile& scores) const { return exp2(fma(scores, slope_, offset_)); }

  Tile unit_;
  Tile rate_, exact_rate_; ///< From a score to a power of two.
  Var origin_;

  /// A product leaves each lane runs of this many neighbours. The sum is kept by lane, so lanes meet only at the end.
  int64_t run_;
  Var totals_;

private:
  struct Weights {
    Tile rounded;
    Tile sums; ///< Like totals_.
  };

  Weights weights_of(const Tile& scores) const;

  DType dtype_;
  double lift_;
  Enlargement enlargement_; ///< Of the rounded weights, and so of `values`.
  Var slope_, offset_;
};

/// `out` in f32, and `lse` in base e.
struct Attended {
  Tile out, lse;
};

/// `sink`, and `factor` for the values, may be absent. With no values, `out` is what would multiply them.
Attended normalise(const Weighted& weighted, const Tile& sink, const Tile& factor);

/// The rows' sinks, if there are any.
Tile sinks_of(const Rows& rows);

/// What dequantises a key head's values, if anything does.
Tile value_scale(const Sequence& sequence, const Tile& key_head);

void write_lse(const Rows& rows, const Tile& lse);

/// Writes out or its codes and scales, and lse if that is there.
void write_results(const Rows& rows, const Attended& attended, StoreRows store_rows = store_through_shared);

} // namespace octile::codegen::attention
