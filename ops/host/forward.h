#pragma once

// The host half of the ops that compute a formula along each row and may quantise the result: quantize, silu_mul and
// the norms. Each has its own list of tensors and options, and all the rest is here.

#include "ops/calls.h"
#include "ops/host/definition.h"
#include "ops/host/quantiser.h"

namespace octile::ops {

/// Where an op has each tensor, or -1.
struct ForwardPositions {
  constexpr explicit ForwardPositions(std::span<const TensorSpec> specs)
      : x(position_of(specs, "x")), weight(position_of(specs, "weight")), bias(position_of(specs, "bias")),
        residual(position_of(specs, "residual")), x2(position_of(specs, "x2")), weight2(position_of(specs, "weight2")),
        static_scale(position_of(specs, "static_scale")), q(position_of(specs, "q")),
        scale(position_of(specs, "scale")), q_t(position_of(specs, "q_t")), scale_t(position_of(specs, "scale_t")),
        residual_out(position_of(specs, "residual_out")), y(position_of(specs, "y")), y2(position_of(specs, "y2")),
        rstd(position_of(specs, "rstd")), mean(position_of(specs, "mean")), amax(position_of(specs, "amax")),
        workspace(position_of(specs, "workspace")) {}

  int x, weight, bias, residual, x2, weight2, static_scale;
  int q, scale, q_t, scale_t, residual_out, y, y2, rstd, mean, amax, workspace;
};

/// An option that an op lacks keeps its value here.
struct ForwardOptions {
  float eps = 0;
  float eps2 = 0;
  float weight_offset = 0;
  Gate gate = Gate::none;
  bool round_residual = false;
  bool round_before_weight = false;
  bool round_before_quantize = false;
  bool stats = false;
  bool fast_math = false;
  bool keep_unquantized = false;
  bool transpose = false;
  QuantiserOptions quantiser;
};

struct ForwardOp {
  static constexpr size_t most_slots = 13;

  OpSpec spec;
  Formula formula;
  std::span<const TensorSlot> slots; ///< One for each tensor, and for silu_mul a last one for x_second_half.
  ForwardOptions (*read)(std::span<const Scalar> values);
  ForwardPositions at{spec.tensors};

  std::vector<NamedTensor> outputs(const Target& target, std::span<const Tensor> tensors,
                                   const ForwardOptions& options) const;
  void submit(const Target& target, std::span<const Tensor> tensors, const ForwardOptions& options,
              const CallSink& sink) const;
  size_t workspace_size(std::span<const Tensor> tensors, const ForwardOptions& options) const;
  ScaleTensor scales(int position, std::span<const Tensor> tensors, const ForwardOptions& options) const;
};

template <const ForwardOp& op> constexpr OpDefinition forward_definition() {
  static_assert(op.slots.size() <= ForwardOp::most_slots);
  using Tensors = std::span<const Tensor>;
  using Values = std::span<const Scalar>;
  return {.spec = op.spec,
          .outputs = [](const Target& target, Tensors tensors,
                        Values values) { return op.outputs(target, tensors, op.read(values)); },
          .submit = [](const Target& target, Tensors tensors, Values values,
                       const CallSink& sink) { op.submit(target, tensors, op.read(values), sink); },
          .workspace_size = [](const Target&, Tensors tensors,
                               Values values) { return op.workspace_size(tensors, op.read(values)); },
          .scales = [](int position, Tensors tensors,
                       Values values) { return op.scales(position, tensors, op.read(values)); }};
}

/// The three typed calls of an op, whose struct begins with its tensors.
template <const ForwardOp& op, const OpDefinition& definition> class TypedForward {
public:
  template <class Arguments>
  TypedForward(const Arguments& args, const ForwardOptions& options)
      : tensors_(leading_tensors<op.spec.tensors.size()>(args)), options_(options) {}

  void launch(const Stream& stream) const {
    op.submit(stream.device().target(), tensors_, options_, CallSink(Launcher{dispatcher_of<definition>(), stream}));
  }
  void prepare(Device device) const {
    op.submit(device.target(), tensors_, options_, CallSink(Preparer{dispatcher_of<definition>(), device}));
  }
  size_t workspace_size() const { return op.workspace_size(tensors_, options_); }

private:
  std::span<const Tensor> tensors_;
  ForwardOptions options_;
};

inline constexpr OptionSpec keep_unquantized_option = flag_option("keep_unquantized", "Gives y along with q");
inline constexpr OptionSpec round_before_quantize_option =
    flag_option("round_before_quantize", "Rounds y to the type of x first, as two separate ops would");

constexpr OptionSpec eps_option(std::string_view name, std::string_view usual, std::string_view help) {
  return {.name = name, .default_value = usual, .launch_argument = true, .help = help, .minimum = 0};
}

inline constexpr TensorSpec x_tensor{.name = "x", .shape = "[..., N]", .help = "M rows of f32, f16 or bf16"};
inline constexpr TensorSpec residual_tensor{
    .name = "residual", .shape = "[..., N]", .help = "Added to x before the norm", .optional = true};
inline constexpr TensorSpec residual_out_tensor{.name = "residual_out",
                                                .shape = "[..., N]",
                                                .help = "With a residual: x + residual, in the type of x",
                                                .output = true,
                                                .optional = true,
                                                .in_place_of = "residual"};

} // namespace octile::ops
