#include "runtime/fork_guard.h"

#include <pthread.h>

#include <atomic>

namespace octile::runtime {
namespace {

// Each side raises its own count and then reads the other's, so at least one of them sees the other. A child can reset
// counts, where it could not unlock a read-write lock.
constinit std::atomic<int> guarded_threads{0};
constinit std::atomic<int> forking_threads{0};
constinit thread_local int depth = 0;

void lower(std::atomic<int>& count) {
  if (--count == 0) count.notify_all();
}

void await_zero(const std::atomic<int>& count) {
  for (int seen = count; seen != 0; seen = count) count.wait(seen);
}

// A thread that has a guard forks only from a signal handler, and must not wait for itself.
void before_fork() {
  ++forking_threads;
  if (depth == 0) await_zero(guarded_threads);
}

void in_parent() { lower(forking_threads); }

void in_child() {
  forking_threads = 0;
  guarded_threads = depth > 0 ? 1 : 0;
}

[[maybe_unused]] const int registered = pthread_atfork(before_fork, in_parent, in_child);

} // namespace

ForkGuard::ForkGuard() {
  if (depth++ > 0) return;
  for (++guarded_threads; forking_threads != 0; ++guarded_threads) {
    lower(guarded_threads);
    await_zero(forking_threads);
  }
}

ForkGuard::~ForkGuard() {
  if (--depth == 0) lower(guarded_threads);
}

} // namespace octile::runtime
