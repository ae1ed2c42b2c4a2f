#include "tools/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "octile/error.h"
#include "runtime/text.h"

namespace octile::tools {
namespace {

using Json = nlohmann::json;
using Entry = SafetensorsReader::Entry;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t length_bytes = 8;
constexpr uint64_t largest_header = 100'000'000; // The format's own limit.
constexpr size_t deepest_header = 16;

/// A tensor takes about ten. Each takes far more memory than its two bytes of text.
constexpr size_t most_header_values = 2'000'000;

struct StoredType {
  std::string_view name;
  uint64_t bits;
  std::optional<DType> dtype;
};

constexpr std::array<StoredType, 22> stored_types{{
    {"F32", 32, f32},
    {"F16", 16, f16},
    {"BF16", 16, bf16},
    {"F8_E4M3", 8, e4m3fn},
    {"F8_E5M2", 8, e5m2},
    {"F8_E4M3FNUZ", 8, e4m3fnuz},
    {"F8_E5M2FNUZ", 8, e5m2fnuz},
    {"I32", 32, i32},
    {"I64", 64, i64},
    {"I16", 16, i16},
    {"I8", 8, i8},
    {"BOOL", 8, boolean},
    {"F8_E8M0", 8, {}},
    {"F64", 64, {}},
    {"C64", 64, {}},
    {"U8", 8, {}},
    {"U16", 16, {}},
    {"U32", 32, {}},
    {"U64", 64, {}},
    {"F4", 4, {}},
    {"F6_E2M3", 6, {}},
    {"F6_E3M2", 6, {}},
}};

constexpr std::string_view exponent_type = "F8_E8M0";

const StoredType* find_type(std::string_view name) {
  const auto* type = std::ranges::find(stored_types, name, &StoredType::name);
  return type == stored_types.end() ? nullptr : type;
}

/// What is wrong with a file. The reader adds its name and the remedy.
class Malformed : public std::runtime_error {
public:
  explicit Malformed(std::string_view fault) : std::runtime_error(text::shown(fault)) {}
};

struct OtherFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::array<OtherFormat, 5> other_formats{{
    {"PK\x03\x04", "a zip archive, as torch.save and numpy.savez write",
     "save its tensors with safetensors' save_file"},
    {"\x93NUMPY", "a NumPy array", "save it with safetensors.numpy.save_file"},
    {"GGUF", "a GGUF file", "save its tensors with safetensors' save_file"},
    {"\x1F\x8B\x08", "compressed with gzip", "unpack it"},
    {"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with git lfs pull"},
}};

/// Only for a file that has been found malformed: a valid header's length may begin with the same bytes.
void refuse_other_format(const InputFile& file) {
  for (const auto& [magic, name, remedy] : other_formats)
    if (file.size() >= magic.size() && file.read(0, magic.size()) == magic)
      throw Error(fmt::format("{} is not a safetensors file: it is {}; {}", text::shown(file.path()), name, remedy));
}

/// Reads the header through before any of it is kept. The parser would keep the last of two equal keys, and has no
/// limits of its own.
class HeaderScreen final : public Json::json_sax_t {
public:
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(int64_t /*value*/) override { return count(); }
  bool number_unsigned(uint64_t /*value*/) override { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count(); }
  bool string(std::string& /*value*/) override { return count(); }
  bool binary(Json::binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) throw Malformed(fmt::format("its header has '{}' twice", name));
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    throw Malformed(fmt::format("its header is not a valid JSON object, from byte {} on", position));
  }

private:
  bool count() {
    if (++values_ > most_header_values)
      throw Malformed(fmt::format("its header holds more than {} values", most_header_values));
    return true;
  }

  bool open() {
    if (keys_.size() == deepest_header)
      throw Malformed(fmt::format("its header is nested too deeply, past {} levels", deepest_header));
    keys_.emplace_back();
    return count();
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_; ///< Of each object or list that is open.
  size_t values_ = 0;
};

Json parse_header(const std::string& text) {
  // The parser would take a null for the end of the text.
  if (text.find('\0') != std::string::npos) throw Malformed("its header holds a null byte");
  HeaderScreen screen;
  Json::sax_parse(text, &screen);
  Json header = Json::parse(text);
  if (!header.is_object()) throw Malformed("its header is not a valid JSON object");
  return header;
}

void check_metadata(const Json& metadata) {
  if (metadata.is_null()) return;
  if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), std::mem_fn(&Json::is_string)))
    throw Malformed("its __metadata__ is not an object of strings");
}

std::vector<int64_t> parse_counts(const std::string& name, const Json& fields, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= uint64_t{std::numeric_limits<int64_t>::max()};
  };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count))
    throw Malformed(fmt::format("tensor '{}' needs {}, as a list of integers that are not negative", name, key));
  return list->get<std::vector<int64_t>>();
}

/// A type from a later version of the format has no known size. That is no fault until the tensor is wanted.
void check_size(const std::string& name, const Entry& entry) {
  const StoredType* type = find_type(entry.dtype);
  if (type == nullptr) return;
  uint64_t bits = type->bits;
  bool overflow = false;
  for (const int64_t extent : entry.shape)
    overflow |= __builtin_mul_overflow(bits, static_cast<uint64_t>(extent), &bits);
  if (!overflow && bits % 8 == 0 && bits / 8 == entry.end - entry.begin) return;
  const std::string described = fmt::format("tensor '{}' is {}[{}]", name, entry.dtype, fmt::join(entry.shape, ", "));
  if (overflow) throw Malformed(described + ", which is too large to exist");
  if (bits % 8 != 0) throw Malformed(described + ", which is not a whole number of bytes");
  throw Malformed(fmt::format("{}, which takes {} bytes, but its data_offsets span {}", described, bits / 8,
                              entry.end - entry.begin));
}

