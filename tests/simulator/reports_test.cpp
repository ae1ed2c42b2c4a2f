// Each report, from a kernel with the fault and from its mended twin.

#include "tests/simulator/harness.h"

namespace octile::test {
namespace {

const std::string targets[] = {"sm_90a", "gfx942", "gfx1100"};

TestKernel mended(TestKernel kernel, const std::string& from, const std::string& to) {
  kernel.body = replaced(kernel.body, from, to);
  return kernel;
}

const std::string load_at_n = R"(
  %p = getelementptr i8, gptr %in, i32 %n
  %v = load <4 x i32>, gptr %p, align 4 @@41)";

TEST_CASE("a global access out of range") {
  const TestKernel kernel{.body = load_at_n, .threads = 1};
  CHECK(kernel.report(240) == "");
  CHECK(kernel.report(256) ==
        "model.cpp:41: probe: block (0, 0, 0), thread 0: out-of-range load of 16 bytes at byte 256 "
        "of in, which spans bytes [0, 256); check the index against the tensor's shape");
  CHECK_SAYS(kernel.report(-16), "at byte -16 of in");
}

TEST_CASE("an access is checked against the tensor that its pointer came from") {
  const auto device = runtime::make_simulator(Target::named("sm_80"));
  alignas(16) char memory[64]{};
  const TestKernel kernel{load_at_n};
  const Tensor in = bytes_at(memory, 32);
  const Tensor out = bytes_at(memory + 32, 32);
  CHECK_THROWS_WITH(kernel.launch(*device, in, out, 32), doctest::Contains("at byte 32 of in"));
  CHECK_THROWS_WITH(kernel.launch(*device, Tensor(), out), doctest::Contains("which spans bytes [0, 0)"));

  const Tensor reversed = bytes_at(memory + 31, 32, -1);
  CHECK_NOTHROW(kernel.launch(*device, reversed, out, -31));
  CHECK_THROWS_WITH(kernel.launch(*device, reversed, out, 1), doctest::Contains("which spans bytes [-31, 1)"));

  const TestKernel through_integer = mended(kernel, "%p = getelementptr i8, gptr %in,", R"(
    %address = ptrtoint gptr %in to i64
    %base = inttoptr i64 %address to gptr
    %p = getelementptr i8, gptr %base,)");
  CHECK_NOTHROW(through_integer.launch(*device, in, out, 32));
  CHECK_THROWS_WITH(through_integer.launch(*device, in, out, 64), doctest::Contains("in none of the kernel's tensors"));
}

TEST_CASE("a tensor that is larger than its allocation") {
  const auto device = runtime::make_simulator(Target::named("sm_80"));
  void* memory = device->allocate(32);
  const TestKernel kernel{load_at_n};
  CHECK_NOTHROW(kernel.launch(*device, bytes_at(memory, 64), Tensor(), 16));
  CHECK_THROWS_WITH(kernel.launch(*device, bytes_at(memory, 64), Tensor(), 32),
                    doctest::Contains("whose allocation spans only bytes [0, 32)"));
  device->free(memory);
}

TEST_CASE("a prefetch out of range") {
  const TestKernel line{"%p = getelementptr i8, gptr %in, i32 %n\ncall void @llvm.nvvm.prefetch.global.L2(gptr %p)"};
  CHECK(line.report(255) == "");
  CHECK_SAYS(line.report(256), "out-of-range prefetch");

  const TestKernel bulk{"call void @llvm.nvvm.cp.async.bulk.prefetch.L2(gptr %in, i32 %n, i64 0, i1 false)"};
  CHECK(bulk.report(256) == "");
  CHECK_SAYS(bulk.report(272), "out-of-range prefetch of 272 bytes");
  CHECK_SAYS(bulk.report(24), "whose size is not a multiple of 16");
}

TEST_CASE("a misaligned global access") {
  CHECK_SAYS(TestKernel{load_at_n}.report(8),
             "misaligned load of 16 bytes at byte 8 of in, whose address is 8 past a multiple of 16");
  const TestKernel promise = mended({load_at_n}, "<4 x i32>, gptr %p, align 4", "i32, gptr %p, align 16");
  CHECK(promise.report(16) == "");
  CHECK_SAYS(promise.report(4), "misaligned load of 4 bytes");
}

TEST_CASE("a shared access out of range or misaligned") {
  for (const std::string& target : targets) {
    const TestKernel kernel{.body = "%p = getelementptr i8, sptr @shared, i32 %n\nstore i64 0, sptr %p @@7",
                            .target = target,
                            .threads = 1,
                            .shared_bytes = 32};
    CHECK(kernel.report(24) == "");
    CHECK(kernel.report(32) ==
          "model.cpp:7: probe: block (0, 0, 0), thread 0: out-of-range store of 8 bytes at byte 32 of "
          "shared memory, which has 32 bytes; check the index, or launch with more");
    CHECK_SAYS(kernel.report(-8), "at byte -8 of shared memory");
    CHECK_SAYS(kernel.report(4), "misaligned store of 8 bytes at byte 4 of shared memory");
  }
}

TEST_CASE("a write to an input") {
  const TestKernel kernel{.body = "store i32 1, gptr %in", .threads = 1};
  CHECK_SAYS(kernel.report(), "forbidden store of 4 bytes at byte 0 of in, which the kernel declares as an input");
  CHECK(mended(kernel, "%in", "%out").report() == "");
  CHECK_SAYS(TestKernel{"atomicrmw add gptr %in, i32 1 monotonic"}.report(), "forbidden atomic");
}

/// Each thread writes its own byte, reads that of thread t ^ n, and writes its own again.
TestKernel exchange_through(const std::string& memory, const std::string& target, const std::string& first,
                            const std::string& second) {
  const std::string pointer = memory.substr(0, 4);
  return {.body = fmt::format(R"(
    %mine = getelementptr i8, {0}, i32 %t
    %partner = xor i32 %t, %n
    %theirs = getelementptr i8, {0}, i32 %partner
    store i8 1, {1} %mine @@1
    {2}
    %v = load i8, {1} %theirs @@2
    {3}
    store i8 2, {1} %mine @@3)",
                              memory, pointer, first, second),
          .target = target,
          .threads = 128,
          .grid = {2, 1, 1},
          .shared_bytes = 128};
}

