// The approximate functions and the named ops, against f64. The bounds are those of docs/tile-language.md, and follow
// from the vendors' own: 2 units in the last place for exp2 and rsqrt, 1 for the reciprocal, and for log2 an absolute
// 2^-22 on the mantissa's logarithm.

#include <cmath>

#include <fmt/format.h>

#include "tests/language/support.h"

namespace octile::test {
namespace {

constexpr double unit = 0x1p-23;
constexpr double smallest_normal = 0x1p-126;

struct Approximation {
  std::string_view name;
  Tile (*traced)(const Operand&);
  double (*exact)(double x);
  double (*bound)(double x, double y); ///< On the absolute error, where y is the exact result.
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

// exp rounds x * log2(e), so its relative error grows with x.
const Approximation approximations[] = {
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, [](double, double y) { return 2 * unit * y; }},
    {"exp2", exp2, [](double x) { return std::exp2(x); },
     [](double, double y) { return (2 * unit * y) + smallest_normal; }},
    {"exp", exp, [](double x) { return std::exp(x); },
     [](double x, double y) { return ((2 + std::fabs(x)) * unit * y) + smallest_normal; }},
    {"log2", log2, [](double x) { return std::log2(x); },
     [](double, double y) { return 2 * unit * (1 + std::fabs(y)); }},
    {"log", log, [](double x) { return std::log(x); },
     [](double, double y) { return unit * (2 + (3 * std::fabs(y))); }},
    {"tanh", tanh, [](double x) { return std::tanh(x); }, [](double, double y) { return 10 * unit * std::fabs(y); }},
    {"sigmoid", sigmoid, logistic,
     [](double x, double y) { return ((4 + std::fabs(x)) * unit * y) + smallest_normal; }},
    {"silu", silu, [](double x) { return x * logistic(x); },
     [](double x, double y) {
       return ((5 + std::fabs(x)) * unit * std::fabs(y)) + ((1 + std::fabs(x)) * smallest_normal);
     }},
};

/// A sweep over all bit patterns, closer ones where the functions bend, and the special values.
Plain arguments(DType type) {
  std::vector<double> values{0.0, -0.0, INFINITY, -INFINITY, NAN, 1, -1, 0x1p-149, 0x1p-126};
  for (Bits bits = 0; bits < Bits{1} << 32; bits += 524287) values.push_back(decode(bits, f32));
  for (int i = -2000; i <= 2000; ++i) values.insert(values.end(), {i * 0.0751, i * 0.00101, 1 + (i * 1e-6)});
  return Plain::of(type, values);
}

/// The result must be what some value within the bound rounds to.
std::string first_miss(const Approximation& function, const Plain& input, const Plain& output) {
  const DType type = input.dtype;
  const auto rounded = [&](double value) { return decode(encode(value, type), type); };
  for (size_t i = 0; i < input.elements.size(); ++i) {
    const double x = decode(input.elements[i], type);
    const double actual = decode(output.elements[i], type);
    const double y = function.exact(x);
    const double bound = std::isfinite(x) && std::isfinite(y) ? function.bound(x, y) : 0;
    if (std::isnan(y) ? !std::isnan(actual) : !(rounded(y - bound) <= actual && actual <= rounded(y + bound)))
      return fmt::format("{}({}) in {} is {}, not {} within {}", function.name, x, name_of(type), actual, y, bound);
  }
  return {};
}

TEST_CASE("the approximate functions keep their bounds") {
  for (const DType type : real_types) {
    const Plain input = arguments(type);
    for_each_device([&](Device device) {
      const std::vector<Plain> results = map_rows(device, {input}, [](const Tiles& in) {
        Tiles out;
        for (const Approximation& function : approximations) out.push_back(function.traced(in[0]));
        return out;
      });
      for (size_t i = 0; i < results.size(); ++i) {
        REQUIRE(results[i].dtype == type);
        CHECK_EQ(first_miss(approximations[i], input, results[i]), std::string());
      }
    });
  }
}

TEST_CASE("division and the square root are correctly rounded, subnormals included") {
  const Plain a = arguments(f32);
  const Plain b{f32, a.shape, {a.elements.rbegin(), a.elements.rend()}};
  const auto expect = [&](float (*formula)(float, float)) {
    return Plain::make(f32, a.shape, [&](const Shape& at) {
      return encode(formula(decode(a.at(at), f32), decode(b.at(at), f32)), f32);
    });
  };
  const Plain quotients = expect([](float x, float y) { return x / y; });
  const Plain reciprocals = expect([](float x, float) { return 1 / x; });
  const Plain roots = expect([](float x, float) { return std::sqrt(x); });
  for_each_device([&](Device device) {
    const auto out =
        map_rows(device, {a, b}, [](const Tiles& in) -> Tiles { return {in[0] / in[1], 1 / in[0], sqrt(in[0])}; });
    CHECK_SAME(out[0], quotients);
    CHECK_SAME(out[1], reciprocals);
    CHECK_SAME(out[2], roots);
  });
}

} // namespace
} // namespace octile::test
