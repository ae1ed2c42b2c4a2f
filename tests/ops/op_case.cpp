#include "tests/ops/op_case.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace octile::test {
namespace {

constexpr std::array<std::pair<DType, const char*>, 9> type_names{{{f32, "f32"},
                                                                   {f16, "f16"},
                                                                   {bf16, "bf16"},
                                                                   {e4m3fn, "e4m3fn"},
                                                                   {e5m2, "e5m2"},
                                                                   {e4m3fnuz, "e4m3fnuz"},
                                                                   {e5m2fnuz, "e5m2fnuz"},
                                                                   {i32, "i32"},
                                                                   {i8, "i8"}}};

} // namespace

HostTensor HostTensor::of(DType type, const Shape& shape, const Reals& values) {
  return {.shape = shape, .elements = Elements::rounded(type, values)};
}

int64_t HostTensor::rows() const {
  int64_t count = 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) count *= shape[axis];
  return count;
}

std::string OpCase::option(const std::string& name, const std::string& otherwise) const {
  const auto found = options.find(name);
  return found == options.end() ? otherwise : found->second;
}

float OpCase::number(const std::string& name, float otherwise) const {
  return options.contains(name) ? static_cast<float>(std::stod(options.at(name))) : otherwise;
}

OpCase OpCase::with(const Options& changes) const {
  OpCase copy = *this;
  for (const auto& [name, value] : changes) copy.options[name] = value;
  return copy;
}

OpCase OpCase::with_rows(int64_t rows) const {
  OpCase copy = *this;
  for (auto& [name, tensor] : copy.inputs) {
    if (name == "rstd" || name == "mean")
      tensor.shape = {rows};
    else if (name == "x" || name == "residual" || name == "x2" || name == "dy" || name == "dresidual" || name == "q")
      tensor.shape = {rows, tensor.width()};
    else
      continue;
    if (!tensor.elements.bits.empty()) tensor.elements = cycled(tensor.elements, tensor.rows() * tensor.width());
  }
  return copy;
}

std::string OpCase::describe() const {
  std::string text = op;
  for (const auto& [name, tensor] : inputs)
    text += fmt::format(" {}={}[{}]", name, type_name(tensor.type()), fmt::join(tensor.shape, ","));
  for (const auto& [name, value] : options) text += fmt::format(" {}={}", name, value);
  return text;
}

DType type_named(const std::string& name, const std::string& target) {
  if (name == "fp8") return target == "gfx942" ? e4m3fnuz : e4m3fn;
  for (const auto& [type, known] : type_names)
    if (name == known) return type;
  throw std::invalid_argument("the reference knows no type " + name);
}

std::string type_name(DType type) {
  for (const auto& [known, name] : type_names)
    if (type == known) return name;
  throw std::invalid_argument("the reference has no name for this type");
}

Elements cycled(const Elements& elements, size_t count) {
  Elements result{.type = elements.type};
  result.bits.reserve(count);
  while (result.bits.size() < count && !elements.bits.empty()) {
    const auto taken = static_cast<ptrdiff_t>(std::min(elements.bits.size(), count - result.bits.size()));
    result.bits.insert(result.bits.end(), elements.bits.begin(), elements.bits.begin() + taken);
  }
  return result;
}

HostTensor varied_tensor(DType type, const Shape& shape, uint64_t seed) {
  const HostTensor blank = HostTensor::blank(type, shape);
  const int64_t width = blank.width();
  Reals values = random_normal(blank.rows() * width, seed, 0.5);
  for (int64_t row = 0; row < blank.rows(); ++row) {
    const double magnitude = 0.125 * (1 << (row % 5));
    for (int64_t column = 0; column < width; ++column)
      values[(row * width) + column] *=
          magnitude * (1 + (0.4 * static_cast<double>(((row * 3) + (column / 16) + seed) % 7)));
  }
  return HostTensor::of(type, shape, values);
}

} // namespace octile::test