TEST_CASE("a race, in shared memory and in global") {
  for (const std::string& target : targets) {
    for (const std::string memory : {"sptr @shared", "gptr %out"}) {
      CAPTURE(target);
      CAPTURE(memory);
      const auto report = [&](const std::string& first, const std::string& second, int distance) {
        return exchange_through(memory, target, first, second).report(distance);
      };
      CHECK(report("BARRIER", "BARRIER", 64) == "");
      CHECK(report("", "", 0) == "");
      CHECK_SAYS(report("", "BARRIER", 1), "between this load and the store by thread");
      CHECK_SAYS(report("", "BARRIER", 1), " at model.cpp:1; put a barrier between them");
      CHECK_SAYS(report("BARRIER", "", 1), "between this store and the load by thread");
      CHECK_SAYS(report("BARRIER", "", 64), "race on byte");

      // A warp barrier orders a warp, and no more.
      CHECK(report("WARP_BARRIER", "WARP_BARRIER", 31) == "");
      CHECK_SAYS(report("BARRIER", "WARP_BARRIER", 64), "race on byte");
      CHECK(report("BARRIER", "WARP_BARRIER", 32).empty() == (target == "gfx942"));
    }
  }
}

TEST_CASE("a race between two stores") {
  const TestKernel kernel{
      .body = "%i = lshr i32 %t, %n\n%p = getelementptr i32, sptr @shared, i32 %i\nstore i32 1, sptr %p",
      .shared_bytes = 256};
  CHECK(kernel.report(0) == "");
  CHECK_SAYS(kernel.report(1), "between this store and the store by thread");
}

TEST_CASE("a store races with a reader that was not the last") {
  // Every thread reads. Thread n then writes, ordered after its own warp alone, whichever warp ran first.
  const TestKernel kernel{R"(
    %v = load i32, gptr %out
    WARP_BARRIER
    %chosen = icmp eq i32 %t, %n
    br i1 %chosen, label %write, label %done
  write:
    store i32 1, gptr %out
    br label %done
  done:)"};
  for (const int thread : {0, 31, 32, 63}) {
    CHECK_SAYS(kernel.report(thread), "race on byte 0 of out");
    CHECK(mended(kernel, "WARP_BARRIER", "BARRIER").report(thread) == "");
  }
}

