#include "tests/tools/command.h"

#include <cstring>

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

namespace octile::test {
namespace {

using Json = nlohmann::json;

const std::map<std::string, DType> stored_types{{"F32", f32},
                                                {"F16", f16},
                                                {"BF16", bf16},
                                                {"F8_E4M3", e4m3fn},
                                                {"F8_E5M2", e5m2},
                                                {"F8_E4M3FNUZ", e4m3fnuz},
                                                {"F8_E5M2FNUZ", e5m2fnuz}};

size_t element_size(const std::string& dtype) {
  if (dtype == "F8_E8M0") return 1;
  return dtype == "I32" ? 4 : bytes_of(stored_types.at(dtype));
}

} // namespace

Elements Stored::elements() const {
  const DType type = stored_types.at(dtype);
  const size_t size = bytes_of(type);
  Elements result{.type = type, .bits = std::vector<uint32_t>(bytes.size() / size)};
  for (size_t index = 0; index < result.bits.size(); ++index)
    std::memcpy(&result.bits[index], &bytes[index * size], size);
  return result;
}

std::string Stored::describe() const { return fmt::format("{}[{}]", dtype, fmt::join(shape, ", ")); }

Stored tensor_of(const std::string& dtype, const std::vector<size_t>& shape, const Reals& values) {
  const DType type = stored_types.at(dtype);
  Stored stored{.dtype = dtype, .shape = shape};
  for (const uint32_t bits : Elements::rounded(type, values).bits)
    stored.bytes.append(reinterpret_cast<const char*>(&bits), bytes_of(type));
  return stored;
}

Stored random_tensor(const std::string& dtype, const std::vector<size_t>& shape, uint64_t seed) {
  size_t count = 1;
  for (const size_t extent : shape) count *= extent;
  return tensor_of(dtype, shape, random_normal(count, seed));
}

std::string with_header(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::string serialise(const Tensors& tensors) {
  Json header{{"__metadata__", {{"format", "pt"}}}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.dtype},
                    {"shape", tensor.shape},
                    {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes;
  }
  return with_header(header.dump(), data);
}

Tensors parse(const std::string& file) {
  uint64_t length = 0;
  REQUIRE(file.size() >= 8);
  std::memcpy(&length, file.data(), 8);
  const Json header = Json::parse(file.substr(8, length));
  Tensors tensors;
  size_t total = 8 + length;
  for (const auto& item : header.items()) {
    const Json& fields = item.value();
    const size_t begin = fields.at("data_offsets").at(0);
    const size_t end = fields.at("data_offsets").at(1);
    tensors[item.key()] = {fields.at("dtype"), fields.at("shape"), file.substr(8 + length + begin, end - begin)};
    CHECK((8 + length + begin) % element_size(fields.at("dtype")) == 0);
    total += end - begin;
  }
  CHECK(total == file.size());
  return tensors;
}

Finished octile(Words words, const Words& more) {
  words.insert(words.begin(), OCTILE_COMMAND);
  words.insert(words.end(), more.begin(), more.end());
  return run_process(words);
}

Tensors run_op(const std::string& op, const Tensors& inputs, const Words& more) {
  const Scratch scratch;
  const Finished finished =
      octile({"run", op, "--in", scratch.write("in", serialise(inputs)), "--out", scratch.write("out", "old")}, more);
  REQUIRE_MESSAGE(finished.status == 0, finished.err);
  CHECK(finished.out == "");
  return parse(scratch.read("out"));
}

void check_failed(const Finished& finished, int status, const std::string& words) {
  INFO(finished.err);
  CHECK(finished.status == status);
  CHECK_MESSAGE(contains(finished.err, words), words);
  CHECK(finished.out == "");
}

} // namespace octile::test
