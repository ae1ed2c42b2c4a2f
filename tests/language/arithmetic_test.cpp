// The exact elementwise functions, and the rules that pick their types.

#include <cmath>

#include "tests/language/support.h"

namespace octile::test {
namespace {

/// Where functions change their behaviour: zeros, ties, the ends of the range, and counts around the type's width.
std::vector<Bits> edges(DType type) {
  if (type == boolean) return {0, 1};
  const uint64_t sign = uint64_t{1} << ((8 * size_of(type)) - 1);
  std::vector<Bits> values{0, 1, wrap(sign, type), wrap(sign + 1, type), wrap(sign - 1, type)};
  if (is_float(type)) {
    const Bits infinity = encode(INFINITY, type);
    values.insert(values.end(), {infinity, infinity - 1, encode(-INFINITY, type), encode(1, type) + 1});
    for (const double value : {1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -3.5, 0.1, 3.0, 1e-5})
      values.push_back(encode(value, type));
  } else {
    values.insert(values.end(), {-1, 2, -2, 3, 7, -7, 8, 16, 31, 32, 33, 63, 64, 100});
  }
  return values;
}

TEST_CASE("every exact function is right on all pairs of edge values") {
  for (const DType type : {f32, f16, bf16, i32, i64, i16, i8, boolean}) {
    const std::vector<Bits> values = edges(type);
    const Plain a{type, {std::ssize(values), 1}, values};
    const Plain b{type, {std::ssize(values)}, values};
    std::vector<Function> chosen;
    for (const Function& function : functions())
      if (function.on_reals != nullptr || !is_float(type)) chosen.push_back(function);

    for_each_device([&](Device device) {
      const auto all = [&](const Tiles& in) {
        Tiles out;
        for (const Function& function : chosen) out.push_back(function.traced(in[0], in[1]));
        return out;
      };
      const std::vector<Plain> results = compute(device, {a, b}, all, 1024);
      for (size_t i = 0; i < chosen.size(); ++i) {
        INFO(chosen[i].name, " on ", name_of(type));
        CHECK_SAME(results[i], plain::apply(chosen[i], a, chosen[i].arity == 1 ? a : b));
      }
    });
  }
}

TEST_CASE("a function of constants gives what the device would") {
  for (const DType type : {f32, f16, bf16, i32, i64, i8}) {
    const std::vector<Bits> values = edges(type);
    const auto count = std::ssize(values);
    const DType integer = is_float(type) ? (type == f32 ? i32 : i16) : type;
    for (const Function& function : functions()) {
      if (function.on_reals == nullptr && is_float(type)) continue;
      INFO(function.name, " on ", name_of(type));
      const Plain expected = plain::apply(function, {type, {count, 1}, values},
                                          {type, function.arity == 1 ? Shape{count, 1} : Shape{count}, values});
      // Folding is the same for every target, so one device is enough.
      const Array out(devices().front(), expected.dtype, expected.shape);
      Kernel("folded", [&](Builder& k) {
        const View y = k.output("y", {expected.shape[0], expected.shape[1]}, Strides::fixed);
        const auto constant = [&](int64_t i) { return bitcast(full({}, values[i], integer), type); };
        for_each_coordinate(expected.shape, [&](const Shape& at) {
          store(y[at[0]][at[1]], function.traced(constant(at[0]), constant(at[1])));
        });
      })(devices().front().stream(), out);
      CHECK_SAME(download(out), expected);
    }
  }
}

TEST_CASE("integer division and shifts are defined everywhere") {
  for_each_device([](Device device) {
    const auto out =
        compute(device, {Plain::of(i32, {7, -7, 7, INT32_MIN, -8}), Plain::of(i32, {2, 2, 0, -1, 33})},
                [](const Tiles& in) -> Tiles {
                  return {in[0] / in[1], in[0] % in[1], ceil_div(in[0], in[1]), in[0] << in[1], in[0] >> in[1]};
                });
    CHECK_SAME(out[0], Plain::of(i32, {3, -3, 0, INT32_MIN, 0}));
    CHECK_SAME(out[1], Plain::of(i32, {1, -1, 0, 0, -8}));
    CHECK_SAME(out[2], Plain::of(i32, {4, -3, 0, INT32_MIN, 0}));
    CHECK_SAME(out[3], Plain::of(i32, {28, -28, 7, 0, -16}));
    CHECK_SAME(out[4], Plain::of(i32, {1, -2, 7, -1, -4}));
  });
}

TEST_CASE("a chain of integer maxima sees its operands' negations") {
  const Plain x = Plain::of(i32, {-1, -9, -3, -4, -2, -1, -8, -4, -2, -3, -1, -7, -6, -2, -3, -1}, {4, 4});
  for_each_main_device([&](Device device) {
    const auto extremes = [](const Tiles& in) -> Tiles { return {max(-in[0]), min(-in[0])}; };
    const std::vector<Plain> results = compute(device, {x}, extremes);
    CHECK_SAME(results[0], Plain::of(i32, {9, 8, 7, 6}));
    CHECK_SAME(results[1], Plain::of(i32, {1, 1, 1, 1}));
  });
}

TEST_CASE("a product and a sum are fused only by fma") {
  // (1 + 2^-12)^2 is 1 + 2^-11 + 2^-24, whose last term an f32 cannot hold.
  for_each_device([](Device device) {
    const auto out =
        compute(device, {Plain::of(f32, {1 + 0x1p-12}), Plain::of(f32, {-1 - 0x1p-11})},
                [](const Tiles& in) -> Tiles { return {(in[0] * in[0]) + in[1], fma(in[0], in[0], in[1])}; });
    CHECK_SAME(out[0], Plain::of(f32, {0}));
    CHECK_SAME(out[1], Plain::of(f32, {0x1p-24}));
  });
}

TEST_CASE("a 16-bit fma rounds to f32 and then to its type") {
  // The exact result is just above a tie, by less than an f32 can tell.
  for_each_device([](Device device) {
    const auto out = compute(device, {Plain::of(f16, {3}), Plain::of(f16, {683}), Plain::of(f16, {0x1p-20})},
                             [](const Tiles& in) -> Tiles { return {fma(in[0], in[1], in[2])}; });
    CHECK_SAME(out[0], Plain::of(f16, {2048}));
  });
}

TEST_CASE("maximum, minimum and clamp keep NaN and order the zeros") {
  for_each_device([](Device device) {
    const auto out = compute(device, {Plain::of(f32, {NAN, -0.0, 5, -5})}, [](const Tiles& in) -> Tiles {
      return {maximum(in[0], 0), minimum(0, in[0]), clamp(in[0], -1, 2)};
    });
    CHECK_SAME(out[0], Plain::of(f32, {NAN, 0, 5, 0}));
    CHECK_SAME(out[1], Plain::of(f32, {NAN, -0.0, 0, -5}));
    CHECK_SAME(out[2], Plain::of(f32, {NAN, -0.0, 2, -1}));
  });
}

TEST_CASE("the wider type is taken, and a literal takes its neighbour's") {
  const auto body = [](Builder&) {
    const auto of = [](DType type) { return zeros({4}, type); };
    CHECK((of(f16) + of(bf16)).dtype() == f32);
    CHECK((of(f16) * of(f32)).dtype() == f32);
    CHECK((of(i64) + of(f16)).dtype() == f16);
    CHECK((of(i8) - of(i16)).dtype() == i16);
    CHECK((of(bf16) * 0.1).dtype() == bf16);
    CHECK((of(i8) + 1).dtype() == i8);
    CHECK((of(i8) & 0x80).dtype() == i8);
    CHECK((of(i32) * 0.5).dtype() == f32);
    CHECK((of(boolean) + of(boolean)).dtype() == i32);
    CHECK((of(boolean) & of(boolean)).dtype() == boolean);
    CHECK((of(f16) < 1).dtype() == boolean);
    CHECK(sqrt(of(i32)).dtype() == f32);
    CHECK(select(of(boolean), of(e5m2), 0).dtype() == e5m2);
    CHECK(of(fp8).dtype() == e4m3fnuz);
    CHECK((zeros({3, 1, 5}) + zeros({4, 1})).shape() == Shape{3, 4, 5});
  };
  Program::trace("types", body, Target::named("gfx942"), {});
}

TEST_CASE("an unsigned literal past INT64_MAX is positive beside a float, and a pattern of bits beside an integer") {
  for_each_main_device([](Device device) {
    const auto out = compute(device, {ramp(f32, {2}, 1), ramp(i64, {2}, 15)},
                             [](const Tiles& in) -> Tiles { return {in[0] / UINT64_MAX, in[1] & ~uint64_t{7}}; });
    CHECK_SAME(out[0], Plain::of(f32, {0x1p-64, 0x1p-63}));
    CHECK_SAME(out[1], Plain::of(i64, {8, 16}));
  });
}

TEST_CASE("a literal is rounded once") {
  // Through f32, the first two would become ties and round down. Through a double, so would the third.
  for_each_main_device([](Device device) {
    const auto out = compute(device, {}, [](const Tiles&) -> Tiles {
      return {full({1}, 1 + 0x1p-11 + 0x1p-40, f16),
              full({1}, 1 + 0x1p-4 + 0x1p-40, e4m3fn),
              full({1}, (int64_t{1} << 60) + (int64_t{1} << 36) + 1, f32),
              full({1}, 16777217.0, i32),
              full({1}, 0.5, boolean),
              broadcast(cast(16777217.5, i64), {1}),
              broadcast(cast(1e6, e5m2, Overflow::nosat), {1})};
    });
    CHECK_SAME(out[0], Plain::of(f16, {1 + 0x1p-10}));
    CHECK_SAME(out[1], Plain::of(e4m3fn, {1.125}));
    CHECK_SAME(out[2], Plain::of(f32, {0x1p60 + 0x1p37}));
    CHECK_SAME(out[3], Plain::of(i32, {16777217}));
    CHECK_SAME(out[4], Plain::of(boolean, {1}));
    CHECK_SAME(out[5], Plain::of(i64, {16777217}));
    CHECK_SAME(out[6], Plain{e5m2, {1}, {0x7c}});
  });
}

} // namespace
} // namespace octile::test
