#pragma once

// What the tests ask of LLVM: its assembler, and its own arithmetic as a reference for the simulator's.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octile/dtype.h"

namespace octile::test {

using Operands = std::array<uint64_t, 3>;

/// Parses and verifies a module, and gives its bitcode.
std::string assemble(const std::string& text);

/// What LLVM's constant folder makes of one instruction.
struct Folded {
  uint64_t bits = 0;
  bool is_defined = false; ///< False for poison.
  bool is_nan = false;
};

/// Folds `instruction`, whose operands %a, %b and %c have the scalar `type`, for each case.
std::vector<Folded> fold(const std::string& type, const std::string& instruction, const std::vector<Operands>& cases);

// By llvm::APFloat, for f16 and the FP8 formats.
uint32_t reference_encode(DType format, float value);
float reference_decode(DType format, uint32_t code);

} // namespace octile::test
