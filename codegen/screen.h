#pragma once

// Finds what MLIR's parser must not be given. It recurses without limit on brackets, aliases and affine expressions,
// takes minutes over a very long number or shape, and does not say which character it did not expect.

#include <optional>
#include <string>

#include <llvm/ADT/StringRef.h>

namespace octile::codegen {

/// Room for the most ops that a kernel may have, each with its source line.
inline constexpr size_t max_source_bytes = size_t{16} << 20;

struct TextFault {
  size_t offset;
  std::string problem;
};

/// The first fault, in one pass over `text`.
std::optional<TextFault> screen(llvm::StringRef text);

} // namespace octile::codegen
