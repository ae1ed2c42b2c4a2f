#pragma once

// The ops in f64, and the accuracy that they promise. It takes only the names of the types from the library: a
// reference that shared a conversion with the kernels would share its mistakes.

#include <cstdint>
#include <string>
#include <vector>

#include "octile/dtype.h"

namespace octile::test {

using Reals = std::vector<double>;
using Shape = std::vector<int64_t>;

int bytes_of(DType type);
double largest_finite(DType type);

/// For i8 and i32, which hold scales' exponents, it is bytes that no test expects.
uint32_t nan_bits(DType type);

double decode(DType type, uint32_t bits);

/// To nearest even. Past the maximum, FP8 saturates and the wider types give infinity.
uint32_t encode(DType type, double value);

/// The same, but past the maximum e5m2 gives infinity, and the other FP8 formats NaN.
uint32_t encode_nosat(DType type, double value);

/// A tensor's elements as they are stored, in row-major order.
struct Elements {
  DType type = f32;
  std::vector<uint32_t> bits;

  static Elements rounded(DType type, const Reals& values);
  Reals values() const;
  bool operator==(const Elements&) const = default;
};

/// Normal values, the same on every run and platform.
Reals random_normal(size_t count, uint64_t seed, double mean = 0, double deviation = 1);

Reals add(const Reals& a, const Reals& b);
Reals rms_norm(const Reals& rows, const Reals& weight, double eps);

// Each of these gives "" if the result is accurate enough, and otherwise describes the first element that is not.

/// The bits are equal, but for the sign and payload of a NaN.
std::string bits_error(const Elements& got, const Elements& expected);

/// 16 bits: within one unit in the last place, plus 2e-6 of the row's largest value. f32: within 1e-5 of the tensor's.
std::string float_error(const Elements& got, const Reals& exact, size_t width);

/// The same, where a rounding on the way leaves each exact value anywhere from `low` to `high`.
std::string float_error(const Elements& got, const Reals& low, const Reals& high, size_t width);

/// A scale is within 1e-5. A code is the nearest to some value within 1e-5 of the exact one.
std::string quantiser_error(const Elements& q, const Elements& scale, const Reals& exact, size_t width,
                            size_t group_size);

} // namespace octile::test
