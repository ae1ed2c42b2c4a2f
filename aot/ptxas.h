#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "octile/target.h"

namespace octile::aot {

/// NVIDIA's assembler, as a program. Any number of threads may use it.
class Ptxas {
public:
  /// OCTILE_PTXAS, which may be "none"; or else on PATH, under CUDA_HOME or CUDA_PATH, or in /usr/local/cuda. Throws
  /// UsageError if OCTILE_PTXAS names no program.
  static std::optional<Ptxas> find();

  /// Whether the user has said to do without.
  static bool declined();

  /// A cubin for the chip. Throws Error, with what ptxas said, if it makes none.
  std::string assemble(std::string_view ptx, const Target& target) const;

private:
  explicit Ptxas(std::string path) : path_(std::move(path)) {}
  std::string path_;
};

} // namespace octile::aot
