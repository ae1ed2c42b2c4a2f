// The expected values follow the PTX ISA's definitions, and APFloat for FP8.

#include <algorithm>
#include <cmath>

#include "tests/simulator/harness.h"

namespace octile::test {
namespace {

uint32_t saturated(DType format, float value) {
  return std::isnan(value) ? 0x7F : reference_encode(format, std::clamp(value, -fp8_max(format), fp8_max(format)));
}

TEST_CASE("cvt.rn.satfinite saturates, and puts its first operand in the high byte") {
  for (const DType format : {e4m3fn, e5m2}) {
    const std::string pair = format == e4m3fn ? "e4m3x2" : "e5m2x2";
    CAPTURE(pair);
    std::vector<Operands> cases{{bits(std::nanf("")), bits(-std::nanf(""))}};
    for (const float value : fp8_edges(format)) cases.push_back({bits(value), cases.back()[0]});
    std::vector<uint64_t> expected;
    expected.reserve(cases.size());
    for (const Operands& x : cases)
      expected.push_back((saturated(format, real(x[0])) << 8) | saturated(format, real(x[1])));
    CHECK(evaluate("sm_89", "float", "i16", "%r = call i16 @llvm.nvvm.ff.to." + pair + ".rn(float %a, float %b)",
                   cases) == expected);

    cases.clear();
    expected.clear();
    for (uint32_t half = 0; half < 0x10000; ++half) {
      cases.push_back({(half << 16) | 0x3C00});
      expected.push_back((saturated(format, reference_decode(f16, half)) << 8) | saturated(format, 1));
    }
    CHECK(evaluate("sm_89", "<2 x half>", "i16", "%r = call i16 @llvm.nvvm.f16x2.to." + pair + ".rn(<2 x half> %a)",
                   cases) == expected);

    cases.clear();
    expected.clear();
    for (uint32_t code = 0; code < 256; ++code) {
      const float value = reference_decode(format, code);
      cases.push_back({code << 8});
      expected.push_back((std::isnan(value) ? 0x7FFF : reference_encode(f16, value)) << 16);
    }
    CHECK(evaluate("sm_89", "i16", "<2 x half>", "%r = call <2 x half> @llvm.nvvm." + pair + ".to.f16x2.rn(i16 %a)",
                   cases) == expected);
  }
}

TEST_CASE("prmt picks bytes and signs") {
  CHECK(evaluate("sm_80", "i32", "i32", "%r = call i32 @llvm.nvvm.prmt(i32 %a, i32 %b, i32 %c)",
                 {{0x33221100, 0x77665544, 0x3210}, {0x33221100, 0x77665544, 0xFFFF0167}, {0x8000, 0, 0x9981}}) ==
        std::vector<uint64_t>{0x33221100, 0x00116677, 0xFFFF0080});
}

TEST_CASE("only the ftz forms flush subnormals") {
  const auto of = [](const std::string& name, float value) {
    return real(
        evaluate("sm_80", "float", "float", "%r = call float @llvm.nvvm." + name + "(float %a)", {{bits(value)}})[0]);
  };
  CHECK(of("ex2.approx.f32", -130) == 0x1p-130F);
  CHECK(of("ex2.approx.ftz.f32", -130) == 0);
  CHECK(of("ex2.approx.ftz.f32", 3) == 8);
  CHECK(of("lg2.approx.f", 0x1p-130F) == -130);
  CHECK(of("lg2.approx.ftz.f", 0x1p-130F) == -HUGE_VALF);
  CHECK(of("rsqrt.approx.f", 0x1p-130F) == 0x1p65F);
  CHECK(of("rsqrt.approx.ftz.f", -0x1p-130F) == -HUGE_VALF);
  CHECK(of("rcp.rn.f", 0x1p127F) == 0x1p-127F);
  CHECK(of("rcp.approx.ftz.f", 0x1p127F) == 0);
  CHECK(of("sqrt.rn.f", 0x1p-130F) == 0x1p-65F);
}

TEST_CASE("shfl.sync follows its clamp and its segment mask") {
  const auto shuffle = [](const std::string& mode, int operand, int control) {
    return across_lanes("sm_80",
                        fmt::format("%r = call i32 @llvm.nvvm.shfl.sync.{}.i32(i32 -1, i32 %v, i32 {}, i32 {})", mode,
                                    operand, control));
  };
  CHECK(shuffle("bfly", 5, 31) == tabulate(32, [](int lane) { return 100 + (lane ^ 5); }));
  CHECK(shuffle("idx", 39, 31) == tabulate(32, [](int) { return 107; }));
  CHECK(shuffle("up", 3, 0) == tabulate(32, [](int lane) { return 100 + (lane < 3 ? lane : lane - 3); }));
  CHECK(shuffle("down", 3, 31) == tabulate(32, [](int lane) { return 100 + (lane > 28 ? lane : lane + 3); }));

  // In segments of 8 lanes. A butterfly can read an earlier segment, but not a later one.
  CHECK(shuffle("idx", 2, 0x181F) == tabulate(32, [](int lane) { return 102 + (lane / 8 * 8); }));
  CHECK(shuffle("bfly", 8, 0x181F) == tabulate(32, [](int lane) { return 100 + (lane & ~8); }));
}

TEST_CASE("a shuffle needs only the lanes of its mask") {
  CHECK(across_lanes("sm_80", R"(
    %low = icmp ult i32 %t, 16
    br i1 %low, label %shuffle, label %done
  shuffle:
    %s = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 65535, i32 %v, i32 1, i32 31)
    br label %done
  done:
    %r = phi i32 [%s, %shuffle], [0, %entry])") ==
        tabulate(32, [](int lane) { return lane < 16 ? 100 + (lane ^ 1) : 0; }));
}

TEST_CASE("redux.sync reduces the lanes of each mask") {
  CHECK(across_lanes("sm_80", R"(
    %half = and i32 %t, 16
    %mask = shl i32 65535, %half
    %r = call i32 @llvm.nvvm.redux.sync.umax(i32 %v, i32 %mask))") ==
        tabulate(32, [](int lane) { return 100 + (lane | 15); }));
  CHECK(across_lanes("sm_80", "%r = call i32 @llvm.nvvm.redux.sync.add(i32 %t, i32 -1)") ==
        std::vector<int32_t>(32, 496));
}

} // namespace
} // namespace octile::test
