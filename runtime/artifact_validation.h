#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "octile/artifact.h"

namespace octile::runtime {

/// What both drivers accept for one launch.
inline constexpr size_t max_parameter_bytes = 4096;

/// Says what is wrong with an artifact, if anything. The plan of one that passes can be evaluated for any call with
/// its key, with no further check of an index, an axis or a stack's depth.
std::optional<std::string> find_flaw(const Artifact& artifact);

} // namespace octile::runtime