Entry parse_entry(const std::string& name, const Json& fields) {
  if (!fields.is_object()) throw Malformed(fmt::format("tensor '{}' is not a JSON object", name));
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string())
    throw Malformed(fmt::format("tensor '{}' needs dtype, as a string", name));
  const std::vector<int64_t> offsets = parse_counts(name, fields, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    throw Malformed(fmt::format("the data_offsets of tensor '{}' are [{}], not a beginning and an end", name,
                                fmt::join(offsets, ", ")));
  Entry entry{.dtype = dtype->get<std::string>(),
              .shape = parse_counts(name, fields, "shape"),
              .begin = static_cast<uint64_t>(offsets[0]),
              .end = static_cast<uint64_t>(offsets[1])};
  check_size(name, entry);
  return entry;
}

void check_coverage(const std::map<std::string, Entry>& entries, uint64_t data_bytes) {
  std::vector<std::tuple<uint64_t, uint64_t, std::string_view>> ranges;
  ranges.reserve(entries.size());
  for (const auto& [name, entry] : entries) ranges.emplace_back(entry.begin, entry.end, name);
  std::ranges::sort(ranges);

  uint64_t covered = 0;
  std::string_view previous;
  for (const auto& [begin, end, name] : ranges) {
    if (end > data_bytes)
      throw Malformed(fmt::format("it is cut short: tensor '{}' ends at byte {} of the data, which has only {}", name,
                                  end, data_bytes));
    if (begin < covered) throw Malformed(fmt::format("tensors '{}' and '{}' overlap", previous, name));
    if (begin > covered)
      throw Malformed(fmt::format("the {} bytes before tensor '{}' belong to no tensor", begin - covered, name));
    covered = end;
    previous = name;
  }
  if (covered != data_bytes)
    throw Malformed(fmt::format("its last {} bytes belong to no tensor", data_bytes - covered));
}

} // namespace

SafetensorsReader::SafetensorsReader(std::string path) : file_(std::move(path)) {
  try {
    if (file_.size() < length_bytes) throw Malformed(fmt::format("it has only {} bytes", file_.size()));
    uint64_t length = 0;
    std::memcpy(&length, file_.read(0, length_bytes).data(), length_bytes);
    if (length > file_.size() - length_bytes)
      throw Malformed(fmt::format("its header claims {} bytes, but the whole file has {}", length, file_.size()));
    if (length > largest_header)
      throw Malformed(fmt::format("its header claims {} bytes, and the limit is {}", length, largest_header));
    data_offset_ = length_bytes + length;

    const Json header = parse_header(file_.read(length_bytes, length));
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__")
        check_metadata(item.value());
      else
        entries_[item.key()] = parse_entry(item.key(), item.value());
    }
    check_coverage(entries_, file_.size() - data_offset_);
  } catch (const Malformed& fault) {
    refuse_other_format(file_);
    throw Error(fmt::format("{} is not a valid safetensors file: {}; write or copy it again", text::shown(file_.path()),
                            fault.what()));
  }
}

std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> result;
  result.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) result.push_back(name);
  return result;
}

Tensor SafetensorsReader::describe(const std::string& name, bool holds_scales) const {
  const Entry& entry = entries_.at(name);
  const bool exponents = holds_scales && (entry.dtype == exponent_type || entry.dtype == "U8");
  const StoredType* type = find_type(exponents ? "I8" : entry.dtype);
  if (type == nullptr || !type->dtype)
    throw Error(fmt::format("tensor '{}' in {} is {}, which Octile does not read; convert it to F32, F16 or BF16",
                            text::shown(name), text::shown(file_.path()), text::shown(entry.dtype)));
  if (entry.shape.size() > max_rank)
    throw Error(fmt::format("tensor '{}' in {} has {} axes; reshape it to at most {}", text::shown(name),
                            text::shown(file_.path()), entry.shape.size(), max_rank));
  return {nullptr, *type->dtype, entry.shape};
}

Array SafetensorsReader::load(const std::string& name, bool holds_scales, Device device) const {
  const Entry& entry = entries_.at(name);
  Array array(device, describe(name, holds_scales).dtype, entry.shape);
  const std::string bytes = file_.read(data_offset_ + entry.begin, entry.end - entry.begin);
  array.write_bytes(std::as_bytes(std::span(bytes)));
  return array;
}

void write_safetensors(OutputFile& file, std::vector<NamedArray> arrays) {
  // With the widest types first and the header padded, every tensor is aligned for a reader that maps the file.
  std::ranges::sort(arrays, {}, [](const NamedArray& named) {
    return std::pair(-size_of(named.array.tensor().dtype), std::string_view(named.name));
  });
  Json header = Json::object();
  uint64_t offset = 0;
  for (const auto& [name, array, holds_scales] : arrays) {
    const Tensor& tensor = array.tensor();
    const auto* type = std::ranges::find(stored_types, std::optional(tensor.dtype), &StoredType::dtype);
    header[name] = {{"dtype", holds_scales && tensor.dtype == i8 ? exponent_type : type->name},
                    {"shape", std::vector(tensor.shape.begin(), tensor.shape.begin() + tensor.rank)},
                    {"data_offsets", {offset, offset + array.bytes()}}};
    offset += array.bytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');

  const uint64_t length = text.size();
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for (const NamedArray& named : arrays) file.write(named.array.read_bytes());
}

} // namespace octile::tools
