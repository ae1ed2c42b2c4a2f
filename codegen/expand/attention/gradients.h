#pragma once

// The backward pass's mathematics, whatever the schedule. With p = exp(score - lse), and delta = rowsum(dout * out):
//
//     dv = p^T dout        dscore = p * (dout v^T - delta)        dq = scale * dscore k        dk = scale * dscore^T q

#include "codegen/expand/attention/scores.h"

namespace octile::codegen::attention {

/// What the gradient needs of each query. An empty row has -inf and 0. One past the sequence has 0 for delta.
struct RowTerms {
  Tile shift; ///< -lse, in base 2.
  Tile delta;

  /// From out, dout and lse, as [rows, 1].
  static RowTerms compute(const Rows& rows);

  /// From [rows, Dv], [rows, Dv] and [rows, 1].
  static RowTerms compute(const Problem& p, const Tile& out, const Tile& dout, const Tile& lse);

  /// Where they are kept: 0 is the shift, and 1 is delta.
  static View view(const Rows& rows, int which);
  void write(const Rows& rows) const;

  /// Computes and writes those of all the queries that share a key head, with this many threads.
  static void write_all(const Sequence& sequence, const Tile& key_head, int64_t threads);
};

/// The softmax's weights.
Tile weights_of(const Scoring& scoring, const ScoreTile::Scores& scores, const Tile& shift);

/// What multiplies dout v^T - delta, to give the gradients of the bias and of the scaled product. The slopes go in
/// before that product arrives, and so take no registers beside it.
struct Gains {
  Gains(const ScoreTile::Scores& scores, const Tile& weights);

  Tile bias, products;
};

/// dq_sum holds dq in lane order, and not yet scaled.
View dq_sum_of(const Rows& rows);

} // namespace octile::codegen::attention
