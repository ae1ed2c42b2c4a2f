#pragma once

// Conversions between floats on the host and the bytes of each element type.

#include <cstddef>
#include <span>
#include <vector>

#include "octile/dtype.h"

namespace octile::runtime {

/// Rounds once, to nearest even. FP8 and integers saturate, f16 and bf16 overflow to infinity, and NaN is 0 as an
/// integer.
std::vector<std::byte> encode_elements(DType type, std::span<const float> values);

std::vector<float> decode_elements(DType type, std::span<const std::byte> bytes);

} // namespace octile::runtime
