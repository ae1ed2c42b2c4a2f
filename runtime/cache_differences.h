#pragma once

// Why code that exists does not serve a call, in words.

#include <span>
#include <string>
#include <vector>

#include "octile/artifact.h"

namespace octile::runtime {

/// One call that found no code.
struct Wanted {
  const Key& key;
  const Call& call;
  std::string target;
  bool is_library_op = false;
};

/// Clauses like "x is aligned to 2 bytes, not 16". They tell of the key and the target, or if those agree, of the
/// guards that fail. There are none if the artifact serves the call.
std::vector<std::string> differences(const Wanted& wanted, const Artifact& artifact);

/// The differences from the artifact that comes closest. There is at least one artifact.
std::vector<std::string> differences_from_nearest(const Wanted& wanted, std::span<const Artifact* const> artifacts);

} // namespace octile::runtime
