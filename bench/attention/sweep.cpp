// Runs one stage of attention with sizes of the caller's choice, for sweep.py. The library hides its schedules, so this
// module compiles its own copy of them.

#include <algorithm>
#include <cmath>

#include "codegen/expand/attention/stages.h"
#include "octile/c_api.h"
#include "octile/error.h"
#include "ops/kernels/attention.h"

namespace {

using namespace octile;
using codegen::attention::Tiles;

/// In the order of FIELDS in variants.py. With no queries, the table chooses.
std::optional<Tiles> declare_tiles(Builder& k) {
  Tiles t;
  [&](auto&... fields) {
    ((fields = static_cast<std::remove_reference_t<decltype(fields)>>(k.constant("size"))), ...);
  }(t.queries, t.keys, t.warps, t.occupancy, t.slots, t.held, t.score_columns, t.gradient_columns, t.dq_columns,
    t.has_roles, t.lasting_slots, t.copier_registers, t.takes_turns, t.scores_first, t.parts, t.dq_registers,
    t.by_gradient, t.value_multiple);
  return t.queries > 0 ? std::optional(t) : std::nullopt;
}

void body(Builder& k) {
  const ops::AttentionDescription description = ops::declare_description(k);
  const ops::Presence present(static_cast<uint64_t>(k.constant("tensors")));
  const bool backward = k.constant("backward") != 0;
  const int64_t most_keys = k.constant("most_keys");
  const std::optional<Tiles> tiles = declare_tiles(k);
  codegen::attention::Problem p{ops::declare_attention(k, backward ? ops::Direction::backward : ops::Direction::forward,
                                                       description, present, ops::Extents::any)};
  p.target = &k.target();
  p.scale_is_positive = true;
  p.backward = backward;
  p.most_keys = most_keys;
  p.head_size = description.head_size;
  p.value_size = description.value_size;
  run_stage(k, p, tiles);
}

struct Request {
  const char* device; ///< Or a target, to print the kernel's code and no more.
  void* stream;
  const octile_tensor* tensors;
  const int64_t* sizes;
  int64_t tensor_count, size_count;
  int64_t backward, stage, causal, split_size;
  int64_t launches; ///< If 0, it only compiles.
};

std::string run(const Request& r) {
  const std::span given(r.tensors, r.tensor_count);
  const bool has_v_t =
      std::ranges::any_of(given, [](const octile_tensor& t) { return t.name == std::string_view("v_t"); });
  const ops::AttentionSlots& forward_slots = has_v_t ? ops::fp8_slots : ops::forward_slots;
  const std::span slots = std::span(r.backward != 0 ? ops::backward_slots : forward_slots).first(ops::slot::count);
  std::vector<Tensor> tensors(slots.size());
  for (const octile_tensor& t : given) {
    Tensor& own = tensors.at(std::ranges::find(slots, t.name, &TensorSlot::name) - slots.begin());
    own = Tensor(t.data, static_cast<DType>(t.dtype), std::span<const int64_t>(t.shape, t.rank));
    std::ranges::copy(t.strides, own.strides.begin());
  }
  const Tensor& k = tensors[ops::slot::k];
  const ops::AttentionDescription description{.head_size = k.shape[3],
                                              .value_size = k.shape[3],
                                              .stage = static_cast<AttentionStage>(r.stage),
                                              .causal = static_cast<Causal>(r.causal)};
  std::vector<int64_t> lengths(attention_lengths.begin(), attention_lengths.end());
  if (r.backward != 0) lengths.insert(std::ranges::lower_bound(lengths, short_attention), short_attention);
  const auto bound = std::ranges::lower_bound(lengths, k.shape[1]);
  const bool is_bounded = bound != lengths.end() && (r.backward != 0 || !tensors[ops::slot::page_table]);
  const auto [head_size, value_size, options] = description.constants();
  std::vector<int64_t> constants{head_size,  value_size,
                                 options,    static_cast<int64_t>(ops::presence_in({.tensors = tensors}).to_ullong()),
                                 r.backward, is_bounded ? *bound : longest_sequence};
  constants.insert(constants.end(), r.sizes, r.sizes + r.size_count);
  const std::array<Scalar, ops::attention_scalar::count> scalars{
      1 / std::sqrt(static_cast<double>(head_size)), 0.0, -1, -1, 1, 1, r.split_size, 0.0, 1.0};
  const Call call{.tensors = tensors, .scalars = scalars, .constants = constants, .slots = slots};

  static const Kernel kernel("swept", body);
  if (std::string_view(r.device).starts_with("sm_")) {
    const Target target = Target::named(r.device);
    return kernel.trace(target, call).compile(target).code;
  }
  const Device device = Device::open(r.device);
  if (r.launches != 0)
    kernel.launch(device.stream(r.stream), call);
  else
    kernel.prepare(device, call);
  return {};
}

} // namespace

/// Whether it succeeded. `text` is then the code, if that was asked for, and otherwise the error.
extern "C" __attribute__((visibility("default"))) bool sweep_attention(const Request* request, const char** text) {
  thread_local std::string kept;
  bool succeeded = true;
  try {
    kept = run(*request);
  } catch (const std::exception& error) {
    kept = error.what();
    succeeded = false;
  }
  *text = kept.c_str();
  return succeeded;
}
