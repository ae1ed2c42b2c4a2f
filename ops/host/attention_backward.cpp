// attention_backward.

#include <cstddef>

#include <fmt/format.h>

#include "ops/host/attention.h"

namespace octile::ops {
namespace {

constexpr std::array<TensorSpec, 3> result_specs{{
    {.name = "out", .shape = "[B, Sq, H, Dv]", .help = "From the forward pass, in the type of q"},
    {.name = "lse",
     .shape = "[B, H, Sq]",
     .help = "f32, from the forward pass; it may be padded past Sq",
     .compiled_axes = 0},
    {.name = "dout", .shape = "[B, Sq, H, Dv]", .help = "The gradient of out"},
}};

/// They are listed so that a file that holds one is refused, where an unknown name would be passed over.
constexpr std::array forward_only_specs{optional_input("page_table", "[B, pages]", "Refused: forward only"),
                                        optional_input("q_scale", "[1] or [B, Hk]", "Refused: forward only"),
                                        optional_input("k_scale", "[1] or [B, Hk]", "Refused: forward only"),
                                        optional_input("v_scale", "[1] or [B, Hk]", "Refused: forward only")};
constexpr std::array<TensorSpec, 6> output_specs{{
    {.name = "dq", .shape = "[B, Sq, H, D]", .help = "In the type of q", .output = true},
    {.name = "dk", .shape = "[B, Sk, Hk, D]", .help = "In the type of k", .output = true},
    {.name = "dv", .shape = "[B, Sk, Hk, Dv]", .help = "In the type of v", .output = true},
    {.name = "dbias",
     .shape = "[B, H, Sq, Sk]",
     .help = "With bias_grad: in the shape and type of bias",
     .output = true,
     .optional = true,
     .compiled_axes = 0},
    {.name = "dsinks", .shape = "[H]", .help = "With sinks: f32", .output = true, .optional = true, .compiled_axes = 0},
    workspace_tensor,
}};
constexpr auto tensor_specs = joined(qkv_specs, result_specs, shared_input_specs, forward_only_specs, output_specs);

enum Option : uint8_t { deterministic = pass_option_specs.size(), bias_grad };

constexpr auto option_specs =
    joined(pass_option_specs, std::array{flag_option("deterministic", "Makes every run give the same bits"),
                                         flag_option("bias_grad", "Also gives dbias")});

constexpr OpSpec spec{.name = "attention_backward",
                      .help = "The gradients of attention, from any library's out and lse",
                      .tensors = tensor_specs,
                      .options = option_specs};
constexpr auto call_specs = in_call_order(tensor_specs, backward_slots);
constexpr OpSpec call_spec{.name = spec.name, .tensors = call_specs, .options = option_specs};

/// How dq is added up over the tiles of keys.
enum class Form : uint8_t {
  one_pass,   ///< With atomics.
  two_passes, ///< By blocks that compute the scores again.
  by_head,    ///< By a block that takes all the tiles.
};

/// That of an H100. A workspace's size goes by the target alone, so the device is not asked.
constexpr int64_t usual_processors = 132;

/// Whether whole heads fill the chip nearly as well as their tiles of keys would. Time is counted in steps of 128 of a
/// key head's `rows` by 128 keys, of which a whole head takes `at_once`. Tiles of keys take a quarter longer over each,
/// or less as more of them share a sum, and two steps for their other launches.
bool heads_fill_chip(int64_t heads, int64_t rows, int64_t keys, int64_t at_once) {
  const int64_t tiles = ceil_div(keys, 128);
  const int64_t steps = ceil_div(std::min(rows, longest_sequence), 128);
  const int64_t share = 2 * std::max<int64_t>(tiles, 2);
  heads = std::min(heads, longest_sequence);
  return share * ceil_div(heads, usual_processors) * ceil_div(tiles, at_once) * at_once * steps <=
         ((share + 1) * ceil_div(heads * tiles, usual_processors) * steps) + (2 * share);
}

/// Past this, what a block reads again for each tile of keys has left the cache.
int64_t most_keys_by_head(int64_t head_size) {
  if (head_size <= 32) return head_size <= 16 ? 1024 : 512;
  return head_size <= 64 ? 384 : short_attention;
}

/// Up to this many keys for the average query, clearing and rounding a sum in f32 costs more than a second pass does.
int64_t most_keys_in_two_passes(int64_t head_size, bool hopper) {
  if (head_size <= 32) return 0;
  if (!hopper || head_size <= 80) return hopper ? 128 : 256;
  if (head_size <= 96) return 512;
  return head_size <= 128 ? 768 : longest_sequence;
}

class BackwardCall : public AttentionPassCall {
public:
  explicit BackwardCall(const AttentionBackward& a)
      : AttentionPassCall(
            call_spec, PassOptions::of(a),
            [&] {
              return Tensors{a.q,         a.k,    a.v,  a.out, a.lse, a.bias,  a.sinks,  a.cu_seqlens_q, a.cu_seqlens_k,
                             a.seqlens_k, a.dout, a.dq, a.dk,  a.dv,  a.dbias, a.dsinks, a.workspace};
            }),
        deterministic_(a.deterministic), bias_grad_(a.bias_grad || a.dbias) {
    check_options();
    if (options_.schedule == AttentionSchedule::decode) [[unlikely]]
      check_.fail("schedule is decode, which is forward only; use auto or portable");
    check_inputs(false);
    if (is_fp8(check_[slot::q].dtype)) [[unlikely]]
      check_.fail(fmt::format("q is {}, but FP8 queries are forward only; pass q as f16 or bf16",
                              name_of(check_[slot::q].dtype)));
    if (is_fp8(check_[slot::k].dtype)) [[unlikely]]
      check_.fail(fmt::format("k is {}, but FP8 keys are forward only; pass k and v as {}",
                              name_of(check_[slot::k].dtype), name_of(check_[slot::q].dtype)));
    if (options_.schedule == AttentionSchedule::short_sequences && !fits_registers()) [[unlikely]]
      check_.fail(fmt::format("schedule is short, but D is {} and Dv is {}; use auto, or head sizes of at most {}",
                              head_size_, value_size_, widest_short_attention));
    check_.type_of(slot::k, slot::q);
    const Tensor result = per_query(check_[slot::q].dtype, {value_size_});
    for (const int position : {slot::out, slot::dout}) check_.exactly(position, result, slot::q);
    tensors_[slot::lse] = unpadded_lse(check_, slot::lse, slot::q);
    if (bias_grad_ && !check_.has(slot::bias)) [[unlikely]]
      check_.fail(fmt::format("{0}, but bias is missing; pass bias, or leave {1} out",
                              a.dbias ? "dbias is given" : "bias_grad is true", a.dbias ? "dbias" : "bias_grad"));
  }

