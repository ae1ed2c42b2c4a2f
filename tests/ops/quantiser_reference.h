#pragma once

// The quantiser's formula in IEEE f32, and where each layout puts a scale.

#include "tests/ops/op_case.h"

namespace octile::test {

/// What is known of the values that a kernel computes, and then stores or quantises.
struct Bounds {
  Reals low, high; ///< Equal, unless a rounding on the way could go in either direction.

  /// For each row, the absolute error that f32 may leave where terms cancel: 2e-6 of its largest value, or else 0.
  Reals slack;
};

/// The quantiser that a case's options describe, for a matrix of `rows` by `width`.
class Quantiser {
public:
  Quantiser(const OpCase& call, const std::string& target, int64_t rows, int64_t width);

  DType format() const { return format_; }
  bool has_one_scale() const { return granularity_ == "tensor" || granularity_ == "static"; }

  /// The scale tensor, with all its memory zero.
  HostTensor blank_scales() const;

  struct Result {
    Elements codes;
    HostTensor scales;
  };
  Result quantise(const Reals& values) const;

  /// Codes times scales, in f32.
  Reals dequantise(const Elements& codes, const Elements& scales) const;

  /// "" if each scale is within 1e-5, the padding is zero, and each code is the nearest to a value within 1e-5.
  std::string error(const Elements& codes, const Elements& scales, const Bounds& exact) const;

private:
  template <class Visit> void for_each_element(const Visit& visit) const;
  bool holds_exponents() const;
  int64_t offset(int64_t index) const;
  HostTensor pack(const std::vector<float>& scales) const;
  std::vector<float> unpack(const Elements& memory) const;
  float scale_for(float amax) const;
  uint32_t code_for(double scaled) const;
  bool is_code_between(uint32_t code, double low, double high) const;

  int64_t rows_, width_;
  DType format_;
  std::string granularity_, layout_;
  float amax_floor_, fp8_max_;
  float static_scale_ = 0;
  bool pow2_, divide_, nosat_;
  int64_t tile_rows_ = 1, tile_width_ = 1; ///< The elements that share a scale.
  int64_t scale_rows_ = 1, groups_ = 1;
};

/// The larger, or NaN if either is.
double max_keeping_nan(double a, double b);

} // namespace octile::test
