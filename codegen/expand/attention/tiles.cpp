#include "codegen/expand/attention/tiles.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/expand/attention/scores.h"

namespace octile::codegen::attention {
namespace {

/// Warps that share out the columns of dq, dk and dv take equal counts of blocks of 16. So 4 warps would each hold all
/// of a head of 80 or 112. Gives the blocks that each holds.
int64_t share_of(int64_t depth, int warps) { return depth / 16 / std::gcd(depth / 16, warps); }

/// For a pass over keys in which each warp has its own columns of the gradients. Where no count of warps suits both
/// head sizes, the values are padded, since dq_sum fixes the other size.
Tiles by_columns(const Problem& p, int64_t keys, int warps) {
  const bool pads = p.target->wave_size == 32 && share_of(p.value_depth(), warps) > 4;
  return {.queries = 16,
          .keys = keys,
          .warps = warps,
          .gradient_columns = warps,
          .dq_columns = warps,
          .value_multiple = pads ? 16 * warps : 16};
}

Tiles swept_forward(const Problem& p, int64_t depth) {
  if (depth > 128 && p.is_packed() && p.bias.present()) return {.keys = 16, .occupancy = 2, .slots = 2};
  if (depth > 128) return {.keys = depth > 240 && p.is_packed() ? 32 : 64, .occupancy = 2};
  if (!is_lean(p)) return {.keys = depth <= 64 ? 64 : 32, .occupancy = 2, .slots = 2, .held = 1};
  if (depth <= 16) return {.queries = 128, .occupancy = 3, .slots = 2, .held = 1};
  if (depth <= 32)
    return {.queries = 128, .keys = p.is_short() ? 32 : 64, .occupancy = p.is_short() ? 4 : 3, .slots = 2};
  if (p.is_short()) return {.queries = 128, .keys = 32, .occupancy = depth <= 64 ? 3 : 2, .slots = depth <= 64 ? 2 : 3};
  if (depth <= 64) return {.queries = 128, .keys = p.is_packed() ? 48 : 64, .occupancy = 2, .slots = 2};
  return {.keys = p.is_packed() ? 96 : 128, .occupancy = 2, .held = 1};
}

Tiles swept_keys(const Problem& p, Pass pass, int64_t depth) {
  // Four warps cannot share out a head of 240 evenly, and three can.
  if (p.is_packed() && p.depth() == 240 && p.value_depth() == 240)
    return {
        .queries = 32, .keys = 32, .warps = 6, .slots = 2, .score_columns = 2, .gradient_columns = 3, .dq_columns = 3};
  if (depth > 128 && p.is_packed() && p.bias.present() && depth % 32 != 0)
    return {.queries = 16,
            .keys = depth > 192 ? 16 : 32,
            .warps = 8,
            .slots = 2,
            .score_columns = 4,
            .gradient_columns = 4,
            .dq_columns = 4,
            .value_multiple = 64};
  if (depth > 128)
    return {.queries = depth > 192 && (p.bias.present() || (p.is_packed() && depth % 32 != 0)) ? 32 : 64,
            .keys = p.is_packed() ? 32 : 64,
            .warps = 8,
            .slots = 2,
            .score_columns = 4,
            .gradient_columns = 4,
            .dq_columns = 4};
  // A chip that was swept takes whole heads in the hopper schedule, so their sizes here are only those that do not
  // spill.
  const bool is_odd = share_of(p.depth(), 2) > 4;
  const bool is_tight = p.target->name == "sm_120" && (p.depth() == 112 || (p.depth() == 128 && p.bias.present()));
  if (pass == Pass::head && p.is_packed() &&
      (is_tight || (is_odd && (p.value_depth() != p.depth() || p.bias.present()))))
    return by_columns(p, 16, static_cast<int>(p.depth() / 16));
  if (pass == Pass::head && depth == 64 && p.bias.present())
    return {.queries = 16, .keys = 32, .occupancy = 2, .slots = 2, .gradient_columns = 2, .dq_columns = 4};
  if (depth > 64 && (pass == Pass::head || (p.is_packed() && !is_lean(p))))
    return {.queries = pass == Pass::head && (p.is_packed() || p.bias.present()) ? 16 : 32,
            .keys = 32,
            .occupancy = 2,
            .slots = 2,
            .score_columns = 2,
            .gradient_columns = 2,
            .dq_columns = 2};
  const bool is_crowded = pass == Pass::head || (p.is_packed() && p.bias.present());
  if (!is_lean(p) || pass == Pass::head)
    return {.queries = depth <= (is_crowded ? 32 : 64) ? 32 : 16, .occupancy = 2, .slots = 2, .dq_columns = 4};
  if (depth <= 32 && !p.is_triangular())
    return {.keys = 128,
            .occupancy = 2,
            .slots = 2,
            .held = depth <= 16 ? 2 : 0,
            .dq_columns = p.window_left && depth > 16 ? 2 : 1};
  if (depth <= 64 && p.is_packed()) return {.queries = 32, .occupancy = 2, .slots = 2, .held = 1, .dq_columns = 4};
  if (depth <= 64) return {.occupancy = 2, .slots = 2, .held = 2, .dq_columns = 2};
  if (!p.dq_sum.present()) return {.queries = 32, .occupancy = 2, .slots = 2, .dq_columns = 4};
  if (p.is_packed()) return {.warps = 8, .slots = 2, .score_columns = 2, .gradient_columns = 2, .dq_columns = 4};
  return {.keys = 128, .warps = 8, .slots = 2, .dq_columns = p.is_triangular() ? 4 : 2};
}

/// For mma.sync, by the larger head size. Packed sequences take more registers, and so have smaller tiles than the
/// sweep found.
Tiles swept(const Problem& p, Pass pass, int64_t depth) {
  if (p.is_packed()) depth = std::max<int64_t>(depth, 64);
  switch (pass) {
  case Pass::forward:
    return swept_forward(p, depth);
  case Pass::decode:
    return {
        .queries = 16, .keys = p.page_table.present() ? 16 : 32, .warps = 1, .slots = 3, .held = depth <= 128 ? 1 : 0};
  case Pass::queries:
    if (depth <= 64 && is_lean(p) && !p.is_packed())
      return {.queries = 128, .keys = 32, .occupancy = 2, .slots = 2, .held = 1};
    if (depth > 128 && p.is_packed()) return {.queries = 32, .keys = 32, .occupancy = 2, .slots = 2};
    return {.keys = depth <= 128 && is_lean(p) ? 64 : 32, .occupancy = 2, .slots = 2};
  case Pass::keys:
  case Pass::head:
    return swept_keys(p, pass, depth);
  default:
    return {};
  }
}

/// The fewest warps that leave each no more than with a head of 128, or else the least.
int warps_for_columns(const Problem& p) {
  const auto held = [&](int warps) {
    const int64_t values = by_columns(p, 16, warps).value_depth(p);
    return std::max<int64_t>((2 * share_of(p.depth(), warps)) + share_of(values, warps), 6);
  };
  return std::ranges::min({4, 5, 6, 7, 8, 11, 13}, {}, held);
}

/// No sweep stands behind these. They are the first sizes that were found not to spill. On AMD's chips with 32 lanes, a
/// wave has a quarter of the registers that it has on the others.
Tiles modest(const Problem& p, Pass pass, int64_t depth) {
  const Target& target = *p.target;
  const bool is_narrow = target.vendor == Vendor::amd && target.wave_size == 32;
  const bool cramped = target.vendor == Vendor::amd && depth > (is_narrow ? 16 : 128);
  switch (pass) {
  case Pass::decode:
    return {.queries = 16, .keys = 16, .warps = cramped ? 4 : 1, .slots = 2};
  case Pass::keys:
  case Pass::head:
    if (cramped) {
      // The stage `whole` also has blocks of 64 queries. More than 4 waves of 64 lanes would each get fewer registers.
      const int warps = p.stage == AttentionStage::whole || target.wave_size == 64 ? 4 : warps_for_columns(p);
      return by_columns(p, depth <= 64 ? 32 : 16, warps);
    }
    if (depth > 64 && (depth < 128 || pass == Pass::head)) // These take more scalar registers, or more memory.
      return {.queries = 32, .keys = 32, .score_columns = 2, .gradient_columns = 2, .dq_columns = 2};
    return {.queries = depth <= 64 && !(is_narrow && p.bias.present()) ? 32 : 16, .slots = 2, .dq_columns = 4};
  default:
    // With 32 queries, two warps share the columns of each row of the result, or three if it has 240.
    return {.queries = target.wave_size == 32 && (depth > 192 || (pass == Pass::queries && p.depth() >= 128)) ? 32 : 64,
            .keys = cramped ? 16 : 32,
            .warps = target.wave_size == 32 && pass == Pass::forward && p.value_depth() == 240 ? 6 : 4,
            .slots = cramped || pass == Pass::forward ? 1 : 2};
  }
}

int64_t shared_bytes(const Target& target, const Problem& p, Pass pass, const Tiles& t) {
  const int64_t both = p.depth() + t.value_depth(p);
  const int64_t scores = t.queries * t.keys;
  const int64_t bias = p.bias.present() ? scores * size_of(p.bias.dtype()) * t.slots : 0;
  // For reductions and for layouts that the chip's products do not chain in.
  const int64_t scratch = (target.vendor == Vendor::nvidia ? 0 : 2 * scores) + 1024;
  switch (pass) {
  case Pass::forward:
  case Pass::decode: {
    const int64_t widened = is_fp8(p.k.dtype()) ? 2 * t.keys * both : 0;
    return std::max(((is_fp8(p.q.dtype()) ? 3 : 2) * t.queries * p.depth()) +
                        (t.keys * both * size_of(p.k.dtype()) * t.slots) + widened + bias + scratch,
                    2 * t.queries * p.value_depth());
  }
  case Pass::keys:
  case Pass::head: {
    // dq_sum is laid out as mma.sync leaves its result. Any other moves there.
    const int64_t moved = target.vendor != Vendor::nvidia && p.dq_sum.present() ? 4 * t.queries * p.depth() : 0;
    const int64_t rounded = pass == Pass::head ? 2 * t.queries * p.depth() : 0;
    return (2 * both * (t.keys + (t.queries * t.slots))) + (8 * t.queries * t.slots) + std::max(4 * scores, rounded) +
           bias + std::max(scratch, pass == Pass::head ? 2 * moved : moved);
  }
  default:
    // Summing dout * out may move a tile to another layout.
    return (2 * both * (t.queries + (t.keys * t.slots))) + bias + std::max(scratch, 64 * t.queries);
  }
}

} // namespace

bool is_lean(const Problem& p) {
  return Scoring::are_plain(p) && !p.mask_of && !p.page_table.present() && (!is_fp8(p.k.dtype()) || p.v_t.present());
}

Tiles portable_tiles(const Problem& p, Pass pass) {
  const Target& target = *p.target;
  const int64_t depth = std::max(p.depth(), p.value_depth());
  const bool is_swept = target.vendor == Vendor::nvidia && p.stage != AttentionStage::bias;
  Tiles t = is_swept ? swept(p, pass, depth) : modest(p, pass, depth);
  // Only a pipe that runs ahead can look its pages up ahead.
  const int least_slots = p.page_table.present() ? 2 : 1;
  t.slots = std::max(t.slots, least_slots);

  const bool keys_stay = pass == Pass::keys || pass == Pass::head;
  int64_t& staying = keys_stay ? t.keys : t.queries;
  int64_t& passing = keys_stay ? t.queries : t.keys;
  while (shared_bytes(target, p, pass, t) > target.shared_bytes) {
    if (passing > 16 && 2 * passing >= staying)
      passing = ceil_div(passing, 32) * 16;
    else if (staying > 16)
      staying = ceil_div(staying, 32) * 16;
    else if (std::exchange(t.slots, least_slots) == least_slots)
      break;
  }
  return t;
}

} // namespace octile::codegen::attention
