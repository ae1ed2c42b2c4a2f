// Control flow, memory and whole kernels.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "tests/simulator/harness.h"

namespace octile::test {
namespace {

TEST_CASE("lanes leave a loop at their own times, and its phis change together") {
  // The t-th Fibonacci number, plus a value that has to outlive the loop.
  const auto fibonacci = [](int t) {
    uint32_t a = 0;
    uint32_t b = 1;
    for (int i = 0; i < t; ++i) a = std::exchange(b, a + b);
    return static_cast<int32_t>(a + (7 * t));
  };
  CHECK(across_lanes("gfx942", R"(
    %kept = mul i32 %t, 7
    %limit = add i32 %t, 0
    br label %loop
  loop:
    %i = phi i32 [0, %entry], [%next, %loop]
    %b = phi i32 [1, %entry], [%sum, %loop]
    %a = phi i32 [0, %entry], [%b, %loop]
    %more = icmp ult i32 %i, %limit
    %sum = add i32 %a, %b
    %next = add i32 %i, 1
    br i1 %more, label %loop, label %done
  done:
    %r = add i32 %a, %kept)") == tabulate(64, fibonacci));
}

TEST_CASE("a value that enters nested loops survives them") {
  CHECK(across_lanes("sm_80", R"(
    %inner_count = and i32 %t, 3
    br label %outer
  outer:
    %i = phi i32 [0, %entry], [%next_i, %latch]
    %total = phi i32 [0, %entry], [%partial, %latch]
    %step = add i32 %v, %i
    br label %inner
  inner:
    %j = phi i32 [0, %outer], [%next_j, %body]
    %partial = phi i32 [%total, %outer], [%grown, %body]
    %more_j = icmp ult i32 %j, %inner_count
    br i1 %more_j, label %body, label %latch
  body:
    %grown = add i32 %partial, %step
    %next_j = add i32 %j, 1
    br label %inner
  latch:
    %next_i = add i32 %i, 1
    %more_i = icmp ult i32 %next_i, 3
    br i1 %more_i, label %outer, label %done
  done:
    %r = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %partial, i32 1, i32 31))") ==
        tabulate(32, [](int lane) { return ((lane ^ 1) % 4) * 3 * (101 + (lane ^ 1)); }));
}

TEST_CASE("switch") {
  CHECK(across_lanes("sm_80", R"(
    switch i32 %t, label %done [i32 1, label %odd  i32 3, label %odd  i32 2, label %two]
  odd:
    br label %done
  two:
    br label %done
  done:
    %r = phi i32 [0, %entry], [%v, %odd], [-2, %two])") ==
        tabulate(32, [](int lane) { return lane == 1 || lane == 3 ? 100 + lane : (lane == 2 ? -2 : 0); }));
}

TEST_CASE("every block of a grid runs once") {
  for (const std::string index : {"nvvm.read.ptx.sreg.ctaid", "amdgcn.workgroup.id"}) {
    const TestKernel kernel{.body = fmt::format(R"(
      %y = call i32 @llvm.{0}.y()
      %z = call i32 @llvm.{0}.z()
      %p = getelementptr [3 x [4 x i32]], gptr %out, i32 %z, i32 %y, i32 %block
      atomicrmw add gptr %p, i32 1 monotonic)",
                                                index),
                            .target = index.starts_with("nvvm") ? "sm_80" : "gfx90a",
                            .threads = 70,
                            .grid = {4, 3, 2}};
    CHECK(kernel.run(24) == std::vector<int32_t>(24, 70));
  }
}

TEST_CASE("atomics") {
  const auto of = [](const std::string& operation) {
    return TestKernel{"%v = sub i32 %t, 10\n%f = sitofp i32 %v to float\natomicrmw " + operation + " monotonic"}.run(
        1)[0];
  };
  CHECK(of("add gptr %out, i32 %v") == 1376);
  CHECK(of("max gptr %out, i32 %v") == 53);
  CHECK(of("min gptr %out, i32 %v") == -10);
  CHECK(of("umax gptr %out, i32 %v") == -1);
  CHECK(of("umin gptr %out, i32 %v") == 0);
  CHECK(real(of("fadd gptr %out, float %f")) == 1376);
  CHECK(of("fadd gptr %out, <2 x half> <half 1.0, half 2.0>") == 0x58005400);
}

TEST_CASE("memset, and a constant address in shared memory") {
  const TestKernel kernel{.body = R"(
    call void @llvm.memset(sptr align 4 @shared, i8 3, i32 24, i1 false)
    store i16 5, sptr getelementptr (i8, sptr @shared, i32 20)
    %v = load <2 x i32>, sptr getelementptr (i32, sptr @shared, i32 4)
    store <2 x i32> %v, gptr %out)",
                          .threads = 1,
                          .shared_bytes = 24};
  CHECK(kernel.run(2) == std::vector{0x03030303, 0x03030005});
}

