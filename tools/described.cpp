#include "tools/described.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/format.h>

#include "tools/arguments.h"

namespace octile::tools {
namespace {

/// What `?` stands for: enough rows to choose the variant for large batches.
constexpr int64_t many_rows = 16384;

constexpr std::string_view example = "'x=bf16[?,7168]'";

std::vector<std::string_view> split_extents(std::string_view list) {
  std::vector<std::string_view> extents;
  if (list.empty()) return extents;
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find(',', begin), list.size());
    extents.push_back(list.substr(begin, end - begin));
    begin = end + 1;
  }
  return extents;
}

/// Reads "bf16[?,7168]".
Tensor parse_tensor(const ops::TensorSpec& spec, std::string text, const Target& target) {
  const auto wrong = [&, given = text](std::string_view fault) {
    return CommandLineError(fmt::format("--arg '{}={}': {}", spec.name, given, fault));
  };
  std::erase(text, ' ');
  const size_t open = text.find('[');
  if (open == std::string::npos || !text.ends_with(']'))
    throw wrong(fmt::format("this is not a type and a shape; write it like --arg {}", example));

  const auto extents = split_extents(std::string_view(text).substr(open + 1, text.size() - open - 2));
  std::vector<int64_t> shape;
  int64_t unknown = many_rows;
  for (const std::string_view extent : extents) {
    if (extent == "?") {
      if (std::cmp_less_equal(extents.size() - shape.size(), spec.compiled_axes))
        throw wrong(
            fmt::format("axis {} of {} is compiled in; give its extent in place of '?'", shape.size(), spec.name));
      shape.push_back(std::exchange(unknown, 1)); // However many there are, they make the same number of rows.
      continue;
    }
    int64_t value = 0;
    const auto [stop, error] = std::from_chars(extent.data(), extent.data() + extent.size(), value);
    if (error != std::errc() || stop != extent.data() + extent.size() || value < 0)
      throw wrong(fmt::format("'{}' is not an extent; use a count or '?'", extent));
    shape.push_back(value);
  }
  return {nullptr, target.resolve(parse_dtype(text.substr(0, open))), shape};
}

/// Far more than any device has, and yet no sum of such sizes overflows.
void check_size(const ops::NamedTensor& named) {
  constexpr int64_t most_bytes = int64_t{1} << 47;
  if (named.tensor.elements() > most_bytes / size_of(named.tensor.dtype))
    throw CommandLineError(
        fmt::format("{} is {}, which no device could hold; use smaller extents", named.name, named.tensor.describe()));
}

} // namespace

std::vector<ops::NamedTensor> describe_tensors(ops::Request& request, const std::vector<std::string>& arguments,
                                               const Target& target) {
  const ops::OpSpec& op = request.op();
  std::vector<ops::NamedTensor> tensors;
  const auto find = [&](std::string_view name) { return std::ranges::find(tensors, name, &ops::NamedTensor::name); };
  const auto is_given = [&](std::string_view name) { return find(name) != tensors.end(); };
  const auto add = [&](const ops::NamedTensor& named) {
    check_size(named);
    request.set_tensor(named.name, named.tensor);
    tensors.push_back(named);
  };

  for (const auto& [name, text] : parse_assignments(arguments, "--arg", example))
    add({op.tensor(name).name, parse_tensor(op.tensor(name), text, target)});
  for (const ops::TensorSpec& spec : op.tensors)
    if (!spec.output && !spec.optional && !is_given(spec.name))
      throw CommandLineError(
          fmt::format("{0}: {1} is missing; add --arg '{1}=TYPE{2}'", op.name, spec.name, spec.shape));

  // --arg gives no strides, so scales take their layout's. Those that an op reads need no --arg at all.
  for (const ops::TensorSpec& spec : op.tensors) {
    if (!spec.laid_out) continue;
    const Tensor scales = request.scales(spec.name).tensor;
    if (const auto given = find(spec.name); given != tensors.end()) {
      if (given->tensor.shape == scales.shape) given->tensor.strides = scales.strides;
      request.set_tensor(spec.name, given->tensor);
    } else if (!spec.output && !is_given("static_scale")) {
      add({spec.name, scales});
    }
  }
  for (const ops::NamedTensor& output : request.outputs(target))
    if (!is_given(output.name)) add(output);
  return tensors;
}

} // namespace octile::tools