  std::vector<NamedTensor> outputs() const {
    std::vector<NamedTensor> listed;
    for (const auto& [gradient, input] : gradients)
      if (check_[input] && (input != slot::bias || bias_grad_))
        listed.push_back({check_.name(gradient), shaped_like(check_[input], check_[input].dtype)});
    return listed;
  }

  size_t workspace_size(const Target& target) const {
    check_schedule(target, Stages::chosen);
    return bytes_for(row_terms(), form_on(target) == Form::two_passes ? Tensor() : dq_sum());
  }

  void submit(const Target& target, const CallSink& sink, Stages stages) {
    check_schedule(target, stages);
    if (check_.has(slot::dsinks)) check_.goes_with(slot::sinks, slot::dsinks);
    bool empty = true;
    for (const auto& [gradient, input] : gradients) {
      if ((gradient == slot::dbias && !bias_grad_) || (gradient == slot::dsinks && !check_[gradient])) continue;
      check_.like(gradient, input);
      empty &= check_[gradient].elements() == 0;
    }
    if (empty) return;

    check_apart({slot::dq, slot::dk, slot::dv});
    spread_bias();
    if (bias_grad_) tensors_[slot::dbias] = with_rank(tensors_[slot::dbias], 4);
    const auto takes = [&](Form form) { return stages == Stages::possible ? may_take(form) : form_on(target) == form; };
    using enum AttentionStage;
    if (takes(Form::two_passes)) {
      cut_workspace(row_terms(), {}, stages);
      send_with_rest({queries, keys}, sink);
    }
    if (takes(Form::one_pass)) {
      cut_workspace(row_terms(), dq_sum(), stages);
      send_with_rest({prepare, keys, finish}, sink);
    }
    if (takes(Form::by_head)) {
      cut_workspace(row_terms(), dq_sum(), stages);
      send_with_rest({head}, sink);
    }
  }

private:
  static constexpr std::array<std::pair<int, int>, 5> gradients{{{slot::dq, slot::q},
                                                                 {slot::dk, slot::k},
                                                                 {slot::dv, slot::v},
                                                                 {slot::dbias, slot::bias},
                                                                 {slot::dsinks, slot::sinks}}};

  bool may_take(Form form) const {
    if (options_.schedule == AttentionSchedule::short_sequences) return form == Form::by_head;
    if (form == Form::by_head) return options_.schedule == AttentionSchedule::automatic && fits_registers();
    return form == Form::two_passes || !deterministic_;
  }

  bool fits_registers() const { return std::max(head_size_, value_size_) <= widest_short_attention; }

