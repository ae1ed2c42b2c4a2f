// rms_norm and layer_norm, and the two that differ from them in the default gate.

#include <cstddef>

#include "ops/host/forward.h"
#include "ops/host/gate.h"

namespace octile::ops {
namespace {

constexpr TensorSpec statistic(std::string_view name, std::string_view help) {
  return {.name = name, .shape = "[M]", .help = help, .output = true, .optional = true, .compiled_axes = 0};
}

/// The RMS norms have all but the last.
constexpr std::array tensor_specs{
    x_tensor,
    TensorSpec{.name = "weight", .shape = "[N]", .help = "Multiplies each normalised row", .optional = true},
    TensorSpec{.name = "bias", .shape = "[N]", .help = "Added after the weight", .optional = true},
    residual_tensor,
    static_scale_tensor,
    TensorSpec{.name = "q",
               .shape = "[..., N]",
               .help = "With a format: the FP8 codes, y ~ q * scale",
               .output = true,
               .optional = true},
    scale_tensor,
    residual_out_tensor,
    TensorSpec{.name = "y",
               .shape = "[..., N]",
               .help = "Without a format, or with keep_unquantized: the result, in the type of x",
               .output = true,
               .optional = true,
               .in_place_of = "x"},
    amax_tensor,
    workspace_tensor,
    statistic("rstd", "With stats: f32, the factor that normalised each row"),
    statistic("mean", "With stats: f32, the mean of each row"),
};
constexpr auto slots = slots_of(tensor_specs);

template <bool centred, Gate gate>
constexpr auto option_specs =
    joined(std::array{centred ? eps_option("eps", "1e-5", "Added to the variance of x + residual")
                              : eps_option("eps", "1e-6", "Added to the mean square of x + residual"),
                      weight_offset_option, gate_option(gate),
                      flag_option("round_residual", "Rounds x + residual to the type of x before the norm"),
                      flag_option("round_before_weight", "Rounds the normalised row to the type of x"),
                      round_before_quantize_option,
                      flag_option("stats", centred ? "Also gives rstd and mean" : "Also gives rstd"),
                      flag_option("fast_math", "Lets f16 squares stay in f16, which narrows the range of x"),
                      keep_unquantized_option},
           quantiser_option_specs(optional_format_option));

ForwardOptions read(std::span<const Scalar> values) {
  return {.eps = real_of(values[0]),
          .weight_offset = real_of(values[1]),
          .gate = choice_of<Gate>(values[2]),
          .round_residual = flag_of(values[3]),
          .round_before_weight = flag_of(values[4]),
          .round_before_quantize = flag_of(values[5]),
          .stats = flag_of(values[6]),
          .fast_math = flag_of(values[7]),
          .keep_unquantized = flag_of(values[8]),
          .quantiser = QuantiserOptions::read(values)};
}

template <bool centred, Gate gate> constexpr ForwardOp norm_op(std::string_view name, std::string_view help) {
  const size_t count = tensor_specs.size() - (centred ? 0 : 1);
  return {.spec = {.name = name,
                   .help = help,
                   .tensors = std::span(tensor_specs).first(count),
                   .options = option_specs<centred, gate>},
          .formula = centred ? Formula::layer_norm : Formula::rms_norm,
          .slots = std::span(slots).first(count),
          .read = read};
}

constexpr ForwardOp rms = norm_op<false, Gate::none>("rms_norm", "RMSNorm, with an optional residual and FP8 output");
constexpr ForwardOp layer =
    norm_op<true, Gate::none>("layer_norm", "LayerNorm, with an optional residual and FP8 output");
constexpr ForwardOp swish_rms =
    norm_op<false, Gate::swish>("swish_rms_norm", "x * sigmoid(RMSNorm(x)): rms_norm with gate=swish");
constexpr ForwardOp swish_layer =
    norm_op<true, Gate::swish>("swish_layer_norm", "x * sigmoid(LayerNorm(x)): layer_norm with gate=swish");

static_assert(offsetof(LayerNorm, mean) == layer.at.mean * sizeof(Tensor));

template <const ForwardOp& op, const OpDefinition& definition, class Arguments>
TypedForward<op, definition> typed_as(const Arguments& args) {
  if (op.formula == Formula::rms_norm && args.mean) [[unlikely]]
    Checker(op.spec, {}).fail("mean is given, but an RMS norm has none; call a layer norm, or leave mean out");
  return {args,
          {.eps = args.eps,
           .weight_offset = args.weight_offset,
           .gate = args.gate,
           .round_residual = args.round_residual,
           .round_before_weight = args.round_before_weight,
           .round_before_quantize = args.round_before_quantize,
           .stats = args.stats,
           .fast_math = args.fast_math,
           .keep_unquantized = args.keep_unquantized,
           .quantiser = QuantiserOptions::of(args)}};
}

auto typed(const RmsNorm& args) { return typed_as<rms, rms_norm_definition>(args); }
auto typed(const LayerNorm& args) { return typed_as<layer, layer_norm_definition>(args); }
auto typed(const SwishRmsNorm& args) { return typed_as<swish_rms, swish_rms_norm_definition>(args); }
auto typed(const SwishLayerNorm& args) { return typed_as<swish_layer, swish_layer_norm_definition>(args); }

} // namespace

constinit const OpDefinition rms_norm_definition = forward_definition<rms>();
constinit const OpDefinition layer_norm_definition = forward_definition<layer>();
constinit const OpDefinition swish_rms_norm_definition = forward_definition<swish_rms>();
constinit const OpDefinition swish_layer_norm_definition = forward_definition<swish_layer>();

void rms_norm(const Stream& stream, const RmsNorm& args) { typed(args).launch(stream); }
void layer_norm(const Stream& stream, const LayerNorm& args) { typed(args).launch(stream); }
void swish_rms_norm(const Stream& stream, const SwishRmsNorm& args) { typed(args).launch(stream); }
void swish_layer_norm(const Stream& stream, const SwishLayerNorm& args) { typed(args).launch(stream); }

void prepare(Device device, const RmsNorm& args) { typed(args).prepare(device); }
void prepare(Device device, const LayerNorm& args) { typed(args).prepare(device); }
void prepare(Device device, const SwishRmsNorm& args) { typed(args).prepare(device); }
void prepare(Device device, const SwishLayerNorm& args) { typed(args).prepare(device); }

size_t workspace_size(Device /*device*/, const RmsNorm& args) { return typed(args).workspace_size(); }
size_t workspace_size(Device /*device*/, const LayerNorm& args) { return typed(args).workspace_size(); }
size_t workspace_size(Device /*device*/, const SwishRmsNorm& args) { return typed(args).workspace_size(); }
size_t workspace_size(Device /*device*/, const SwishLayerNorm& args) { return typed(args).workspace_size(); }

} // namespace octile::ops
