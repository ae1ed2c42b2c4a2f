#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "simulator/program.h"
#include "simulator/races.h"

namespace octile::simulator {

/// What a thread did wrong. The interpreter catches it, and adds the line, the kernel and the block.
struct Fault {
  int thread;
  uint32_t site;
  std::string message;
};

/// The bytes of one tensor.
struct Region {
  std::string name;
  Word base = 0;  ///< Its first element, from which reports count.
  Word begin = 0; ///< Its span, from its lowest byte to one past its highest.
  Word end = 0;
  Word allocation_begin = 0; ///< All of memory, unless `base` is in one of the simulator's own allocations.
  Word allocation_end = address_mask;
  bool written = false;
};

/// What one launch can reach, and every check on its accesses.
class Memory {
public:
  Memory(const Program& program, const std::vector<Region>& tensors, int shared_bytes, int threads, int lanes);

  void start_block();
  void block_barrier();
  void warp_barrier(int first_thread, LaneMask members) { races_.warp_barrier(first_thread, members); }

  /// Where on the host the load, store or atomic `op` finds its `bytes` bytes. Throws Fault.
  std::byte* access(const Op& op, int thread, Word pointer, Word bytes);

  /// Throws Fault.
  void check_prefetch(const Op& op, int thread, Word pointer, Word bytes) const;

private:
  struct Reachable : Region {
    Word lowest = 0; ///< The part of its span that is allocated.
    Word limit = 0;
    bool can_race = false; ///< The kernel may write some of it, perhaps under another name.

    bool holds(Word address, Word bytes) const { return address >= lowest && address + bytes <= limit; }
  };

  const Reachable& checked_tensor(const Op& op, int thread, Word pointer, Word bytes) const;
  std::byte* access_global(const Op& op, int thread, Word pointer, Word bytes);
  std::byte* access_shared(const Op& op, int thread, Word offset, Word bytes);

  [[noreturn]] void report_race(const Op& op, int thread, const std::string& place, Conflict conflict) const;

  const Program& program_;
  std::vector<Reachable> tensors_;
  std::vector<std::byte> shared_;
  RaceDetector races_;

  // A piece is as large as the kernel's narrowest access to the space, so no access covers part of one.
  int global_piece_log2_;
  int shared_piece_log2_;
  SparseHistories global_histories_;
  std::vector<History> shared_histories_;
};

/// The size of a load, store or atomic.
inline Word bytes_of(const Op& op) {
  return static_cast<Word>((op.bits + 7) / 8) * (op.kind == OpKind::store ? op.inputs - 1 : op.results);
}

} // namespace octile::simulator
