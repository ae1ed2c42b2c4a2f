#pragma once

// How the host half lays out the Calls of attention, attention_backward and merge_attention.
//
// A pass makes a Call for each of its stages. They have the same tensors and scalars, so any one of them shows every
// overlap, and says what the whole pass was. The tensors are as include/octile/attention.h has them: in particular bias
// and dbias have four axes, the scales of q, k and v two, and lse is cut to Sq. Any extent but a head's size may be 0.
//
//   forward    usually        whole
//              FP8, hopper    prepare, whole           with v_t in the place of parts
//              decode         split, merge
//   backward   two passes     queries, keys            and then bias, with dbias, and sinks, with dsinks
//              one pass       prepare, keys, finish    likewise, and with dq_sum
//              short          head                     likewise
//
// Bundles hold kernels that take these Calls, so the layout may only be added to (docs/formats.md). That includes what
// the scratch tensors hold, since the stages of one pass may come from different bundles.

#include <array>
#include <cstdint>
#include <span>

#include "octile/attention_options.h"
#include "octile/call.h"
#include "octile/ops_options.h"

namespace octile::ops {

/// All that is compiled in, apart from the tensors' classes. A field that has no effect on a stage keeps its default.
struct AttentionDescription {
  int64_t head_size = 0;  ///< D
  int64_t value_size = 0; ///< Dv

  AttentionStage stage = AttentionStage::whole;
  Causal causal = Causal::none;
  LseBase lse_base = LseBase::e;
  ScaleRounding scale_rounding = ScaleRounding::none;
  ScaleApply scale_apply = ScaleApply::reciprocal;
  Overflow overflow = Overflow::saturate;
  bool has_window = false;
  bool has_softcap = false;
  bool unusual_scale = false;                                ///< softmax_scale is below least_usual_softmax_scale.
  AttentionSchedule schedule = AttentionSchedule::automatic; ///< Or portable, or hopper.

  using Constants = std::array<int64_t, 3>;

  constexpr Constants constants() const {
    int64_t packed = 0;
    for_each_small(*this, [&, shift = 0](auto field) mutable {
      packed |= static_cast<int64_t>(field) << shift;
      shift += 4;
    });
    return {head_size, value_size, packed};
  }

  static constexpr AttentionDescription of(std::span<const int64_t> constants) {
    AttentionDescription result{.head_size = constants[0], .value_size = constants[1]};
    for_each_small(result, [packed = constants[2]]<class Field>(Field& field) mutable {
      field = static_cast<Field>(packed & 15);
      packed >>= 4;
    });
    return result;
  }

private:
  template <class Self, class Visit> static constexpr void for_each_small(Self& d, Visit visit) {
    [&](auto&... fields) { (visit(fields), ...); }(d.stage, d.causal, d.lse_base, d.scale_rounding, d.scale_apply,
                                                   d.overflow, d.has_window, d.has_softcap, d.unusual_scale,
                                                   d.schedule);
  }
};

/// A positive scale keeps the order of the scores, so it can be applied after their maximum is taken.
inline constexpr float least_usual_softmax_scale = 0x1p-60F;

/// The positions of the tensors. The passes share the first ten, and each has eight of its own.
namespace slot {
inline constexpr int q = 0, k = 1, v = 2, out = 3, lse = 4, bias = 5, sinks = 6, cu_seqlens_q = 7, cu_seqlens_k = 8,
                     seqlens_k = 9;
inline constexpr int page_table = 10, q_scale = 11, k_scale = 12, v_scale = 13, out_q = 14, out_scale = 15, parts = 16,
                     part_lse = 17, v_t = parts;
inline constexpr int dout = 10, dq = 11, dk = 12, dv = 13, dbias = 14, dsinks = 15, row_terms = 16, dq_sum = 17;
inline constexpr int count = 18;
} // namespace slot

/// The unnamed slots that follow are for the extra tensors of a CustomAttention.
using AttentionSlots = std::array<TensorSlot, max_tensors>;

constexpr TensorSlot workspace_part(std::string_view name) { return {.name = name, .in_workspace = true}; }

// The alignment of lse and page_table follows the lengths, which must not multiply the variants.
// clang-format off
inline constexpr AttentionSlots forward_slots{{
    {"q"}, {"k"}, {"v"}, {"out"}, {"lse", -1, true}, {"bias"}, {"sinks"}, {"cu_seqlens_q"}, {"cu_seqlens_k"}, {"seqlens_k"},
    {"page_table", -1, true}, {"q_scale"}, {"k_scale"}, {"v_scale"}, {"out_q"}, {"out_scale"},
    workspace_part("parts"), workspace_part("part_lse")}};
inline constexpr AttentionSlots fp8_slots = [] {
  AttentionSlots slots = forward_slots;
  slots[slot::v_t] = workspace_part("v_t");
  return slots;
}();
inline constexpr AttentionSlots backward_slots{{
    {"q"}, {"k"}, {"v"}, {"out"}, {"lse", -1, true}, {"bias"}, {"sinks"}, {"cu_seqlens_q"}, {"cu_seqlens_k"}, {"seqlens_k"},
    {"dout"}, {"dq"}, {"dk"}, {"dv"}, {"dbias"}, {"dsinks"}, workspace_part("row_terms"), workspace_part("dq_sum")}};
// clang-format on

/// The positions of the scalars, in either pass. A window that is no limit is -1, and the lengths are at least 1.
namespace attention_scalar {
enum Position : uint8_t {
  softmax_scale,
  softcap,
  window_left,
  window_right,
  max_seqlen_q,
  max_seqlen_k,
  split_size,
  amax_floor,
  fp8_max,
  count
};
} // namespace attention_scalar

// merge_attention has out_a, lse_a, out_b, lse_b, out and an optional lse, in that order: [B, Sq, H, Dv] and
// f32[B, H, Sq], with no extent of 0. Packed tensors have a B of 1. It has no scalars, and its description has only
// `value_size` and `lse_base`.

} // namespace octile::ops
