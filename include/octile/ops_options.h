#pragma once

// The choices that the library's ops and the tile language share. Their numbers are part of a kernel's key, so they
// never change.

#include <cstdint>

namespace octile {

/// What becomes of an infinity, or of a value that rounds past the maximum, in a cast to FP8.
enum class Overflow : uint8_t {
  saturate, ///< The maximum, with the value's sign.
  nosat,    ///< Infinity in e5m2, and NaN in the other three formats.
};

/// Which elements share a scale.
enum class Granularity : uint8_t {
  group,        ///< `group_size` columns of a row.
  row,          ///< A whole row.
  block,        ///< A square of `group_size` rows and columns.
  tensor,       ///< All of them.
  static_scale, ///< All of them, and the scale is given. Its name as an option's value is "static".
};

enum class ScaleRounding : uint8_t {
  none,
  pow2, ///< Up to a power of two.
};

enum class ScaleApply : uint8_t {
  reciprocal, ///< q = y * (1 / scale)
  divide,     ///< q = y / scale
};

/// How scales lie in memory. The last three hold exponents, and so imply ScaleRounding::pow2.
enum class ScaleLayout : uint8_t { row_major, column_major, column_major_tma, ue8m0_packed, e8m0, mx_swizzled };

/// What follows a norm, with h its input and z its result.
enum class Gate : uint8_t {
  none,  ///< z
  swish, ///< h * sigmoid(z)
  silu,  ///< z * sigmoid(z)
};

} // namespace octile
