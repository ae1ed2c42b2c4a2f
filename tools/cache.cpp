// `octile cache`: the commands that take the cache as a whole.

#include "tools/cache.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "runtime/text.h"
#include "tools/arguments.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

using Clock = std::chrono::system_clock;

std::string formatted(Clock::time_point time, std::tm* (*split)(const std::time_t*, std::tm*), const char* format) {
  const std::time_t seconds = Clock::to_time_t(time);
  std::tm parts{};
  split(&seconds, &parts);
  std::array<char, 32> buffer{};
  return {buffer.data(), std::strftime(buffer.data(), buffer.size(), format, &parts)};
}

std::string counted(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string entries(uint64_t count) { return counted(count, "entry", "entries"); }

struct Listed {
  CacheFile file;
  std::string kernel;
  std::string target;
  std::string signature;
  std::vector<std::string> options;
  std::string damage;
};

std::vector<Listed> listing_of(const DiskCache& cache) {
  std::vector<Listed> all;
  for (CacheFile& file : cache.files()) {
    std::optional<CachedVariant> variant = file.read_plan();
    if (!variant) continue;
    const Artifact& artifact = variant->artifact;
    Listed& listed = all.emplace_back(Listed{std::move(file), artifact.key.kernel, artifact.target, describe(artifact),
                                             std::move(variant->options), std::move(variant->damage)});
    if (listed.damage.empty()) continue;
    // All that is left is the file's name, KERNEL-TARGET-KEY.oct.
    const std::string name = listed.file.path.substr(listed.file.path.rfind('/') + 1);
    const size_t dash = name.find('-');
    listed.kernel = name.substr(0, dash);
    listed.target = name.substr(dash + 1, name.rfind('-') - dash - 1);
    if (listed.target.starts_with("sim_")) listed.target[3] = ':';
  }
  return all;
}

std::string as_json(const std::vector<Listed>& all) {
  auto array = nlohmann::ordered_json::array();
  for (const auto& [file, kernel, target, signature, options, damage] : all) {
    array.push_back({{"key", file.key},
                     {"kernel", kernel},
                     {"target", target},
                     {"signature", signature},
                     {"options", options},
                     {"bytes", file.bytes},
                     {"last_use", formatted(file.last_use, gmtime_r, "%FT%TZ")},
                     {"path", file.path},
                     {"damage", damage.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(damage)}});
  }
  return array.dump(2, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

std::string as_table(const std::vector<Listed>& all) {
  std::vector<std::array<std::string, 6>> rows{{"KEY", "KERNEL", "TARGET", "SIZE", "LAST USE", "SIGNATURE"}};
  for (const auto& [file, kernel, target, signature, options, damage] : all) {
    std::string last = damage.empty() ? signature : "damaged: " + damage;
    for (const std::string& option : options) last += ' ' + option;
    rows.push_back({file.key, text::shown(kernel), text::shown(target), readable_size(file.bytes),
                    readable_time(file.last_use), text::shown(last)});
  }
  // One long name must not push every other row off the screen.
  constexpr size_t widest = 40;
  std::array<size_t, 4> widths{};
  for (const auto& row : rows)
    for (size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest));
  std::string table;
  for (const auto& row : rows)
    table += fmt::format("{:{}}  {:{}}  {:{}}  {:>{}}  {:19}  {}\n", row[0], widths[0], row[1], widths[1], row[2],
                         widths[2], row[3], widths[3], row[4], row[5]);
  return table;
}

void report(const DiskCache& cache, const CacheRemoval& removal) {
  print(fmt::format("Removed {} ({}) from {}, which now has {} ({}).\n",
                    counted(removal.removed_files, "file", "files"), readable_size(removal.removed_bytes),
                    text::shown(cache.folder()), entries(removal.kept_entries), readable_size(removal.kept_bytes)));
}

} // namespace

std::string readable_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::string_view prefixes = "KMGTPE";
  double size = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  while (size >= 1023.95) {
    size /= 1024;
    ++prefix;
  }
  return fmt::format("{:.1f} {}iB", size, prefixes[prefix]);
}

std::string readable_time(Clock::time_point time) { return formatted(time, localtime_r, "%F %T"); }

void note(std::string_view message) { std::fputs(fmt::format("octile: {}\n", text::shown(message)).c_str(), stderr); }

void list_cache(const CacheArguments& arguments) {
  const DiskCache cache;
  const std::vector<Listed> all = listing_of(cache);
  if (arguments.json) return print(as_json(all));
  uint64_t bytes = 0;
  for (const Listed& listed : all) bytes += listed.file.bytes;
  const uint64_t cap = cache_max_size();
  print(fmt::format("{}{} in {}: {} of at most {}.\n", all.empty() ? "" : as_table(all), entries(all.size()),
                    text::shown(cache.folder()), readable_size(bytes), readable_size(cap)));
}

void verify_cache() {
  const DiskCache cache;
  uint64_t whole = 0;
  uint64_t damaged = 0;
  for (const CacheFile& file : cache.files()) {
    const std::optional<CachedVariant> variant = file.read();
    if (!variant) continue;
    ++(variant->damage.empty() ? whole : damaged);
    if (!variant->damage.empty())
      print(fmt::format("{} is damaged: {}\n", text::shown(file.path), text::shown(variant->damage)));
  }
  if (damaged > 0)
    throw Error(fmt::format("{} of {} {} damaged; a call that needs one compiles it again, and `octile cache prune` "
                            "removes them",
                            damaged, entries(whole + damaged), damaged == 1 ? "is" : "are"));
  print(fmt::format("{} in {}: all whole.\n", entries(whole), text::shown(cache.folder())));
}

void prune_cache(const CacheArguments& arguments) {
  const uint64_t cap = arguments.max_size
                           ? from_command_line([&] { return parse_cache_size(*arguments.max_size, "--max-size"); })
                           : cache_max_size();
  const DiskCache cache;
  report(cache, cache.prune(cap));
}

void clear_cache() {
  const DiskCache cache;
  report(cache, cache.clear());
}

void export_cache(const CacheArguments& arguments) {
  const DiskCache cache;
  const CacheExport exported = cache.export_bundle();
  for (const std::string& skipped : exported.skipped) note("warning: skipping " + skipped);
  if (exported.variants == 0)
    throw Error(fmt::format("the cache in {} has no {}entry to export; first run your program with the same "
                            "OCTILE_CACHE_DIR",
                            text::shown(cache.folder()), exported.skipped.empty() ? "" : "whole "));
  OutputFile file(arguments.output);
  file.write(exported.bundle);
  file.commit();
  if (arguments.output != "-")
    print(fmt::format("Wrote {} ({}) to {}.\n", counted(exported.variants, "variant", "variants"),
                      readable_size(exported.bundle.size()), text::shown(arguments.output)));
}

} // namespace octile::tools
