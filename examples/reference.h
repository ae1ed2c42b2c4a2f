#pragma once

// RMSNorm and FP8 group quantisation in f64, for the examples to check against. A matrix is a flat, row-major vector.

#include <span>

#include "example.h"

namespace example {

inline std::vector<double> read_f64(const octile::Array& array) {
  const std::vector<float> values = array.read();
  return {values.begin(), values.end()};
}

inline std::vector<double> exact_sum(const octile::Array& a, const octile::Array& b) {
  std::vector<double> sum = read_f64(a);
  const std::vector<double> addend = read_f64(b);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += addend[i];
  return sum;
}

inline std::vector<double> exact_rms_norm(std::vector<double> rows, const octile::Array& weight_array) {
  const std::vector<double> weight = read_f64(weight_array);
  const size_t width = weight.size();
  for (size_t start = 0; start < rows.size(); start += width) {
    const std::span row(&rows[start], width);
    double squares = 0;
    for (const double value : row) squares += value * value;
    const double rms = std::sqrt(squares / static_cast<double>(width) + 1e-6);
    for (size_t i = 0; i < width; ++i) row[i] = row[i] / rms * weight[i];
  }
  return rows;
}

/// The distance between neighbouring floats around `value`, in a format with that many bits of fraction.
inline double spacing(double value, int fraction_bits, int min_exponent) {
  return std::ldexp(1.0, std::max(std::ilogb(value), min_exponent) - fraction_bits);
}

/// Each element must be within one unit in the last place.
inline bool check_bf16(const char* name, const octile::Array& result, const std::vector<double>& exact) {
  const std::vector<double> got = read_f64(result);
  Check check(name);
  for (size_t i = 0; i < exact.size(); ++i) check.add(got[i], exact[i], spacing(exact[i], 7, -126));
  return check.report();
}

/// Each scale must be within 1e-5 of its group's amax over the format's maximum, and each code the e4m3 value nearest
/// to y / scale. Arithmetic in f32 may tip a value that lies that close to half way between two codes.
inline bool check_quantized(const octile::Array& q, const octile::Array& scale, const std::vector<double>& y,
                            size_t group_size) {
  const octile::DType format = q.tensor().dtype;
  const int min_exponent = format == octile::e4m3fnuz ? -7 : -6;
  const auto width = static_cast<size_t>(q.tensor().shape[1]);
  const std::vector<double> codes = read_f64(q);
  const std::vector<double> scales = read_f64(scale);

  Check scale_check("scale");
  Check code_check("q * scale");
  size_t group = 0;
  for (size_t row = 0; row < y.size(); row += width) {
    for (size_t begin = row; begin < row + width; begin += group_size) {
      const size_t end = std::min(begin + group_size, row + width);
      double amax = 1e-10;
      for (size_t i = begin; i < end; ++i) amax = std::max(amax, std::abs(y[i]));
      const double s = amax / octile::fp8_max(format);
      scale_check.add(scales[group++], s, 1e-5 * s);
      for (size_t i = begin; i < end; ++i)
        code_check.add(codes[i] * s, y[i], spacing(y[i] / s, 3, min_exponent) / 2 * s + 1e-5 * std::abs(y[i]));
    }
  }
  const bool scales_are_right = scale_check.report();
  return code_check.report() && scales_are_right;
}

} // namespace example
