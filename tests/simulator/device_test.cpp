// The simulator as a Backend.

#include <cfenv>
#include <cmath>
#include <thread>

#include "octile/error.h"
#include "tests/simulator/harness.h"

namespace octile::test {
namespace {

TEST_CASE("every target has a simulated device") {
  for (const Target& target : Target::all()) {
    const auto device = runtime::make_simulator(target);
    CHECK(device->name() == "sim:" + target.name);
    CHECK(device->target().simulated);
    CHECK(across_lanes(target.name, "%r = add i32 %v, 1") ==
          tabulate(target.wave_size, [](int lane) { return 101 + lane; }));
  }
}

TEST_CASE("fresh memory is aligned, and holds NaN") {
  const auto device = runtime::make_simulator(Target::named("sim:gfx942"));
  void* memory = device->allocate(8);
  CHECK(reinterpret_cast<uintptr_t>(memory) % 256 == 0);
  const float one = 1;
  float both[2]{};
  device->copy_to_device(memory, &one, sizeof one);
  device->copy_to_host(both, memory, sizeof both);
  CHECK(both[0] == 1);
  CHECK(std::isnan(both[1]));
  device->free(memory);
  CHECK_THROWS_AS(device->allocate(~size_t{0}), DeviceError);
}

TEST_CASE("an artifact that cannot run is refused when it is loaded") {
  const auto device = runtime::make_simulator(Target::named("sim:gfx942"));
  const Artifact good = TestKernel{.body = "", .target = "gfx942", .threads = 1024, .shared_bytes = 65536}.artifact();
  CHECK_NOTHROW(device->load(good));
  const auto check = [&](const char* message, auto spoil) {
    Artifact artifact = good;
    spoil(artifact);
    CHECK_THROWS_WITH_AS(device->load(artifact), doctest::Contains(message), DeviceError);
  };
  check("is not LLVM bitcode", [](Artifact& artifact) { artifact.format = CodeFormat::ptx; });
  check("cannot be read", [](Artifact& artifact) { artifact.code = "not bitcode"; });
  check("has no function other", [](Artifact& artifact) { artifact.launches[0].symbol = "other"; });
  check("has blocks of 1025 threads", [](Artifact& artifact) { ++artifact.launches[0].threads; });
  check("asks for 65537 bytes", [](Artifact& artifact) { ++artifact.launches[0].shared_bytes; });
  check("differ in number or size", [](Artifact& artifact) { artifact.launches[0].parameters[1].type = i64; });
}

TEST_CASE("several threads can launch at once") {
  const auto device = runtime::make_simulator(Target::named("sim:sm_80"));
  const TestKernel kernel{.body = "atomicrmw add gptr %out, i32 %n monotonic", .grid = {1000, 1, 1}};
  std::vector<int32_t> totals(4);
  std::vector<std::thread> threads(4);
  for (int i = 0; i < 4; ++i)
    threads[i] = std::thread([&, i] {
      void* total = device->allocate(4);
      device->copy_to_device(total, &totals[i], 4);
      kernel.launch(*device, Tensor(), bytes_at(total, 4), i);
      device->copy_to_host(&totals[i], total, 4);
      device->free(total);
    });
  for (std::thread& thread : threads) thread.join();
  CHECK(totals == std::vector{0, 64000, 128000, 192000});
}

TEST_CASE("the caller's rounding mode neither matters nor changes") {
  std::fesetround(FE_UPWARD);
  const auto sums = evaluate("sm_80", "float", "float", "%r = fadd float %a, %b", {{bits(1), bits(0x1p-30F)}});
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(sums[0] == bits(1));
  CHECK(mode == FE_UPWARD);
}

} // namespace
} // namespace octile::test
