#include "codegen/expand/attention/stages.h"

#include "codegen/expand/attention/hopper.h"
#include "codegen/expand/attention/portable.h"
#include "octile/error.h"

namespace octile::codegen::attention {
namespace {

using Stage = void (*)(Builder&, const Problem&, const Tiles&);

/// What the hopper schedule lacks for this problem, if anything.
std::string_view hopper_lacks(const Problem& p, Besides besides) {
  if (!p.target->has(Feature::warpgroups)) return "needs sm_90a";
  if (besides == Besides::tiles) return "lets the rest of the kernel use only scalars, but it has a tile or a store";
  if (p.bias.present()) return "takes no bias";
  if (p.page_table.present()) return "takes no pages";
  if (!is_fp8(p.q.dtype())) return is_fp8(p.k.dtype()) ? "takes FP8 keys only with FP8 queries" : "";
  const auto is_native = [](const View& view) { return view.dtype() == e4m3fn || view.dtype() == e5m2; };
  if (!is_native(p.q) || !is_native(p.k)) return "multiplies FP8 only in e4m3fn and e5m2";
  if (p.value_size > widest_fp8_values) return "takes FP8 values of at most 128 columns";
  return p.v_t.present() ? "" : "needs v_t for FP8";
}

/// Only the portable schedule skips what a mask function hides, and moves rows that are not aligned at some speed.
bool takes_hopper(const Problem& p, Besides besides) {
  const std::string_view lacks = hopper_lacks(p, besides);
  if (p.schedule == AttentionSchedule::hopper) {
    if (!lacks.empty()) throw UsageError("the hopper schedule " + std::string(lacks) + "; use auto or portable");
    return true;
  }
  return p.schedule == AttentionSchedule::automatic && lacks.empty() &&
         (p.v_t.present() || (p.is_aligned && !p.mask_of));
}

} // namespace

void run_stage(Builder& k, const Problem& p, const std::optional<Tiles>& tiles, Besides besides) {
  const auto run = [&](Pass pass, Stage portable, Stage hopper = nullptr) {
    const bool has_roles = hopper != nullptr && (tiles ? tiles->has_roles : takes_hopper(p, besides));
    if (has_roles)
      hopper(k, p, tiles ? *tiles : hopper_tiles(p, pass));
    else
      portable(k, p, tiles ? *tiles : portable_tiles(p, pass));
  };
  switch (p.stage) {
  case AttentionStage::whole:
    return p.backward ? backward_whole(k, p) : run(Pass::forward, forward_whole, hopper_forward);
  case AttentionStage::split:
    return run(Pass::decode, forward_split);
  case AttentionStage::merge:
    return forward_merge(k, p);
  case AttentionStage::prepare:
    return p.backward ? backward_prepare(k, p) : forward_prepare(k, p);
  case AttentionStage::queries:
    return run(Pass::queries, backward_queries, hopper_queries);
  case AttentionStage::keys:
    return run(Pass::keys, backward_keys, hopper_keys);
  case AttentionStage::finish:
    return backward_finish(k, p);
  case AttentionStage::bias:
    return run(Pass::bias, backward_bias);
  case AttentionStage::sinks:
    return backward_sinks(k, p);
  case AttentionStage::head:
    return run(Pass::head, backward_head, hopper_head);
  }
}

} // namespace octile::codegen::attention
