#pragma once

// What four warps do together: wgmma, and setmaxnreg. They meet at each, but that orders none of their accesses.
//
// A wgmma is computed at once, and is in flight until its warp waits for its group. The registers that pass to and
// from one carry a mark above their 32 bits, which phis and pins keep, and which `settle` takes off before any other
// use:
//
//     %p = fmul ...          stamp     marked with the count of fences so far, so a wgmma can tell if one came since
//     %d = wgmma %p, ...               marked with its group
//     %x = fadd %d, ...      settle    reported unless that group has been waited for

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "simulator/memory.h"
#include "simulator/warp.h"
#include "simulator/wgmma.h"

namespace octile::simulator {

/// Every operation throws Fault if it is misused.
class Warpgroups {
public:
  Warpgroups(const Program& program, Memory& memory, int block_threads)
      : program_(program), memory_(memory), block_threads_(block_threads) {}

  void start_cluster(std::span<Warp> warps);
  void end_cluster() const;

  void stamp(Warp& warp, const Op& op, LaneMask active);
  void settle(Warp& warp, const Op& op, LaneMask active);

  /// A fence, a commit or a wait, by a whole warp.
  void control(Warp& warp, const Op& op);

  /// The whole warp is waiting at a wgmma or a setmaxnreg. Moves its warpgroup on if it can go.
  void meet(Warp& warp, const Op& op);

  /// Why the warp, which waits at the op, never goes on.
  std::string describe_deadlock(Warp& warp, const Op& op);

private:
  struct InFlight {
    AsyncProxy::Ticket ticket;
    uint32_t group;
  };

  struct State {
    uint32_t fences = 0;
    uint32_t committed = 0; ///< Groups.
    uint32_t completed = 0;
    bool fenced_since_wait = false;
    bool read_since_fence = false; ///< Of some wgmma's result.
    int registers = 0;
    std::deque<InFlight> in_flight;
  };

  State& state_of(const Warp& warp) { return states_[&warp - warps_.data()]; }
  int rank_of(const Warp& warp) const { return warp.first_thread / block_threads_; }
  std::span<Warp> group_of(Warp& warp, const Op& op) const;
  static bool have_met(std::span<const Warp> group);

  void set_registers(std::span<Warp> group, const Op& op);
  void multiply(std::span<Warp> group, const Op& op);
  void check_registers(Warp& warp, const Op& op, const Wgmma& form);
  /// A value that every thread must give alike.
  static Word common(std::span<Warp> group, const Op& op, Reg reg, std::string_view name);
  Word descriptor(std::span<Warp> group, const Op& op, Reg reg) const;
  [[noreturn]] void report_pending(const Warp& warp, const Op& op, int lane, Word word);

  const Program& program_;
  Memory& memory_;
  int block_threads_;
  std::span<Warp> warps_;
  std::vector<State> states_;
  std::vector<int> spare_registers_; ///< By rank, for each thread of one warpgroup.
  std::vector<uint32_t> lines_;
  Factor a_;
  Factor b_;
  std::vector<float> sums_;
};

} // namespace octile::simulator
