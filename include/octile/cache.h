#pragma once

// Looking into the disk cache, and tidying it. Other processes may be using the folder meanwhile.
//
//   const octile::DiskCache cache;
//   for (const octile::CacheFile& file : cache.files())
//     if (const auto variant = file.read(); variant && variant->damage.empty()) use(variant->artifact);

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "octile/artifact.h"

namespace octile {

/// What an entry holds.
struct CachedVariant {
  std::string damage; ///< Why it cannot be used: "its checksum is wrong". If this is set, nothing else is.
  Artifact artifact;
  std::string ptx;                  ///< What a cubin was made from.
  std::vector<std::string> options; ///< For a library op, what its constants stand for: "group_size=64".
  std::string compiler_build;
  std::string assembler; ///< The driver that made a cubin: "CUDA 12.8".
  std::chrono::microseconds compile_time{0};
};

/// An entry's file, as its folder lists it.
struct OCTILE_API CacheFile {
  std::string key; ///< The sixteen hexadecimal digits in its name.
  std::string path;
  uint64_t bytes = 0;
  std::chrono::system_clock::time_point last_use; ///< When a process last wrote it or loaded it.

  /// Checks every byte, and does not count as a use. Nothing if the file has gone.
  std::optional<CachedVariant> read() const;

  /// The same, but quicker: the code, the dialect and the PTX are left out.
  std::optional<CachedVariant> read_plan() const;
};

/// What `prune` or `clear` did.
struct CacheRemoval {
  uint64_t removed_files = 0;
  uint64_t removed_bytes = 0;
  uint64_t kept_entries = 0;
  uint64_t kept_bytes = 0;
};

/// The cache as a bundle.
struct CacheExport {
  std::string bundle;
  uint64_t variants = 0;
  std::vector<std::string> skipped; ///< Each entry that is left out for a fault, as "PATH: CAUSE".
};

/// A folder that does not exist is an empty cache. Every function throws Error if the folder cannot be listed, or if a
/// file cannot be removed. Only regular files with the names that Octile gives are ever listed or removed.
class OCTILE_API DiskCache {
public:
  /// The one that launches use: OCTILE_CACHE_DIR, or `octile` under the XDG cache folder.
  DiskCache();
  explicit DiskCache(std::string folder);

  const std::string& folder() const { return folder_; }

  /// The most recently used first.
  std::vector<CacheFile> files() const;

  /// Removes damaged entries and what killed processes left, and then the least recently used until the rest fit.
  CacheRemoval prune(uint64_t max_bytes) const;

  CacheRemoval clear() const;

  /// Of entries that serve the same calls, the bundle has the most recently used.
  CacheExport export_bundle() const;

private:
  std::string folder_;
};

/// The bytes in "65536", "64K", "1.5g" or "2 GiB". Units are powers of 1024. Throws UsageError, naming `origin`.
OCTILE_API uint64_t parse_cache_size(std::string_view text, std::string_view origin);

/// OCTILE_CACHE_MAX_SIZE, or 1 GiB. Throws UsageError if it is no size.
OCTILE_API uint64_t cache_max_size();

} // namespace octile
