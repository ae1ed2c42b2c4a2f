// The norms, amax and the quantiser of the tile language, against their formulas.

#include <cmath>
#include <map>

#include "tests/language/support.h"

namespace octile::test {
namespace {

/// The largest error of a norm of rank 2, as a share of the largest value.
double norm_error(const Plain& y, const Plain& x, bool centred, double eps, const Plain& weight, const Plain& bias) {
  const auto of = [](const Plain& tile, int64_t row, int64_t column) {
    return decode(tile.at({row, column}), tile.dtype);
  };
  const int64_t n = x.shape[1];
  double error = 0;
  double largest = 0;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    double centre = 0;
    double squares = 0;
    for (int64_t i = 0; centred && i < n; ++i) centre += of(x, row, i) / n;
    for (int64_t i = 0; i < n; ++i) squares += std::pow(of(x, row, i) - centre, 2) / n;
    for (int64_t i = 0; i < n; ++i) {
      const double exact =
          ((of(x, row, i) - centre) / std::sqrt(squares + eps) * of(weight, row, i)) + of(bias, row, i);
      if (std::isnan(of(y, row, i))) return INFINITY;
      error = std::max(error, std::fabs(of(y, row, i) - exact));
      largest = std::max(largest, std::fabs(exact));
    }
  }
  return error / largest;
}

TEST_CASE("rms_norm and layer_norm follow their formulas") {
  // The rows are small enough for the default eps to matter.
  Plain x = noise(bf16, {3, 200});
  for (Bits& element : x.elements) element = encode((decode(element, bf16) + 1) / 512, bf16);
  const Plain weight = noise(f32, {200}, 2);
  const Plain bias = noise(f16, {200}, 3);
  const Plain one = Plain::of(f32, {1});
  const Plain zero = Plain::of(f32, {0});
  for_each_device([&](Device device) {
    const auto out = compute(device, {x, weight, bias}, [](const Tiles& in) -> Tiles {
      const NormOptions options{.eps = 1e-4, .bias = in[2]};
      return {rms_norm(in[0]), layer_norm(in[0]), rms_norm(in[0], in[1], options), layer_norm(in[0], in[1], options)};
    });
    CHECK(out[0].dtype == f32);
    CHECK(norm_error(out[0], x, false, 1e-6, one, zero) < 1e-6);
    CHECK(norm_error(out[1], x, true, 1e-5, one, zero) < 1e-6);
    CHECK(norm_error(out[2], x, false, 1e-4, weight, bias) < 1e-6);
    CHECK(norm_error(out[3], x, true, 1e-4, weight, bias) < 1e-6);
  });
}

TEST_CASE("normalize gives the statistics of each row") {
  const Plain x = Plain::of(f32, {1, 3, 1, 3, -4, -4, 12, 12}, {2, 4});
  for_each_main_device([&](Device device) {
    const auto out = compute(device, {x}, [](const Tiles& in) -> Tiles {
      const Normalized layer = normalize(in[0], Centre::yes, {}, {.eps = 0});
      const Normalized rms = normalize(in[0], Centre::no, {}, {.eps = 11});
      CHECK_FALSE(rms.mean.present());
      return {layer.mean, layer.rstd, layer.values, layer_norm(in[0], {}, {.eps = 0}), rms.rstd};
    });
    CHECK_SAME(out[0], Plain::of(f32, {2, 4}, {2, 1}));
    CHECK_SAME(out[2], out[3]);
    CHECK(out[1].shape == Shape{2, 1});
    CHECK(decode(out[1].elements[1], f32) == doctest::Approx(0.125).epsilon(1e-6));
    CHECK(decode(out[4].elements[0], f32) == doctest::Approx(0.25).epsilon(1e-6));
  });
}

TEST_CASE("amax is an f32 whose sign is clear, even as a NaN") {
  Plain x = Plain::of(f16, {1, -7, 3, -0.0, -0.0, -0.0, 2, -INFINITY, 5, INFINITY, 0, 1}, {4, 3});
  x.elements[10] = wrap(0xfe00, f16);
  for_each_device([&](Device device) {
    const auto out = compute(device, {x}, [](const Tiles& in) -> Tiles {
      return {amax(in[0]), amax(in[0], 0, Keep::dims), bitcast(amax(in[0]), i32) < 0};
    });
    CHECK_SAME(out[0], Plain::of(f32, {7, 0, INFINITY, NAN}));
    CHECK_SAME(out[1], Plain::of(f32, {INFINITY, NAN, 5}, {1, 3}));
    CHECK_SAME(out[2], Plain::of(boolean, {0, 0, 0, 0}));
  });
}

float real_at(const Plain& x, const Shape& at) { return static_cast<float>(decode(x.at(at), f32)); }
float nan_max(float a, float b) { return std::isnan(a) || std::isnan(b) ? NAN : std::max(a, b); }

float round_scale(float scale, const QuantizeOptions& options) {
  if (options.scale_rounding == ScaleRounding::none || !std::isfinite(scale) || scale == 0) return scale;
  const float below = std::ldexp(std::copysign(1.0F, scale), std::ilogb(scale));
  return below == scale ? scale : 2 * below;
}

float scale_for(float largest, DType format, const QuantizeOptions& options) {
  const auto floor = static_cast<float>(options.amax_floor ? options.amax_floor->real : 1e-10);
  const float top = options.fp8_max ? static_cast<float>(options.fp8_max->real) : fp8_max(format);
  return round_scale(nan_max(nan_max(largest, floor) / top, 0x1p-126F), options);
}

Bits code_for(float x, float scale, DType format, const QuantizeOptions& options) {
  return encode(options.scale_apply == ScaleApply::divide ? x / scale : x * (1 / scale), format, options.overflow);
}

/// `x` has two axes or more.
void check_groups(Device device, const Plain& x, const QuantizeOptions& options) {
  INFO("groups of ", options.group_rows, " by ", options.group_size);
  const DType format = device.target().resolve(options.format);
  const auto group_of = [&](Shape at) {
    at.back() /= options.group_size;
    at[at.size() - 2] /= options.group_rows;
    return at;
  };
  std::map<Shape, float> largest;
  for_each_coordinate(x.shape, [&](const Shape& at) {
    largest[group_of(at)] = nan_max(largest[group_of(at)], std::fabs(real_at(x, at)));
  });
  Shape counts = largest.rbegin()->first;
  for (int64_t& count : counts) ++count;
  const auto scale = [&](const Shape& group) { return scale_for(largest.at(group), format, options); };

  const auto out = compute(device, {x}, [&](const Tiles& in) -> Tiles {
    const Quantized result = quantize(in[0], options);
    return {result.codes, result.scales};
  });
  CHECK_SAME(out[0], Plain::make(format, x.shape, [&](const Shape& at) {
               return code_for(real_at(x, at), scale(group_of(at)), format, options);
             }));
  CHECK_SAME(out[1], Plain::make(f32, counts, [&](const Shape& group) { return encode(scale(group), f32); }));
}

TEST_CASE("quantize follows its formula bit for bit") {
  constexpr int64_t n = 300;
  Plain x = noise(f32, {5, n});
  std::fill_n(x.elements.begin(), 128, 0);
  std::fill_n(x.elements.begin() + (3 * n), 128, encode(0x1.8p-131, f32));
  x.elements[n + 5] = wrap(0xffffffff, f32);
  x.elements[n + 290] = encode(-INFINITY, f32);
  x.elements[(2 * n) + 130] = encode(448, f32);
  x.elements[(4 * n) + 3] = encode(0x1.8p127, f32);
  x.elements[(4 * n) + 130] = encode(-0x1p127, f32);
  constexpr ScaleRounding pow2 = ScaleRounding::pow2;
  const std::vector<QuantizeOptions> choices{{},
                                             {.format = e5m2, .group_size = 7},
                                             {.format = e4m3fnuz, .group_size = 1},
                                             {.format = e5m2fnuz, .group_size = 1000},
                                             {.group_size = 32, .group_rows = 2},
                                             {.group_rows = 128, .scale_apply = ScaleApply::divide},
                                             {.group_size = 300, .group_rows = 4, .amax_floor = 1e-4, .fp8_max = 224},
                                             {.amax_floor = 0, .scale_rounding = pow2},
                                             {.fp8_max = 1, .scale_rounding = pow2, .scale_apply = ScaleApply::divide},
                                             {.format = e5m2, .fp8_max = 1e5, .overflow = Overflow::nosat}};
  for_each_device([&](Device device) {
    for (const QuantizeOptions& options : choices) check_groups(device, x, options);
  });
}

TEST_CASE("quantize takes groups and blocks at any rank") {
  for_each_main_device([](Device device) {
    for (const Shape& shape : {Shape{2, 5, 6}, {2, 1, 1, 3, 1, 5, 6}, {2, 1, 1, 1, 3, 1, 5, 6}})
      for (const int64_t rows : {1, 2}) check_groups(device, noise(f32, shape), {.group_size = 4, .group_rows = rows});
  });
}

/// `given` is the scale, or else the amax.
void check_given(Device device, const Plain& x, const Plain& given, bool is_scale, const QuantizeOptions& options) {
  const DType format = device.target().resolve(options.format);
  const auto scale = [&](const Shape& at) {
    return is_scale ? round_scale(real_at(given, at), options) : scale_for(real_at(given, at), format, options);
  };
  const auto out = compute(device, {x, given}, [&](const Tiles& in) -> Tiles {
    QuantizeOptions all = options;
    (is_scale ? all.scale : all.amax) = in[1];
    const Quantized result = quantize(in[0], all);
    return {result.codes, result.scales};
  });
  CHECK_SAME(out[0], Plain::make(format, x.shape, [&](const Shape& at) {
               return code_for(real_at(x, at), scale(at), format, options);
             }));
  CHECK_SAME(out[1], Plain::make(f32, given.shape, [&](const Shape& at) { return encode(scale(at), f32); }));
}

TEST_CASE("quantize takes a given amax or scale, in any shape that broadcasts") {
  const std::vector<double> edges{0, 0x1p-149, 0x1.8p-130, 0x1.fffp-127, 0.3, -0.3, 4, 0x1p127, 3e38, INFINITY, NAN};
  const Plain x = noise(f32, {std::ssize(edges), 40});
  const std::vector<Plain> givens{Plain::of(f32, edges, {std::ssize(edges), 1}), ramp(f32, {}, 0.3),
                                  ramp(f32, {40}, 0.01, 0.3)};
  for_each_main_device([&](Device device) {
    for (const Plain& given : givens)
      for (const bool is_scale : {false, true})
        for (const ScaleRounding rounding : {ScaleRounding::none, ScaleRounding::pow2})
          for (const ScaleApply apply : {ScaleApply::reciprocal, ScaleApply::divide})
            check_given(device, x, given, is_scale, {.scale_rounding = rounding, .scale_apply = apply});
  });
}

} // namespace
} // namespace octile::test
