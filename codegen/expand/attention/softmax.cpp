#include "codegen/expand/attention/softmax.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/expand/expansions.h"

namespace octile::codegen::attention {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// How far, in powers of two, a weight may pass 1 before `weigh` moves its row's origin. That leaves room in f16.
constexpr double headroom = 8;

/// What to subtract from a row whose largest element is `top`. A row of -inf alone must not become NaN.
Tile origin_of(const Tile& top) { return select(top == -infinity, 0, top); }

} // namespace

// The origin starts at the least number that can be scaled, and so is never infinite. Only -inf hides a score.
RunningSoftmax::RunningSoftmax(const Scoring& scoring, const Rows& rows, double lift)
    : values(zeros({rows.count, rows.sequence.p.value_depth()})), unit_(scoring.unit),
      rate_(unit_ * std::numbers::log2e), exact_rate_(bitcast(bitcast(rate_, i32) & 0x7f800000, f32)),
      origin_(full({rows.count, 1}, least_origin(), f32)),
      run_(rows.sequence.p.target->vendor == Vendor::nvidia ? 2 : 1), totals_(zeros({rows.count, run_ == 2 ? 4 : 16})),
      dtype_(rows.sequence.p.dtype()), lift_(lift),
      enlargement_(rows.sequence.p, static_cast<float>(std::exp2(15 - headroom))), slope_(origin_), offset_(origin_) {}

// The largest float over the rate, if that is a power of two above 1. It spares a division.
Tile RunningSoftmax::least_origin() const {
  const Tile excess = maximum(bitcast(exact_rate_, i32) - 0x3f800000, 0);
  return -bitcast(0x7f7fffff - excess, f32);
}

// A weight costs one fma and one exp2, as exp2(score * rate - origin * rate). The rounding of origin * rate then stays
// in the exponent, and would overflow f16 once it passed 2^28. Long before that, from 2^22, the scores' own rounding
// has made the rate's digits meaningless, so it is cut to a power of two, and the product is exact.
Tile RunningSoftmax::slope_at(const Tile& origin) const {
  return select(abs(origin) * rate_ > 0x1p22, exact_rate_, rate_);
}

void RunningSoftmax::set_origin(const Tile& origin) {
  origin_ = origin;
  slope_ = slope_at(origin);
  offset_ = lift_ > 0 ? lift_ - (origin * slope_) : -(origin * slope_);
}

Tile RunningSoftmax::move_origin(const Tile& moves, const Tile& top) {
  const Tile before = origin_;
  set_origin(select(moves, top, before));
  const Tile shrink = exp2((before - origin_) * slope_);
  totals_ *= shrink;
  return shrink;
}

RunningSoftmax::Weights RunningSoftmax::weights_of(const Tile& scores) const {
  const Tile weights = exponentials_of(scores);
  const Shape kept = totals_.shape();
  const Tile runs = sum(reshape(weights, {kept[0], -1, kept[1], run_}));
  return {cast(enlargement_.up(weights), dtype_), sum(runs, 1)};
}

Tile RunningSoftmax::weigh(const Tile& scores) {
  const Tile top = max(scores, 1, Keep::dims);
  const Tile moves = !((top - origin_) * rate_ <= headroom);
  const Tile shrink = move_origin(moves, top);
  values = select(moves, values * shrink, values);
  const Weights weights = weights_of(scores);
  totals_ += weights.sums;
  return weights.rounded;
}

Tile RunningSoftmax::weigh_first(const Tile& scores) {
  set_origin(maximum(max(scores, 1, Keep::dims), origin_));
  const Weights weights = weights_of(scores);
  totals_ = weights.sums;
  return weights.rounded;
}

Tile RunningSoftmax::weigh_later(const Tile& scores) {
  const Weights hoped = weights_of(scores);
  Var rounded = hoped.rounded;
  Var sums = hoped.sums;
  const Tile too_large = !(hoped.sums <= 0x1p15);
  when_any(too_large, [&] {
    values *= move_origin(max(too_large, 1, Keep::dims), maximum(max(scores, 1, Keep::dims), origin_));
    const Weights weights = weights_of(scores);
    rounded = weights.rounded;
    sums = weights.sums;
  });
  totals_ += sums;
  return rounded;
}

Weighted RunningSoftmax::result() const {
  const Tile total = sum(totals_, 1, Keep::dims);
  const Tile top = lift_ > 0 ? fma(origin_, unit_, -lift_ * std::numbers::ln2) : origin_ * unit_;
  return {enlargement_.down(values), select(total == 0, -infinity, top), total};
}

Attended normalise(const Weighted& weighted, const Tile& sink, const Tile& factor) {
  Tile top = weighted.top;
  Tile total = weighted.total;
  Tile share = factor.present() ? factor : cast(1, f32);
  if (sink.present()) {
    top = maximum(top, sink);
    const Tile shrink = exp(weighted.top - origin_of(top));
    total = fma(total, shrink, exp(sink - origin_of(top)));
    share = share * shrink;
  }
  share = select(total == 0, 0, share / total);
  return {weighted.values.present() ? weighted.values * share : share, top + log(total)};
}

Tile sinks_of(const Rows& rows) {
  const View& sinks = rows.sequence.p.sinks;
  if (!sinks.present()) return {};
  return rows.head.rank() == 0 ? load(sinks[rows.head]) : expand_dims(load(sinks[rows.head]), 1);
}

Tile value_scale(const Sequence& sequence, const Tile& key_head) {
  const View& scales = sequence.p.v_scale;
  return scales.present() ? load(scales.at(sequence.broadcast_index(scales, key_head))) : Tile();
}

void write_lse(const Rows& rows, const Tile& lse) {
  const Problem& p = rows.sequence.p;
  if (p.lse.present()) copy_out_as(rows.lse(), p.lse_base == LseBase::two ? lse * std::numbers::log2e : lse);
}

void write_results(const Rows& rows, const Attended& attended, StoreRows store_rows) {
  const Problem& p = rows.sequence.p;
  const int64_t depth = attended.out.shape()[1];
  if (attended.lse.present()) write_lse(rows, attended.lse);
  if (p.out.present()) store_rows(rows.of(p.out, depth), attended.out);
  if (!p.out_q.present()) return;

  const auto [codes, scales] = expand_quantize(attended.out, {.format = p.out_q.dtype(),
                                                              .group_size = depth,
                                                              .amax_floor = p.amax_floor,
                                                              .fp8_max = p.fp8_max,
                                                              .scale_rounding = p.scale_rounding,
                                                              .scale_apply = p.scale_apply,
                                                              .overflow = p.overflow});
  copy_out_as(rows.of(p.out_scale), scales);
  store_rows(rows.of(p.out_q, depth), codes);
}

} // namespace octile::codegen::attention
