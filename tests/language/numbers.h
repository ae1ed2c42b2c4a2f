#pragma once

// The element types, from their definitions. Nothing here calls the library, so the two cannot share a mistake.

#include <cstdint>
#include <string>

#include "octile/tile.h"

namespace octile::test {

/// One element: an integer's value, or the bit pattern of a float.
using Bits = int64_t;

inline constexpr DType all_types[] = {f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i32, i64, i16, i8, boolean};
inline constexpr DType fp8_types[] = {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};
inline constexpr DType real_types[] = {f32, f16, bf16};
inline constexpr DType integer_types[] = {i32, i64, i16, i8};

/// The element whose bytes are the low bytes of `raw`.
Bits wrap(uint64_t raw, DType type);

double decode(Bits bits, DType type);

/// To a float type, rounding to nearest even. A long double holds every i64, so an integer is rounded only once.
Bits encode(long double value, DType type, Overflow overflow = Overflow::saturate);

Bits convert(Bits bits, DType from, DType to, Overflow overflow = Overflow::saturate);

/// Equal bits, or both NaN.
bool same(Bits a, Bits b, DType type);

std::string show(Bits bits, DType type);

} // namespace octile::test
