#pragma once

// One file an entry, published by rename. With no locks and no index, processes cannot block or corrupt each other,
// and any file may be deleted at any time.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/artifact_format.h"
#include "runtime/file.h"

namespace octile::runtime {

/// OCTILE_CACHE_DIR, or `octile` under the XDG cache folder. Empty if the environment names neither, nor a home.
std::string cache_directory();

/// Throws FormatError unless the file is whole, and holds what the name at the end of `path` stands for. Throws
/// std::system_error if it cannot be read.
StoredArtifact read_entry(const File& file, std::string_view path, Depth depth);

/// The compiler's build, with which a Recipe::identity begins.
inline std::string_view build_of(std::string_view identity) { return identity.substr(0, identity.find(' ')); }

/// The place of one artifact in the cache.
class CacheEntry {
public:
  /// Throws UsageError if OCTILE_CACHE_MAX_SIZE is no size.
  CacheEntry(Key key, std::string target, std::string identity, std::string assembler);

  /// Its artifact has only a key and a target.
  const StoredArtifact& label() const { return label_; }
  const std::string& path() const { return path_; }

  /// Counts as a use. Nothing if the file is missing, damaged, or holds something else.
  std::optional<Artifact> read();

  /// After a `read` that gave nothing, what is wrong with the file: "is damaged (...)". Empty if there is no file.
  const std::string& fault() const { return fault_; }

  /// The plans in the kernel's most recently used entries for this target. It lists the folder.
  std::vector<StoredArtifact> neighbours() const;

  /// Replaces what is there, with this identity and assembler, and evicts others to keep the cache within its cap.
  /// A failure is a warning, given once for a folder.
  void write(StoredArtifact stored) const;

private:
  void keep_cap(uint64_t added) const;

  StoredArtifact label_;
  std::string directory_;
  std::string path_;
  uint64_t cap_;
  std::string fault_;
};

} // namespace octile::runtime
