#pragma once

// The readers of bytes that come from outside, as the fuzzer and the ordinary tests both drive them.

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/artifact_format.h"

namespace octile::fuzz {

struct Reader {
  std::string_view name;

  /// Whether the input was accepted. A refusal of the documented kind gives false, and any other exception is a fault.
  bool (*accepts)(std::string_view input);

  /// Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

extern const Reader bundle, entry, safetensors, signature;
inline constexpr std::array readers{&bundle, &entry, &safetensors, &signature};

/// Throws std::logic_error, which no reader takes for a refusal.
void require(bool condition, const char* rule);

// What the readers of bundles and of entries share.

std::vector<runtime::StoredArtifact> sample_artifacts();

/// Corrects the checksum of an artifact that lies in `bytes`, since a fuzzer would never guess it.
void reseal_artifact(std::string& bytes, size_t offset, size_t size);

/// Describes it, plans it, and launches it with a call that has its key.
void use(const Artifact& artifact);

} // namespace octile::fuzz
