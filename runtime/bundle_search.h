#pragma once

// Finding a call's code in the process's bundles.
//
// A cache entry has the call's very key. A bundled variant may assume less: a smaller alignment, no stride of 1, or
// that two tensors may be one. Of those that serve a call, the one that assumes the most is taken, and given the call's
// key, so that from then on it is like any other variant.

#include <functional>
#include <optional>
#include <string>

#include "runtime/backend.h"
#include "runtime/bundle_format.h"
#include "runtime/survey.h"

namespace octile::runtime {

/// Whether code that was compiled for `made` is right for a call with the key `given`, if its guards hold.
bool covers(const Artifact& made, const Key& given);

struct Bundled {
  const BundleReader* bundle;
  size_t variant;
};

class BundleSearch {
public:
  /// `key` is the call's. `serves` tests a variant's guards and its body.
  BundleSearch(const Key& key, const Call& call, std::function<bool(const StoredArtifact&)> serves);

  /// Code that was compiled for this chip's instruction set.
  std::optional<Bundled> find(const Target& target) const;

  /// PTX for an earlier chip, the latest that there is.
  std::optional<Bundled> find_earlier(const Target& target) const;

  /// Throws UsageError if a variant is for calls of this kind, and shows that this one is wrong.
  void refuse_mistakes(const Backend& backend, const Survey& survey) const;

  /// Why the bundles have nothing, as a clause.
  std::string explain_miss(const Target& target) const;

private:
  /// The latest first.
  static std::vector<std::string> earlier_isas(const Target& target);

  std::vector<Artifact> namesakes() const;
  std::optional<Bundled> find(std::string_view isa, const Target& target) const;

  const Key& key_;
  const Call& call_;
  std::function<bool(const StoredArtifact&)> serves_;
  std::vector<const BundleReader*> bundles_;
};

} // namespace octile::runtime
