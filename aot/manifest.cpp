#include "aot/manifest.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "octile/error.h"
#include "runtime/nearest.h"
#include "runtime/text.h"

namespace octile::aot {
namespace {

using Json = nlohmann::json;

constexpr int max_depth = 16;
constexpr std::string_view entry_example = R"({"op": "rms_norm", "args": {"x": "bf16[?,7168]"}})";

/// Checks what the library's own reader would let pass: it keeps the last of two equal keys, and has no limit on depth.
class Screen final : public nlohmann::json_sax<Json> {
public:
  explicit Screen(const std::string& path) : path_(path) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*elements*/) override { return open(); }
  bool start_array(size_t /*elements*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (keys_.back().insert(name).second) return true;
    throw UsageError(fmt::format("{}: an object has the key '{:.80}' twice; keep one", path_, text::shown(name)));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view what = error.what();
    throw UsageError(fmt::format("{}: {:.300}; a manifest is JSON, in UTF-8", path_, what.substr(what.find("] ") + 2)));
  }

private:
  bool open() {
    if (keys_.size() == max_depth)
      throw UsageError(fmt::format("{}: more than {} brackets are open at once; a manifest needs 4", path_, max_depth));
    keys_.emplace_back();
    return true;
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  const std::string& path_;
  std::vector<std::set<std::string>> keys_;
};

[[noreturn]] void refuse(std::string_view place, const Json& value, std::string_view wanted) {
  throw UsageError(fmt::format("{} is {:.80}; write {}", place, value.dump(), wanted));
}

void check_keys(std::string_view place, const Json& object, std::initializer_list<std::string_view> known) {
  for (const auto& [name, value] : object.items())
    if (std::ranges::count(known, name) == 0)
      throw UsageError(fmt::format("{} has the key '{:.80}'; {}use {}", place, text::shown(name),
                                   did_you_mean(name, known), fmt::join(known, ", ")));
}

std::string text_of(std::string_view place, const Json& value) {
  if (!value.is_string() || value.get_ref<const std::string&>().empty()) refuse(place, value, "a string");
  return value.get<std::string>();
}

std::vector<std::string> texts_of(std::string_view place, const Json& list) {
  std::vector<std::string> texts;
  for (const Json& element : list) texts.push_back(text_of(fmt::format("{}[{}]", place, texts.size()), element));
  return texts;
}

/// An object, or else a list of what the command line takes: {"eps": 1e-5} or ["eps=1e-5"].
std::vector<std::string> assignments_of(const std::string& entry_place, const Json& entry, const char* key) {
  if (!entry.contains(key)) return {};
  const std::string place = fmt::format("{}.{}", entry_place, key);
  const Json& given = entry[key];
  if (given.is_array()) return texts_of(place, given);
  if (!given.is_object()) refuse(place, given, "an object of names and values");
  std::vector<std::string> assignments;
  for (const auto& [name, value] : given.items()) {
    if (value.is_structured() || value.is_null())
      refuse(fmt::format("{}.{}", place, name), value, "a string, a number, true or false");
    assignments.push_back(fmt::format("{}={}", name, value.is_string() ? value.get<std::string>() : value.dump()));
  }
  return assignments;
}

Manifest::Entry entry_of(const std::string& place, const Json& entry, const std::filesystem::path& folder) {
  if (!entry.is_object()) refuse(place, entry, fmt::format("an object like {}", entry_example));
  if (entry.contains("file")) {
    check_keys(place, entry, {"file"});
    return {place, (folder / text_of(place + ".file", entry["file"])).string()};
  }
  check_keys(place, entry, {"op", "args", "set", "file"});
  if (!entry.contains("op"))
    refuse(place, entry, fmt::format("an object with an op or a file, like {}", entry_example));
  return {place, ops::Signature{.op = text_of(place + ".op", entry["op"]),
                                .tensors = assignments_of(place, entry, "args"),
                                .options = assignments_of(place, entry, "set")}};
}

} // namespace

Manifest parse_manifest(std::string_view text, const std::string& file) {
  const std::string path = text::shown(file);
  // The reader takes a zero byte for the end of its input.
  if (text.find('\0') != std::string_view::npos)
    throw UsageError(fmt::format("{} has zero bytes, as UTF-16 does; save the manifest as JSON in UTF-8", path));
  constexpr bool with_comments = true;
  Screen screen(path);
  Json::sax_parse(text, &screen, Json::input_format_t::json, true, with_comments);
  const Json root = Json::parse(text, nullptr, true, with_comments);

  const std::string whole_example =
      fmt::format(R"(an object like {{"targets": ["sm_90a"], "kernels": [{}]}})", entry_example);
  if (!root.is_object()) refuse(path, root, whole_example);
  check_keys(path, root, {"targets", "kernels"});
  if (!root.contains("kernels")) refuse(path, root, whole_example);

  Manifest manifest;
  if (root.contains("targets")) {
    if (!root["targets"].is_array()) refuse(path + ": targets", root["targets"], R"(a list like ["sm_90a", "gfx942"])");
    manifest.targets = texts_of(path + ": targets", root["targets"]);
  }
  if (!root["kernels"].is_array() || root["kernels"].empty())
    refuse(path + ": kernels", root["kernels"], fmt::format("a list of objects like {}", entry_example));
  for (const Json& entry : root["kernels"])
    manifest.entries.push_back(entry_of(fmt::format("{}: kernels[{}]", path, manifest.entries.size()), entry,
                                        std::filesystem::path(file).parent_path()));
  return manifest;
}

} // namespace octile::aot
