#pragma once

// Artifacts as bytes: a cache entry, or one variant in a bundle. docs/formats.md describes them.

#include <cstdint>
#include <string>
#include <string_view>

#include "octile/artifact.h"
#include "octile/error.h"

namespace octile::runtime {

/// The bytes are damaged, of another version, or no artifact at all.
class FormatError : public Error {
public:
  using Error::Error;
};

/// An artifact, and what besides its key and target tells it from any other.
struct StoredArtifact {
  std::string identity;  ///< Recipe::identity.
  std::string assembler; ///< What made the cubin, or for the cache Backend::assembler_version.
  Artifact artifact;
  std::string body;                 ///< Recipe::body.
  std::string ptx;                  ///< What a cubin was made from.
  int64_t compile_microseconds = 0; ///< With assembling. Only the cache records it.

  bool operator==(const StoredArtifact&) const = default;
};

/// How much to unpack. Each includes those before it, and the fields left out are empty.
enum class Depth : uint8_t {
  plan,
  code, ///< Artifact::code.
  all,  ///< Artifact::source and StoredArtifact::ptx.
};

/// Neither the bytes nor any field, unpacked, is longer.
inline constexpr size_t max_artifact_bytes = size_t{256} << 20;

std::string serialize(StoredArtifact stored);

/// Throws FormatError unless all the bytes are whole and the artifact is valid.
StoredArtifact deserialize(std::string_view bytes, Depth depth = Depth::all);

} // namespace octile::runtime
