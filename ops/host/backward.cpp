// rms_norm_backward and layer_norm_backward.

#include <cstddef>

#include "ops/calls.h"
#include "ops/host/gate.h"
#include "ops/host/rows.h"

namespace octile::ops {
namespace {

constexpr std::array<TensorSpec, 6> input_specs{{
    {.name = "x", .shape = "[..., N]", .help = "The M rows that were normalised: the norm's x + residual"},
    {.name = "weight", .shape = "[N]", .help = "As in the norm", .optional = true},
    {.name = "bias", .shape = "[N]", .help = "As in the norm", .optional = true},
    {.name = "dy", .shape = "[..., N]", .help = "The gradient of the norm's result"},
    {.name = "dresidual", .shape = "[..., N]", .help = "Added into dx", .optional = true},
    {.name = "rstd", .shape = "[M]", .help = "f32, from the norm's stats", .compiled_axes = 0},
}};
constexpr std::array<TensorSpec, 1> mean_spec{
    {{.name = "mean", .shape = "[M]", .help = "f32, from the norm's stats", .compiled_axes = 0}}};
constexpr std::array<TensorSpec, 4> output_specs{{
    {.name = "dx", .shape = "[..., N]", .help = "In the type of x", .output = true, .in_place_of = "dy"},
    {.name = "dweight", .shape = "[N]", .help = "With a weight, in its type", .output = true, .optional = true},
    {.name = "dbias", .shape = "[N]", .help = "With a bias, in its type", .output = true, .optional = true},
    workspace_tensor,
}};
constexpr auto rms_specs = joined(input_specs, output_specs);
constexpr auto layer_specs = joined(input_specs, mean_spec, output_specs);
constexpr std::array option_specs{weight_offset_option, gate_option(Gate::none)};

/// The workspace's slot stays empty, and its three parts follow it.
constexpr std::array<TensorSlot, 3> part_slots{{{.name = "dweight_parts", .in_workspace = true},
                                                {.name = "dbias_parts", .in_workspace = true},
                                                {.name = "row_sums", .in_workspace = true}}};
constexpr auto rms_slots = joined(slots_of(rms_specs), part_slots);
constexpr auto layer_slots = joined(slots_of(layer_specs), part_slots);

enum Input : uint8_t { x, weight, bias, dy, dresidual, rstd, mean };

struct BackwardOp {
  OpSpec spec;
  Formula formula;
  std::span<const TensorSlot> slots;
  int dx = position_of(spec.tensors, "dx");
  int dweight = position_of(spec.tensors, "dweight");
  int dbias = position_of(spec.tensors, "dbias");
  int workspace = position_of(spec.tensors, "workspace");
};

constexpr BackwardOp rms{.spec = {.name = "rms_norm_backward",
                                  .help = "The gradients of rms_norm, with any gate",
                                  .tensors = rms_specs,
                                  .options = option_specs},
                         .formula = Formula::rms_norm,
                         .slots = rms_slots};
constexpr BackwardOp layer{.spec = {.name = "layer_norm_backward",
                                    .help = "The gradients of layer_norm, with any gate",
                                    .tensors = layer_specs,
                                    .options = option_specs},
                           .formula = Formula::layer_norm,
                           .slots = layer_slots};

/// Cuts f32 matrices from a workspace, each at a multiple of 16 bytes from its start.
class WorkspaceCutter {
public:
  explicit WorkspaceCutter(void* memory) : memory_(static_cast<std::byte*>(memory)) {}

  Tensor take(int64_t rows, int64_t width) {
    const Tensor part(memory_ == nullptr ? nullptr : memory_ + used_, f32, {rows, width});
    used_ += static_cast<size_t>(ceil_div(rows * width, 4) * 16);
    return part;
  }

  size_t used() const { return used_; }

private:
  std::byte* memory_;
  size_t used_ = 0;
};

/// One call, whose inputs and options the constructor has checked.
class BackwardCall {
public:
  BackwardCall(const BackwardOp& op, std::span<const Tensor> tensors, float weight_offset, Gate gate)
      : op_(op), check_(op.spec, tensors), weight_offset_(weight_offset), gate_(gate), rows_(check_.rows(x)),
        width_(width_of(check_[x])) {
    check_weight_offset(check_, weight_offset);
    check_.choice("gate", gate, gate_names);
    check_.wide_float(x);
    for (const int vector : {weight, bias})
      if (check_[vector]) check_.weight_for(vector, x);
    for (const int gradient : {dy, dresidual}) {
      if (gradient == dresidual && !check_[gradient]) continue;
      check_.wide_float(gradient);
      check_.shape_of(gradient, x);
    }
    check_.exactly(rstd, f32, {rows_}, x);
    if (op.formula == Formula::layer_norm) check_.exactly(mean, f32, {rows_}, x);
  }

  BackwardCall(const BackwardOp& op, std::span<const Tensor> tensors, std::span<const Scalar> values)
      : BackwardCall(op, tensors, real_of(values[0]), choice_of<Gate>(values[1])) {}

  std::vector<NamedTensor> outputs() const {
    std::vector<NamedTensor> listed;
    for (const auto& [gradient, input] : {std::pair(op_.dx, x), {op_.dweight, weight}, {op_.dbias, bias}})
      if (check_[input]) listed.push_back({check_.name(gradient), shaped_like(check_[input], check_[input].dtype)});
    return listed;
  }

  /// It may be asked before the outputs exist, so a weight or a bias counts as having a gradient.
  size_t workspace_size() const {
    std::array<Tensor, part_slots.size()> parts;
    return cut_workspace(nullptr, check_[weight] || check_[op_.dweight], check_[bias] || check_[op_.dbias], parts);
  }

