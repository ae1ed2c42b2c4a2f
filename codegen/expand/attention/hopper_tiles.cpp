// The hopper schedule's sizes, by the larger head size, the mask and the class of length.
//
// A warp's turn is one long chain of waits, so a kernel is as fast as the warps that hide them: each row has as many
// warpgroups as its registers allow. A score function or a softcap needs more registers, and so gets smaller tiles.

#include <algorithm>
#include <array>
#include <tuple>

#include "codegen/expand/attention/tiles.h"

namespace octile::codegen::attention {
namespace {

Tiles with_copier(int registers, Tiles tiles) {
  tiles.copier_registers = registers;
  return tiles;
}

/// With this many warpgroups, each of 64 rows.
Tiles by_queries(int groups, int64_t keys, int slots, int lasting_slots, bool takes_turns = true) {
  constexpr std::array copier_registers{24, 40, 32, 32};
  return {.queries = int64_t{64} * groups,
          .keys = keys,
          .warps = 4 * groups,
          .occupancy = groups == 1 ? 2 : 1,
          .slots = slots,
          .lasting_slots = lasting_slots,
          .copier_registers = copier_registers.at(groups - 1),
          .takes_turns = takes_turns};
}

/// These keep more scalars through a loop.
bool has_many_bounds(const Problem& p) {
  return p.is_packed() || p.seqlens_k.present() || p.window_left || p.window_right;
}

Tiles forward_in_fp8(const Problem& p, int64_t depth) {
  const bool is_long_and_plain = p.most_keys > 2048 && is_lean(p) && !has_many_bounds(p);
  if (is_long_and_plain && depth <= 64) return by_queries(3, 128, 4, 2, false);
  if (is_long_and_plain && depth <= 128 && p.lse.present()) return by_queries(3, 96, 4, 1, false);
  Tiles tiles = is_lean(p) && depth <= 128 ? by_queries(2, 128, 4, 2, false) : by_queries(2, 64, 2, 1);
  tiles.held = 1;
  return with_copier(24, tiles);
}

Tiles forward(const Problem& p, int64_t depth) {
  if (depth > 128 && !is_lean(p)) return with_copier(24, by_queries(2, 32, 2, 1));
  const bool is_crowded = p.value_depth() > 192 && (has_many_bounds(p) || p.sinks.present());
  if (depth > 128) return with_copier(24, by_queries(2, is_crowded ? 48 : 64, 2, 1));
  if (!is_lean(p)) return by_queries(2, 64, 2, 2);
  if (p.most_keys <= 96) return by_queries(2, 96, 2, 3, false);
  if (p.most_keys <= 128) return by_queries(1, 128, depth <= 64 ? 2 : 1, 2);
  if (depth <= 64) return by_queries(4, 64, 4, 2);
  if (p.most_keys <= 208) return by_queries(2, 208, 1, 2);
  if (has_many_bounds(p)) return with_copier(24, by_queries(2, 128, 2, 2));
  if (p.most_keys <= 2048) return by_queries(2, 128, 2, 2);
  return by_queries(3, 64, 3, 2);
}

Tiles queries(const Problem& p, int64_t depth) {
  // At head sizes 144 to 176, a copier with 40 registers spills.
  if (depth > 128) return with_copier(depth < 192 ? 56 : 40, by_queries(2, is_lean(p) ? 48 : 32, 2, 1, false));
  return by_queries(2, depth <= 64 && is_lean(p) ? 128 : 64, 3, 1);
}

/// Two warpgroups, each with 64 of the keys and a half of dq.
Tiles by_keys(int64_t depth, int64_t queries = 64) {
  return {
      .queries = queries, .keys = 128, .warps = 8, .slots = 2, .dq_columns = 2, .lasting_slots = depth <= 64 ? 2 : 1};
}

/// Two warpgroups, each with a half of every product's columns.
Tiles by_columns(int64_t queries) {
  return {.queries = queries, .warps = 8, .slots = 2, .score_columns = 2, .gradient_columns = 2, .dq_columns = 2};
}

/// Lean, and with registers to spare.
bool has_room(const Problem& p, int64_t depth) { return depth <= 64 && is_lean(p) && !has_many_bounds(p); }

Tiles keys_without_dq(const Problem& p, int64_t depth) {
  if (depth > 128)
    return {.queries = depth <= 192 && is_lean(p) ? 96 : 64, .warps = 8, .slots = 2, .by_gradient = true};
  const int64_t queries = depth > 96 && p.is_packed() ? 48 : 64;
  return {.queries = has_room(p, depth) ? 128 : queries, .keys = 128, .warps = 8, .slots = 3, .takes_turns = true};
}

Tiles with_dq_role(const Problem& p, int64_t depth, bool has_head) {
  Tiles tiles{.keys = 128, .warps = 8, .slots = 4, .lasting_slots = 2, .takes_turns = true, .dq_registers = 72};
  if (depth > 64) {
    tiles.slots = has_head ? 2 : 3;
    tiles.dq_registers = 88;
  } else if (!has_room(p, depth)) {
    tiles.dq_registers = 104;
  } else if (depth <= 32 && has_head) {
    tiles.keys = 256;
    tiles.parts = 2;
  } else {
    tiles.held = 2;
    if (depth <= 32) std::tie(tiles.queries, tiles.slots) = std::pair(128, 3);
    if (!has_head && depth > 32) tiles.dq_registers = 64;
    if (has_head && p.is_triangular()) tiles.slots = 2;
  }
  return tiles;
}

/// For a block that stays with a tile of keys, or takes a head's in turn.
Tiles keys(const Problem& p, int64_t depth, bool has_head) {
  if (!p.dq_sum.present()) return keys_without_dq(p, depth);
  const bool is_uneven = p.depth() == 128 && p.value_depth() > 64 && p.value_depth() != 128;
  const bool is_crowded = p.dsinks.present() || (p.is_packed() && (p.window_left || p.window_right || is_uneven));
  if (depth > 128 || (has_head && depth > 64 && is_crowded))
    return by_columns(p.is_packed() && is_uneven && depth == 224 ? 32 : 64);
  if (has_head && p.is_aligned && has_room(p, depth)) {
    if (p.most_keys <= 128 && depth <= 32) return {.keys = 128, .occupancy = 2, .slots = 2, .lasting_slots = 2};
    // Any count of queries fits a transposed dq.
    if (p.most_keys <= 96 && p.depth() == 64 && p.is_triangular()) return by_keys(depth, 96);
    if (p.most_keys > 96 && p.most_keys <= 128) return by_keys(depth);
    if (p.most_keys > 128 && p.is_short() && p.depth() == 64 && !p.is_triangular() && !p.dsinks.present())
      return {.keys = 256, .warps = 8, .slots = 2, .dq_columns = 2, .lasting_slots = 2, .parts = 2};
  }
  if (depth <= (is_lean(p) ? 96 : 80) && p.is_aligned && !(has_head && p.dsinks.present()))
    return with_dq_role(p, depth, has_head);
  const bool copier_is_busy = has_head && depth > 64 && depth < 128 && (is_lean(p) || p.most_keys > 128);
  return with_copier(copier_is_busy ? 40 : 24, by_keys(depth));
}

} // namespace

Tiles hopper_tiles(const Problem& p, Pass pass) {
  const int64_t depth = std::max(p.depth(), p.value_depth());
  Tiles tiles;
  if (pass == Pass::forward) tiles = p.v_t.present() ? forward_in_fp8(p, depth) : forward(p, depth);
  if (pass == Pass::queries) tiles = queries(p, depth);
  if (pass == Pass::keys || pass == Pass::head) {
    tiles = keys(p, depth, pass == Pass::head);
    tiles.scores_first = depth > 64 && !is_lean(p) && tiles.dq_registers == 0;
  }
  tiles.has_roles = true;
  return tiles;
}

} // namespace octile::codegen::attention
