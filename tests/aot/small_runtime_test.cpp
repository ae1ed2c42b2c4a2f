// liboctile_runtime, on the stand-ins for both drivers. The bundles come from the `octile` command.

#include <algorithm>
#include <bit>
#include <fstream>

#include "octile/c_api.h"
#include "tests/runtime/checks.h"
#include "tests/runtime/vendored.h"
#include "tests/tools/command.h"

namespace octile::test {
namespace {

using namespace testing;

constexpr const char* scale_file = OCTILE_TEST_DATA "/scale.mlir";

Tensor matrix(uintptr_t number, int64_t rows, int64_t width, DType type = bf16) {
  return {address(number << 32), type, {rows, width}};
}

struct Rig {
  /// Compiles a bundle and names it in OCTILE_BUNDLES.
  void use(const Words& words, const Words& more = {}) {
    const Finished finished = octile(words, [&] {
      Words all = more;
      all.insert(all.end(), {"-o", scratch.path("bundle")});
      return all;
    }());
    REQUIRE_MESSAGE(finished.status == 0, finished.err);
    bundles.emplace("OCTILE_BUNDLES", scratch.path("bundle").c_str());
  }

  void use_norm(int64_t width, const Words& more) {
    use({"compile", "rms_norm", "--arg", "x=bf16[?," + std::to_string(width) + "]"}, more);
  }

