#include <cstddef>

#include "ops/host/forward.h"

namespace octile::ops {
namespace {

constexpr std::array tensor_specs{
    x_tensor,
    TensorSpec{.name = "weight", .shape = "[N]", .help = "Multiplies each normalised row"},
    residual_tensor,
    TensorSpec{.name = "x2", .shape = "[..., N2]", .help = "M more rows, which are only normalised", .optional = true},
    TensorSpec{.name = "weight2", .shape = "[N2]", .help = "With x2: its weight", .optional = true},
    static_scale_tensor,
    TensorSpec{.name = "q", .shape = "[..., N]", .help = "The FP8 codes: y ~ q * scale", .output = true},
    scale_tensor,
    residual_out_tensor,
    TensorSpec{.name = "y",
               .shape = "[..., N]",
               .help = "With keep_unquantized: the norm, in the type of x",
               .output = true,
               .optional = true,
               .in_place_of = "x"},
    TensorSpec{
        .name = "y2", .shape = "[..., N2]", .help = "With x2: its norm, in its type", .output = true, .optional = true},
    amax_tensor,
    workspace_tensor,
};
constexpr auto slots = slots_of(tensor_specs);

constexpr auto option_specs =
    joined(std::array{eps_option("eps", "1e-6", "Added to the mean square of x + residual"),
                      eps_option("eps2", "1e-6", "Added to the mean square of x2"), keep_unquantized_option},
           quantiser_option_specs(format_option));

ForwardOptions read(std::span<const Scalar> values) {
  return {.eps = real_of(values[0]),
          .eps2 = real_of(values[1]),
          .keep_unquantized = flag_of(values[2]),
          .quantiser = QuantiserOptions::read(values)};
}

constexpr ForwardOp op{.spec = {.name = "fused_rms_fp8_group_quant",
                                .help = "RMSNorm and FP8 group quantisation, with an optional residual and second norm",
                                .tensors = tensor_specs,
                                .options = option_specs},
                       .formula = Formula::rms_norm,
                       .slots = slots,
                       .read = read};

static_assert(offsetof(FusedRmsFp8GroupQuant, workspace) == op.at.workspace * sizeof(Tensor));

TypedForward<op, fused_rms_fp8_group_quant_definition> typed(const FusedRmsFp8GroupQuant& args) {
  return {args,
          {.eps = args.eps,
           .eps2 = args.eps2,
           .keep_unquantized = args.keep_unquantized,
           .quantiser = QuantiserOptions::of(args)}};
}

} // namespace

constinit const OpDefinition fused_rms_fp8_group_quant_definition = forward_definition<op>();

void fused_rms_fp8_group_quant(const Stream& stream, const FusedRmsFp8GroupQuant& args) { typed(args).launch(stream); }
void prepare(Device device, const FusedRmsFp8GroupQuant& args) { typed(args).prepare(device); }
size_t workspace_size(Device /*device*/, const FusedRmsFp8GroupQuant& args) { return typed(args).workspace_size(); }

} // namespace octile::ops
