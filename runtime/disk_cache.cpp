#include "runtime/disk_cache.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "runtime/file.h"
#include "runtime/hash.h"
#include "runtime/process.h"

namespace octile::runtime {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// A kernel's name is the user's own, and may be long or hold slashes.
std::string fit_for_file_name(std::string_view text) {
  std::string result(text.substr(0, 80));
  const auto plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'); };
  std::ranges::replace_if(result, [&](char c) { return !plain(c); }, '_');
  return result;
}

// An entry that a power cut tears fails its checksum, and is only a miss.
std::error_code publish(const std::string& directory, const std::string& name, std::string_view bytes) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  return error ? error : replace_file(directory + '/' + name, bytes, Durable::no);
}

void warn_once(const std::string& directory, std::string_view cause) {
  static constinit GrowingList<std::string> warned;
  const Turn turn(&warned);
  if (warned.find([&](const std::string& known) { return known == directory; })) return;
  warned.append(directory);
  const std::string line = fmt::format("octile: warning: {}, so each process will compile its own kernels; set "
                                       "OCTILE_CACHE_DIR to a folder that can be written\n",
                                       cause);
  std::fputs(line.c_str(), stderr);
}

} // namespace

std::string cache_directory() {
  if (std::string chosen = environment("OCTILE_CACHE_DIR"); !chosen.empty()) return chosen;
  // The XDG specification says to ignore a relative path.
  if (const std::string xdg = environment("XDG_CACHE_HOME"); xdg.starts_with('/')) return xdg + "/octile";
  if (const std::string home = environment("HOME"); !home.empty()) return home + "/.cache/octile";
  return {};
}

CacheEntry::CacheEntry(Key key, std::string target, std::string identity, std::string assembler)
    : label_{std::move(identity), std::move(assembler), {.key = std::move(key), .target = std::move(target)}},
      directory_(cache_directory()),
      name_(fmt::format("{}-{}-{:016x}.oct", fit_for_file_name(label_.artifact.key.kernel),
                        fit_for_file_name(label_.artifact.target), hash_bytes(serialize(label_)))) {}

std::optional<Artifact> CacheEntry::read() const {
  if (directory_.empty()) return std::nullopt;
  try {
    const File file(directory_ + '/' + name_);
    if (file.size() > max_artifact_bytes) return std::nullopt;
    StoredArtifact stored = deserialize(file.read(0, file.size()), Depth::code);
    if (stored.identity != label_.identity || stored.assembler != label_.assembler ||
        stored.artifact.key != label_.artifact.key || stored.artifact.target != label_.artifact.target)
      return std::nullopt;
    return std::move(stored.artifact);
  } catch (const FormatError&) {
    return std::nullopt;
  } catch (const std::system_error&) {
    return std::nullopt;
  }
}

void CacheEntry::write(StoredArtifact stored) const {
  if (directory_.empty()) {
    warn_once(directory_, "there is no cache folder, since neither XDG_CACHE_HOME nor HOME is set");
    return;
  }
  stored.identity = label_.identity;
  stored.assembler = label_.assembler;
  const std::string bytes = serialize(std::move(stored));
  std::error_code error = publish(directory_, name_, bytes);
  // Another process has just cleared the cache.
  if (error == std::errc::no_such_file_or_directory) error = publish(directory_, name_, bytes);
  if (error) warn_once(directory_, fmt::format("cannot write the cache in {} ({})", directory_, error.message()));
}

} // namespace octile::runtime
