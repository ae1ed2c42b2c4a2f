#include "codegen/expand/attention/head_sums.h"

#include "codegen/expand/attention/gradients.h"
#include "codegen/expand/attention/query_walk.h"

namespace octile::codegen::attention {
namespace {

/// A transposed sum has 8 queries in each of its rows of dq_sum. Those rows too go by query, to stay in the head's
/// part.
Tile exchanged(const Tile& sums, int64_t outer) {
  return reshape(transpose(reshape(sums, {outer, -1, 128}), {1, 0, 2}), {-1, 128});
}

} // namespace

void HeadSums::each(const Sequence& sequence, const Tiles& tiles, const std::function<void(HeadSums&)>& body) {
  const bool is_only = sequence.p.most_keys <= tiles.keys;
  const auto take = [&](Tile first) {
    HeadSums sums(sequence, tiles, first, is_only);
    body(sums);
  };
  if (is_only)
    take(cast(0, i64));
  else
    for_range(0, cast(clamp(sequence.key_room, 1, longest_sequence), i32), tiles.keys, take);
}

HeadSums::HeadSums(const Sequence& sequence, const Tiles& tiles, const Tile& first, bool is_only)
    : first_key(first), is_only_(is_only), run_{cast(0, i64), sequence.queries} {
  if (is_only) return;
  const auto whole_tiles = [&](const Tile& queries, int64_t up) {
    return cast(cast(clamp(queries, 0, sequence.queries) + up, i32) / tiles.queries * tiles.queries, i64);
  };
  const Tile all = whole_tiles(sequence.queries, tiles.queries - 1);
  const auto begin_at = [&](const Tile& key) {
    return select(key < sequence.keys, whole_tiles(queries_of(sequence, key, tiles.keys).begin, 0), all);
  };
  const auto end_at = [&](const Tile& key) {
    return maximum(whole_tiles(queries_of(sequence, key, tiles.keys).end, tiles.queries - 1),
                   begin_at(key + tiles.keys));
  };
  run_ = {select(first == 0, 0, begin_at(first)), end_at(first)};
  met_before_ = cast(select(first == 0, 0, end_at(first - tiles.keys)), i32);
  meet_again_ = cast(begin_at(first + tiles.keys), i32);
}

View HeadSums::view_of(const Rows& rows) const { return dq_sum_of(place_of ? place_of(rows) : rows); }

Tile HeadSums::so_far(const Rows& rows) const {
  if (is_only_) return {};
  const int64_t depth = rows.sequence.p.depth();
  const View view = view_of(rows);
  Var sums = zeros({rows.count * depth / 128, 128});
  when(cast(rows.queries.begin, i32) < met_before_, [&] { sums = load(view); });
  return turned ? from_lane_order(exchanged(sums, rows.count / 8), depth) : from_lane_order(sums, rows.count);
}

void HeadSums::pass_on(const Rows& rows, const Tile& dq, StoreRows store_rows) const {
  const Problem& p = rows.sequence.p;
  const auto finish = [&] { store_rows(rows.of(p.dq, p.depth()), (turned ? transpose(dq) : dq) * p.scale()); };
  if (is_only_) return finish();
  when(cast(rows.queries.begin, i32) < meet_again_, finish,
       [&] { store(view_of(rows), turned ? exchanged(to_lane_order(dq), p.depth() / 16) : to_lane_order(dq)); });
}

} // namespace octile::codegen::attention
