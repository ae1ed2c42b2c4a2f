#pragma once

// A stage's sizes. They come from tables that were swept on an H100, with bench/attention/sweep.py, and shrink until
// they fit the target's shared memory.

#include "codegen/expand/attention/problem.h"

namespace octile::codegen::attention {

struct Tiles {
  int64_t queries = 64;
  int64_t keys = 64;
  int warps = 4;
  int occupancy = 1;

  /// Of each pipe. With one, the forward pass loads the values during the scores, and the next keys during the values.
  int slots = 1;

  /// How many of the factors that stay the same through a block's loop are kept in registers. With FP8
  /// products, whether the settled sum is.
  int held = 0;

  /// DotOptions::warp_columns for the scores, for dk and dv, and for dq. They apply to the pass over a tile of keys.
  int score_columns = 1;
  int gradient_columns = 1;
  int dq_columns = 1;

  /// That pass pads the values with zeros to a multiple of this, so that its warps can share out the columns of dv.
  int value_multiple = 16;

  /// The rest is for the hopper schedule, where `warps` multiply and one more copies.
  bool has_roles = false;
  int lasting_slots = 1; ///< Of the pipes whose tiles stay through a loop.
  int copier_registers = 24;
  bool takes_turns = false;  ///< The warpgroups start their products one at a time, which keeps them out of step.
  bool scores_first = false; ///< Over a tile of keys, dout v^T waits for the weights, and leaves them its registers.

  /// A tile of keys is multiplied in this many parts, one after another, which then share their scores' registers.
  int parts = 1;
  int dq_registers = 0;     ///< If not 0, one more warpgroup makes dq, with these. It writes no terms for dsinks.
  bool by_gradient = false; ///< Half of the warps make dv, and half dk. It has one part, and gives no dq.

  int64_t value_depth(const Problem& p) const { return ceil_div(p.value_size, value_multiple) * value_multiple; }

  void apply(Builder& k) const {
    k.threads(warps * k.target().wave_size);
    k.occupancy(occupancy);
  }
};

/// What a block stays with, and what it does.
enum class Pass : uint8_t { forward, decode, queries, keys, head, bias };

/// Whether a turn does no more than the sweep's did, and so needs no more registers.
bool is_lean(const Problem& p);

Tiles portable_tiles(const Problem& p, Pass pass);
Tiles hopper_tiles(const Problem& p, Pass pass);

} // namespace octile::codegen::attention