TEST_CASE("the seed decides the order of blocks and threads") {
  const TestKernel tickets{.body = R"(
    %ticket = atomicrmw add gptr %out, i32 1 monotonic
    %first = mul i32 %block, 64
    %me = add i32 %first, %t
    %p = getelementptr [1 x i32], gptr %out, i32 %ticket, i32 1
    store i32 %me, gptr %p)",
                           .grid = {8, 1, 1}};
  const char* setting = std::getenv("OCTILE_SIM_SEED");
  const std::string before = setting != nullptr ? setting : "";
  const auto order = [&](const char* seed) {
    setenv("OCTILE_SIM_SEED", seed, 1);
    return tickets.run(513);
  };
  const auto block_order = [](const std::vector<int32_t>& threads) {
    return tabulate(8, [&](int turn) { return threads[1 + (64 * turn)] / 64; });
  };
  CHECK(order("1") == order("1"));
  CHECK(block_order(order("1")) != block_order(order("2")));
  CHECK(std::ranges::is_permutation(order("3"), tabulate(513, [](int i) { return i; })));
  CHECK_THROWS_WITH(order("random"), doctest::Contains("OCTILE_SIM_SEED is 'random'"));
  setenv("OCTILE_SIM_SEED", before.c_str(), 1);
}

/// Scales each row of 7168 halves by the reciprocal root of its mean square, as the compiler would write it: 128
/// threads with 56 elements each in registers, and a sum through shuffles and shared memory.
std::string rms_norm_body() {
  std::string text = "%row = mul i32 %block, 896\n%first = add i32 %row, %t\n%s0 = fadd float 0.0, 0.0\n";
  const auto add = [&](const std::string& lines, int step) {
    text += fmt::format(fmt::runtime(lines), step, step + 1);
  };
  for (int chunk = 0; chunk < 7; ++chunk) {
    add(R"(%p{0} = getelementptr [128 x <8 x half>], gptr %in, i32 {0}, i32 %first
           %h{0} = load <8 x half>, gptr %p{0}
           %x{0} = fpext <8 x half> %h{0} to <8 x float>
        )",
        chunk);
    for (int i = 8 * chunk; i < 8 * (chunk + 1); ++i)
      add(fmt::format("%e{{0}} = extractelement <8 x float> %x{}, i32 {}\n", chunk, i % 8) +
              "%s{1} = call float @llvm.fma(float %e{0}, float %e{0}, float %s{0})\n",
          i);
  }
  for (int i = 56; i < 61; ++i)
    add(fmt::format("%o{{0}} = call float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %s{{0}}, i32 {}, i32 31)\n",
                    1 << (i - 56)) +
            "%s{1} = fadd float %s{0}, %o{0}\n",
        i);
  text += R"(
    %lane = and i32 %t, 31
    %leads = icmp eq i32 %lane, 0
    br i1 %leads, label %publish, label %join
  publish:
    %warp = lshr i32 %t, 5
    %slot = getelementptr float, sptr @shared, i32 %warp
    store float %s61, sptr %slot
    br label %join
  join:
    BARRIER
    %parts = load <4 x float>, sptr @shared
    %turned = shufflevector <4 x float> %parts, <4 x float> poison, <4 x i32> <i32 1, i32 0, i32 3, i32 2>
    %pairs = fadd <4 x float> %parts, %turned
    %left = extractelement <4 x float> %pairs, i32 0
    %right = extractelement <4 x float> %pairs, i32 2
    %sum = fadd float %left, %right
    %mean = fdiv float %sum, 7168.0
    %scale = call float @llvm.nvvm.rsqrt.approx.f(float %mean)
    %one = insertelement <8 x float> poison, float %scale, i32 0
    %scales = shufflevector <8 x float> %one, <8 x float> poison, <8 x i32> zeroinitializer
  )";
  for (int chunk = 0; chunk < 7; ++chunk)
    add(R"(%y{0} = fmul <8 x float> %x{0}, %scales
           %n{0} = fptrunc <8 x float> %y{0} to <8 x half>
           %q{0} = getelementptr [128 x <8 x half>], gptr %out, i32 {0}, i32 %first
           store <8 x half> %n{0}, gptr %q{0}
        )",
        chunk);
  return text;
}

TEST_CASE("a norm of 256 rows of 7168") {
  constexpr size_t rows = 256;
  constexpr size_t width = 7168;
  std::vector<float> value_of(0x7C00);
  for (uint32_t code = 0; code < value_of.size(); ++code) value_of[code] = reference_decode(f16, code);
  std::vector<uint16_t> x(rows * width);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<uint16_t>(0x3000 + (i * 7919 % 0x1001) + (i / width * 16));

  const TestKernel kernel{.body = rms_norm_body(), .threads = 128, .grid = {rows, 1, 1}, .shared_bytes = 16};
  const std::vector<uint16_t> y = kernel.run<uint16_t>(x.size(), x);
  double worst = 0;
  for (size_t row = 0; row < x.size(); row += width) {
    double squares = 0;
    for (size_t i = row; i < row + width; ++i) squares += double{value_of[x[i]]} * value_of[x[i]];
    const double scale = 1 / std::sqrt(squares / width);
    for (size_t i = row; i < row + width; ++i)
      worst = std::max(worst, std::fabs((value_of.at(y[i]) / (value_of[x[i]] * scale)) - 1));
  }
  CHECK(worst < 0x1.01p-11);
}

} // namespace
} // namespace octile::test
