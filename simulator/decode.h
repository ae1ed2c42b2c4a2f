#pragma once

#include <vector>

#include "octile/artifact.h"
#include "octile/target.h"
#include "simulator/program.h"

namespace octile::simulator {

/// A program for each of the artifact's launches. Throws DeviceError, naming it, for an instruction that the simulator
/// does not know or the target does not have.
std::vector<Program> decode_artifact(const Artifact& artifact, const Target& target);

} // namespace octile::simulator
