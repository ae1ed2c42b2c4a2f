#pragma once

#include <optional>
#include <string_view>

#include "octile/dtype.h"

namespace octile::runtime {

/// The type that Octile, PyTorch, NumPy, safetensors or MLIR calls `typed`, in any case.
std::optional<DType> find_dtype(std::string_view typed);

} // namespace octile::runtime
