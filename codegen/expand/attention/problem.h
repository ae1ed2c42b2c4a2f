#pragma once

// What every stage of attention starts from. This folder is written in the public tile language; functions.cpp alone
// reads the dialect.
//
//     problem.h      The tensors, a block's sequence, and its rows of queries
//     scores.h       From products to scores, and which of them are visible
//     softmax.h      The running softmax, and the forward pass's results
//     fp8_softmax.h  The same for products in FP8
//     gradients.h    The same for the backward pass
//     query_walk.h   The queries that a tile of keys meets
//     tiles.h        Tile sizes, by target, head size and length
//     portable_*     The schedules for mma.sync, MFMA and WMMA
//     hopper_*       Those for warps with roles, and work.h, their persistent blocks
//     stages.h       Which of them runs a stage

#include "octile/attention.h"
#include "octile/kernel.h"
#include "octile/matrix.h"

namespace octile::codegen::attention {

/// An integer from 0 to 2^31 - 1, as an i64 that the compiler sees to be.
inline Tile natural(const Tile& number) { return cast(number, i64) & INT32_MAX; }

/// A function's value, and its derivative with respect to the score. An absent slope is 1.
struct Sloped {
  Tile value, slope;
};

struct Problem : AttentionArguments {
  /// The user's functions, on tiles that broadcast against each other. `score` and `mask` are unused.
  std::function<Sloped(const Tile& score, const Place& at)> score_of;
  MaskFunction mask_of;

  const Target* target = nullptr;
  bool scale_is_positive = false;
  bool backward = false;
  bool is_aligned = true; ///< The rows of the products' factors are contiguous, and begin at multiples of 16 bytes.
  int64_t most_keys = longest_sequence; ///< That any sequence has.

  bool is_short() const { return most_keys <= short_attention; }

  /// Of 16-bit products. Every FP8 number is a bf16.
  DType dtype() const { return is_fp8(q.dtype()) ? bf16 : q.dtype(); }
  int64_t head_size = 0;
  int64_t value_size = 0;

  /// The head sizes, padded for a product.
  int64_t depth() const { return ceil_div(head_size, 16) * 16; }
  int64_t value_depth() const { return ceil_div(value_size, 16) * 16; }

  Tile scale() const;
  Tile heads() const { return q.extent(-2); }
  Tile key_heads() const { return k.extent(-2); }

  /// The query heads that share a key head.
  Tile group() const { return cast(maximum(cast(heads(), i32) / cast(key_heads(), i32), 1), i64); }
  Tile key_head_of(const Tile& head) const { return natural(cast(head, i32) / cast(group(), i32)); }

  /// With packed tensors there are two more sequences than the batch has: the tokens before the first, and those after
  /// the last. They see no key, and exist so that every output is written.
  bool is_packed() const { return cu_seqlens_q.present() || cu_seqlens_k.present(); }

  /// Whether later queries see more keys, all along a sequence.
  bool is_triangular() const { return causal != Causal::none && !window_left; }
  Tile batch_size() const;
  Tile sequences() const { return batch_size() + (is_packed() ? 2 : 0); }
};

/// An axis of the grid that cuts each sequence into tiles. For packed sequences the host knows only a hint of the
/// longest, so a block takes further turns if it must.
class Tiling {
public:
  static Tiling of_queries(const Problem& p, int64_t size, const Operand& rows_a_query = 1);
  static Tiling whole() { return {cast(1, i64), 1, true, false}; }
  static Tiling of_keys(const Problem& p, int64_t size);

  Tile blocks() const { return blocks_; }

  /// The same as an i32, for dense sequences, computed once `zero` has been.
  Tile blocks_after(const Tile& zero) const { return (cast(longest_, i32) + zero + (size_ - 1)) / size_; }

  /// Calls `body` with the first position of each of the block's tiles, in a sequence of this length.
  enum class Order : uint8_t { first_to_last, last_to_first };
  void each(const Tile& block, const Tile& length, Order order, const std::function<void(Tile)>& body) const;

