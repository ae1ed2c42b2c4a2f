// Library ops from many threads and contexts, with the real compiler.

#include <dlfcn.h>

#include <latch>
#include <mutex>
#include <set>
#include <thread>

#include "octile/dispatcher.h"
#include "octile/op_trace.h"
#include "runtime/backend.h"
#include "tests/devices.h"
#include "tests/ops/fused_run.h"

namespace octile::test {
namespace {

constexpr int threads = 16;

/// Runs `body(0)` to `body(15)`, each on a thread of its own, from the same instant.
template <class Body> void all_at_once(const Body& body) {
  std::latch start(threads);
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int index = 0; index < threads; ++index)
    running.emplace_back([&, index] {
      start.arrive_and_wait();
      CHECK_NOTHROW(body(index));
    });
}

/// A chip that is not there. It keeps the code that it is given.
class AbsentChip final : public runtime::Backend {
public:
  explicit AbsentChip(std::string_view target) : target_(Target::named(target)) {}

  std::string name() const override { return target_.name; }
  const Target& target() const override { return target_; }
  std::array<uint32_t, 3> max_grid(int /*threads*/) const override { return {65535, 65535, 65535}; }

  std::unique_ptr<runtime::Module> load(const Artifact& artifact) override {
    const std::scoped_lock lock(mutex_);
    loaded.insert(artifact.code);
    return std::make_unique<runtime::Module>();
  }

  void launch(const runtime::Module&, const Stream&, const runtime::LaunchRequest&) override {}
  void synchronize(const Stream&) override {}
  void* allocate(size_t) override { return nullptr; }
  void free(void*) noexcept override {}
  void copy_to_device(void*, const void*, size_t) override {}
  void copy_to_host(void*, const void*, size_t) override {}

  std::multiset<std::string> loaded;

private:
  Target target_;
  std::mutex mutex_;
};

template <class... Args> void call_cuda(const char* name, Args... args) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(driver, name));
  CHECK_MESSAGE((function != nullptr && function(args...) == 0), std::string(name));
}

void* current_context() {
  void* context = nullptr;
  call_cuda("cuCtxGetCurrent", &context);
  return context;
}

bool is_cuda(Device device) { return device.name().starts_with("cuda"); }

void launch_from_a_new_thread(
    const FusedRun& run, const std::function<void()>& before = [] {}, const std::function<void()>& after = [] {}) {
  run.upload();
  std::jthread([&] {
    before();
    CHECK_NOTHROW(ops::fused_rms_fp8_group_quant(run.device.stream(), run.arguments()));
    after();
  }).join();
}

} // namespace

// This comes first, so that the threads also race to set LLVM up.
TEST_CASE("sixteen cold threads compile each key once for NVIDIA and AMD, to the code of one thread") {
  static AbsentChip nvidia("sm_90a");
  static AbsentChip amd("gfx942");
  const std::array<ops::Signature, 4> signatures{{{"rms_norm", {"x=bf16[?,512]"}, {"format=fp8"}},
                                                  {"layer_norm", {"x=f16[?,384]"}},
                                                  {"silu_mul", {"x=bf16[?,1024]"}},
                                                  {"cast", {"x=f32[?,256]"}, {"to=e5m2"}}}};
  const uint64_t before = cache_counters().compiles;
  all_at_once([&](int index) {
    AbsentChip& chip = index % 2 == 0 ? nvidia : amd;
    ops::example_of(signatures[index / 4], chip.target()).request.prepare(Device(chip));
  });
  CHECK(cache_counters().compiles - before == 2 * signatures.size());

  for (const AbsentChip* chip : {&nvidia, &amd}) {
    std::multiset<std::string> alone;
    for (const ops::Signature& signature : signatures)
      alone.insert(ops::trace(signature, chip->target()).at(0).compile(chip->target()).code);
    CHECK((chip->loaded == alone));
  }
}

TEST_CASE("sixteen cold threads all get the right result") {
  for_each_main_device([](Device device) {
    std::vector<FusedRun> runs;
    runs.reserve(threads);
    for (uint64_t index = 0; index < threads; ++index)
      runs.emplace_back(device, Problem{.shape = {3, index % 2 == 0 ? 264 : 520}, .seed = index + 1}).upload();
    const uint64_t before = cache_counters().compiles + cache_counters().disk_hits;
    all_at_once([&](int index) { ops::fused_rms_fp8_group_quant(device.stream(), runs[index].arguments()); });
    CHECK(cache_counters().compiles + cache_counters().disk_hits - before == 2);
    for (const FusedRun& run : runs) run.verify();
  });
}

TEST_CASE("a kernel that one thread warmed launches from a new one") {
  for_each_main_device([](Device device) {
    const FusedRun run(device, {.shape = {3, 776}});
    const Outputs expected = run.run();
    const uint64_t before = cache_counters().compiles;
    launch_from_a_new_thread(run);
    CHECK(run.verify() == expected);
    CHECK(cache_counters().compiles == before);
  });
}

TEST_CASE("two CUDA contexts share a compile, and a launch leaves the caller's current") {
  for_each_device_if(is_cuda, [](Device primary) {
    int gpu = 0;
    call_cuda("cuDeviceGet", &gpu, std::stoi(primary.name().substr(primary.name().find(':') + 1)));
    void* context = nullptr;
    call_cuda("cuCtxCreate_v2", &context, 0U, gpu);
    {
      const Device own = Device::open(primary.name());
      REQUIRE(&own.backend() != &primary.backend());
      const uint64_t before = cache_counters().compiles;
      for (const Device device : {own, primary}) {
        const FusedRun run(device, {.shape = {3, 1032}});
        const Outputs expected = run.run();
        CHECK(current_context() == context);
        for (void* callers : {context, static_cast<void*>(nullptr)}) {
          launch_from_a_new_thread(
              run, [&] { call_cuda("cuCtxSetCurrent", callers); }, [&] { CHECK(current_context() == callers); });
          CHECK(run.verify() == expected);
        }
      }
      CHECK(cache_counters().compiles - before <= 1);
    }
    call_cuda("cuCtxDestroy_v2", context);
  });
}

} // namespace octile::test
