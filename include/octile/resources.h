#pragma once

// What a kernel's machine code takes of a chip. This is in liboctile, and not in liboctile_runtime.

#include <cstdint>
#include <optional>
#include <vector>

#include "octile/artifact.h"

namespace octile {

/// Of one launch.
struct Resources {
  int64_t registers = 0;                   ///< For each thread: on AMD, the vector registers.
  std::optional<int64_t> scalar_registers; ///< For each wave, on AMD.
  int64_t spilled_bytes = 0;               ///< Each thread's stack, which only spills use.
};

/// One for each of the artifact's launches, read from a cubin or an AMD code object. PTX is assembled first, and the
/// dialect of a simulated artifact is compiled for the real chip. Throws Error, saying why, if they cannot be known.
OCTILE_API std::vector<Resources> resources_of(const Artifact& artifact);

} // namespace octile
