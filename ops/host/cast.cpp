#include <algorithm>
#include <cstddef>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ops/host/quantiser.h"

namespace octile::ops {
namespace {

enum Position : uint8_t { x, y, tensor_count };

constexpr std::array<TensorSpec, tensor_count> tensor_specs{{
    {.name = "x", .shape = "[...]", .help = "Of any float type", .compiled_axes = 0},
    {.name = "y", .shape = "[...]", .help = "x, rounded once", .output = true, .in_place_of = "x", .compiled_axes = 0},
}};
constexpr auto slots = slots_of(tensor_specs);

constexpr std::array types{f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, fp8};
constexpr std::array<std::string_view, types.size()> type_names{"f32",  "f16",      "bf16",     "e4m3fn",
                                                                "e5m2", "e4m3fnuz", "e5m2fnuz", "fp8"};

constexpr std::array option_specs{
    OptionSpec{.name = "to",
               .type = OptionType::choice,
               .default_value = "none",
               .choices = type_names,
               .help = "The type of y, which must be set",
               .unset_by_default = true},
    overflow_option,
};

constexpr OpSpec spec{
    .name = "cast", .help = "Converts between any two float types", .tensors = tensor_specs, .options = option_specs};

void check_float(const Checker& check, int position) {
  const DType type = check.required(position).dtype;
  if (type > e5m2fnuz) [[unlikely]]
    check.fail(fmt::format("{} is {}; pass it as one of {}", check.name(position), name_of(type),
                           fmt::join(std::span(type_names).first(types.size() - 1), ", ")));
}

void check_input(const Checker& check) {
  if (check.required(x).rank != 0) check.rows(x);
  check_float(check, x);
}

DType asked_type(const Checker& check, const Scalar& to) {
  if (!is_set(to))
    check.fail(fmt::format("the option to is not set; set it to one of {}", fmt::join(type_names, ", ")));
  return types.at(to.integer);
}

/// The same elements on as few axes as both tensors allow, in the order in which y lies in memory.
std::array<Tensor, tensor_count> merge_axes(std::span<const Tensor> given) {
  // Strides are unsigned here, since an absurd one may wrap. The launch refuses it.
  const auto stride = [&](int position, int axis) { return static_cast<uint64_t>(given[position].strides[axis]); };
  const auto step = [&](int axis) { return given[y].strides[axis] < 0 ? -stride(y, axis) : stride(y, axis); };
  std::array<int, max_rank> order{};
  int count = 0;
  for (int axis = 0; axis < given[y].rank; ++axis) {
    if (given[y].shape[axis] == 1) continue;
    int place = count++;
    for (; place > 0 && step(order[place - 1]) < step(axis); --place) order[place] = order[place - 1];
    order[place] = axis;
  }

  std::array merged{Tensor(given[x].data, given[x].dtype, {1}), Tensor(given[y].data, given[y].dtype, {1})};
  for (int index = 0; index < count; ++index) {
    const int axis = order[index];
    const int64_t extent = given[y].shape[axis];
    const auto continues = [&](int position) {
      return stride(position, order[index - 1]) == stride(position, axis) * static_cast<uint64_t>(extent);
    };
    const bool joins = index == 0 || (continues(x) && continues(y));
    for (const int position : {x, y}) {
      Tensor& tensor = merged[position];
      if (!joins) tensor.shape[tensor.rank++] = 1;
      tensor.shape[tensor.rank - 1] *= extent;
      tensor.strides[tensor.rank - 1] = given[position].strides[axis];
    }
  }
  return merged;
}

void submit(std::span<const Tensor> tensors, Overflow overflow, const CallSink& sink) {
  const Checker check(spec, tensors);
  check.choice("overflow", overflow, overflow_names);
  check_input(check);
  check.shape_of(y, x);
  check_float(check, y);
  if (check[x].elements() == 0) return;

  const auto merged = merge_axes(tensors);
  const auto constants = Description{.overflow = is_fp8(check[y].dtype) ? overflow : Overflow::saturate}.constants();
  sink(Call{.tensors = merged, .constants = constants, .slots = slots});
}

std::vector<NamedTensor> outputs(const Target& target, std::span<const Tensor> tensors,
                                 std::span<const Scalar> values) {
  const Checker check(spec, tensors);
  const DType type = target.resolve(asked_type(check, values[0]));
  check_input(check);
  return {{check.name(y), shaped_like(check[x], type)}};
}

void submit_by_name(const Target& target, std::span<const Tensor> tensors, std::span<const Scalar> values,
                    const CallSink& sink) {
  const Checker check(spec, tensors);
  check_input(check);
  check_asked_type(check, target, y, "to", asked_type(check, values[0]));
  submit(tensors, choice_of<Overflow>(values[1]), sink);
}

static_assert(offsetof(Cast, y) == y * sizeof(Tensor));

} // namespace

constinit const OpDefinition cast_definition{.spec = spec, .outputs = outputs, .submit = submit_by_name};

void cast(const Stream& stream, const Cast& args) {
  submit(leading_tensors<tensor_count>(args), args.overflow,
         CallSink(Launcher{dispatcher_of<cast_definition>(), stream}));
}

void prepare(Device device, const Cast& args) {
  submit(leading_tensors<tensor_count>(args), args.overflow,
         CallSink(Preparer{dispatcher_of<cast_definition>(), device}));
}

} // namespace octile::ops
