#include "tests/language/support.h"

#include <cmath>
#include <cstring>
#include <random>

#include <fmt/ranges.h>

namespace octile::test {
namespace {

constexpr int64_t row_piece = 512;

/// With `in_pieces`, each block takes a piece of every row.
std::vector<Plain> run(Device device, const std::vector<Plain>& inputs, const Formula& formula, int threads,
                       bool in_pieces, Precision precision = Precision::as_written) {
  std::vector<Array> arrays;
  arrays.reserve(inputs.size());
  for (const Plain& input : inputs) arrays.push_back(upload(device, input));
  std::vector<Tensor> tensors(arrays.begin(), arrays.end());

  // A first trace, with no outputs, finds their types and shapes.
  std::vector<Array> outputs;
  const auto body = [&](Builder& k, bool stores) {
    k.precision(precision);
    if (threads > 0) k.threads(threads);
    const auto [block] = k.grid(in_pieces ? ceil_div(inputs[0].shape[0], row_piece) : 1);
    const auto part = [&](const View& view) { return in_pieces ? view.slice(0, block * row_piece, row_piece) : view; };
    Tiles loaded;
    for (const Plain& input : inputs)
      loaded.push_back(
          load(part(k.input(fmt::format("in{}", loaded.size()), {input.shape.begin(), input.shape.end()}))));
    int position = 0;
    for (const Tile& result : formula(loaded)) {
      const Shape shape = in_pieces ? inputs[0].shape : result.shape();
      if (stores)
        store(part(k.output(fmt::format("out{}", position++), {shape.begin(), shape.end()})), result);
      else
        outputs.emplace_back(device, result.dtype(), shape);
    }
  };
  Program::trace("formula", [&](Builder& k) { body(k, false); }, device.target(), {.tensors = tensors});
  tensors.insert(tensors.end(), outputs.begin(), outputs.end());
  Kernel("formula", [&](Builder& k) { body(k, true); }).launch(device.stream(), {.tensors = tensors});

  std::vector<Plain> results;
  results.reserve(outputs.size());
  for (const Array& output : outputs) results.push_back(download(output));
  return results;
}

} // namespace

Array upload(Device device, const Plain& values) {
  Array array(device, values.dtype, values.shape);
  const size_t size = size_of(values.dtype);
  std::vector<std::byte> bytes(values.elements.size() * size);
  for (size_t i = 0; i < values.elements.size(); ++i) std::memcpy(&bytes[i * size], &values.elements[i], size);
  array.write_bytes(bytes);
  return array;
}

Plain download(const Array& array) {
  const Tensor& tensor = array.tensor();
  Plain values{tensor.dtype, Shape(tensor.shape.begin(), tensor.shape.begin() + tensor.rank), {}};
  const std::vector<std::byte> bytes = array.read_bytes();
  for (size_t at = 0; at < bytes.size(); at += size_of(tensor.dtype)) {
    uint64_t raw = 0;
    std::memcpy(&raw, &bytes[at], size_of(tensor.dtype));
    values.elements.push_back(wrap(raw, tensor.dtype));
  }
  return values;
}

std::string difference(const Plain& actual, const Plain& expected) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape)
    return fmt::format("it is {}{}, not {}{}", name_of(actual.dtype), actual.shape, name_of(expected.dtype),
                       expected.shape);
  int64_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < actual.elements.size(); ++i)
    if (!same(actual.elements[i], expected.elements.at(i), actual.dtype) && wrong++ == 0) first = i;
  if (wrong == 0) return {};
  return fmt::format("{} of {} elements differ; element {} is {}, not {}", wrong, actual.elements.size(), first,
                     show(actual.elements[first], actual.dtype), show(expected.elements[first], actual.dtype));
}

Plain ramp(DType dtype, const Shape& shape, double first, double step) {
  std::vector<double> values(count_of(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = first + (static_cast<double>(i) * step);
  return {dtype, shape, Plain::of(dtype, values).elements};
}

Plain noise(DType dtype, const Shape& shape, uint64_t seed) {
  std::mt19937_64 random(seed);
  return Plain::make(dtype, shape, [&](const Shape&) {
    const auto word = static_cast<int64_t>(random());
    if (is_float(dtype))
      return encode(std::ldexp(static_cast<double>(word), -61 - static_cast<int>(random() % 6)), dtype);
    return dtype == boolean ? word & 1 : wrap(word, dtype) >> (random() % (uint64_t{8} * size_of(dtype)));
  });
}

std::vector<Plain> compute(Device device, const std::vector<Plain>& inputs, const Formula& formula, int threads) {
  return run(device, inputs, formula, threads, false);
}

std::vector<Plain> compute(Device device, Precision precision, const std::vector<Plain>& inputs,
                           const Formula& formula) {
  return run(device, inputs, formula, 0, false, precision);
}

std::vector<Plain> map_rows(Device device, const std::vector<Plain>& inputs, const Formula& formula) {
  return run(device, inputs, formula, 0, true);
}

} // namespace octile::test
