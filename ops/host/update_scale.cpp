#include <cmath>
#include <cstddef>

#include <fmt/format.h>

#include "ops/host/quantiser.h"

namespace octile::ops {
namespace {

enum Position : uint8_t { history, static_scale, history_out, scale, tensor_count };

constexpr std::array<TensorSpec, tensor_count> tensor_specs{{
    {.name = "history", .shape = "[L]", .help = "f32; slot 0 holds the newest amax", .compiled_axes = 0},
    {.name = "static_scale", .shape = "[1]", .help = "f32; the scale so far"},
    {.name = "history_out",
     .shape = "[L]",
     .help = "The history rotated by one, with slot 0 zeroed",
     .output = true,
     .compiled_axes = 0},
    {.name = "scale", .shape = "[1]", .help = "The scale for the next step", .output = true},
}};
constexpr auto slots = slots_of(tensor_specs);

constexpr std::array option_specs{
    OptionSpec{
        .name = "margin", .default_value = "0", .launch_argument = true, .help = "The scale is multiplied by 2^margin"},
    OptionSpec{.name = "format",
               .type = OptionType::choice,
               .default_value = "fp8",
               .choices = format_names,
               .launch_argument = true,
               .help = "The format that the scale is for"},
    fp8_max_option,
};

constexpr OpSpec spec{.name = "update_scale",
                      .help = "The step of delayed scaling: the next scale, from a history of amax",
                      .tensors = tensor_specs,
                      .options = option_specs};

struct Options {
  float margin;
  DType format;
  std::optional<float> fp8_max;
};

Options read(std::span<const Scalar> values) {
  return {real_of(values[0]), formats.at(values[1].integer), optional_real_of(values[2])};
}

void check_inputs(const Checker& check, const Options& options) {
  const bool normal_power = options.margin >= -126 && options.margin <= 127;
  if (!normal_power) check.fail(fmt::format("margin is {}; use a number from -126 to 127", options.margin));
  check_format(check, options.format);
  check_fp8_max(check, options.fp8_max);

  const Tensor& past = check.required(history);
  if (past.dtype != f32 || past.rank != 1 || past.shape[0] < 1)
    check.fail(fmt::format("history is {}; pass it as f32[L], with L at least 1", past.describe()));
  check.exactly(static_scale, f32, {1});
}

void submit(const Target& target, std::span<const Tensor> tensors, const Options& options, const CallSink& sink) {
  const Checker check(spec, tensors);
  check_inputs(check, options);
  check.like(history_out, history);
  check.exactly(scale, f32, {1});

  const std::array<Scalar, 2> scalars{std::exp2(static_cast<double>(options.margin)),
                                      options.fp8_max.value_or(fp8_max(target.resolve(options.format)))};
  const auto constants = Description().constants();
  sink(Call{.tensors = tensors, .scalars = scalars, .constants = constants, .slots = slots});
}

std::vector<NamedTensor> outputs(const Target& /*target*/, std::span<const Tensor> tensors,
                                 std::span<const Scalar> values) {
  const Checker check(spec, tensors);
  check_inputs(check, read(values));
  return {{check.name(history_out), shaped_like(check[history], f32)}, {check.name(scale), Tensor(nullptr, f32, {1})}};
}

static_assert(offsetof(UpdateScale, scale) == scale * sizeof(Tensor));

} // namespace

constinit const OpDefinition update_scale_definition{
    .spec = spec,
    .outputs = outputs,
    .submit = [](const Target& target, std::span<const Tensor> tensors, std::span<const Scalar> values,
                 const CallSink& sink) { submit(target, tensors, read(values), sink); }};

void update_scale(const Stream& stream, const UpdateScale& args) {
  submit(stream.device().target(), leading_tensors<tensor_count>(args), {args.margin, args.format, args.fp8_max},
         CallSink(Launcher{dispatcher_of<update_scale_definition>(), stream}));
}

void prepare(Device device, const UpdateScale& args) {
  submit(device.target(), leading_tensors<tensor_count>(args), {args.margin, args.format, args.fp8_max},
         CallSink(Preparer{dispatcher_of<update_scale_definition>(), device}));
}

} // namespace octile::ops
