#include "codegen/expand/attention/gradients.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>

#include "codegen/expand/attention/portable.h"
#include "codegen/expand/attention/query_walk.h"

namespace octile::codegen::attention {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// A stage that takes each row once, in tiles of about 4096 elements.
void each_row(Builder& k, const Problem& p, const std::function<void(const Rows&)>& body) {
  const int64_t depth = std::max(p.depth(), p.value_depth());
  const int64_t count = depth <= 64 ? 64 : depth > 128 && p.is_packed() ? 16 : 32;
  k.threads(128);
  if (p.is_packed()) k.occupancy(6); // Left to itself, ptxas would spill to fit more blocks.
  const Tiling tiling = Tiling::of_queries(p, count);
  const auto [head, block, index] = k.grid(p.heads(), tiling.blocks(), p.sequences());
  // Last first, since the launch before left the last in the cache, and the launch after wants the first.
  const Sequence sequence(p, p.sequences() - 1 - index);
  tiling.each(block, sequence.queries, Tiling::Order::first_to_last,
              [&](Tile first) { body(Rows(sequence, head, first, count)); });
}

} // namespace

RowTerms RowTerms::compute(const Rows& rows) {
  const Problem& p = rows.sequence.p;
  const Tile out = load(rows.of(p.out));
  const Tile dout = load(rows.of(p.dout));
  return compute(p, out, dout, expand_dims(load(rows.lse(), infinity), 1));
}

RowTerms RowTerms::compute(const Problem& p, const Tile& out, const Tile& dout, const Tile& lse) {
  const Tile delta = reshape(sum(cast(out, f32) * cast(dout, f32)), lse.shape());
  const Tile lse2 = p.lse_base == LseBase::two ? lse : lse * std::numbers::log2e;
  // Another library may have left anything in an empty row of `out`.
  const Tile empty = abs(lse2) == infinity;
  return {select(empty, -infinity, -lse2), select(empty, 0, delta)};
}

View RowTerms::view(const Rows& rows, int which) {
  return rows.sequence.terms_of(rows.head, which).slice(0, rows.queries.begin, rows.count);
}

void RowTerms::write(const Rows& rows) const {
  copy_out_as(view(rows, 0), shift);
  copy_out_as(view(rows, 1), delta);
}

void RowTerms::write_all(const Sequence& sequence, const Tile& key_head, int64_t threads) {
  const Problem& p = sequence.p;
  const auto count = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(32 * threads / p.value_depth())));
  QueryWalk walk(sequence, key_head, {cast(0, i64), sequence.queries}, std::clamp<int64_t>(count, 16, 128));
  walk.each([](const Rows& rows) { compute(rows).write(rows); });
}

// No weight exceeds 1. With huge scores the rounding of lse alone could make one overflow.
Tile weights_of(const Scoring& scoring, const ScoreTile::Scores& scores, const Tile& shift) {
  const Tile exponent = fma(scores.values, scoring.unit * std::numbers::log2e, shift);
  return exp2(scores.ceiling.present() ? minimum(exponent, scores.ceiling) : minimum(exponent, 0));
}

Gains::Gains(const ScoreTile::Scores& scores, const Tile& weights) : bias(weights) {
  // A user's function may have any slope where it is hidden.
  if (scores.bias_slope.present()) bias = select(weights == 0, 0, weights * scores.bias_slope);
  products = scores.cap_slope.present() ? bias * scores.cap_slope : bias;
}

View dq_sum_of(const Rows& rows) {
  const int64_t across = rows.sequence.p.depth() / 8;
  return rows.sequence.dq_sum_of(rows.head).slice(0, rows.queries.begin / 16 * across, rows.count / 16 * across);
}

void backward_prepare(Builder& k, const Problem& p) {
  each_row(k, p, [](const Rows& rows) {
    RowTerms::compute(rows).write(rows);
    store(dq_sum_of(rows), 0.0);
  });
}

void backward_finish(Builder& k, const Problem& p) {
  each_row(k, p, [&](const Rows& rows) {
    store_through_shared(rows.of(p.dq, p.depth()), from_lane_order(load(dq_sum_of(rows)), rows.count) * p.scale());
  });
}

// A sink is a key whose value is zero, so its gradient is the sum of -weight * delta.
void backward_sinks(Builder& k, const Problem& p) {
  constexpr int64_t count = 1024;
  k.threads(256);
  const auto [head] = k.grid(p.heads());
  const Tile sink = load(p.sinks[head]) * std::numbers::log2e;
  Var sums = zeros({count});
  // The tokens outside any packed sequence are left out, since their dout may hold anything.
  for_range(0, p.batch_size(), 1, [&](Tile batch) {
    const Sequence sequence(p, batch + (p.is_packed() ? 1 : 0));
    for_range(0, sequence.queries, count, [&](Tile first) {
      const Rows rows(sequence, head, first, count);
      const Tile weights = exp2(minimum(sink + load(RowTerms::view(rows, 0), -infinity), 0));
      sums = fma(-weights, load(RowTerms::view(rows, 1)), sums);
    });
  });
  store(p.dsinks[head], sum(sums));
}

} // namespace octile::codegen::attention
