#pragma once

// Artifacts as bytes.
//
//     file    = "OCTILE" version:u16 checksum:u64 record      little-endian; XXH3-64 of the record
//     record  = { tag:varint length:varint value }
//     value   = a zigzag varint | the bytes of a string | record
//
// A list repeats its tag. A reader skips tags that it does not know, and a missing field keeps its default, so a field
// can be added freely. One that an older reader must not ignore needs a new version.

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

/// What a file holds: an artifact, and what besides its key and target tells it from any other.
struct StoredArtifact {
  std::string identity;  ///< Recipe::identity.
  std::string assembler; ///< Backend::assembler_version.
  Artifact artifact;

  bool operator==(const StoredArtifact&) const = default;
};

std::string serialize(const StoredArtifact& stored);

/// Throws FormatError unless the bytes are whole and the artifact is valid.
StoredArtifact deserialize(std::string_view bytes);

} // namespace octile::runtime