  Vendored cuda{"libcuda.so.1", {"90", "86", "103"}};
  Vendored hip{"libamdhip64.so", {"gfx942:sramecc+:xnack-"}};
  Scratch scratch;
  std::optional<Setting> bundles;
};

void norm(Device device, int64_t rows, int64_t width) {
  ops::rms_norm(device.stream(), {.x = matrix(1, rows, width), .y = matrix(2, rows, width)});
}

} // namespace

TEST_CASE_FIXTURE(Rig, "the process holds no compiler, and so no simulator") {
  std::ifstream maps("/proc/self/maps");
  const std::string mapped(std::istreambuf_iterator<char>(maps), {});
  CHECK(contains(mapped, "liboctile_runtime.so"));
  CHECK_FALSE(contains(mapped, "liboctile.so"));
  CHECK_REFUSED(DeviceError, "sim:sm_90a needs the simulator", Device::open("sim:sm_90a"));
  for (const DeviceInfo& device : list_devices()) CHECK_FALSE(device.name.starts_with("sim:"));
  CHECK_REFUSED(UsageError,
                "no bundle was added, and liboctile_runtime has no compiler. Make a bundle with this line, and name it "
                "in OCTILE_BUNDLES:\n  octile compile rms_norm --arg 'x=bf16[?,8]' --target gfx942 -o rms_norm-",
                norm(Device::open("hip"), 1, 8));
}

TEST_CASE_FIXTURE(Rig, "a bundle has the backward kernels that take a whole head, at each length") {
  const Device device = Device::open("cuda");
  use({"compile", "--quiet", "--manifest", scratch.write("model.json", R"({"targets": ["sm_90a"], "kernels": [
         {"op": "attention_backward", "args": {"q": "bf16[?,?,?,16]", "k": "bf16[?,?,?,16]"}},
         {"op": "attention_backward", "args": {"q": "bf16[?,?,?,24]", "k": "bf16[?,?,?,24]"},
          "set": {"schedule": "short"}}]})")});
  using enum AttentionSchedule;
  for (const auto [size, schedule] : {std::pair(16, automatic), {16, short_sequences}, {24, short_sequences}}) {
    for (const int64_t length : {90, 128, 256, 512, 1024}) {
      CAPTURE(length);
      uintptr_t number = 0;
      const auto tokens = [&] { return Tensor(address(++number << 36), bf16, {33, length, 4, size}); };
      CHECK_NOTHROW(ops::attention_backward(device.stream(),
                                            {.q = tokens(),
                                             .k = tokens(),
                                             .v = tokens(),
                                             .out = tokens(),
                                             .lse = Tensor(address(++number << 36), f32, {33, 4, length}),
                                             .dout = tokens(),
                                             .dq = tokens(),
                                             .dk = tokens(),
                                             .dv = tokens(),
                                             .workspace = Tensor(address(++number << 36), i8, {int64_t{1} << 30}),
                                             .schedule = schedule}));
    }
  }
}

TEST_CASE_FIXTURE(Rig, "attention runs from a manifest's bundle, with a launch for each stage") {
  use({"compile", "--quiet", "--manifest", scratch.write("model.json", R"({"targets": ["sm_90a"], "kernels": [
         {"op": "attention", "args": {"q": "bf16[?,?,?,16]", "k": "bf16[?,?,?,16]"}}]})")});
  const Device device = Device::open("cuda");
  for (const auto [queries, stages] : {std::pair<int64_t, size_t>(1, 2), {100, 1}, {1000, 1}}) {
    const auto tokens = [](uintptr_t number, int64_t count) {
      return Tensor(address(number << 32), bf16, {2, count, 4, 16});
    };
    const size_t before = cuda.state.launches.size();
    ops::attention(device.stream(), {.q = tokens(1, queries),
                                     .k = tokens(2, 700),
                                     .v = tokens(3, 700),
                                     .out = tokens(4, queries),
                                     .lse = Tensor(address(uintptr_t{5} << 32), f32, {2, 4, queries}),
                                     .workspace = Tensor(address(uintptr_t{6} << 32), i8, {1 << 20})});
    REQUIRE(cuda.state.launches.size() == before + stages);
    CHECK(cuda.state.launches.back().function == "octile_attention");
  }
}

TEST_CASE_FIXTURE(Rig, "a typed call loads its code once, and is then one driver launch") {
  use_norm(4096, {"--target", "sm_90a", "--target", "gfx942"});
  for (Vendored* vendor : {&cuda, &hip}) {
    const Device device = Device::open(vendor == &cuda ? "cuda" : "hip");
    StandIn& state = vendor->state;
    const uint64_t hits = cache_counters().bundle_hits;
    state.capturing = true;
    norm(device, 1000, 4096);
    const Calls warm = vendor->calls_of([&] { norm(device, 3000, 4096); });
    state.capturing = false;
    CHECK(cache_counters().bundle_hits == hits + 1);
    CHECK(state.modules == 1);
    CHECK(std::ranges::count_if(warm, [](const std::string& call) { return contains(call, "Launch"); }) == 1);
    REQUIRE(state.launches.size() == 2);
    const StandIn::Launch& launch = state.launches.back();
    CHECK(launch.function == "octile_rms_norm");
    CHECK(launch.grid[0] == 3000);
    CHECK(launch.dependent == (vendor == &cuda));
    for (const int64_t argument : {int64_t{1} << 32, int64_t{2} << 32})
      CHECK(std::ranges::count(launch.parameters, argument) == 1);

    for (const int64_t rows : {1, 32, 33, 256, 257}) norm(device, rows, 4096);
    CHECK(state.modules == (vendor == &cuda ? 3 : 2));
  }
  CHECK(cache_counters().compiles == 0);
}

TEST_CASE_FIXTURE(Rig, "a cubin is loaded as it is, and its PTX serves where the driver rejects it") {
  const std::optional<std::string> ptxas = find_ptxas();
  if (!ptxas) {
    MESSAGE("SKIPPED: there is no ptxas");
    return;
  }
  const Setting named("OCTILE_PTXAS", ptxas->c_str());
  use_norm(512, {"--target", "sm_90a"});
  const Device device = Device::open("cuda");
  CHECK(std::ranges::count(cuda.calls_of([&] { norm(device, 1, 512); }), "cuLinkCreate_v2") == 0);
  CHECK(cuda.state.image.starts_with("\177ELF"));
  cuda.state.rejects_elf = true;
  norm(device, 1000, 512);
  CHECK(contains(cuda.state.image, ".target sm_90a"));
  CHECK(cuda.state.launches.size() == 2);
}

TEST_CASE_FIXTURE(Rig, "a chip takes the latest code that it can run") {
  const Setting no_cubins("OCTILE_PTXAS", "none");
  use_norm(640, {"--target", "sm_80,sm_89,sm_100a,sm_120"});
  for (const auto& [device, code] : {std::pair("cuda:0", "sm_89"), {"cuda:1", "sm_80"}, {"cuda:2", "sm_89"}}) {
    norm(Device::open(device), 1, 640);
    CHECK(contains(cuda.state.image, std::string(".target ") + code));
  }
  CHECK_REFUSED(UsageError, "only for sm_100a, sm_120, sm_80, sm_89", norm(Device::open("hip"), 1, 640));
}

TEST_CASE_FIXTURE(Rig, "C adds a bundle, and launches a user's kernel from it") {
  REQUIRE(octile({"compile", scale_file, "--target", "gfx942", "-o", scratch.path("b")}).status == 0);
  octile_device* device = nullptr;
  octile_kernel* kernel = nullptr;
  REQUIRE(octile_device_open("hip", &device) == OCTILE_OK);
  REQUIRE(octile_kernel_open("scale", &kernel) == OCTILE_OK);
  const std::array<int64_t, 2> shape{5, 64};
  std::array<octile_tensor, 2> tensors{};
  for (uintptr_t i = 0; i < 2; ++i)
    REQUIRE(octile_tensor_dense(&tensors.at(i), "", address((i + 1) << 32), OCTILE_F32, 2, shape.data()) == OCTILE_OK);
  const octile_scalar factor{.is_integer = 0, .integer = 0, .real = 2};
  octile_arguments arguments{tensors.data(), 2, &factor, 1, nullptr, 0};
  CHECK(octile_kernel_prepare(device, kernel, &arguments) == OCTILE_USAGE_ERROR);
  CHECK(contains(octile_last_error(), "octile compile FILE.mlir --target gfx942"));

  CHECK(octile_add_bundle(scratch.path("none").c_str()) == OCTILE_USAGE_ERROR);
  CHECK(octile_add_bundle(nullptr) == OCTILE_USAGE_ERROR);
  CHECK(octile_add_bundle_memory("OCTBNDL\n", 8, "stub") == OCTILE_USAGE_ERROR);
  CHECK(contains(octile_last_error(), "the bundle 'stub' is cut short"));
  REQUIRE(octile_add_bundle(scratch.path("b").c_str()) == OCTILE_OK);
  CHECK(octile_kernel_prepare(device, kernel, &arguments) == OCTILE_OK);
  CHECK(hip.state.launches.empty());
  CHECK(octile_kernel_run(device, kernel, &arguments, address(7), 0) == OCTILE_OK);
  REQUIRE(hip.state.launches.size() == 1);
  CHECK(hip.state.launches[0].grid[0] == 5);
  CHECK(hip.state.launches[0].stream == address(7));
  CHECK(std::ranges::count(hip.state.launches[0].parameters, std::bit_cast<int32_t>(2.0F)) == 1);
  CHECK(octile_counter(OCTILE_COUNTER_BUNDLE_HITS) == cache_counters().bundle_hits);

  arguments.tensor_count = 33;
  CHECK(octile_kernel_run(device, kernel, &arguments, nullptr, 0) == OCTILE_USAGE_ERROR);
  CHECK(octile_kernel_run(device, nullptr, &arguments, nullptr, 0) == OCTILE_USAGE_ERROR);
}

} // namespace octile::test
