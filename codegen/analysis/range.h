#pragma once

// What constants, minima and maxima say of the values of an f32 scalar or tile:
//
//     max(x, 1e-10) / 448        from 2.2e-13 to 7.6e35, or infinity
//
// Any value may also be NaN.

#include <limits>

#include "dialect/ir/dialect.h"

namespace octile::codegen {

struct Range {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::max(); ///< Of the values below infinity.
  bool infinite = true;                           ///< Whether +infinity is possible too.
};

Range range_of(mlir::Value value);

} // namespace octile::codegen
