#include "tests/ops/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <span>
#include <stdexcept>

#include <fmt/format.h>

namespace octile::test {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

// The C library's ldexp and ilogb would be most of the time that a large case takes.
double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }
int exponent_of(double magnitude) { return static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023; }

struct Format {
  int width;
  int fraction_bits;
  int bias;
  uint32_t largest; ///< The bits of the largest finite value.
  uint32_t nan;
  bool has_infinity; ///< In the code after `largest`.

  uint32_t sign() const { return 1U << (width - 1); }
  bool has_negative_zero() const { return nan != sign(); }

  /// The power of two that is one unit in the last place at `magnitude`.
  int unit_exponent(double magnitude) const { return std::max(exponent_of(magnitude), 1 - bias) - fraction_bits; }
};

[[gnu::always_inline]] inline Format format_of(DType type) {
  switch (type) {
  case f32:
    return {32, 23, 127, 0x7F7FFFFF, 0x7FFFFFFF, true};
  case f16:
    return {16, 10, 15, 0x7BFF, 0x7FFF, true};
  case bf16:
    return {16, 7, 127, 0x7F7F, 0x7FFF, true};
  case e4m3fn:
    return {8, 3, 7, 0x7E, 0x7F, false};
  case e5m2:
    return {8, 2, 15, 0x7B, 0x7F, true};
  case e4m3fnuz:
    return {8, 3, 8, 0x7F, 0x80, false};
  case e5m2fnuz:
    return {8, 2, 16, 0x7F, 0x80, false};
  default:
    throw std::invalid_argument("the reference knows only float types");
  }
}

double largest_finite_magnitude(std::span<const double> values) {
  double largest = 0;
  for (const double value : values)
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  return largest;
}

/// The code of |value| in a format with no maximum. Codes count units upward through the binades, so a significand
/// that rounds up carries into the exponent.
uint64_t unbounded_code(const Format& format, double value) {
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int unit = format.unit_exponent(magnitude);
  const auto binades = static_cast<uint64_t>(unit - format.unit_exponent(0));
  const double units = ((magnitude * power_of_two(-unit)) + 0x1p52) - 0x1p52; // The sum rounds to nearest even.
  return (binades << format.fraction_bits) + static_cast<uint32_t>(units);
}

bool within(double got, double exact, double tolerance) {
  if (std::isnan(exact)) return std::isnan(got);
  return std::isinf(exact) ? got == exact : std::abs(got - exact) <= tolerance;
}

double scale_of(std::span<const double> group, DType format) {
  double amax = 0;
  for (const double value : group) {
    if (std::isnan(value)) return not_a_number;
    amax = std::max(amax, std::abs(value));
  }
  return std::max(std::max(amax, 1e-10) / largest_finite(format), 0x1p-126);
}

bool is_code_for(DType format, uint32_t code, double exact) {
  if (std::isnan(exact)) return std::isnan(decode(format, code));
  return code == encode(format, exact * (1 - 1e-5)) || code == encode(format, exact * (1 + 1e-5));
}

} // namespace

int bytes_of(DType type) {
  if (type == i8) return 1;
  return type == i32 ? 4 : format_of(type).width / 8;
}

double largest_finite(DType type) { return decode(type, format_of(type).largest); }

uint32_t nan_bits(DType type) {
  if (type == i8) return 0xDB;
  return type == i32 ? 0xDBDBDBDB : format_of(type).nan;
}

double decode(DType type, uint32_t bits) {
  const Format format = format_of(type);
  const uint32_t magnitude = bits & (format.sign() - 1);
  const double sign = 1 - (2 * static_cast<int>(bits >> (format.width - 1)));
  if (format.has_infinity && magnitude == format.largest + 1) return sign * infinity;
  if (bits == format.nan || magnitude > format.largest) return not_a_number;

  const uint32_t one = 1U << format.fraction_bits;
  const auto exponent = static_cast<int>(magnitude >> format.fraction_bits);
  const uint32_t significand = (magnitude & (one - 1)) + (exponent > 0 ? one : 0);
  return sign * significand * power_of_two(std::max(exponent, 1) - format.bias - format.fraction_bits);
}

uint32_t encode(DType type, double value) {
  const Format format = format_of(type);
  if (std::isnan(value)) return format.nan;
  const uint64_t limit = format.width == 8 ? format.largest : format.largest + 1;
  const auto code = static_cast<uint32_t>(std::min(unbounded_code(format, value), limit));
  if (code == 0 && !format.has_negative_zero()) return 0;
  return code | (static_cast<uint32_t>(std::signbit(value)) * format.sign());
}

uint32_t encode_nosat(DType type, double value) {
  const Format format = format_of(type);
  if (std::isnan(value) || unbounded_code(format, value) <= format.largest) return encode(type, value);
  if (!format.has_infinity) return format.nan;
  return (format.largest + 1) | (value < 0 ? format.sign() : 0);
}

Elements Elements::rounded(DType type, const Reals& values) {
  Elements result{.type = type, .bits = std::vector<uint32_t>(values.size())};
  std::ranges::transform(values, result.bits.begin(), [&](double value) { return encode(type, value); });
  return result;
}

