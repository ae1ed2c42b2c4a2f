#pragma once

// The lines that OCTILE_LOG asks for, on standard error.

#include <chrono>
#include <span>
#include <string>
#include <string_view>

#include "runtime/bundle_search.h"
#include "runtime/cache_differences.h"
#include "runtime/disk_cache.h"

namespace octile::runtime {

/// The tensors that are present: "(f32[4, 8], f32[8])".
std::string describe_tensors(const Call& call);

/// The log of one call that missed in memory. Its clock starts when it is made.
class MissLog {
public:
  /// Throws UsageError if OCTILE_LOG has a word that means nothing.
  explicit MissLog(Wanted wanted);

  bool tells_of_compiles() const { return compiles_; }

  /// Why neither the variants in memory, nor the bundles, nor the cache serve. `entry` has been read.
  std::string explain(std::span<const Artifact* const> loaded, const BundleSearch& bundles, const Target& target,
                      const CacheEntry& entry) const;

  /// Each prints a line if it was asked for.
  void compiled(std::chrono::microseconds time, std::string_view why) const;
  void loaded(std::string_view kind, std::string_view name) const;

private:
  std::string explain_memory(std::span<const Artifact* const> loaded) const;
  std::string explain_disk(const CacheEntry& entry, bool with_nearest) const;
  void print(std::string_view verb, std::chrono::duration<double, std::milli> time, std::string_view rest) const;

  Wanted wanted_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool compiles_ = false;
  bool loads_ = false;
};

} // namespace octile::runtime
