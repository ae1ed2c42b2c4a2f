#include "codegen/expand/attention/fp8_softmax.h"

#include <cmath>
#include <limits>

namespace octile::codegen::attention {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

constexpr int64_t longest_run = 768;

// The weight of a tile's largest score, as a power of two: when it has pushed the origin up; in the first tile, whose
// largest is more likely to be passed; when it pulls the origin down, at the start of a run; and after that.
constexpr double lift = 7;
constexpr double first_weight = 5;
constexpr double low_weight = -1;
constexpr double restored_weight = 2;

/// 56 is the code of 1. Cutting loses a half on average, and a straight line between powers of two gains 0.46.
constexpr double coarse_code_of(double power) { return 56.04 + (8 * power); }

/// Rows of 16 bytes need no swizzle, so one address serves all of a thread's.
Tile by_lanes(const Tile& product) { return reshape(to_lane_order(product), {-1, 4}); }

/// [rows, any, 4 lanes, a lane's 2 neighbours]
Tile by_pairs(const Tile& product) { return reshape(product, {product.shape()[0], -1, 4, 2}); }

} // namespace

Tile in_product_order(const Tile& tile) {
  return reshape(transpose(reshape(tile, {tile.shape()[0], -1, 2, 4, 2}), {0, 1, 3, 2, 4}), tile.shape());
}

Fp8Softmax::Fp8Softmax(const Scoring& scoring, const Rows& rows, const Tiles& tiles, Shared ones)
    : RunningSoftmax(scoring, rows, lift), run_tiles_(longest_run / tiles.keys), ones_(ones),
      settled_(tiles.held > 0 ? Shared() : Shared(by_lanes(values).shape(), f32)), held_(Tile(values)),
      settled_origin_(origin_), has_settled_(cast(false, boolean)), is_settled_(has_settled_), left_(cast(0, i32)) {}

Shared Fp8Softmax::ones_for(const Problem& p, int64_t keys) {
  return p.v_t.present() && !p.lse.present() ? stored(full({16, keys}, 1, f32), e4m3fn) : Shared();
}

Fp8Softmax::Weights Fp8Softmax::rounded(const Tile& weights) const {
  const Tile fours = sum(reshape(sum(by_pairs(weights)), {weights.shape()[0], -1, 2, 4}), 2);
  const Tile largest = max(fours, 1);
  return {cast(in_product_order(weights), e4m3fn), is_coarse() ? Tile() : sum(fours, 1), !(largest <= fp8_max(e4m3fn)),
          largest < 4 * std::exp2(low_weight)};
}

// As integers, three numbers are compared at once. Negative ones fall out of order, but stay negative. The NaN of an
// fma is positive on NVIDIA's chips, and so the largest. Code 127 is NaN too.
Fp8Softmax::Weights Fp8Softmax::coarse_weights_of(const Tile& scores) const {
  const Tile offset = fma(origin_, rate_ * -8, coarse_code_of(lift));
  const Tile codes = in_product_order(fma(scores, rate_ * 8, offset));
  const int64_t rows = scores.shape()[0];
  const Tile by_lane = reshape(transpose(reshape(codes, {rows, -1, 4, 4}), {0, 2, 1, 3}), {rows, 4, -1});
  const Tile largest = bitcast(max(bitcast(by_lane, i32)), f32);
  return {bitcast(cast(maximum(codes, 0), i8), e4m3fn),
          {},
          !(largest < 127),
          largest < coarse_code_of(low_weight),
          largest};
}

Tile Fp8Softmax::weigh_first(const Tile& scores) {
  set_origin(maximum(max(scores, 1, Keep::dims) + span_of(lift - first_weight), origin_));
  const Weights weights = rounded(exponentials_of(scores));
  if (!is_coarse()) totals_ = weights.sums;
  return weights.codes;
}

