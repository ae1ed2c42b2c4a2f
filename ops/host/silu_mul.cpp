#include <cstddef>

#include "ops/host/forward.h"

namespace octile::ops {
namespace {

constexpr std::array tensor_specs{
    TensorSpec{.name = "x", .shape = "[..., 2H]", .help = "M rows of f32, f16 or bf16: u, and then v"},
    static_scale_tensor,
    TensorSpec{.name = "q",
               .shape = "[..., H]",
               .help = "With a format: the FP8 codes, y ~ q * scale",
               .output = true,
               .optional = true},
    scale_tensor,
    TensorSpec{.name = "y",
               .shape = "[..., H]",
               .help = "Without a format, or with keep_unquantized: the result, in the type of x",
               .output = true,
               .optional = true},
    amax_tensor,
    workspace_tensor,
};
constexpr auto slots = joined(slots_of(tensor_specs), std::array{TensorSlot{.name = "x_second_half"}});

constexpr auto option_specs = joined(std::array{round_before_quantize_option, keep_unquantized_option},
                                     quantiser_option_specs(optional_format_option));

ForwardOptions read(std::span<const Scalar> values) {
  return {.round_before_quantize = flag_of(values[0]),
          .keep_unquantized = flag_of(values[1]),
          .quantiser = QuantiserOptions::read(values)};
}

constexpr ForwardOp op{.spec = {.name = "silu_mul",
                                .help = "u * sigmoid(u) * v over the two halves of each row, with optional FP8 output",
                                .tensors = tensor_specs,
                                .options = option_specs},
                       .formula = Formula::silu_mul,
                       .slots = slots,
                       .read = read};

static_assert(offsetof(SiluMul, workspace) == op.at.workspace * sizeof(Tensor));

TypedForward<op, silu_mul_definition> typed(const SiluMul& args) {
  return {args,
          {.round_before_quantize = args.round_before_quantize,
           .keep_unquantized = args.keep_unquantized,
           .quantiser = QuantiserOptions::of(args)}};
}

} // namespace

constinit const OpDefinition silu_mul_definition = forward_definition<op>();

void silu_mul(const Stream& stream, const SiluMul& args) { typed(args).launch(stream); }
void prepare(Device device, const SiluMul& args) { typed(args).prepare(device); }
size_t workspace_size(Device /*device*/, const SiluMul& args) { return typed(args).workspace_size(); }

} // namespace octile::ops