  /// For queries. Under a causal mask the last have the most work, and should not be the last to start.
  static Order by_work(const Problem& p) {
    return p.causal == Causal::none ? Order::first_to_last : Order::last_to_first;
  }

private:
  Tiling(const Tile& longest, int64_t size, bool exact, bool loops);

  Tile longest_, blocks_;
  int64_t size_;
  bool exact_; ///< Every sequence has the longest's length.
  bool loops_;
};

/// Positions from `begin`, below `end`.
struct Span {
  Tile begin, end;
};

/// What is read from the device is clamped to the tensors.
class Sequence {
public:
  Sequence(const Problem& problem, const Tile& index);

  const Problem& p;
  Tile batch;
  Tile queries;
  Tile keys;     ///< In use.
  Tile key_room; ///< Those that have a gradient to write, used or not.

  /// This sequence's part of a tensor that begins as q does, as lse does, or as k does.
  View of_queries(const View& view) const;
  View of_lse(const View& view) const;
  View of_keys(const View& view) const;

  /// `count` keys of one head, as [count, 1, depth]. Those that are not in use read as zeros.
  View used_keys(const View& view, const Tile& first, int64_t count, const Tile& key_head, int64_t depth) const;

  /// One head's row of row_terms, or its rows of dq_sum. Both are padded to 16 queries.
  View terms_of(const Tile& head, int which) const;
  View dq_sum_of(const Tile& head) const;

  /// Some columns of one head's v_t.
  View transposed_values(const Tile& first, int64_t count, const Tile& key_head) const;

  /// An element of a tensor of [B or 1, heads or 1, ...].
  std::vector<Operand> broadcast_index(const View& view, const Tile& head) const;

private:
  Tile first_query_, first_key_;
  Tile first_block_; ///< Of 16 rows, in the backward pass's scratch memory.
  Tile index_;
};

/// `count` tokens of one head of a view [tokens, heads, size], as [count, 1, depth].
View window_of(const View& tokens, const Tile& first, int64_t count, const Tile& head, int64_t depth);

/// The rows of a tile: consecutive queries of one head; or, `grouped`, all the heads of a group for each query in turn.
class Rows {
public:
  Rows(const Sequence& sequence, const Tile& head, const Tile& first, int64_t count);
  static Rows grouped(const Sequence& sequence, const Tile& key_head, const Tile& first, int64_t count);

  const Sequence& sequence;
  int64_t count;
  Span queries; ///< That the rows are among.
  Tile head;    ///< An i64 scalar or, if grouped, a tile [count].

  /// As i32 [count]. Scalars are added to each other first, which leaves a loop nothing to keep in registers.
  Tile query(const Operand& plus = 0) const;

  /// The rows of a tensor that begins as q does. Its next axis is still whole.
  View of(const View& view) const;
  View of(const View& view, int64_t depth) const;

  /// The rows' elements of lse; and of the bias, for some keys.
  View lse() const;
  View bias(const Tile& first_key, int64_t keys) const;

private:
  Tile gathered_; ///< Each row's query, if grouped.
};

/// In lane order, a row is 16 x 8 elements of a product, as a warp holds them. So a lane moves four neighbours at once,
/// and a warp four whole lines.
Tile to_lane_order(const Tile& product);
Tile from_lane_order(const Tile& sums, int64_t rows);

/// Stores a tile, reshaped to the view, in whole lines: a product leaves a thread only pairs of neighbours.
void store_through_shared(const View& view, const Tile& tile);

/// Stores a tile of two axes in a view that has other axes of extent 1.
void store_as(const View& view, const Tile& tile);

/// The same, by the copy engine where that can be. No barrier parts such a write from that of the next tile.
void copy_out_as(const View& view, const Tile& tile);

using StoreRows = void (*)(const View&, const Tile&);

/// A new shared tile that holds a view, or a tile.
Shared copied(const View& view, int64_t rows, int64_t columns);
Shared stored(const Tile& tile, DType dtype);

inline Factor held_if(bool held, const Shared& tile) { return held ? Factor(load(tile)) : Factor(tile); }

} // namespace octile::codegen::attention
