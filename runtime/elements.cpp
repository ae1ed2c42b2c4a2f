#include "runtime/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace octile::runtime {
namespace {

constexpr int f32_mantissa_bits = 23;
constexpr int f32_bias = 127;

/// A float narrower than f32.
template <class Bits> struct SmallFloat {
  using Storage = Bits;
  static constexpr uint32_t sign_bit = 1U << (8 * sizeof(Bits) - 1);

  int mantissa_bits;
  int bias;
  uint32_t largest; ///< The code of the largest finite value.
  uint32_t nan;     ///< The fnuz formats spend the code of -0 on it.
  bool has_infinity;

  Bits encode(float value) const {
    if (std::isnan(value)) return static_cast<Bits>(nan);
    const auto magnitude = std::bit_cast<uint32_t>(std::fabs(value));
    const int field = static_cast<int>(magnitude >> f32_mantissa_bits);
    const uint32_t significand = (magnitude & 0x7FFFFFU) | (field > 0 ? 0x800000U : 0U);

    // Below the smallest normal value, each binade has one bit fewer. Rounding up carries into the exponent.
    const int binade = std::max(field, 1) - f32_bias - (1 - bias);
    const int dropped = std::min(f32_mantissa_bits - mantissa_bits + std::max(-binade, 0), 31);
    const uint32_t just_under_half = (1U << (dropped - 1)) - 1;
    const uint32_t rounded = (significand + just_under_half + ((significand >> dropped) & 1U)) >> dropped;
    uint32_t code = rounded + (static_cast<uint32_t>(std::max(binade, 0)) << mantissa_bits);

    if (code > largest) code = sizeof(Bits) == 1 ? largest : largest + 1;
    if (code == 0 && nan == sign_bit) return 0;
    return static_cast<Bits>(std::signbit(value) ? code | sign_bit : code);
  }

  float decode(Bits bits) const {
    const uint32_t code = bits & ~sign_bit;
    const float sign = (bits & sign_bit) != 0 ? -1.0F : 1.0F;
    if (has_infinity && code == largest + 1) return sign * std::numeric_limits<float>::infinity();
    if (bits == nan || code > largest) return std::numeric_limits<float>::quiet_NaN();
    const uint32_t field = code >> mantissa_bits;
    if (field == 0) return sign * std::ldexp(static_cast<float>(code), 1 - bias - mantissa_bits);
    const uint32_t rebias = static_cast<uint32_t>(f32_bias - bias) << f32_mantissa_bits;
    return sign * std::bit_cast<float>((code << (f32_mantissa_bits - mantissa_bits)) + rebias);
  }
};

template <class Int> struct Integer {
  using Storage = Int;
  using Limits = std::numeric_limits<Int>;

  Int encode(float value) const {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<float>(Limits::min())) return Limits::min();
    if (value >= static_cast<float>(Limits::max())) return Limits::max();
    // Unlike rint, remainder does not depend on the thread's rounding mode.
    return static_cast<Int>(value - std::remainder(value, 1.0F));
  }
  float decode(Int value) const { return static_cast<float>(value); }
};

struct Single {
  using Storage = float;
  static float encode(float value) { return value; }
  static float decode(float value) { return value; }
};

struct Boolean {
  using Storage = uint8_t;
  static uint8_t encode(float value) { return value != 0 ? 1 : 0; }
  static float decode(uint8_t value) { return value != 0 ? 1.0F : 0.0F; }
};

template <class Visit> auto with_format(DType type, Visit visit) {
  switch (type) {
  case f32:
    return visit(Single{});
  case f16:
    return visit(SmallFloat<uint16_t>{10, 15, 0x7BFF, 0x7E00, true});
  case bf16:
    return visit(SmallFloat<uint16_t>{7, 127, 0x7F7F, 0x7FC0, true});
  case e4m3fn:
    return visit(SmallFloat<uint8_t>{3, 7, 0x7E, 0x7F, false});
  case e5m2:
    return visit(SmallFloat<uint8_t>{2, 15, 0x7B, 0x7F, true});
  case e4m3fnuz:
    return visit(SmallFloat<uint8_t>{3, 8, 0x7F, 0x80, false});
  case e5m2fnuz:
    return visit(SmallFloat<uint8_t>{2, 16, 0x7F, 0x80, false});
  case i64:
    return visit(Integer<int64_t>{});
  case i32:
    return visit(Integer<int32_t>{});
  case i16:
    return visit(Integer<int16_t>{});
  case i8:
    return visit(Integer<int8_t>{});
  default:
    return visit(Boolean{});
  }
}

} // namespace

std::vector<std::byte> encode_elements(DType type, std::span<const float> values) {
  return with_format(type, [&]<class Format>(Format format) {
    std::vector<std::byte> bytes(values.size() * sizeof(typename Format::Storage));
    for (size_t i = 0; i < values.size(); ++i) {
      const auto element = format.encode(values[i]);
      std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
    }
    return bytes;
  });
}

std::vector<float> decode_elements(DType type, std::span<const std::byte> bytes) {
  return with_format(type, [&]<class Format>(Format format) {
    typename Format::Storage element{};
    std::vector<float> values(bytes.size() / sizeof element);
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&element, &bytes[i * sizeof element], sizeof element);
      values[i] = format.decode(element);
    }
    return values;
  });
}

} // namespace octile::runtime
