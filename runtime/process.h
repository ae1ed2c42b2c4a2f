#pragma once

// What the runtime must survive in the life of a process: threads, fork and exit.
//
// Shared state is kept in lists that only grow, which are whole at every instant and are read with no lock. Turn is
// the only lock, so it is all that a forked child has to forget.

#include <atomic>
#include <cstdint>
#include <utility>

namespace octile::runtime {

/// Lets one thread at a time do the slow work that (owner, job) names. Other jobs go on in parallel.
class Turn {
public:
  /// Waits for the turn. Throws UsageError if this thread already has it.
  explicit Turn(const void* owner, uint64_t job = 0);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
};

/// A list that any thread may search or append to. It has no destructor, so a global one outlives all its users.
template <class T> class GrowingList {
public:
  /// The oldest element that satisfies `matches`, or null.
  template <class Predicate> T* find(Predicate matches) const {
    for (Node* node = first_.load(std::memory_order_acquire); node; node = node->next.load(std::memory_order_acquire))
      if (matches(node->value)) return &node->value;
    return nullptr;
  }

  template <class... Args> T& append(Args&&... args) {
    auto* node = new Node(std::forward<Args>(args)...);
    std::atomic<Node*>* link = &first_;
    for (Node* taken = nullptr; !link->compare_exchange_strong(taken, node); taken = nullptr) link = &taken->next;
    return node->value;
  }

  /// No other thread may be using the list.
  void clear() {
    for (Node* node = first_.exchange(nullptr); node;) delete std::exchange(node, node->next.load());
  }

private:
  struct Node {
    template <class... Args> explicit Node(Args&&... args) : value(std::forward<Args>(args)...) {}
    std::atomic<Node*> next{nullptr};
    T value;
  };
  std::atomic<Node*> first_{nullptr};
};

/// Arms `exiting`. Call it when making something that a global's destructor might hand back to a driver.
void watch_for_exit();

/// Whether the process has begun to exit, after which a driver may be half torn down.
bool exiting();

} // namespace octile::runtime
