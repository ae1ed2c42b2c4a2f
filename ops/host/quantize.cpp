#include <cstddef>

#include "ops/host/forward.h"

namespace octile::ops {
namespace {

constexpr std::array tensor_specs{
    x_tensor,
    static_scale_tensor,
    TensorSpec{.name = "q", .shape = "[..., N]", .help = "The FP8 codes: x ~ q * scale", .output = true},
    scale_tensor,
    TensorSpec{.name = "q_t",
               .shape = "[N, M]",
               .help = "With transpose: the codes of the transposed matrix",
               .output = true,
               .optional = true,
               .compiled_axes = 0},
    TensorSpec{.name = "scale_t",
               .shape = "[N, ceil(M / group_size)]",
               .help = "With transpose, unless there is a single scale: the scales of q_t",
               .output = true,
               .optional = true,
               .compiled_axes = 0,
               .laid_out = true},
    amax_tensor,
    workspace_tensor,
};
constexpr auto slots = slots_of(tensor_specs);

constexpr auto option_specs =
    joined(std::array{flag_option("transpose", "Also gives q_t and scale_t")}, quantiser_option_specs(format_option));

ForwardOptions read(std::span<const Scalar> values) {
  return {.transpose = flag_of(values[0]), .quantiser = QuantiserOptions::read(values)};
}

constexpr ForwardOp op{.spec = {.name = "quantize",
                                .help = "FP8 codes and their scales, with an optional transposed copy",
                                .tensors = tensor_specs,
                                .options = option_specs},
                       .formula = Formula::identity,
                       .slots = slots,
                       .read = read};

static_assert(offsetof(Quantize, workspace) == op.at.workspace * sizeof(Tensor));

TypedForward<op, quantize_definition> typed(const Quantize& args) {
  return {args, {.transpose = args.transpose, .quantiser = QuantiserOptions::of(args)}};
}

} // namespace

constinit const OpDefinition quantize_definition = forward_definition<op>();

void quantize(const Stream& stream, const Quantize& args) { typed(args).launch(stream); }
void prepare(Device device, const Quantize& args) { typed(args).prepare(device); }
size_t workspace_size(Device /*device*/, const Quantize& args) { return typed(args).workspace_size(); }

} // namespace octile::ops
