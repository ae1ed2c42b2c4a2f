#pragma once

// A key's constants, for people.

#include <string>
#include <vector>

#include "runtime/artifact_format.h"

namespace octile::runtime {

struct NamedConstant {
  std::string name;
  std::string value;
  bool is_default = false;
};

/// What the constants of a library op's key stand for: the same names, in the same order, for every key. Nothing for
/// another kernel. ops/host defines it; a program with the runtime's core alone gets a weak one that knows no op.
std::vector<NamedConstant> name_library_constants(const Key& key);

/// "NAME=VALUE" for each constant of a user's kernel, and for each of a library op's that is not the default.
std::vector<std::string> options_of(const StoredArtifact& stored);

} // namespace octile::runtime
