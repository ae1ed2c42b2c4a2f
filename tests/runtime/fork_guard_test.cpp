#include "runtime/fork_guard.h"

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>

#include "tests/runtime/checks.h"

using namespace octile::testing;
using octile::runtime::ForkGuard;

TEST_CASE("a child never sees guarded work half done, and may do its own") {
  std::atomic<bool> half_done = false;
  std::latch started(1);
  std::latch forked(1);
  const std::jthread worker([&] {
    {
      const ForkGuard outer;
      half_done = true;
      started.count_down();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      const ForkGuard inner; // By now the fork is waiting, and this must not wait for it.
      half_done = false;
    }
    forked.wait(); // In the child, ThreadSanitizer would report a thread that has ended as leaked.
  });
  started.wait();
  CHECK(succeeds(spawn([&] {
    const ForkGuard guard;
    return !half_done && succeeds(spawn([] { return true; }));
  })));
  forked.count_down();
  const ForkGuard afterwards;
}