TEST_CASE("atomics race with loads, but not with each other") {
  const TestKernel kernel{"atomicrmw add gptr %out, i32 1 monotonic\nBARRIER\n%v = load i32, gptr %out"};
  CHECK(kernel.report() == "");
  CHECK_SAYS(mended(kernel, "BARRIER", "fence seq_cst").report(), "between this load and the atomic by thread");
}

TEST_CASE("a race through two names for one tensor") {
  const auto device = runtime::make_simulator(Target::named("sm_80"));
  int32_t memory[64]{};
  const TestKernel kernel{
      "%v = load i32, gptr %in\nBARRIER\n%p = getelementptr i32, gptr %out, i32 %t\nstore i32 %v, gptr %p"};
  const Tensor both = bytes_at(memory, 256);
  CHECK_NOTHROW(kernel.launch(*device, both, both));
  CHECK_THROWS_WITH(mended(kernel, "BARRIER", "").launch(*device, both, both), doctest::Contains("race on byte 0"));
}

TEST_CASE("an uninitialised shared read") {
  const TestKernel kernel{
      .body = "store i16 0, sptr @shared\n%v = load i32, sptr @shared @@9", .threads = 1, .shared_bytes = 4};
  CHECK_SAYS(kernel.report(),
             "uninitialised load of 4 bytes at byte 0 of shared memory, where this block has not yet written byte 2");
  CHECK(mended(kernel, "i16", "i32").report() == "");

  // What another block wrote does not count, whichever ran first.
  const TestKernel stale{.body = R"(
    %skips = icmp eq i32 %block, %n
    br i1 %skips, label %read, label %write
  write:
    store i32 0, sptr @shared
    br label %read
  read:
    %v = load i32, sptr @shared)",
                         .threads = 1,
                         .grid = {2, 1, 1},
                         .shared_bytes = 4};
  CHECK_SAYS(stale.report(0), "block (0, 0, 0), thread 0: uninitialised");
  CHECK_SAYS(stale.report(1), "block (1, 0, 0), thread 0: uninitialised");
  CHECK(stale.report(2) == "");
}

/// Threads below n do `low`, and the others `high`.
TestKernel forked(const std::string& target, const std::string& low, const std::string& high) {
  return {.body = fmt::format(R"(
    %is_low = icmp ult i32 %t, %n
    br i1 %is_low, label %low, label %high
  low:
    {}
    br label %done
  high:
    {}
    br label %done
  done:)",
                              low, high),
          .target = target,
          .threads = 128};
}

TEST_CASE("a deadlock") {
  for (const std::string& target : targets) {
    CAPTURE(target);
    CHECK(forked(target, "BARRIER", "").report(128) == "");
    CHECK_SAYS(
        forked(target, "BARRIER @@5", "").report(127),
        "model.cpp:5: probe: block (0, 0, 0), thread 0: deadlock: this barrier waits for thread 127, which has ended");
    CHECK_SAYS(forked(target, "BARRIER @@5", "BARRIER @@8").report(64),
               "waits for thread 64, which waits at a different barrier at model.cpp:8");

    const std::string shuffle = target == "sm_90a"
                                    ? "call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %t, i32 1, i32 31)"
                                    : "call i32 @llvm.amdgcn.ds.swizzle(i32 %t, i32 1055)";
    CHECK(forked(target, shuffle, "").report(64) == "");
    CHECK_SAYS(forked(target, shuffle, "").report(70), "deadlock: this shuffle waits for thread 70, which has ended");
    CHECK_SAYS(forked(target, shuffle, "BARRIER").report(70),
               "this shuffle waits for thread 70, which waits at a different barrier");
  }
  CHECK_SAYS(forked("sm_80", "WARP_BARRIER", "").report(8), "this warp barrier waits for thread 8");
}

