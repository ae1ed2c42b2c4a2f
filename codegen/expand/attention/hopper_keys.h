#pragma once

// The backward pass's block that stays with a tile of keys, or takes a head's in turn. Its warpgroups can share the
// work in three ways, and their registers decide which: dk and dv take a thread D + Dv of them for 128 keys.

#include <deque>

#include "codegen/expand/attention/gradients.h"
#include "codegen/expand/attention/head_sums.h"
#include "codegen/expand/attention/query_walk.h"
#include "codegen/expand/attention/work.h"

namespace octile::codegen::attention {

/// A tile of keys, and the queries that it meets. `sums` is null unless the block has the whole head.
struct Meeting {
  const Sequence& sequence;
  Tile key_head, first;
  Span queries;
  HeadSums* sums = nullptr;
};

/// Gives the body of a role that does something for each of the block's meetings.
using Meetings = std::function<std::function<void()>(std::function<void(const Meeting&)>)>;

/// What the copier fills. Each part of a tile of keys has pipes of its own.
struct KeyPipes {
  /// A part's first key, and its sums.
  struct Gradients {
    Tile first;
    Var dk, dv;
  };

  /// With a whole head, the terms' pipes are left to be declared.
  KeyPipes(const Problem& p, const Tiles& tiles);
  void declare_terms(int slots);

  QueryWalk walk_of(const Meeting& m) const { return {m.sequence, m.key_head, m.queries, tiles.queries}; }
  void copy(const Meeting& m) const;

  /// Pushes the terms of the tile at the front of `dout`. A load of the warpgroups' own would wait behind all that the
  /// copier has asked for, so they read only its pipes.
  RowTerms compute_terms() const;

  std::deque<Gradients> zero_gradients(const Meeting& m) const;
  void write_dk(const Meeting& m, const Tile& first, const Tile& sum) const;
  void write_dv(const Meeting& m, const Tile& first, const Tile& sum) const;

  /// Pops the keys and the values, and writes the sums.
  void finish(const Meeting& m, const std::deque<Gradients>& parts) const;

  const Problem& p;
  const Tiles& tiles;
  bool has_head;
  int64_t part_size;
  Pipe q, dout;
  std::vector<Pipe> k, v;
  Pipe shift, delta;
  Pipe out, lse; ///< With a whole head.
};

// Each of these has a file of its name.
void keys_together(const Work& work, const Meetings& each, KeyPipes& pipes);
void keys_with_dq_role(const Work& work, const Meetings& each, KeyPipes& pipes);
void keys_by_gradient(const Work& work, const Meetings& each, KeyPipes& pipes);

} // namespace octile::codegen::attention
