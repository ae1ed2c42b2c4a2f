#pragma once

// Cases with seeded inputs, and seeded choices among the options.

#include <array>
#include <random>

#include "octile/device.h"
#include "tests/ops/op_case.h"

namespace octile::test {

inline constexpr const char* fused_op = "fused_rms_fp8_group_quant";
inline constexpr std::array fp8_formats{e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};
inline constexpr std::array granularities{"group", "row", "block", "tensor", "static"};
inline constexpr std::array scale_layouts{"row_major",    "column_major", "column_major_tma",
                                          "ue8m0_packed", "e8m0",         "mx_swizzled"};
inline constexpr std::array gates{"none", "swish", "silu"};

/// Choices that are the same on every run. Each device makes its own, so together they try more combinations.
class Picker {
public:
  Picker(Device device, uint64_t seed);

  uint64_t next() { return engine_(); }
  bool one_in(uint64_t count) { return next() % count == 0; }
  template <class T> T among(std::initializer_list<T> choices) { return choices.begin()[next() % choices.size()]; }
  template <class T, size_t N> T among(const std::array<T, N>& choices) { return choices[next() % N]; }

  /// bf16, f16 or f32.
  DType type() { return among({bf16, bf16, f16, f16, f32}); }

private:
  std::mt19937_64 engine_;
};

/// How many random cases to try: `count` on a simulated target, twice that on the main ones and on GPUs, and five times
/// as many with OCTILE_TEST_FULL=1.
int case_count(Device device, int count);

/// Whether to leave a case out: a block costs the simulator all its rows, however few exist.
bool too_slow(Device device, const std::string& granularity, int64_t width);

/// Sets the granularity and the format, with a `static_scale` if it needs one.
OpCase quantised(OpCase call, const std::string& granularity, const std::string& format = "fp8");

/// The same, with the quantiser's other options chosen at random.
OpCase randomly_quantised(OpCase call, const std::string& granularity, Picker& pick);

/// An op on x alone.
OpCase unary_case(const std::string& op, DType type, const Shape& shape, uint64_t seed = 1);

/// A norm with a weight, and with a bias and a residual if it is `full`.
OpCase norm_case(const std::string& op, DType type, const Shape& shape, bool full = false, uint64_t seed = 1);

/// Gives a case of the fused op x2 and weight2.
void add_second_input(OpCase& call, int64_t width);

/// The backward op of a forward case with no residual.
OpCase backward_case(const OpCase& forward, uint64_t seed = 1);

/// dequantize, on what the reference makes of a case of quantize.
OpCase dequantize_case(const OpCase& quantize, const std::string& target, DType to);

} // namespace octile::test
