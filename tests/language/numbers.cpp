#include "tests/language/numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/format.h>

namespace octile::test {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

enum class Specials : uint8_t { ieee, nan_on_top, nan_for_minus_zero };

struct Format {
  int exponent;
  int mantissa;
  int bias;
  Specials specials;

  Bits sign() const { return Bits{1} << (exponent + mantissa); }
  Bits nan() const { return specials == Specials::nan_for_minus_zero ? sign() : sign() - 1; }

  Bits largest() const {
    if (specials == Specials::ieee) return sign() - (Bits{1} << mantissa) - 1;
    return sign() - (specials == Specials::nan_on_top ? 2 : 1);
  }
};

Format format_of(DType type) {
  switch (type) {
  case f16:
    return {5, 10, 15, Specials::ieee};
  case bf16:
    return {8, 7, 127, Specials::ieee};
  case e4m3fn:
    return {4, 3, 7, Specials::nan_on_top};
  case e5m2:
    return {5, 2, 15, Specials::ieee};
  case e4m3fnuz:
    return {4, 3, 8, Specials::nan_for_minus_zero};
  case e5m2fnuz:
    return {5, 2, 16, Specials::nan_for_minus_zero};
  default:
    return {8, 23, 127, Specials::ieee};
  }
}

} // namespace

Bits wrap(uint64_t raw, DType type) {
  const int unused = 64 - (8 * size_of(type));
  return is_integer(type) ? static_cast<Bits>(raw << unused) >> unused : static_cast<Bits>(raw << unused >> unused);
}

double decode(Bits bits, DType type) {
  if (!is_float(type)) return static_cast<double>(bits);
  const Format format = format_of(type);
  const Bits magnitude = bits & (format.sign() - 1);
  const double sign = magnitude == bits ? 1 : -1;
  if (format.specials == Specials::ieee && magnitude == format.largest() + 1) return sign * INFINITY;
  if (magnitude > format.largest() || bits == format.nan()) return NAN;
  const auto binade = std::max(static_cast<int>(magnitude >> format.mantissa), 1);
  const Bits significand = magnitude - (Bits{binade - 1} << format.mantissa);
  return sign * std::ldexp(static_cast<double>(significand), binade - format.bias - format.mantissa);
}

Bits encode(long double value, DType type, Overflow overflow) {
  const Format format = format_of(type);
  if (std::isnan(value)) return format.nan();
  Bits magnitude = format.largest() + 1;
  if (std::isfinite(value)) {
    const int binade = value == 0 ? 1 : std::max(std::ilogb(value) + format.bias, 1);
    const Bits significand = std::llrint(std::ldexp(std::fabs(value), format.mantissa + format.bias - binade));
    magnitude = (Bits{binade - 1} << format.mantissa) + significand;
  }
  if (magnitude > format.largest()) {
    if (is_fp8(type) && overflow == Overflow::saturate)
      magnitude = format.largest();
    else if (format.specials == Specials::ieee)
      magnitude = format.largest() + 1;
    else
      return format.nan();
  }
  if (magnitude == 0 && format.specials == Specials::nan_for_minus_zero) return 0;
  return std::signbit(value) ? magnitude | format.sign() : magnitude;
}

Bits convert(Bits bits, DType from, DType to, Overflow overflow) {
  if (from == to) return bits;
  if (to == boolean) return decode(bits, from) != 0 ? 1 : 0;
  if (!is_float(from)) return is_float(to) ? encode(bits, to, overflow) : wrap(bits, to);
  const double value = decode(bits, from);
  if (is_float(to)) return encode(value, to, overflow);
  if (std::isnan(value)) return 0;
  const long double limit = std::ldexp(1.0L, (8 * size_of(to)) - 1);
  return static_cast<Bits>(std::clamp<long double>(value, -limit, limit - 1));
}

bool same(Bits a, Bits b, DType type) { return a == b || (std::isnan(decode(a, type)) && std::isnan(decode(b, type))); }

std::string show(Bits bits, DType type) {
  return is_float(type) ? fmt::format("{} ({:#x})", decode(bits, type), bits) : std::to_string(bits);
}

} // namespace octile::test
