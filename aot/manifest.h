#pragma once

#include <string>
#include <variant>
#include <vector>

#include "octile/op_signature.h"

namespace octile::aot {

struct Manifest {
  struct Entry {
    std::string place;                                ///< For messages: "model.json: kernels[3]".
    std::variant<ops::Signature, std::string> kernel; ///< An op, or the path of a .mlir file.
  };

  std::vector<std::string> targets;
  std::vector<Entry> entries;
};

/// `file` names the text in messages, and files are relative to its folder. Throws UsageError if it is malformed.
Manifest parse_manifest(std::string_view text, const std::string& file);

} // namespace octile::aot
