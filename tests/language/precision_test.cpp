// What Builder::precision does to norms in 16 bits, spelt as users spell them, and the range of fast_math.

#include <cmath>

#include "tests/language/support.h"

namespace octile::test {
namespace {

constexpr int64_t width = 4096;

struct Spelling {
  std::string name;
  Tile (*norm)(const Tile& x);
};

Tile looped_rms_norm(const Tile& x) {
  Var squares(zeros(x.shape(), x.dtype()));
  for_range(0, 3, 1, [&](Tile i) { when(i != 1, [&] { squares += x * x; }); });
  return x * rsqrt((sum(squares) / (2 * width)) + 1e-6);
}

/// On a row of plus and minus one value, each gives plus and minus 1.
std::vector<Spelling> spellings() {
  return {
      {"mean", [](const Tile& x) { return x * rsqrt(mean(x * x) + 1e-6); }},
      {"sum, then divide", [](const Tile& x) { return x / sqrt((sum(x * x, -1, Keep::dims) / width) + 1e-6); }},
      {"reciprocals", [](const Tile& x) { return (1 / sqrt(fma(sum(x * x), 1.0 / width, 1e-6))) * x; }},
      {"divide, then sum", [](const Tile& x) { return x * rsqrt(sum(x * x / width) + 1e-6); }},
      {"masked", [](const Tile& x) { return x * rsqrt(mean(select(x == x, x * x, 0))); }},
      {"an f32 eps", [](const Tile& x) { return cast(x * rsqrt(mean(x * x) + cast(1e-6, f32)), x.dtype()); }},
      {"cast too late", [](const Tile& x) { return cast(x * rsqrt(mean(cast(x * x, f32))), x.dtype()); }},
      {"centred", [](const Tile& x) { return (x - mean(x)) * rsqrt(mean((x - mean(x)) * (x - mean(x))) + 1e-5); }},
      {"raw moments", [](const Tile& x) { return (x - mean(x)) / sqrt(mean(x * x) - (mean(x) * mean(x))); }},
      {"a Var of squares", looped_rms_norm},
      {"a Var of sums",
       [](const Tile& x) {
         Var total(zeros({}, x.dtype()));
         for_range(0, 32, 1, [&](Tile) { total += sum(x * x); });
         return x * rsqrt(total / cast(32 * width, i64));
       }},
      {"a loop and no sum",
       [](const Tile& x) {
         Var total(zeros(x.shape(), x.dtype()));
         for_range(0, 4, 1, [&](Tile) { total = fma(x, x, total); });
         return x / sqrt(total / 4);
       }},
  };
}

Plain alternating(DType dtype, double size) {
  return Plain::make(dtype, {width}, [&](const Shape& at) { return encode(at[0] % 2 == 0 ? size : -size, dtype); });
}

Plain run(Device device, Precision precision, const Plain& x, Tile (*formula)(const Tile&)) {
  return compute(device, precision, {x}, [&](const Tiles& in) -> Tiles { return {formula(in[0])}; })[0];
}

TEST_CASE("an f16 norm of 300s gives zeros as written, and ones by default") {
  for_each_device([](Device device) {
    const Plain x = ramp(f16, {width}, 300, 0);
    CHECK_SAME(run(device, Precision::as_written, x, spellings()[0].norm), ramp(f16, {width}, 0, 0));

    const Array row = upload(device, x);
    const Kernel by_default("norm", [](Builder& k) {
      const View view = k.inout("x", {width});
      store(view, spellings()[0].norm(load(view)));
    });
    by_default(device.stream(), row);
    CHECK_SAME(download(row), ramp(f16, {width}, 1, 0));
  });
}

TEST_CASE("every spelling of a norm is widened") {
  for_each_main_device([](Device device) {
    for (const auto& [name, norm] : spellings()) {
      INFO(name);
      for (const double size : {300, 60000})
        CHECK_SAME(run(device, Precision::widen, alternating(f16, size), norm), alternating(f16, 1));
      // The count of the Var of sums overflows too, and infinity over infinity is NaN.
      const double written = decode(run(device, Precision::as_written, alternating(f16, 300), norm).elements[0], f16);
      CHECK((name == "a Var of sums" ? std::isnan(written) : written == 0));
    }
  });
}

TEST_CASE("a widened norm is the f32 one, rounded before its weight") {
  // Neither type holds this count or this eps.
  constexpr int64_t n = 2051;
  const auto norm = [](const Tile& x) {
    const Tile centred = x - (sum(x, -1, Keep::dims) / n);
    return centred * rsqrt((sum(centred * centred, -1, Keep::dims) * (1.0 / n)) + 0.7);
  };
  for (const DType type : {f16, bf16}) {
    const std::vector inputs{noise(type, {3, n}), noise(type, {n}, 2)};
    for_each_device([&](Device device) {
      const auto out = compute(device, Precision::widen, inputs, [&](const Tiles& in) -> Tiles {
        return {norm(in[0]) * in[1], cast(norm(cast(in[0], f32)), type) * in[1]};
      });
      CHECK_SAME(out[0], out[1]);
    });
  }
}

TEST_CASE("other users of a widened value see it rounded, and what is squared stays as written") {
  const std::vector inputs{noise(f16, {200}), noise(f16, {200}, 2)};
  for_each_main_device([&](Device device) {
    const auto formula = [](const Tiles& in) -> Tiles {
      const Tile h = in[0] + in[1];
      const Tile squares = h * h;
      const Tile total = sum(squares);
      const Tile exact = sum(cast(h, f32) * cast(h, f32));
      return {h, squares, squares + 1, total, cast(exact, f16), cast(total, f32), exact};
    };
    const auto wide = compute(device, Precision::widen, inputs, formula);
    const auto written = compute(device, Precision::as_written, inputs, formula);
    for (const int i : {0, 1, 2}) CHECK_SAME(wide[i], written[i]);
    CHECK_SAME(wide[3], written[4]);
    CHECK_SAME(wide[5], written[6]);
  });
}

TEST_CASE("a bf16 accumulator does not stall") {
  const auto count = [](const Tile& x) {
    Var total(zeros({4}, bf16));
    for_range(0, 1024, 1, [&](Tile) { total += x; });
    return sum(total);
  };
  for_each_main_device([&](Device device) {
    const Plain ones = ramp(bf16, {4}, 1, 0);
    CHECK_SAME(run(device, Precision::as_written, ones, count), ramp(bf16, {}, 1024));
    CHECK_SAME(run(device, Precision::widen, ones, count), ramp(bf16, {}, 4096));
    CHECK_SAME(run(device, Precision::fast_math, ones, count), ramp(bf16, {}, 4096));
  });
}

TEST_CASE("fast_math holds for a root mean square from 0.05 to 250, and fails beyond") {
  const std::vector<Spelling> norms{
      {"mean", [](const Tile& x) { return x * rsqrt(mean(x * x) + 1e-6); }},
      {"sum", [](const Tile& x) { return x * rsqrt((sum(x * x) / width) + 1e-6); }},
      {"centred", [](const Tile& x) { return (x - mean(x)) * rsqrt(mean((x - mean(x)) * (x - mean(x))) + 1e-6); }},
      {"rms_norm", [](const Tile& x) { return rms_norm(x, {}, {.fast_math = true}); }},
      {"layer_norm", [](const Tile& x) { return layer_norm(x, {}, {.eps = 1e-6, .fast_math = true}); }}};
  for_each_main_device([&](Device device) {
    for (const Spelling& spelling : norms) {
      INFO(spelling.name);
      const auto first = [&](double size) {
        const Plain y = run(device, Precision::fast_math, alternating(f16, size), spelling.norm);
        return decode(y.elements[0], y.dtype);
      };
      CHECK(std::fabs(first(250) - 1) < 1e-3);
      CHECK(std::fabs(first(1) - 1) < 1e-3);
      // Each term is then about ten of f16's smallest steps.
      CHECK(std::fabs(first(0.05) - 1) < 0.025);
      CHECK(first(257) == 0);
      // Each term is zero, so only eps is left.
      CHECK(std::fabs(first(0.01) - 10) < 0.01);
    }
  });
}

TEST_CASE("fast_math has the same bits in the pass, in the named op and written out") {
  constexpr int64_t n = 769;
  const std::vector inputs{noise(f16, {3, n})};
  for_each_device([&](Device device) {
    const auto fast = compute(device, Precision::fast_math, inputs, [](const Tiles& in) -> Tiles {
      return {rsqrt(cast(mean(in[0] * in[0], -1, Keep::dims), f32) + 1e-6),
              normalize(in[0], Centre::no, {}, {.fast_math = true}).rstd};
    });
    const auto written = compute(device, Precision::as_written, inputs, [](const Tiles& in) -> Tiles {
      const Tile share = cast(cast(in[0], f32) * (1 / std::sqrt(n)), f16);
      return {rsqrt(cast(sum(share * share, -1, Keep::dims), f32) + 1e-6)};
    });
    CHECK_SAME(fast[0], written[0]);
    CHECK_SAME(fast[1], written[0]);
  });
}

} // namespace
} // namespace octile::test