  /// A deterministic pass goes by nothing that other sequences of the batch could change.
  bool prefers_heads(bool hopper) const {
    const bool is_dense = !keys_.packed && !check_.has(slot::seqlens_k);
    const bool is_short = keys_.longest <= short_attention;
    if (deterministic_) return is_short && is_dense;
    const int64_t depth = std::max(head_size_, value_size_);
    const bool sees_all =
        is_dense && options_.causal == Causal::none && options_.window_left < 0 && options_.window_right < 0;
    if (!is_short && (!hopper || !sees_all || keys_.longest > most_keys_by_head(depth))) return false;
    const int64_t group = queries_.heads / std::max<int64_t>(keys_.heads, 1);
    return heads_fill_chip(batch_ * keys_.heads, group * queries_.longest, keys_.longest,
                           !is_short && depth <= 32 ? 2 : 1);
  }

  Form form_on(const Target& target) const {
    if (!may_take(Form::two_passes)) return Form::by_head;
    const bool hopper =
        target.has(Feature::warpgroups) && options_.schedule != AttentionSchedule::portable && !check_.has(slot::bias);
    if (may_take(Form::by_head) && prefers_heads(hopper)) return Form::by_head;
    const int64_t keys = hopper && options_.causal != Causal::none ? keys_.longest / 2 : keys_.longest;
    const bool two_passes = deterministic_ || keys <= most_keys_in_two_passes(head_size_, hopper);
    return two_passes ? Form::two_passes : Form::one_pass;
  }

  /// R / 16. Each packed sequence begins a group of its own.
  int64_t row_groups() const {
    return queries_.packed ? (queries_.capacity / 16) + batch_ + 2 : ceil_div(queries_.capacity, 16);
  }
  Tensor row_terms() const { return per_head({2, 16 * row_groups()}); }
  Tensor dq_sum() const { return per_head({row_groups() * 2 * ceil_div(head_size_, 16), 128}); }

  void send_with_rest(std::initializer_list<AttentionStage> first, const CallSink& sink) const {
    std::array<AttentionStage, most_stages> stages{};
    AttentionStage* end = std::ranges::copy(first, stages.data()).out;
    if (bias_grad_) *end++ = AttentionStage::bias;
    if (check_.has(slot::dsinks)) *end++ = AttentionStage::sinks;
    send(backward_slots, scalars(), description(), {stages.data(), end}, sink);
  }

  bool deterministic_;
  bool bias_grad_;
};

AttentionBackward typed(std::span<const Tensor> t, std::span<const Scalar> values) {
  constexpr int first_refused = position_of(tensor_specs, forward_only_specs.front().name);
  constexpr int first_output = position_of(tensor_specs, output_specs.front().name);
  for (int position = first_refused; position < first_output; ++position)
    if (t[position]) [[unlikely]]
      Checker(spec, t).fail_unwanted(position, "it is forward only", "pass k and v unpaged, in the type of q");

  const std::span<const Tensor> d = t.subspan(first_output);
  AttentionBackward args{t[0], t[1],  t[2], t[3], t[4], t[5], t[6], t[7], t[8],
                         t[9], t[10], d[0], d[1], d[2], d[3], d[4], d[5]};
  static_assert(offsetof(AttentionBackward, dq) == first_refused * sizeof(Tensor));
  read_pass_options(values, args);
  args.deterministic = flag_of(values[deterministic]);
  args.bias_grad = flag_of(values[bias_grad]);
  return args;
}

} // namespace

constinit const OpDefinition attention_backward_definition{
    .spec = spec,
    .outputs = [](const Target&, std::span<const Tensor> tensors,
                  std::span<const Scalar> values) { return BackwardCall(typed(tensors, values)).outputs(); },
    .submit = [](const Target& target, std::span<const Tensor> tensors, std::span<const Scalar> values,
                 const CallSink& sink) { submit(target, typed(tensors, values), sink); },
    .workspace_size =
        [](const Target& target, std::span<const Tensor> tensors, std::span<const Scalar> values) {
          return BackwardCall(typed(tensors, values)).workspace_size(target);
        },
    .check_by_name =
        [](std::span<const Tensor> tensors, std::span<const Scalar> /*values*/) {
          constexpr int sinks = position_of(tensor_specs, "sinks");
          constexpr int dsinks = position_of(tensor_specs, "dsinks");
          Checker(spec, tensors).goes_with(dsinks, sinks);
        },
    .forms = &attention_forms};

void submit(const Target& target, const AttentionBackward& args, const CallSink& sink, Stages stages) {
  BackwardCall(args).submit(target, sink, stages);
}

void attention_backward(const Stream& stream, const AttentionBackward& args) {
  submit(stream.device().target(), args, CallSink(Launcher{dispatcher_of<attention_backward_definition>(), stream}));
}

void prepare(Device device, const AttentionBackward& args) {
  submit(device.target(), args, CallSink(Preparer{dispatcher_of<attention_backward_definition>(), device}));
}

size_t workspace_size(Device device, const AttentionBackward& args) {
  return BackwardCall(args).workspace_size(device.target());
}

} // namespace octile::ops
