#include "tests/ops/sample_call.h"

#include <random>
#include <sstream>

#include <doctest/doctest.h>

namespace octile::test {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);)
    if (!part.empty()) parts.push_back(part);
  return parts;
}

/// Magnitudes vary widely, so that every rounding option changes some result.
Array random_array(Device device, DType dtype, const std::vector<int64_t>& shape, size_t seed) {
  if (!is_float(dtype)) return {device, dtype, shape};
  std::mt19937 generator(static_cast<uint32_t>(seed));
  std::lognormal_distribution<float> distribution;
  std::vector<float> values(Tensor(nullptr, dtype, shape).elements());
  for (float& value : values) value = distribution(generator);
  return {device, dtype, shape, values};
}

} // namespace

SampleCall::SampleCall(const std::string& text) : request(text.substr(0, text.find(' '))) {
  change(text.substr(text.find(' ')));
  for (const ops::NamedTensor& output : request.outputs(device.target())) {
    const std::string name(output.name);
    Array array(device, i8, {static_cast<int64_t>(output.bytes())});
    const std::vector pattern(array.bytes(), std::byte{0x15});
    array.write_bytes(pattern);
    if (name != "workspace") pattern_[name] = pattern;
    memory_.insert_or_assign(name, array);
    change(name, output.at(array.tensor().data));
  }
}

Tensor SampleCall::operator[](const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? Tensor() : found->second;
}

SampleCall& SampleCall::change(const std::string& text) {
  for (const std::string& word : split(text, ' ')) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(name.size() + 1);
    if (const size_t open = value.find('['); open != std::string::npos) {
      const DType dtype = parse_dtype(value.substr(0, open));
      std::vector<int64_t> shape;
      for (const std::string& extent : split(value.substr(open + 1, value.size() - open - 2), ','))
        shape.push_back(std::stoll(extent));
      if (!memory_.contains(name)) memory_.emplace(name, random_array(device, dtype, shape, memory_.size()));
      change(name, Tensor(memory_.at(name).tensor().data, dtype, shape));
    } else if (value.empty()) {
      change(name, Tensor());
    } else {
      request.set_option(name, value);
    }
  }
  return *this;
}

SampleCall& SampleCall::change(const std::string& name, const Tensor& tensor) {
  request.set_tensor(name, tensors_[name] = tensor);
  return *this;
}

SampleCall::Contents SampleCall::take_outputs() {
  Contents contents;
  for (const auto& [name, pattern] : pattern_) {
    contents[name] = memory_.at(name).read_bytes();
    memory_.at(name).write_bytes(pattern);
  }
  return contents;
}

std::string SampleCall::refusal() {
  const std::string message = usage_error_of([&] { request.launch(device.stream()); });
  CHECK(usage_error_of([&] { request.prepare(device); }) == message);
  CHECK((take_outputs() == pattern_));
  const std::string prefix = std::string(request.op().name) + ": ";
  CHECK_MESSAGE(message.starts_with(prefix), message);
  return message.starts_with(prefix) ? message.substr(prefix.size()) : message;
}

} // namespace octile::test
