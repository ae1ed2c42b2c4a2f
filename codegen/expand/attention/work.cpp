#include "codegen/expand/attention/work.h"

#include <algorithm>

namespace octile::codegen::attention {
namespace {

/// The sorted tiles fill about this many rounds.
constexpr int sorted_rounds = 3;

/// Items are counted in 32 bits. This factor makes the host refuse 2^30 or more, as a grid that overflows.
constexpr int64_t overflowing = int64_t{1} << 33;

} // namespace

Work::Work(Builder& k, const Problem& p, const Tiles& sizes, const Tiling& tiling, const Tile& heads, Load load)
    : p_(p), sizes_(sizes), tiling_(tiling), load_(load), heads_(heads) {
  const Tile& tiles = tiling.blocks();
  k.occupancy(sizes.occupancy);
  if (p.is_packed()) {
    const auto [tile, head, index] = k.grid(tiles, heads, p.sequences());
    only_ = {tile, natural(head), natural(index), {}};
    return;
  }
  processors_ = k.processors();
  const Tile items = tiles * heads * p.sequences() * overflowing / overflowing;
  block_ = k.grid(minimum(items, processors_ * sizes.occupancy))[0];
}

Work::Item Work::item_of(const Tile& head, const Tile& tile, const Tile& block) const {
  const Tile index = head / cast(heads_, i32);
  return {natural(tile), natural(head - (index * cast(heads_, i32))), natural(index), block};
}

Work::Item Work::first(const Item& later) const {
  if (only_) return *only_;
  return item_of(later.block, cast(0, i32), later.block);
}

/// The block's share of the items, which are numbered by rounds.
struct Work::Share {
  Share(const Work& work, const Tile& zero)
      : is_even(work.load_ == Load::even), block(cast(work.block_, i32) + zero),
        blocks((cast(work.processors_, i32) * work.sizes_.occupancy) + zero),
        tiles(is_even ? cast(work.tiling_.blocks(), i32) : work.tiling_.blocks_after(zero)),
        heads(cast(work.p_.sequences(), i32) * cast(work.heads_, i32)),
        paired_heads(maximum(heads - ceil_div(blocks * sorted_rounds, tiles), 0) & -2),
        pairs((paired_heads >> 1) * tiles) {}

  Tile number_in(const Tile& round) const {
    return (round * blocks) + (is_even ? block : select((round & 1) == 0, block, blocks - 1 - block));
  }

  Tile own_of(const Tile& items) const {
    const Tile rounds = items / blocks;
    return rounds + cast(number_in(rounds) < items, i32);
  }

  /// A pair is one number, and two items.
  Tile count() const { return is_even ? own_of(heads * tiles) : own_of(pairs) + own_of((heads * tiles) - pairs); }

  bool is_even;
  Tile block, blocks, tiles, heads, paired_heads, pairs;
};

// With a zero that ptxas cannot see through, each item works its share out anew, and no register keeps it.
void Work::each(const std::function<void(const Item&)>& body) const {
  if (only_) return body(*only_);
  const Share all(*this, cast(0, i32));
  const Tile count = all.count();
  if (p_.stage == AttentionStage::head) {
    // Whole heads have nothing in common, so they may go backwards, which takes a single counter.
    return for_range(-all.number_in(count - 1), 1, all.blocks, [&](Tile index) {
      const Tile number = -cast(index, i32);
      body(item_of(number, cast(0, i32), number % (all.blocks + (number >> 31))));
    });
  }
  Var half_rounds = cast(0, i32);
  for_range(0, count, 1, [&](Tile) {
    const Tile step = half_rounds;
    const Share share(*this, step >> 31);
    const Tile& tiles = share.tiles;
    const Tile own = share.number_in(step >> 1);
    if (share.is_even) {
      half_rounds += 2;
      return body(item_of(own / tiles, own - (own / tiles * tiles), share.block));
    }
    const Tile is_pair = own < share.pairs;
    half_rounds += 2 - cast(is_pair, i32);
    const Tile number = own - select(is_pair, 0, share.pairs);
    const Tile period = select(is_pair, tiles, share.heads - share.paired_heads);
    const Tile outer = number / period;
    const Tile inner = number - (outer * period);
    body(item_of(select(is_pair, (2 * outer) + (step & 1), share.paired_heads + inner),
                 select(is_pair, select((step & 1) == 0, inner, tiles - 1 - inner), outer), share.block));
  });
}

void Work::each_rows(const std::function<void(const Rows&)>& body) const {
  each([&](const Item& item) {
    const Sequence sequence(p_, item.index);
    tiling_.each(item.tile, sequence.queries, Tiling::by_work(p_),
                 [&](Tile first) { body(Rows(sequence, item.head, first, sizes_.queries)); });
  });
}

// Without the copy engine, copies go through the registers of a whole warpgroup.
void Work::run(const std::vector<std::function<void()>>& multiply, const std::function<void()>& copy,
               const std::function<void()>& make_dq) const {
  const int groups = sizes_.warps / 4;
  const int all_groups = groups + (make_dq ? 2 : 1);
  const int pool = (std::min(512 / sizes_.occupancy / all_groups, 255) / 8 * 8 * all_groups) - sizes_.dq_registers;
  const int each_group = std::min((pool - (p_.is_aligned ? sizes_.copier_registers : 72)) / groups / 8 * 8, 256);
  std::vector<Role> all;
  all.reserve(multiply.size() + 2);
  for (const std::function<void()>& body : multiply)
    all.push_back({.warps = sizes_.warps / static_cast<int>(multiply.size()), .registers = each_group, .body = body});
  if (make_dq) all.push_back({.registers = sizes_.dq_registers, .body = make_dq});
  all.push_back({.warps = p_.is_aligned ? 1 : 4, .registers = pool - (groups * each_group), .body = copy});
  roles(all);
}

} // namespace octile::codegen::attention
