#pragma once

// The running softmax for products in FP8, which differs in three ways.
//
// - A product cuts its sum to some 14 bits, which over many keys would shrink the result. So the keys go in runs, and
//   after each the weighted values settle into a sum in f32.
// - Weights have a narrow range. So at the start of a run the origin may come down, as well as go up.
// - At the speed of these products the exponentials would take longest. An e4m3fn code is nearly 8 times its number's
//   logarithm, so a *coarse* weight is just a scaled score, cut to an integer. It errs by 3.1% rather than 2.6%, and
//   the total is that of the codes, from a product with ones. That would not do for lse, so only a call without one is
//   coarse.

#include "codegen/expand/attention/softmax.h"
#include "codegen/expand/attention/tiles.h"

namespace octile::codegen::attention {

/// An FP8 product leaves a thread other columns than the next one needs of it. So FP8 weights come in another order,
/// and the values' keys must too: within each 16 of the last axis, element 8 j + 2 l + e goes to 4 l + 2 j + e.
Tile in_product_order(const Tile& tile);

class Fp8Softmax final : public RunningSoftmax {
public:
  /// With Tiles::held, the settled sum is in registers. `ones` is from ones_for.
  Fp8Softmax(const Scoring& scoring, const Rows& rows, const Tiles& tiles, Shared ones);

  /// Absent unless weights are coarse. One serves all of a block's rows.
  static Shared ones_for(const Problem& p, int64_t keys);

  Tile weigh_first(const Tile& scores) override;
  Tile weigh_later(const Tile& scores) override;
  Pending start_total(const Tile& weights) const override;
  void await_total(const Pending& total) override;
  Tile addend() const override { return select(is_settled_, 0, values); }
  Tile all_values() const override;

private:
  struct Weights {
    Tile codes;
    Tile sums; ///< By lane, like totals_ and the rest. Absent if coarse.
    Tile is_too_large;
    Tile is_low;  ///< In every lane of a row that is to come down, and by chance in others.
    Tile largest; ///< If coarse, a code before its cut. Where that is negative, it may be any negative one.
  };

  bool is_coarse() const { return ones_.present(); }
  Weights rounded(const Tile& weights) const;
  Weights coarse_weights_of(const Tile& scores) const;

  /// The change of score that multiplies a weight by 2^`bits`.
  Tile span_of(const Operand& bits) const;

  /// That leaves the totals below 2^32.
  Tile lowest_origin() const;
  void settle();
  Tile with_settled() const;

  int64_t run_tiles_;
  Shared ones_, settled_;
  Var held_; ///< In the place of settled_.
  Var settled_origin_;
  Var has_settled_; ///< Ever.
  Var is_settled_;  ///< Since the last product, so `values` are spent.
  Var left_;        ///< The tiles until the next run.
};

} // namespace octile::codegen::attention