  /// A call by name gives all that `outputs` lists.
  void require_every_gradient() const {
    if (check_[weight]) check_.type_of(op_.dweight, weight);
    if (check_[bias]) check_.type_of(op_.dbias, bias);
  }

  void submit(const CallSink& sink) const {
    check_.like(op_.dx, x);
    for (const int gradient : {op_.dweight, op_.dbias})
      if (check_[gradient]) check_.weight_for(gradient, x);
    const bool with_dweight = check_.has(op_.dweight);
    const bool with_dbias = check_.has(op_.dbias);
    if (width_ == 0 || (rows_ == 0 && !with_dweight && !with_dbias)) return;

    std::array<Tensor, layer_slots.size()> copies;
    std::ranges::copy(check_.tensors().first(op_.workspace), copies.begin());
    const std::span<Tensor> tensors = std::span(copies).first(op_.slots.size());
    const auto parts = tensors.last<part_slots.size()>();
    if (const size_t bytes = cut_workspace(check_[op_.workspace].data, with_dweight, with_dbias, parts); bytes > 0)
      check_.workspace(op_.workspace, bytes);
    share_leading_axes(check_, tensors, std::array<int, 4>{x, dy, dresidual, op_.dx}, rows_);
    send(tensors, width_ > backward::widest_row, with_dweight || with_dbias, sink);
  }

private:
  /// Returns the bytes that it takes.
  size_t cut_workspace(void* memory, bool with_dweight, bool with_dbias,
                       std::span<Tensor, part_slots.size()> parts) const {
    if (width_ == 0) return 0;
    WorkspaceCutter cutter(memory);
    if (with_dweight) parts[0] = cutter.take(backward::gradient_parts(width_), width_);
    if (with_dbias) parts[1] = cutter.take(backward::gradient_parts(width_), width_);
    if (width_ > backward::widest_row) parts[2] = cutter.take(rows_, 2);
    return cutter.used();
  }

  void send(std::span<const Tensor> tensors, bool with_survey, bool with_finish, const CallSink& sink) const {
    const std::array<Scalar, 1> scalars{weight_offset_};
    std::array<Description::Constants, 3> constants{};
    std::array<Call, 3> calls;
    size_t count = 0;
    const auto add = [&](Stage stage) {
      constants[count] = Description{.width = width_,
                                     .stage = stage,
                                     .formula = op_.formula,
                                     .gate = gate_,
                                     .has_weight_offset = weight_offset_ != 0}
                             .constants();
      calls[count] = {.tensors = tensors, .scalars = scalars, .constants = constants[count], .slots = op_.slots};
      ++count;
    };
    if (with_survey) add(Stage::survey);
    add(Stage::main);
    if (with_finish) add(Stage::finish);
    sink(std::span(calls).first(count));
  }

  const BackwardOp& op_;
  const Checker check_;
  float weight_offset_;
  Gate gate_;
  int64_t rows_;
  int64_t width_;
};

template <const BackwardOp& op> constexpr OpDefinition backward_definition() {
  using Tensors = std::span<const Tensor>;
  using Values = std::span<const Scalar>;
  return {.spec = op.spec,
          .outputs = [](const Target&, Tensors tensors,
                        Values values) { return BackwardCall(op, tensors, values).outputs(); },
          .submit = [](const Target&, Tensors tensors, Values values,
                       const CallSink& sink) { BackwardCall(op, tensors, values).submit(sink); },
          .workspace_size = [](const Target&, Tensors tensors,
                               Values values) { return BackwardCall(op, tensors, values).workspace_size(); },
          .check_by_name = [](Tensors tensors,
                              Values values) { BackwardCall(op, tensors, values).require_every_gradient(); }};
}

static_assert(offsetof(RmsNormBackward, workspace) == rms.workspace * sizeof(Tensor));
static_assert(offsetof(LayerNormBackward, workspace) == layer.workspace * sizeof(Tensor));

BackwardCall typed(const RmsNormBackward& args) {
  return {rms, leading_tensors<rms_specs.size()>(args), args.weight_offset, args.gate};
}

BackwardCall typed(const LayerNormBackward& args) {
  return {layer, leading_tensors<layer_specs.size()>(args), args.weight_offset, args.gate};
}

} // namespace

constinit const OpDefinition rms_norm_backward_definition = backward_definition<rms>();
constinit const OpDefinition layer_norm_backward_definition = backward_definition<layer>();

void rms_norm_backward(const Stream& stream, const RmsNormBackward& args) {
  typed(args).submit(CallSink(Launcher{dispatcher_of<rms_norm_backward_definition>(), stream}));
}

void layer_norm_backward(const Stream& stream, const LayerNormBackward& args) {
  typed(args).submit(CallSink(Launcher{dispatcher_of<layer_norm_backward_definition>(), stream}));
}

void prepare(Device device, const RmsNormBackward& args) {
  typed(args).submit(CallSink(Preparer{dispatcher_of<rms_norm_backward_definition>(), device}));
}

void prepare(Device device, const LayerNormBackward& args) {
  typed(args).submit(CallSink(Preparer{dispatcher_of<layer_norm_backward_definition>(), device}));
}

size_t workspace_size(Device /*device*/, const RmsNormBackward& args) { return typed(args).workspace_size(); }
size_t workspace_size(Device /*device*/, const LayerNormBackward& args) { return typed(args).workspace_size(); }

} // namespace octile::ops
