#include <cstddef>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ops/host/quantiser.h"
#include "ops/host/rows.h"

namespace octile::ops {
namespace {

enum Position : uint8_t { q, scale, static_scale, y, tensor_count };

constexpr std::array<TensorSpec, tensor_count> tensor_specs{{
    {.name = "q", .shape = "[..., N]", .help = "M rows of codes, in any FP8 format"},
    {.name = "scale",
     .shape = "[M, G]",
     .help = "As the quantiser gave it; needed unless there is a static_scale",
     .optional = true,
     .laid_out = true},
    {.name = "static_scale",
     .shape = "[1]",
     .help = "With granularity=static: f32, read if there is no scale",
     .optional = true},
    {.name = "y", .shape = "[..., N]", .help = "q * scale", .output = true},
}};
constexpr auto slots = slots_of(tensor_specs);

constexpr std::array types{f32, f16, bf16};
constexpr std::array<std::string_view, types.size()> type_names{"f32", "f16", "bf16"};
constexpr auto option_specs = joined(std::array{choice_option("to", type_names, "The type of y")}, scale_option_specs);

constexpr OpSpec spec{.name = "dequantize",
                      .help = "FP8 codes times their scales, in any layout",
                      .tensors = tensor_specs,
                      .options = option_specs};

ScaleOptions read(std::span<const Scalar> values) {
  return read_scale_options(values.last<scale_option_specs.size()>());
}

/// Returns M.
int64_t check_codes(const Checker& check, const ScaleOptions& options) {
  check_scale_options(check, options);
  const int64_t rows = check.rows(q);
  if (!is_fp8(check[q].dtype)) [[unlikely]]
    check.fail(fmt::format("q is {}; pass it as one of {}", name_of(check[q].dtype),
                           fmt::join(format_names.subspan(1), ", ")));
  return rows;
}

void check_static_scale(const Checker& check, const ScaleOptions& options) {
  if (options.granularity != Granularity::static_scale)
    check.fail_unwanted(static_scale,
                        fmt::format("granularity is {}", granularity_names[static_cast<size_t>(options.granularity)]),
                        "set granularity to static");
  check.exactly(static_scale, f32, {1});
  if (!check[scale] && holds_exponents(options.scale_layout))
    check.fail_unwanted(static_scale,
                        fmt::format("scale_layout is {}, which rounds the scale",
                                    scale_layout_names[static_cast<size_t>(options.scale_layout)]),
                        "pass the scale that the quantiser gave");
}

/// Returns M.
int64_t check_inputs(const Checker& check, const ScaleOptions& options) {
  const int64_t rows = check_codes(check, options);
  if (check[static_scale]) check_static_scale(check, options);
  if (check[scale] || !check[static_scale]) ScaleGrid(rows, width_of(check[q]), options).check(check, scale, q);
  return rows;
}

void submit(std::span<const Tensor> tensors, ScaleOptions options, const CallSink& sink) {
  const Checker check(spec, tensors);
  const int64_t rows = check_inputs(check, options);
  check.shape_of(y, q);
  check.wide_float(y);
  const int64_t width = width_of(check[q]);
  if (rows == 0 || width == 0) return;

  if (!check[scale]) options.scale_layout = ScaleLayout::row_major;
  if (is_single(options.granularity)) options.granularity = Granularity::tensor;
  Description description{.width = width};
  describe_scales(options, description);
  const auto constants = description.constants();
  const ScaleGrid grid(rows, width, options);
  if (check[q].rank == 2 && grid.passes_as_given())
    return sink(Call{.tensors = tensors, .constants = constants, .slots = slots});

  std::array laid_out{check[q], grid.for_kernel(check[check[scale] ? scale : static_scale]), Tensor(), check[y]};
  share_leading_axes(check, laid_out, std::array<int, 2>{q, y}, rows);
  sink(Call{.tensors = laid_out, .constants = constants, .slots = slots});
}

std::vector<NamedTensor> outputs(const Target& /*target*/, std::span<const Tensor> tensors,
                                 std::span<const Scalar> values) {
  const Checker check(spec, tensors);
  check_inputs(check, read(values));
  return {{check.name(y), shaped_like(check[q], types.at(values[0].integer))}};
}

void submit_by_name(const Target& target, std::span<const Tensor> tensors, std::span<const Scalar> values,
                    const CallSink& sink) {
  if (tensors[y]) check_asked_type(Checker(spec, tensors), target, y, "to", types.at(values[0].integer));
  submit(tensors, read(values), sink);
}

ScaleTensor scales(int /*position*/, std::span<const Tensor> tensors, std::span<const Scalar> values) {
  const Checker check(spec, tensors);
  const int64_t rows = check_codes(check, read(values));
  return ScaleGrid(rows, width_of(check[q]), read(values)).describe();
}

static_assert(offsetof(Dequantize, y) == y * sizeof(Tensor));

} // namespace

constinit const OpDefinition dequantize_definition{
    .spec = spec, .outputs = outputs, .submit = submit_by_name, .scales = scales};

void dequantize(const Stream& stream, const Dequantize& args) {
  submit(leading_tensors<tensor_count>(args), scale_options_of(args),
         CallSink(Launcher{dispatcher_of<dequantize_definition>(), stream}));
}

void prepare(Device device, const Dequantize& args) {
  submit(leading_tensors<tensor_count>(args), scale_options_of(args),
         CallSink(Preparer{dispatcher_of<dequantize_definition>(), device}));
}

} // namespace octile::ops
