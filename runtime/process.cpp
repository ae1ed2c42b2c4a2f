#include "runtime/process.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "octile/error.h"

// What the C library runs a thread-local's destructor with. Octile's own thread-locals go another way; see
// no_destructors.cpp.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __cxa_thread_atexit_impl(void (*destructor)(void*), void* object, void* address_in_library);

namespace octile::runtime {
namespace {

struct Turns {
  struct Held {
    const Turn* turn;
    const void* owner;
    uint64_t job;
    std::thread::id thread;
  };
  std::mutex mutex;
  std::condition_variable released;
  std::vector<Held> held;
  Turns* older = nullptr;
};

constinit std::atomic<Turns*> current_turns{nullptr};

/// A parent's may be in use by threads that the child lacks, so it cannot be freed. This keeps it from counting as a
/// leak.
constinit Turns* inherited_turns = nullptr;

void start_afresh() {
  Turns* parents = current_turns.exchange(nullptr);
  if (parents == nullptr) return;
  parents->older = inherited_turns;
  inherited_turns = parents;
}

Turns& turns() {
  Turns* existing = current_turns.load();
  if (existing) return *existing;
  // The threads that hold turns do not exist in a child, so it starts afresh. Registering this twice is harmless.
  pthread_atfork(nullptr, nullptr, start_afresh);
  auto* fresh = new Turns;
  if (current_turns.compare_exchange_strong(existing, fresh)) return *fresh;
  delete fresh;
  return *existing;
}

constinit std::atomic<bool> exit_began{false};

// The main thread may never allocate device memory itself.
[[maybe_unused]] const bool watching_from_load = (watch_for_exit(), true);

} // namespace

Turn::Turn(const void* owner, uint64_t job) {
  Turns& all = turns();
  std::unique_lock lock(all.mutex);
  all.released.wait(lock, [&] {
    const auto holder =
        std::ranges::find_if(all.held, [&](const Turns::Held& held) { return held.owner == owner && held.job == job; });
    if (holder == all.held.end()) return true;
    if (holder->thread == std::this_thread::get_id())
      throw UsageError("a kernel was launched while its own body was being traced; launch it from outside the body");
    return false;
  });
  all.held.push_back({this, owner, job, std::this_thread::get_id()});
}

Turn::~Turn() {
  Turns& all = turns();
  const std::lock_guard lock(all.mutex);
  std::erase_if(all.held, [&](const Turns::Held& held) { return held.turn == this; });
  all.released.notify_all();
}

// An atexit handler would run too late: after the destructor of every global made since it was registered. The main
// thread's thread-local objects are destroyed before any global is.
void watch_for_exit() {
  constinit thread_local bool watching = false;
  if (gettid() != getpid() || std::exchange(watching, true)) return;
  __cxa_thread_atexit_impl([](void*) { exit_began.store(true); }, nullptr, &exit_began);
}

bool exiting() { return exit_began.load(); }

} // namespace octile::runtime
