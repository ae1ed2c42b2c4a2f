// fused_rms_fp8_group_quant on the values and sizes at which such kernels break.

#include <algorithm>
#include <cmath>

#include "octile/dispatcher.h"
#include "tests/devices.h"
#include "tests/ops/fused_run.h"

namespace octile::test {
namespace {

constexpr std::array all_formats{e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};

/// With eps = 0, x normalises to 1, so the quantiser's input is the weight.
FusedRun ones(Device device, int64_t width, DType format = fp8) {
  FusedRun run(device, {.shape = {1, width}, .format = format, .eps = 0});
  run.x->set(Reals(width, 1));
  run.weight->set(Reals(width, 1));
  return run;
}

size_t count_nan(const Elements& elements) {
  return std::ranges::count_if(elements.values(), [](double value) { return std::isnan(value); });
}

} // namespace

TEST_CASE("a group of zeros has zero codes, and a scale with a finite reciprocal") {
  for_each_device([](Device device) {
    for (const DType format : all_formats) {
      FusedRun run = ones(device, 300, format);
      run.problem.eps = 1e-6F;
      run.x->set(Reals(300, 0));
      const Outputs got = run.run();
      CHECK(std::ranges::count(got.q.bits, 0U) == 300);
      for (const double scale : got.scale.values()) CHECK(std::isnormal(1 / static_cast<float>(scale)));
    }
  });
}

TEST_CASE("a NaN at any position of a group spoils that group alone") {
  for_each_device([](Device device) {
    const FusedRun run = ones(device, 300);
    for (size_t column = 0; column < 300; ++column) {
      CAPTURE(column);
      run.weight->set(column, NAN);
      const Outputs got = run.run();
      CHECK(count_nan(got.scale) == 1);
      CHECK(count_nan(got.q) == (column < 256 ? 128 : 44));
      run.weight->set(column, 1);
    }
  });
}

TEST_CASE("a NaN at any position of a row spoils that row alone") {
  for_each_device([](Device device) {
    const FusedRun run(device, with_everything({2 * 136, 136}, 136));
    for (size_t column = 0; column < 136; ++column) {
      run.x->set((2 * column * 136) + column, NAN);
      run.x2->set((((2 * column) + 1) * 136) + column, NAN);
    }
    const Outputs got = run.run();
    CHECK(count_nan(got.q) == 136 * 136);
    CHECK(count_nan(got.y2) == 136 * 136);
    CHECK(count_nan(got.residual_out) == 136);
  });
}

TEST_CASE("an infinity makes its group's scale infinite, and a NaN its codes NaN, in every format") {
  for_each_device([](Device device) {
    for (const DType format : all_formats) {
      const FusedRun run = ones(device, 300, format);
      run.weight->set(5, -INFINITY);
      run.weight->set(6, -1);
      run.weight->set(299, NAN);
      const Outputs got = run.run();
      CHECK(got.scale.values()[0] == INFINITY);
      CHECK(count_nan(got.q) == 1 + 44);
    }
  });
}

TEST_CASE("an infinity in x gives a NaN there, and zeros in the rest of its row") {
  for_each_device([](Device device) {
    const FusedRun run(device, with_everything({3, 520}, 264));
    run.x->set(520 + 130, INFINITY);
    const Outputs got = run.run();
    CHECK(count_nan(got.y) == 1);
    CHECK(count_nan(got.scale) == 1);
  });
}

TEST_CASE("a short last group has a scale of its own") {
  for_each_device([](Device device) {
    const FusedRun run = ones(device, 129, e4m3fn);
    run.weight->set(128, 7);
    const Outputs got = run.run();
    REQUIRE(got.scale.bits.size() == 2);
    CHECK(std::abs((got.scale.values()[1] * 448 / 7) - 1) <= 1e-5);
    CHECK(got.q.bits[128] == 0x7E);
  });
}

TEST_CASE("the quantiser sees the norm before it is rounded to 16 bits") {
  for_each_device([](Device device) {
    const FusedRun run = ones(device, 300, e4m3fn);
    run.weight->set(0, 448); // The scale is 1.
    run.weight->set(1, 1.063);
    run.weight->set(2, 1.0626); // f16 would round this down to the tie, too.
    const Outputs got = run.run();
    CHECK(got.q.bits[1] == 0x39);
    CHECK(got.q.bits[2] == 0x39);
  });
}

TEST_CASE("squares of f16 values do not overflow") {
  for_each_device([](Device device) {
    const FusedRun run(device, {.shape = {1, 4096}, .shape2 = {1, 4096}, .type = f16, .keep_unquantized = true});
    run.weight->set(Reals(4096, 1));
    run.weight2->set(Reals(4096, 1));
    for (const double value : {300, 60000}) {
      run.x->set(Reals(4096, value));
      run.x2->set(Reals(4096, value));
      const Outputs got = run.run();
      CHECK(got.y.values() == Reals(4096, 1));
      CHECK(got.y2.values() == Reals(4096, 1));
    }
  });
}

TEST_CASE("rows too long for registers") {
  for_each_device([](Device device) {
    FusedRun(device, with_everything({2, 70001}, 100)).run();
    FusedRun(device, with_everything({2, 100}, 70000)).run();
  });
}

TEST_CASE("a row of 2^20 + 1") {
  for_each_main_device([](Device device) { FusedRun(device, {.shape = {1, (1 << 20) + 1}, .residual = true}).run(); });
}

TEST_CASE("more rows than the second axis of a grid can have") {
  for_each_main_device([](Device device) {
    const FusedRun run(device, {.shape = {66000, 2, 8}});
    run.x->place({24, 8, 1});
    run.run();
  });
}

TEST_CASE("empty input succeeds, compiles nothing, and leaves the device usable") {
  for_each_device([](Device device) {
    const uint64_t compiles = cache_counters().compiles;
    FusedRun(device, with_everything({3, 0, 2520}, 64)).run();
    FusedRun(device, with_everything({0, 128}, 64)).run();
    FusedRun(device, with_everything({4, 0}, 0)).run();
    CHECK(cache_counters().compiles == compiles);
    FusedRun(device, with_everything({3, 520}, 264)).run();
  });
}

TEST_CASE("a second input with empty rows is ignored") {
  for_each_main_device([](Device device) { FusedRun(device, with_everything({3, 520}, 0)).run(); });
}

} // namespace octile::test
