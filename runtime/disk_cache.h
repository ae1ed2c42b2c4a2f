#pragma once

// One file an entry, published by rename. With no locks and no index, processes cannot block or corrupt each other,
// and any file may be deleted at any time.

#include <optional>
#include <string>

#include "runtime/artifact_format.h"

namespace octile::runtime {

/// OCTILE_CACHE_DIR, or `octile` under the XDG cache folder. Empty if the environment names neither, nor a home.
std::string cache_directory();

/// The place of one artifact in the cache.
class CacheEntry {
public:
  CacheEntry(Key key, std::string target, std::string identity, std::string assembler);

  /// Nothing if the file is missing, damaged, or holds something else.
  std::optional<Artifact> read() const;

  /// Replaces what is there, with this identity and assembler. A failure is a warning, given once for a folder.
  void write(StoredArtifact stored) const;

private:
  StoredArtifact label_; ///< Its artifact has only a key and a target.
  std::string directory_;
  std::string name_;
};

} // namespace octile::runtime