Reals Elements::values() const {
  Reals result(bits.size());
  std::ranges::transform(bits, result.begin(), [&](uint32_t code) { return decode(type, code); });
  return result;
}

Reals random_normal(size_t count, uint64_t seed, double mean, double deviation) {
  // Box and Muller's method, with both factors from tables.
  constexpr size_t steps = 1 << 16;
  static const auto factors = [] {
    std::pair<Reals, Reals> tables;
    for (size_t step = 0; step < steps; ++step) {
      const double uniform = (static_cast<double>(step) + 0.5) / steps;
      tables.first.push_back(std::sqrt(-2 * std::log(uniform)));
      tables.second.push_back(std::cos(std::numbers::pi * uniform));
    }
    return tables;
  }();
  std::mt19937_64 engine(seed);
  Reals values(count);
  for (double& value : values) {
    const uint64_t bits = engine();
    value = mean + (deviation * factors.first[bits % steps] * factors.second[bits / steps % steps]);
  }
  return values;
}

Reals add(const Reals& a, const Reals& b) {
  Reals sum(a.size());
  for (size_t index = 0; index < a.size(); ++index) sum[index] = a[index] + b.at(index);
  return sum;
}

Reals rms_norm(const Reals& rows, const Reals& weight, double eps) {
  const size_t width = weight.size();
  Reals result(rows.size());
  for (size_t start = 0; start < rows.size(); start += width) {
    double squares = 0;
    for (size_t column = 0; column < width; ++column) squares += rows[start + column] * rows[start + column];
    const double root = std::sqrt((squares / static_cast<double>(width)) + eps);
    for (size_t column = 0; column < width; ++column)
      result[start + column] = rows[start + column] / root * weight[column];
  }
  return result;
}

std::string bits_error(const Elements& got, const Elements& expected) {
  if (got.type != expected.type) return "the types differ";
  if (got.bits.size() != expected.bits.size())
    return fmt::format("{} elements, not {}", got.bits.size(), expected.bits.size());
  const auto is_nan = [&](uint32_t bits) {
    return got.type != i8 && got.type != i32 && std::isnan(decode(got.type, bits));
  };
  for (size_t index = 0; index < got.bits.size(); ++index)
    if (got.bits[index] != expected.bits[index] && !(is_nan(got.bits[index]) && is_nan(expected.bits[index])))
      return fmt::format("element {} is {:#x}, not {:#x}", index, got.bits[index], expected.bits[index]);
  return "";
}

std::string float_error(const Elements& got, const Reals& exact, size_t width) {
  return float_error(got, exact, exact, width);
}

std::string float_error(const Elements& got, const Reals& low, const Reals& high, size_t width) {
  if (got.bits.size() != low.size()) return fmt::format("{} elements, not {}", got.bits.size(), low.size());
  const Format format = format_of(got.type);
  const double tensor_largest = got.type == f32 ? largest_finite_magnitude(low) : 0;
  for (size_t start = 0; start < low.size(); start += width) {
    const double row_largest = largest_finite_magnitude(std::span(low).subspan(start, width));
    for (size_t index = start; index < start + width; ++index) {
      const double value = decode(got.type, got.bits[index]);
      const double exact = value > low[index] ? std::min(value, high[index]) : low[index];
      const double unit = std::isfinite(exact) ? power_of_two(format.unit_exponent(std::abs(exact))) : 0;
      const double tolerance = got.type == f32 ? 1e-5 * tensor_largest : unit + (2e-6 * row_largest);
      if (!within(value, exact, tolerance))
        return fmt::format("row {}, column {} is {}, not {}", start / width, index - start, value, exact);
    }
  }
  return "";
}

std::string quantiser_error(const Elements& q, const Elements& scale, const Reals& exact, size_t width,
                            size_t group_size) {
  const size_t groups = (width + group_size - 1) / group_size;
  const size_t rows = width == 0 ? 0 : exact.size() / width;
  if (q.bits.size() != exact.size()) return fmt::format("{} codes, not {}", q.bits.size(), exact.size());
  if (scale.bits.size() != rows * groups) return fmt::format("{} scales, not {}", scale.bits.size(), rows * groups);
  for (size_t index = 0; index < rows * groups; ++index) {
    const size_t row = index / groups;
    const size_t first = index % groups * group_size;
    const std::span group = std::span(exact).subspan((row * width) + first, std::min(group_size, width - first));
    const double exact_scale = scale_of(group, q.type);
    if (const double got = decode(scale.type, scale.bits[index]); !within(got, exact_scale, 1e-5 * exact_scale))
      return fmt::format("the scale of row {}, group {} is {}, not {}", row, index % groups, got, exact_scale);
    for (size_t offset = 0; offset < group.size(); ++offset) {
      const uint32_t code = q.bits[(row * width) + first + offset];
      const double scaled = group[offset] * (1 / exact_scale);
      if (!is_code_for(q.type, code, scaled))
        return fmt::format("the code of row {}, column {} is {:#04x}, not {:#04x} for {}", row, first + offset, code,
                           encode(q.type, scaled), scaled);
    }
  }
  return "";
}

} // namespace octile::test
