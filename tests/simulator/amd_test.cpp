// The expected values follow the instruction set guides' definitions, and APFloat for FP8.

#include <cmath>

#include "tests/simulator/harness.h"

namespace octile::test {
namespace {

bool same(float a, float b) { return bits(a) == bits(b) || (std::isnan(a) && std::isnan(b)); }

void check_converts(const std::string& target, const std::string& suffix, DType format) {
  CAPTURE(target);
  CAPTURE(suffix);
  std::vector<Operands> cases{{bits(std::nanf(""))}};
  for (const float value : fp8_edges(format)) cases.push_back({bits(value)});
  const auto codes = evaluate(
      target, "float", "i32",
      "%r = call i32 @llvm.amdgcn.cvt.pk." + suffix + ".f32(float %a, float 1.0, i32 u0xABCD1234, i1 false)", cases);
  for (size_t i = 0; i < cases.size(); ++i) {
    const float value = real(cases[i][0]);
    const float overflow = format == e5m2 ? std::copysign(HUGE_VALF, value) : std::nanf("");
    const float expected =
        std::fabs(value) > fp8_max(format) ? overflow : reference_decode(format, reference_encode(format, value));
    CAPTURE(value);
    REQUIRE(same(reference_decode(format, codes[i] & 0xFF), expected));
    REQUIRE((codes[i] >> 8) == (0xABCD00 | reference_encode(format, 1)));
  }

  cases.clear();
  for (uint64_t code = 0; code < 256; ++code) cases.push_back({code << 24});
  const auto singles =
      evaluate(target, "i32", "float", "%r = call float @llvm.amdgcn.cvt.f32." + suffix + "(i32 %a, i32 3)", cases);
  const auto pairs = evaluate(target, "i32", "<2 x float>",
                              "%r = call <2 x float> @llvm.amdgcn.cvt.pk.f32." + suffix + "(i32 %a, i1 true)", cases);
  for (uint32_t code = 0; code < 256; ++code) {
    REQUIRE(same(real(singles[code]), reference_decode(format, code)));
    REQUIRE(pairs[code] == singles[code] << 32);
  }
}

TEST_CASE("the FP8 converts use the target's formats, and do not saturate") {
  check_converts("gfx942", "fp8", e4m3fnuz);
  check_converts("gfx942", "bf8", e5m2fnuz);
  for (const std::string target : {"gfx950", "gfx1201"}) {
    check_converts(target, "fp8", e4m3fn);
    check_converts(target, "bf8", e5m2);
  }
  CHECK(evaluate("gfx942", "float", "i32",
                 "%r = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float %a, float %b, i32 u0xABCD1234, i1 true)",
                 {{bits(1), bits(-240)}})[0] == 0xFF401234);
}

TEST_CASE("fmed3 clamps, and loses NaN") {
  CHECK(evaluate("gfx942", "float", "float", "%r = call float @llvm.amdgcn.fmed3(float %a, float 240.0, float -240.0)",
                 {{bits(3)}, {bits(500)}, {bits(-HUGE_VALF)}, {bits(-0.0F)}, {bits(std::nanf(""))}}) ==
        std::vector{bits(3), bits(240), bits(-240), bits(-0.0F), bits(-240)});
}

TEST_CASE("fmed3 tells a signalling NaN from a quiet one, until gfx12") {
  constexpr uint64_t signalling = 0x7F800001;
  const auto medians = [&](const std::string& target) {
    return evaluate(target, "float", "float", "%r = call float @llvm.amdgcn.fmed3(float %a, float %b, float %c)",
                    {{signalling, bits(1), bits(2)}, {bits(1), signalling, bits(2)}, {bits(1), bits(2), signalling}});
  };
  for (const std::string target : {"gfx90a", "gfx942", "gfx950", "gfx1100"}) {
    const auto results = medians(target);
    CHECK(real(results[0]) == 2);
    CHECK(real(results[1]) == 2);
    CHECK(std::isnan(real(results[2])));
  }
  CHECK(medians("gfx1201") == std::vector(3, bits(1)));
}

TEST_CASE("the transcendental instructions flush subnormals") {
  const auto of = [](const std::string& name, float value) {
    return real(evaluate("gfx90a", "float", "float", "%r = call float @llvm.amdgcn." + name + "(float %a)",
                         {{bits(value)}})[0]);
  };
  CHECK(of("exp2", 3) == 8);
  CHECK(of("exp2", -130) == 0);
  CHECK(of("log", 8) == 3);
  CHECK(of("log", 0x1p-130F) == -HUGE_VALF);
  CHECK(of("rcp", 4) == 0.25F);
  CHECK(of("rcp", 0x1p127F) == 0);
  CHECK(of("rcp", -0x1p-127F) == -HUGE_VALF);
  CHECK(of("rsq", 4) == 0.5F);
  CHECK(of("rsq", 0x1p-130F) == HUGE_VALF);
}

TEST_CASE("perm picks bytes, signs and constants") {
  CHECK(evaluate("gfx90a", "i32", "i32", "%r = call i32 @llvm.amdgcn.perm(i32 %a, i32 %b, i32 %c)",
                 {{0x77665544, 0x33221100, 0x07040301}, {0x8000, 0x80000000, 0x0B0A0908}, {0, 0x55, 0xFF0D0C00}}) ==
        std::vector<uint64_t>{0x77443311, 0x00FFFF00, 0xFFFF0055});
}

TEST_CASE("update.dpp moves values within rows of 16") {
  const auto dpp = [](const std::string& target, int control, const std::string& rest = "i32 15, i32 15, i1 false") {
    return across_lanes(
        target, fmt::format("%r = call i32 @llvm.amdgcn.update.dpp(i32 -1, i32 %v, i32 {}, {})", control, rest));
  };
  CHECK(dpp("gfx942", 0xB1) == tabulate(64, [](int lane) { return 100 + (lane ^ 1); }));
  CHECK(dpp("gfx942", 0x4E) == tabulate(64, [](int lane) { return 100 + (lane ^ 2); }));
  CHECK(dpp("gfx942", 0x141) == tabulate(64, [](int lane) { return 100 + (lane / 8 * 8) + 7 - (lane % 8); }));
  CHECK(dpp("gfx942", 0x140) == tabulate(64, [](int lane) { return 100 + (lane / 16 * 16) + 15 - (lane % 16); }));
  CHECK(dpp("gfx942", 0x103) == tabulate(64, [](int lane) { return lane % 16 < 13 ? 103 + lane : -1; }));
  CHECK(dpp("gfx942", 0x113) == tabulate(64, [](int lane) { return lane % 16 >= 3 ? 97 + lane : -1; }));
  CHECK(dpp("gfx942", 0x123) == tabulate(64, [](int lane) { return (lane % 16 >= 3 ? 97 : 113) + lane; }));
  CHECK(dpp("gfx1100", 0x169) == tabulate(32, [](int lane) { return 100 + (lane ^ 9); }));
  CHECK(dpp("gfx1100", 0x153) == tabulate(32, [](int lane) { return lane < 16 ? 103 : 119; }));
  CHECK(dpp("gfx942", 0x111, "i32 15, i32 15, i1 true") ==
        tabulate(64, [](int lane) { return lane % 16 != 0 ? 99 + lane : 0; }));
  CHECK(dpp("gfx942", 0x142, "i32 10, i32 15, i1 false") ==
        tabulate(64, [](int lane) { return lane / 16 % 2 == 1 ? 99 + (lane / 16 * 16) : -1; }));
  CHECK(dpp("gfx942", 0x143, "i32 12, i32 1, i1 false") ==
        tabulate(64, [](int lane) { return lane >= 32 && lane % 16 < 4 ? 131 : -1; }));
  // The rows before a broadcast get all ones, not the zero of a lane that is out of range.
  CHECK(dpp("gfx942", 0x143, "i32 15, i32 15, i1 true") ==
        tabulate(64, [](int lane) { return lane >= 32 ? 131 : -1; }));
}

TEST_CASE("the other exchanges between lanes") {
  CHECK(across_lanes("gfx942", "%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %v, i32 u0x401F)") ==
        tabulate(64, [](int lane) { return 100 + (lane ^ 16); }));
  CHECK(across_lanes("gfx942", "%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %v, i32 u0x0078)") ==
        tabulate(64, [](int lane) { return 103 + (lane / 8 * 8); }));
  CHECK(across_lanes("gfx942", "%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %v, i32 u0x801B)") ==
        tabulate(64, [](int lane) { return 100 + (lane ^ 3); }));

  const std::string next = "%at = shl i32 %v, 2\n%r = call i32 @llvm.amdgcn.ds.bpermute(i32 %at, i32 %t)";
  CHECK(across_lanes("gfx942", next) == tabulate(64, [](int lane) { return (100 + lane) % 64; }));
  CHECK(across_lanes("gfx1201", next) == tabulate(32, [](int lane) { return (100 + lane) % 32; }));

  CHECK(across_lanes(
            "gfx1100",
            "%r = call i32 @llvm.amdgcn.permlanex16(i32 0, i32 %v, i32 u0x76543210, i32 u0xFEDCBA98, i1 0, i1 0)") ==
        tabulate(32, [](int lane) { return 100 + (lane ^ 16); }));
  CHECK(across_lanes("gfx942", "%r = call i32 @llvm.amdgcn.readlane(i32 %v, i32 40)") == std::vector<int32_t>(64, 140));
  CHECK(across_lanes("gfx942", "%low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)\n"
                               "%r = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)") ==
        tabulate(64, [](int lane) { return lane; }));
}

TEST_CASE("readfirstlane reads the first lane that is there") {
  CHECK(across_lanes("gfx942", R"(
    %high = icmp ugt i32 %t, 4
    br i1 %high, label %read, label %done
  read:
    %first = call i32 @llvm.amdgcn.readfirstlane(i32 %v)
    br label %done
  done:
    %r = phi i32 [%first, %read], [0, %entry])") == tabulate(64, [](int lane) { return lane > 4 ? 105 : 0; }));
}

} // namespace
} // namespace octile::test
