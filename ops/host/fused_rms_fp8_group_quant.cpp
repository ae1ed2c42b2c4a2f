#include <algorithm>
#include <cstddef>

#include <fmt/format.h>

#include "octile/ops.h"
#include "ops/calls.h"
#include "ops/host/definition.h"
#include "ops/host/group_quantiser.h"
#include "ops/host/rows.h"
#include "ops/library.h"

namespace octile::ops {
namespace {

using namespace group_only;
using enum fused_rms_quant::TensorPosition;

constexpr std::array<TensorSpec, tensor_count> tensor_specs{{
    {.name = "x", .shape = "[..., N]", .help = "M rows of f32, f16 or bf16"},
    {.name = "weight", .shape = "[N]", .help = "Multiplies each normalised row"},
    {.name = "residual", .shape = "[..., N]", .help = "Added to x before the norm", .optional = true},
    {.name = "x2", .shape = "[..., N2]", .help = "M more rows, which are only normalised", .optional = true},
    {.name = "weight2", .shape = "[N2]", .help = "With x2: its weight", .optional = true},
    {.name = "q", .shape = "[..., N]", .help = "The FP8 codes: y ~ q * scale", .output = true},
    {.name = "scale", .shape = "[M, G]", .help = "f32, with G = ceil(N / group_size)", .output = true},
    {.name = "residual_out",
     .shape = "[..., N]",
     .help = "With a residual: x + residual, in the type of x",
     .output = true,
     .optional = true,
     .in_place_of = "residual"},
    {.name = "y",
     .shape = "[..., N]",
     .help = "With keep_unquantized: the norm, in the type of x",
     .output = true,
     .optional = true,
     .in_place_of = "x"},
    {.name = "y2", .shape = "[..., N2]", .help = "With x2: its norm, in its type", .output = true, .optional = true},
}};
constexpr auto slots = slots_of(tensor_specs);
constexpr std::array<int, 7> row_tensors{x, residual, x2, q, residual_out, y, y2};

constexpr std::array option_specs{
    OptionSpec{.name = "eps",
               .default_value = "1e-6",
               .launch_argument = true,
               .help = "Added to the mean square of x + residual",
               .minimum = 0},
    OptionSpec{.name = "eps2",
               .default_value = "1e-6",
               .launch_argument = true,
               .help = "Added to the mean square of x2",
               .minimum = 0},
    OptionSpec{
        .name = "keep_unquantized", .type = OptionType::boolean, .default_value = "false", .help = "Also gives y"},
    format_option,
    group_size_option,
};

constexpr OpSpec spec{.name = "fused_rms_fp8_group_quant",
                      .help = "RMSNorm and FP8 group quantisation, with an optional residual and second norm",
                      .tensors = tensor_specs,
                      .options = option_specs};

struct Options {
  explicit Options(const FusedRmsFp8GroupQuant& args)
      : eps(args.eps), eps2(args.eps2), keep_unquantized(args.keep_unquantized),
        quantiser{.format = args.format, .group_size = args.group_size} {}

  explicit Options(std::span<const Scalar> values)
      : eps(static_cast<float>(values[0].real)), eps2(static_cast<float>(values[1].real)),
        keep_unquantized(values[2].integer != 0),
        quantiser{.format = formats.at(values[3].integer), .group_size = values[4].integer} {}

