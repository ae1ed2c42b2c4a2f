#pragma once

#include <cstdint>
#include <string_view>

#include "octile/export.h"

namespace octile {

/// The type of an element. The numbers are stored in artifacts and used by the C API, so they never change.
enum class DType : uint8_t {
  f32 = 0,
  f16 = 1,
  bf16 = 2,
  e4m3fn = 3,
  e5m2 = 4,
  e4m3fnuz = 5,
  e5m2fnuz = 6,
  i32 = 7,
  i64 = 8,
  i16 = 9,
  i8 = 10,
  boolean = 11, ///< One byte in memory, 0 or 1.
  fp8 = 12,     ///< An option value, never a tensor's type: the target's own e4m3 (Target::resolve).
};

using enum DType;

constexpr bool is_fp8(DType type) { return (type >= e4m3fn && type <= e5m2fnuz) || type == fp8; }
constexpr bool is_float(DType type) { return type <= e5m2fnuz || type == fp8; }
constexpr bool is_integer(DType type) { return type >= i32 && type <= i8; }

/// Bytes that one element takes in memory.
constexpr int size_of(DType type) {
  switch (type) {
  case i64:
    return 8;
  case f32:
  case i32:
    return 4;
  case f16:
  case bf16:
  case i16:
    return 2;
  default:
    return 1;
  }
}

/// The largest finite value of one of the four FP8 formats.
constexpr float fp8_max(DType format) {
  if (format == e4m3fn) return 448;
  return format == e4m3fnuz ? 240 : 57344;
}

/// "bf16", "e4m3fn", and so on; "bool" for `boolean`.
OCTILE_API std::string_view name_of(DType type);

/// The inverse of name_of. Throws UsageError, listing the names, for anything else.
OCTILE_API DType parse_dtype(std::string_view name);

} // namespace octile
