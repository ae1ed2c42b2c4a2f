#pragma once

// A block that takes all of a head's keys, a tile at a time, needs no atomics for dq, and no launch before or after.
// With one tile of keys, dq never leaves the chip in f32. With more, each thread leaves its sums in dq_sum and takes
// them up again soon after, while they are still in the cache.
//
// Each tile of keys meets a run of tiles of queries. The runs move forward, and are stretched to leave no gap, so every
// tile of queries has a first and a last meeting, even if it sees no key.

#include "codegen/expand/attention/tiles.h"

namespace octile::codegen::attention {

class HeadSums {
public:
  /// Calls `body` for each tile of keys, of which there is at least one.
  static void each(const Sequence& sequence, const Tiles& tiles, const std::function<void(HeadSums&)>& body);

  /// The run, in queries.
  Span queries() const { return run_; }

  /// The sum of the earlier tiles of keys' shares of dq. Absent if there can be none.
  Tile so_far(const Rows& rows) const;

  /// Leaves that sum, with this tile's share added, for the next tile, or writes it as dq.
  void pass_on(const Rows& rows, const Tile& dq, StoreRows store_rows) const;

  Tile first_key;

  /// Whether the shares are transposed.
  bool turned = false;

  /// The rows whose part of dq_sum is used. By default they are the same.
  std::function<Rows(const Rows&)> place_of;

private:
  HeadSums(const Sequence& sequence, const Tiles& tiles, const Tile& first, bool is_only);
  View view_of(const Rows& rows) const;

  bool is_only_;
  Span run_;
  Tile met_before_; ///< Queries below this have met earlier keys.
  Tile meet_again_; ///< Queries from this on will meet later ones.
};

} // namespace octile::codegen::attention