  float eps;
  float eps2;
  bool keep_unquantized;
  Quantiser quantiser;
};

/// Returns M.
int64_t check_inputs(const Checker& check, const Options& options) {
  check.not_negative("eps", options.eps);
  check.not_negative("eps2", options.eps2);
  options.quantiser.check_options(check);

  const int64_t rows = check.rows(x);
  check.wide_float(x);
  check.weight_for(weight, x);
  if (check[residual]) {
    check.wide_float(residual);
    check.shape_of(residual, x);
  }
  if (check.goes_with(weight2, x2)) {
    if (const int64_t rows2 = check.rows(x2); rows2 != rows) [[unlikely]]
      check.fail(fmt::format("x2 is {}, with {} rows, but x is {}, with {}; pass as many rows of each",
                             check[x2].describe(), rows2, check[x].describe(), rows));
    check.wide_float(x2);
    check.weight_for(weight2, x2);
    if (rows > 0 && width_of(check[x]) == 0 && width_of(check[x2]) > 0) [[unlikely]]
      check.fail(fmt::format("x is {}, with empty rows, but x2 is {}; to normalise x2 alone, pass it as x and set "
                             "keep_unquantized",
                             check[x].describe(), check[x2].describe()));
  }
  return rows;
}

void check_outputs(const Checker& check, const Target& target, const Options& options, int64_t rows) {
  const auto like = [&](int output, int input) {
    check.shape_of(output, input);
    check.type_of(output, input);
  };
  options.quantiser.check_outputs(check, target, x, rows, q, scale);
  if (check.goes_with(residual_out, residual)) like(residual_out, x);
  if (options.keep_unquantized || check[y]) like(y, x);
  if (check.goes_with(y2, x2)) like(y2, x2);
}

std::vector<NamedTensor> outputs(const Target& target, std::span<const Tensor> tensors,
                                 std::span<const Scalar> values) {
  const Checker check(spec, tensors);
  const Options options(values);
  const int64_t rows = check_inputs(check, options);

  std::vector<NamedTensor> result;
  const auto add = [&](int position, const Tensor& tensor) { result.push_back({check.name(position), tensor}); };
  add(q, shaped_like(check[x], target.resolve(options.quantiser.format)));
  add(scale, Tensor(nullptr, f32, {rows, options.quantiser.groups(width_of(check[x]))}));
  if (check[residual]) add(residual_out, shaped_like(check[x], check[x].dtype));
  if (options.keep_unquantized) add(y, shaped_like(check[x], check[x].dtype));
  if (check[x2]) add(y2, shaped_like(check[x2], check[x2].dtype));
  return result;
}

template <class Sink>
void submit(const Target& target, std::span<const Tensor> tensors, const Options& options, const Sink& sink) {
  const Checker check(spec, tensors);
  const int64_t rows = check_inputs(check, options);
  check_outputs(check, target, options, rows);

  const int64_t width = width_of(check[x]);
  const int64_t width2 = check[x2] ? width_of(check[x2]) : 0;
  if (rows == 0 || width == 0) return;

  const std::array<Scalar, forward::scalar_count> scalars{options.eps, options.eps2, 0.0F, 1e-10F,
                                                          fp8_max(check[q].dtype)};
  const Description description{
      .width = width, .width2 = width2, .group_size = options.quantiser.group_size, .formula = Formula::rms_norm};
  const Description::Constants constants = description.constants();
  const auto send = [&](std::span<const Tensor> laid_out) {
    sink(Call{.tensors = laid_out, .scalars = scalars, .constants = constants, .slots = slots});
  };
  if (check[x].rank == 2 && (!check[x2] || (check[x2].rank == 2 && width2 > 0))) return send(tensors);

  std::array<Tensor, tensor_count> reshaped;
  std::ranges::copy(tensors, reshaped.begin());
  if (width2 == 0) reshaped[x2] = reshaped[weight2] = reshaped[y2] = Tensor();
  share_leading_axes(check, reshaped, row_tensors, rows);
  send(reshaped);
}

const Dispatcher& dispatcher() {
  static const Dispatcher& instance = find_entry(spec.name).dispatcher;
  return instance;
}

static_assert(offsetof(FusedRmsFp8GroupQuant, y2) == y2 * sizeof(Tensor));

} // namespace

constinit const OpDefinition fused_rms_fp8_group_quant_definition{
    .spec = spec,
    .outputs = outputs,
    .submit = [](const Target& target, std::span<const Tensor> tensors, std::span<const Scalar> options,
                 const CallSink& sink) { submit(target, tensors, Options(options), sink); }};

void fused_rms_fp8_group_quant(const Stream& stream, const FusedRmsFp8GroupQuant& args) {
  submit(stream.device().target(), leading_tensors<tensor_count>(args), Options(args),
         [&](const Call& call) { dispatcher().launch(stream, call); });
}

void prepare(Device device, const FusedRmsFp8GroupQuant& args) {
  submit(device.target(), leading_tensors<tensor_count>(args), Options(args),
         [&](const Call& call) { dispatcher().prepare(device, call); });
}

} // namespace octile::ops
