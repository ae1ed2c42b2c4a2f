#pragma once

// The files of a cache folder that are Octile's own, and removing the least recently used.
//
//   KERNEL-TARGET-HASH.oct                    an entry; its time of modification is its last use
//   .KERNEL-TARGET-HASH.oct.PID-RANDOM.tmp    one that is being written, or whose writer was killed

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "octile/cache.h"
#include "runtime/artifact_format.h"

namespace octile::runtime {

/// "KERNEL-TARGET-", with which the names of all of a kernel's entries for a target begin.
std::string entry_prefix(const Artifact& artifact);

/// It depends on the identity, the assembler, the key and the target.
std::string entry_name(const StoredArtifact& stored);

/// One pass over a folder. Other processes may add and remove files during it, and after.
class CacheFolder {
public:
  /// Only entries whose names begin with `prefix` are seen. A folder that does not exist is empty.
  explicit CacheFolder(const std::string& path, std::string_view prefix = "");

  /// The most recently used first.
  const std::vector<CacheFile>& entries() const { return entries_; }

  /// Of all that is left, with the temporary files.
  uint64_t bytes() const { return bytes_; }

  /// Removes the temporary files that are too old to have a writer.
  void sweep();

  /// Removes the entries that satisfy `unwanted`, which is asked of the least recently used first.
  template <class Predicate> void remove_if(Predicate unwanted) {
    std::vector<CacheFile> kept;
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry)
      if (!unwanted(*entry) || !remove(*entry)) kept.push_back(std::move(*entry));
    entries_.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  }

  CacheRemoval removal() const;

  /// The first thing that went wrong, with its remedy, or nothing. A failure does not stop the rest of the work.
  const std::string& failure() const { return failure_; }

private:
  bool remove(const CacheFile& file);

  std::vector<CacheFile> entries_;
  std::vector<CacheFile> temporaries_;
  uint64_t bytes_ = 0;
  CacheRemoval removed_;
  std::string failure_;
};

} // namespace octile::runtime