TEST_CASE("a lane outside its own member mask") {
  const TestKernel kernel{"call void @llvm.nvvm.bar.warp.sync(i32 %n)"};
  CHECK(kernel.report(-1) == "");
  CHECK_SAYS(kernel.report(0xFFFF), "lane 16 is not in its own member mask 0x0000ffff");
}

TEST_CASE("a global access before the wait for the kernel ahead") {
  const std::string wait = "call void @llvm.nvvm.griddepcontrol.wait()\n";
  const std::string prologue =
      "call void @llvm.nvvm.griddepcontrol.launch.dependents()\ncall void @llvm.nvvm.prefetch.global.L2(gptr %in)\n";
  const std::string load = "%v = load i32, gptr %in @@3\n";
  CHECK(TestKernel{.body = prologue + wait + load, .waits_for_grid = true}.report() == "");
  CHECK(TestKernel{.body = load}.report() == "");
  CHECK_SAYS((TestKernel{.body = load + wait, .waits_for_grid = true}.report()), "touched before griddepcontrol.wait");

  TestKernel some_wait = forked("sm_90a", wait, "");
  some_wait.body += "\n" + load;
  some_wait.waits_for_grid = true;
  CHECK(some_wait.report(128) == "");
  CHECK_SAYS(some_wait.report(100), "thread 100: global memory is touched before");
}

TEST_CASE("a trap") {
  const TestKernel kernel = forked("sm_80", "", "call void @llvm.trap()");
  CHECK(kernel.report(128) == "");
  CHECK_SAYS(kernel.report(127), "thread 127: reached a trap");
}

TEST_CASE("an instruction that the simulator does not know") {
  CHECK(TestKernel{"%v = call float @llvm.sin(float 1.0) @@4"}.report() ==
        "model.cpp:4: sim:sm_90a: the simulator has no model of llvm.sin, in kernel");
  CHECK_SAYS(TestKernel{"%v = call i32 @llvm.nvvm.read.ptx.sreg.smid()"}.report(), "llvm.nvvm.read.ptx.sreg.smid");
  CHECK_SAYS(TestKernel{"%v = alloca i32"}.report(), "no model of alloca");
  CHECK_SAYS(TestKernel{"%v = sitofp i32 %t to double"}.report(), "no model of the type double");
  CHECK_SAYS(TestKernel{"%v = cmpxchg gptr %out, i32 0, i32 1 monotonic monotonic"}.report(), "no model of cmpxchg");
  CHECK_SAYS(TestKernel{"call void @elsewhere()"}.report(), "no model of a call to elsewhere");
  CHECK_SAYS(TestKernel{R"(call void asm "exit;", ""())"}.report(), "exit;");
}

TEST_CASE("an instruction that the target lacks") {
  const auto check = [](const std::string& body, const std::string& has, const std::string& lacks) {
    CAPTURE(body);
    CHECK(TestKernel{body, has}.report() == "");
    CHECK_SAYS((TestKernel{body, lacks}.report()), (lacks + " has no llvm.").c_str());
  };
  check("call i16 @llvm.nvvm.ff.to.e4m3x2.rn(float 0.0, float 0.0)", "sm_89", "sm_80");
  check("call void @llvm.nvvm.griddepcontrol.wait()", "sm_90a", "sm_89");
  check("call i32 @llvm.nvvm.prmt(i32 0, i32 0, i32 0)", "sm_80", "gfx942");
  check("call void @llvm.amdgcn.s.barrier()", "gfx90a", "sm_80");
  check("call float @llvm.amdgcn.cvt.f32.fp8(i32 0, i32 0)", "gfx1201", "gfx1100");
  check("call i32 @llvm.amdgcn.permlanex16(i32 0, i32 0, i32 0, i32 0, i1 0, i1 0)", "gfx1100", "gfx950");
  check("call i32 @llvm.amdgcn.update.dpp(i32 0, i32 0, i32 u0x161, i32 15, i32 15, i1 0)", "gfx1100", "gfx942");
  check("call i32 @llvm.amdgcn.update.dpp(i32 0, i32 0, i32 u0x142, i32 15, i32 15, i1 0)", "gfx942", "gfx1100");
}

} // namespace
} // namespace octile::test
