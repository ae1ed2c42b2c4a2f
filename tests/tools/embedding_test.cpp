// The whole library, compiler included, as a guest in another program's process.

#include <doctest/doctest.h>

#include "tests/ops/process.h"

namespace octile::test {
namespace {

constexpr const char* open_octile = "open=" OCTILE_LIBRARY;

/// Runs host_program.cpp with an empty cache, so that each width is compiled. Returns what it prints.
std::string host(std::vector<std::string> steps) {
  const Scratch cache;
  steps.insert(steps.begin(), {"env", "OCTILE_CACHE_DIR=" + cache.folder().string(), OCTILE_HOST_PROGRAM});
  const Finished finished = run_process(steps);
  CHECK(finished.status == 0);
  CHECK(finished.err == "");
  return finished.out;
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
