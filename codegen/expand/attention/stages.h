#pragma once

// Which schedule runs a stage, and with what sizes.

#include "codegen/expand/attention/tiles.h"

namespace octile::codegen::attention {

/// What the kernel does besides attention, such as for the user's functions to capture.
enum class Besides : uint8_t {
  scalars,
  tiles, ///< Or stores. Warps with roles can share neither.
};

/// Only a sweep gives `tiles`.
void run_stage(Builder& k, const Problem& p, const std::optional<Tiles>& tiles = {},
               Besides besides = Besides::scalars);

} // namespace octile::codegen::attention
