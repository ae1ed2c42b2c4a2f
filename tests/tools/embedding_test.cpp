// The whole library, compiler included, as a guest in another program's process.

#include <doctest/doctest.h>

#include "tests/devices.h"
#include "tests/ops/process.h"

namespace octile::test {
namespace {

constexpr const char* open_octile = "open=" OCTILE_LIBRARY;

constexpr const char* use_stand_in = "LD_LIBRARY_PATH=" OCTILE_STAND_IN;

/// Runs a program with an empty cache, so that each kernel is compiled. `words` may begin with settings of the
/// environment. Returns what it prints.
std::string run_cleanly(std::vector<std::string> words) {
  const Scratch cache;
  words.insert(words.begin(), {"env", "OCTILE_CACHE_DIR=" + cache.folder().string()});
  const Finished finished = run_process(words);
  CHECK(finished.status == 0);
  CHECK(finished.err == "");
  return finished.out;
}

std::string host(std::vector<std::string> steps) {
  steps.insert(steps.begin(), OCTILE_HOST_PROGRAM);
  return run_cleanly(steps);
}

void play(const std::string& scene) { CHECK(run_cleanly({OCTILE_LIFETIME_PROGRAM, scene}) == ""); }

TEST_CASE("a child compiles, though it was forked while another thread was inside LLVM or lld") {
  play("fork_while_compiling");
}

TEST_CASE("a fork does not wait for a kernel's body") { play("fork_while_a_body_waits"); }

TEST_CASE("a process exits silently while another thread compiles") { play("exit_while_compiling"); }

TEST_CASE("a global's destructor may compile and launch") { play("compile_in_a_destructor"); }

TEST_CASE("a kernel in a global outlives its context: the stand-in driver") {
  run_cleanly({use_stand_in, OCTILE_LIFETIME_PROGRAM, "destroy_the_context_first"});
}

TEST_CASE("a kernel in a global outlives its context: a GPU") {
  for_each_device_if([](Device device) { return device.name() == "cuda:0"; },
                     [](Device) { play("destroy_the_context_first"); });
}

TEST_CASE("the runtime library may be closed and opened again, after a launch from a bundle") {
  const Scratch scratch;
  run_cleanly({OCTILE_COMMAND, "compile", "fused_rms_fp8_group_quant", "--arg", "x=f32[?,128]", "--arg",
               "weight=f32[128]", "--target", "sm_90a", "--quiet", "-o", scratch.path("norm.octb")});
  const std::string open_runtime = "open=" OCTILE_RUNTIME_LIBRARY;
  run_cleanly({use_stand_in, "OCTILE_BUNDLES=" + scratch.path("norm.octb"), OCTILE_HOST_PROGRAM, open_runtime,
               "launch=128", "close", open_runtime, "launch=128", "close"});
}

TEST_CASE("a child compiles after its parent has") { host({open_octile, "run=128", "fork", "run=128", "run=256"}); }

TEST_CASE("the library may be closed and opened again") {
  host({open_octile, "run=128", "close", open_octile, "run=256", "close"});
}

TEST_CASE("another LLVM may be loaded before the library, or after it") {
  if (!std::filesystem::exists(OCTILE_SHARED_LLVM)) {
    MESSAGE("SKIPPED: there is no " OCTILE_SHARED_LLVM);
    return;
  }
  const std::string llvm = "llvm=" OCTILE_SHARED_LLVM;
  host({llvm, open_octile, "run=128", llvm});
  host({open_octile, "run=128", llvm, "run=256"});
}

#ifndef __SANITIZE_ADDRESS__
TEST_CASE("compiling and running the fused norm takes less than 300 MB") {
  const int mebibytes = std::stoi(host({open_octile, "run=7168", "peak"}));
  CHECK((int64_t{mebibytes} << 20) < 300'000'000);
}
#endif

} // namespace
} // namespace octile::test
