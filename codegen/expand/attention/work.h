#pragma once

// The hopper schedule's blocks. One warp copies and the others multiply, and both go through the same tiles. A block
// stays on its processor and takes tile after tile, so that the next one loads while this one ends.
//
// Under a causal mask the tiles differ in their work, and are dealt from the most to the least, back and forth across
// the blocks. Sorting all the heads' tiles together would lose their keys from the cache. So only the last few heads
// are sorted. The others go in twos, and a long tile of one with a short tile of the other, so all pairs weigh the
// same.
//
// The lengths of packed sequences are not known beforehand. There each tile has a block, and the chip deals them.

#include "codegen/expand/attention/tiles.h"
#include "octile/roles.h"

namespace octile::codegen::attention {

class Work {
public:
  enum class Load : uint8_t { even, falling };
  static Load load_of(const Problem& p) { return p.is_triangular() ? Load::falling : Load::even; }

  /// Declares the grid, for the tiles of each of `heads` of each sequence.
  Work(Builder& k, const Problem& p, const Tiles& sizes, const Tiling& tiling, const Tile& heads, Load load);

  struct Item {
    Tile tile, head, index; ///< As i64. The last is that of a Sequence.
    Tile block;
  };
  void each(const std::function<void(const Item&)>& body) const;

  /// The block's own first item, in the stage `head`.
  Item first(const Item& later) const;

  /// The same for tiles of queries.
  void each_rows(const std::function<void(const Rows&)>& body) const;

  /// Ends the kernel with its roles. Those that multiply share `warps` and their registers alike.
  void run(const std::vector<std::function<void()>>& multiply, const std::function<void()>& copy,
           const std::function<void()>& make_dq = {}) const;

private:
  struct Share;

  Item item_of(const Tile& head, const Tile& tile, const Tile& block) const;

  const Problem& p_;
  const Tiles& sizes_;
  Tiling tiling_;
  Load load_;
  std::optional<Item> only_;
  Tile block_, processors_, heads_;
};

inline void in_turn(const Tiles& tiles, const std::function<void()>& body) { tiles.takes_turns ? turn(body) : body(); }

} // namespace octile::codegen::attention
