// The cache as a whole: what octile/cache.h offers.

#include <cerrno>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "octile/cache.h"
#include "runtime/bodies.h"
#include "runtime/bundle_format.h"
#include "runtime/cache_constants.h"
#include "runtime/cache_folder.h"
#include "runtime/disk_cache.h"

namespace octile {

using runtime::CacheFolder;
using runtime::Depth;
using runtime::StoredArtifact;

[[gnu::weak]] std::vector<runtime::NamedConstant> runtime::name_library_constants(const Key& /*key*/) { return {}; }

std::vector<std::string> runtime::options_of(const StoredArtifact& stored) {
  std::vector<std::string> options;
  if (stored.body.empty()) {
    for (const auto& [name, value, is_default] : name_library_constants(stored.artifact.key))
      if (!is_default) options.push_back(fmt::format("{}={}", name, value));
  } else {
    for (const int64_t value : stored.artifact.key.constants)
      options.push_back(fmt::format("constant{}={}", options.size(), value));
  }
  return options;
}

namespace {

/// With neither `stored` nor `fault`, the file has gone.
struct Reading {
  std::optional<StoredArtifact> stored;
  std::string fault;
  bool fault_is_in_bytes = false;
};

Reading read_file(const CacheFile& file, Depth depth) {
  try {
    return {.stored = runtime::read_entry(runtime::File(file.path), file.path, depth)};
  } catch (const runtime::FormatError& error) {
    return {.fault = error.what(), .fault_is_in_bytes = true};
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOENT || error.code().value() == ESTALE) return {};
    return {.fault = fmt::format("it cannot be read ({})", runtime::explain(error))};
  }
}

std::optional<CachedVariant> variant_of(Reading reading) {
  if (!reading.fault.empty()) return CachedVariant{.damage = std::move(reading.fault)};
  if (!reading.stored) return std::nullopt;
  StoredArtifact& stored = *reading.stored;
  std::vector<std::string> options = runtime::options_of(stored);
  return CachedVariant{.artifact = std::move(stored.artifact),
                       .ptx = std::move(stored.ptx),
                       .options = std::move(options),
                       .compiler_build = std::string(runtime::build_of(stored.identity)),
                       .assembler = std::move(stored.assembler),
                       .compile_time = std::chrono::microseconds(stored.compile_microseconds)};
}

void check(const CacheFolder& folder) {
  if (!folder.failure().empty()) throw Error(folder.failure());
}

/// Equal for two artifacts that a bundle would offer to the same calls.
std::string calls_served_by(const StoredArtifact& stored) {
  const Artifact& artifact = stored.artifact;
  return runtime::serialize({.artifact = {.key = artifact.key,
                                          .target = artifact.target,
                                          .guards = artifact.guards,
                                          .equations = artifact.equations},
                             .body = stored.body.empty() ? "" : "a user's"});
}

} // namespace

std::optional<CachedVariant> CacheFile::read() const { return variant_of(read_file(*this, Depth::all)); }
std::optional<CachedVariant> CacheFile::read_plan() const { return variant_of(read_file(*this, Depth::plan)); }

DiskCache::DiskCache() : folder_(runtime::cache_directory()) {}
DiskCache::DiskCache(std::string folder) : folder_(std::move(folder)) {}

std::vector<CacheFile> DiskCache::files() const {
  const CacheFolder folder(folder_);
  check(folder);
  return folder.entries();
}

CacheRemoval DiskCache::prune(uint64_t max_bytes) const {
  CacheFolder folder(folder_);
  folder.sweep();
  // One that cannot be read just now may be whole.
  folder.remove_if([](const CacheFile& file) { return read_file(file, Depth::all).fault_is_in_bytes; });
  folder.remove_if([&](const CacheFile&) { return folder.bytes() > max_bytes; });
  check(folder);
  return folder.removal();
}

CacheRemoval DiskCache::clear() const {
  CacheFolder folder(folder_);
  folder.sweep();
  folder.remove_if([](const CacheFile&) { return true; });
  check(folder);
  return folder.removal();
}

CacheExport DiskCache::export_bundle() const {
  CacheExport result;
  std::set<std::string> served;
  runtime::Bodies bodies;
  std::vector<StoredArtifact> artifacts;
  for (const CacheFile& file : files()) {
    Reading reading = read_file(file, Depth::all);
    try {
      if (reading.stored) Target::named(reading.stored->artifact.target);
    } catch (const UsageError&) {
      reading = {.fault = "it is for a target that this Octile lacks"};
    }
    if (!reading.fault.empty()) result.skipped.push_back(fmt::format("{}: {}", file.path, reading.fault));
    if (!reading.stored || !served.insert(calls_served_by(*reading.stored)).second) continue;
    if (!bodies.admit(reading.stored->artifact, reading.stored->body)) {
      result.skipped.push_back(
          fmt::format("{}: a different kernel of its name was used later for the same calls", file.path));
      continue;
    }
    std::string().swap(reading.stored->artifact.source);
    artifacts.push_back(std::move(*reading.stored));
  }
  result.variants = artifacts.size();
  result.bundle = runtime::write_bundle(std::move(artifacts));
  return result;
}

} // namespace octile
