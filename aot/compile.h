#pragma once

#include <span>
#include <vector>

#include "aot/variants.h"
#include "octile/bundle_builder.h"
#include "runtime/artifact_format.h"

namespace octile::aot {

/// Compiles and assembles in parallel, and leaves out each variant that another makes needless. Of several failures it
/// throws the first in the list.
std::vector<runtime::StoredArtifact> compile_all(std::span<const Variant* const> variants, const BuildOptions& options);

} // namespace octile::aot