// The first tile is a run by itself, since it often holds a key that dominates.
Tile Fp8Softmax::weigh_later(const Tile& scores) {
  const Tile begins_run = left_ == 0;
  left_ = select(begins_run, run_tiles_, left_) - 1;
  const Weights hoped =
      is_coarse() ? coarse_weights_of(scores) : rounded(exp2(fma(scores, rate_, lift - (origin_ * rate_))));
  Var codes = hoped.codes;
  Var sums = is_coarse() ? Tile(totals_) : hoped.sums;
  const Tile is_huge = !(abs(origin_ * rate_) < 0x1p18); // Its offset has too few digits.
  const auto start_again = [&](const Tile& is_off) {
    const Tile top = max(scores, 1, Keep::dims);
    const Tile falls = begins_run & ((origin_ - top) * rate_ > lift - low_weight);
    const Tile lower = maximum(top + span_of(lift - restored_weight), lowest_origin());
    const Tile higher = maximum(select(top <= origin_, top + span_of(1), top), origin_);
    values *= move_origin(falls | max(is_off, 1, Keep::dims), select(falls, lower, higher));
    const Weights weights = rounded(exponentials_of(scores));
    codes = weights.codes;
    if (!is_coarse()) sums = weights.sums;
  };
  when_any(hoped.is_too_large | is_huge | (begins_run & (iota(4) == 0) & hoped.is_low), [&] {
    if (!is_coarse()) return start_again(hoped.is_too_large | is_huge);
    // Where scores vary widely, some row of a warp rises in most tiles. Its largest code says by how much.
    const Tile largest = max(hoped.largest, 1, Keep::dims);
    const Tile is_far = is_huge | !(largest < 0x1p16);
    const Tile rises = !is_far & (largest > coarse_code_of(lift + 0.5));
    values *= move_origin(rises, origin_ + span_of((largest - coarse_code_of(lift)) * 0.125));
    codes = coarse_weights_of(scores).codes;
    when_any(is_far | (begins_run & (largest < coarse_code_of(low_weight))), [&] { start_again(is_far); });
  });
  if (!is_coarse()) totals_ += sums;

  when(begins_run, [&] { settle(); });
  has_settled_ = true;
  is_settled_ = begins_run;
  return codes;
}

Pending Fp8Softmax::start_total(const Tile& weights) const {
  return is_coarse() ? dot_async(weights, transpose(ones_)) : Pending();
}

// Every column is the same. Each of a row's four lanes picks its first, and frees the registers of the others.
void Fp8Softmax::await_total(const Pending& total) {
  if (!is_coarse()) return;
  const Tile is_first = (iota(2) == 0) & (reshape(iota(2), {2, 1, 1}) == 0);
  totals_ = fma(max(max(select(is_first, by_pairs(await(total)), -infinity)), 1), 0.25, totals_);
}

void Fp8Softmax::settle() {
  if (settled_.present())
    when(has_settled_, [&] { store(settled_, by_lanes(with_settled())); }, [&] { store(settled_, by_lanes(values)); });
  else
    held_ = with_settled();
  settled_origin_ = origin_;
}

Tile Fp8Softmax::all_values() const {
  Var all = values;
  when(has_settled_, [&] { all = with_settled(); });
  return all;
}

Tile Fp8Softmax::with_settled() const {
  const Tile earlier = settled_.present() ? from_lane_order(load(settled_), values.shape()[0]) : Tile(held_);
  return fma(earlier, exp2((settled_origin_ - origin_) * slope_at(origin_)), values);
}

Tile Fp8Softmax::span_of(const Operand& bits) const {
  const Tile root = rsqrt(rate_); // It spares a division.
  return bits * root * root;
}

Tile Fp8Softmax::lowest_origin() const {
  const Tile room = maximum(32 - log2(maximum(max(totals_, 1, Keep::dims), 1)), 0);
  return maximum(origin_ - span_of(room), least_origin());
}

} // namespace octile::codegen::attention
