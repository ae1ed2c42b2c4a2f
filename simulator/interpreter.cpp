// Blocks run one after another, and a block's warps take turns from one block barrier to the next.
//
// A warp is a list of strands, each some lanes at one op. The strand at the earliest op runs, and strands that meet
// merge. That is only for speed: every lane computes what a lone thread would, a collective waits for its members, and
// the race detector grants no order to lanes that merely ran together.

#include "simulator/interpreter.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include <fmt/format.h>

#include "octile/error.h"

namespace octile::simulator {
namespace {

static_assert(std::endian::native == std::endian::little, "registers are copied to and from memory as they are");

/// SplitMix64. The standard library's shuffles differ between its implementations, and a seed should not.
class Random {
public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t below(uint64_t limit) {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return (bits ^ (bits >> 31)) % limit;
  }

  void shuffle(std::span<int> items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

private:
  uint64_t state_;
};

struct Strand {
  uint32_t at;
  LaneMask lanes;
  bool waiting; ///< At a collective, for other threads.
};

struct Warp {
  int first_thread = 0;
  LaneMask lanes = 0;   ///< Those that the block has.
  LaneMask unready = 0; ///< Those that have yet to wait for the kernel ahead.
  std::vector<Strand> strands;
  std::vector<Word> registers;

  /// Gives the strand that the lanes are now part of.
  Strand& park(Strand strand) {
    for (Strand& other : strands) {
      if (other.at != strand.at || other.waiting != strand.waiting) continue;
      other.lanes |= strand.lanes;
      return other;
    }
    return strands.emplace_back(strand);
  }

  int thread_of(LaneMask mask) const { return first_thread + std::countr_zero(mask); }
};

class Interpreter {
public:
  Interpreter(const Program& program, const Grid& grid)
      : program_(program), grid_(grid), lanes_(grid.lanes), random_(grid.seed),
        memory_(program, grid.tensors, grid.shared_bytes, grid.threads, grid.lanes) {
    for (int first = 0; first < grid.threads; first += lanes_) {
      order_.push_back(static_cast<int>(warps_.size()));
      Warp& warp = warps_.emplace_back();
      warp.first_thread = first;
      warp.lanes = low_bits(std::min(lanes_, grid.threads - first));
      warp.registers.resize(static_cast<size_t>(program.registers) * lanes_);
      for (const Preset& preset : program.presets) fill(warp, preset);
    }
    std::ranges::copy_if(program.presets, std::back_inserter(block_indices_),
                         [](const Preset& preset) { return preset.kind == Preset::Kind::block; });
  }

  void run() {
    // A stride with no factor in common with the count visits every block once, with no table.
    const auto [width, height, depth] = grid_.blocks;
    const uint64_t count = uint64_t{width} * height * depth;
    if (count == 0) return;
    uint64_t stride = 1 + random_.below(count);
    while (std::gcd(stride, count) != 1) ++stride;
    uint64_t index = random_.below(count);
    try {
      for (uint64_t done = 0; done < count; ++done, index = (index + stride) % count) {
        block_ = {index % width, (index / width) % height, index / width / height};
        run_block();
      }
    } catch (const Fault& fault) {
      const std::string& site = program_.sites[fault.site];
      throw DeviceError(fmt::format("{}{}{}: block ({}, {}, {}), thread {}: {}", site, site.empty() ? "" : ": ",
                                    grid_.kernel, block_[0], block_[1], block_[2], fault.thread, fault.message));
    }
  }

private:
  Word* row(Warp& warp, Reg reg) const { return warp.registers.data() + (static_cast<size_t>(reg) * lanes_); }

  void fill(Warp& warp, const Preset& preset) const {
    Word* words = row(warp, preset.reg);
    const auto all = [&](Word value) { std::fill_n(words, lanes_, value); };
    switch (preset.kind) {
    case Preset::Kind::constant:
      return all(preset.value);
    case Preset::Kind::parameter:
      return all(grid_.parameters[preset.value]);
    case Preset::Kind::thread:
      return std::iota(words, words + lanes_, warp.first_thread);
    case Preset::Kind::lane:
      return std::iota(words, words + lanes_, 0);
    case Preset::Kind::block:
      return all(block_[preset.value]);
    case Preset::Kind::block_size:
      return all(grid_.threads);
    case Preset::Kind::grid_size:
      return all(grid_.blocks[preset.value]);
    }
  }

  void run_block() {
    memory_.start_block();
    for (Warp& warp : warps_) {
      for (const Preset& preset : block_indices_) fill(warp, preset);
      warp.strands = {{0, warp.lanes, false}};
      warp.unready = grid_.waits_for_grid ? warp.lanes : 0;
    }
    do {
      random_.shuffle(order_);
      for (const int warp : order_) run_warp(warps_[warp]);
    } while (pass_block_barrier());
  }

  /// Called when no warp can go on. False if that is because every thread has ended.
  bool pass_block_barrier() {
    const auto waiter = std::ranges::find_if(warps_, [](const Warp& warp) { return !warp.strands.empty(); });
    if (waiter == warps_.end()) return false;

    for (Warp& warp : warps_)
      for (const Strand& strand : warp.strands)
        if (const Op& op = program_.ops[strand.at]; op.kind != OpKind::block_barrier)
          report_deadlock(warp, strand, warp, members_of(warp, op, strand.lanes) & ~strand.lanes);
    const Strand& first = waiter->strands.front();
    for (const Warp& warp : warps_) {
      const auto here = std::ranges::find(warp.strands, first.at, &Strand::at);
      const LaneMask absent = warp.lanes & ~(here == warp.strands.end() ? 0 : here->lanes);
      if (absent != 0) report_deadlock(*waiter, first, warp, absent);
    }

    memory_.block_barrier();
    for (Warp& warp : warps_) warp.strands[0] = {warp.strands[0].at + 1, warp.lanes, false};
    return true;
  }

  [[noreturn]] void report_deadlock(const Warp& warp, const Strand& strand, const Warp& other, LaneMask absent) const {
    const auto noun = [](const Op& op) {
      if (op.kind == OpKind::exchange) return "shuffle";
      return op.kind == OpKind::warp_barrier ? "warp barrier" : "barrier";
    };
    std::string fate = "has ended";
    for (const Strand& elsewhere : other.strands) {
      if (!has_lane(elsewhere.lanes, std::countr_zero(absent))) continue;
      const Op& op = program_.ops[elsewhere.at];
      const std::string& site = program_.sites[op.site];
      fate = fmt::format("waits at a different {}{}{}", noun(op), site.empty() ? "" : " at ", site);
    }
    const Op& op = program_.ops[strand.at];
    throw Fault{
        warp.thread_of(strand.lanes), op.site,
        fmt::format("deadlock: this {0} waits for thread {1}, which {2}; move the {0} out of any branch or loop "
                    "that differs between threads",
                    noun(op), other.thread_of(absent), fate)};
  }

  /// Runs until each lane has ended, or waits for something that the warp cannot provide.
  void run_warp(Warp& warp) {
    // A collective that takes whoever is present goes last, to give the rest of the warp every chance to arrive.
    const auto urgency = [&](const Strand& strand) {
      const bool stuck = strand.waiting && program_.ops[strand.at].members != Members::present;
      return std::tuple(stuck, strand.waiting, strand.at);
    };
    while (!warp.strands.empty()) {
      const auto next = std::ranges::min_element(warp.strands, {}, urgency);
      if (std::get<0>(urgency(*next))) return;
      Strand strand = *next;
      warp.strands.erase(next);
      if (strand.waiting) run_collective(warp, program_.ops[strand.at++], strand.lanes);
      run_strand(warp, strand.at, strand.lanes);
    }
  }

  void run_strand(Warp& warp, uint32_t at, LaneMask active) {
    while (true) {
      const Op& op = program_.ops[at++];
      const Reg* operands = program_.operands.data() + op.operands;
      switch (op.kind) {
      case OpKind::compute:
        compute(warp, op, operands, active);
        break;
      case OpKind::load:
      case OpKind::store:
        load_or_store(warp, op, active);
        break;
      case OpKind::atomic:
        atomic(warp, op, operands, active);
        break;
      case OpKind::prefetch:
        for_each_lane(active, [&](int lane) {
          memory_.check_prefetch(op, warp.first_thread + lane, row(warp, operands[0])[lane],
                                 row(warp, operands[1])[lane]);
        });
        break;
      case OpKind::exchange:
      case OpKind::warp_barrier:
        active = gather(warp, at - 1, active);
        if (active == 0) return;
        run_collective(warp, op, active);
        break;
      case OpKind::block_barrier:
        warp.park({at - 1, active, true});
        return;
      case OpKind::wait_for_grid:
        warp.unready &= ~active;
        break;
      case OpKind::jump:
        at = op.target;
        if (warp.strands.empty()) break;
        warp.park({at, active, false});
        return;
      case OpKind::branch:
        if (const LaneMask taken = true_lanes(row(warp, operands[0])) & active; taken != 0) {
          warp.park({op.target, taken, false});
          active &= ~taken;
          if (active == 0) return;
        }
        break;
      case OpKind::exit:
        return;
      case OpKind::trap:
        throw Fault{warp.thread_of(active), op.site,
                    "reached a trap, or code that the optimiser took to be unreachable; look for a division by zero or "
                    "another undefined operation before it"};
      }
    }
  }

  LaneMask true_lanes(const Word* conditions) const {
    LaneMask mask = 0;
    for (int lane = 0; lane < lanes_; ++lane) mask |= (conditions[lane] & 1) << lane;
    return mask;
  }

  void compute(Warp& warp, const Op& op, const Reg* operands, LaneMask active) const {
    Word* result = row(warp, operands[0]);
    Word spare[max_lanes];
    const bool whole = active == warp.lanes;
    op.lane_function(whole ? result : spare, row(warp, operands[1]), row(warp, operands[2]), row(warp, operands[3]),
                     op.bits, op.result_bits, 64 - std::countl_zero(active));
    if (!whole) for_each_lane(active, [&](int lane) { result[lane] = spare[lane]; });
  }

  void check_ready(const Warp& warp, const Op& op, LaneMask active) const {
    if (op.space == Space::global && (active & warp.unready) != 0)
      throw Fault{warp.thread_of(active & warp.unready), op.site,
                  "global memory is touched before griddepcontrol.wait, while the kernel ahead may still be using it; "
                  "wait before the first access"};
  }

  void load_or_store(Warp& warp, const Op& op, LaneMask active) {
    check_ready(warp, op, active);
    switch (op.bits) {
    case 8:
      return transfer(warp, op, active, std::integral_constant<size_t, 1>());
    case 16:
      return transfer(warp, op, active, std::integral_constant<size_t, 2>());
    case 32:
      return transfer(warp, op, active, std::integral_constant<size_t, 4>());
    default:
      return transfer(warp, op, active, size_t{(op.bits + 7U) / 8});
    }
  }

  /// `size`, of an element, is a compile-time constant where it is common, so that each copy is one move.
  template <class Size> void transfer(Warp& warp, const Op& op, LaneMask active, Size size) {
    const std::span<const Reg> inputs = program_.inputs_of(op);
    const Word* pointers = row(warp, inputs[0]);
    const Word bytes = bytes_of(op);
    std::byte* places[max_lanes];
    for_each_lane(
        active, [&](int lane) { places[lane] = memory_.access(op, warp.first_thread + lane, pointers[lane], bytes); });

    const Word mask = low_bits(op.bits);
    size_t offset = 0;
    for (const Reg reg : op.kind == OpKind::load ? program_.results_of(op) : inputs.subspan(1)) {
      Word* words = row(warp, reg);
      if (op.kind == OpKind::store) {
        for_each_lane(active, [&](int lane) { std::memcpy(places[lane] + offset, &words[lane], size); });
      } else {
        for_each_lane(active, [&](int lane) {
          Word word = 0;
          std::memcpy(&word, places[lane] + offset, size);
          words[lane] = word & mask;
        });
      }
      offset += size;
    }
  }

  void atomic(Warp& warp, const Op& op, const Reg* operands, LaneMask active) {
    check_ready(warp, op, active);
    std::array<int, max_lanes> storage{};
    size_t count = 0;
    for_each_lane(active, [&](int lane) { storage[count++] = lane; });
    const std::span lanes(storage.data(), count);
    random_.shuffle(lanes);

    const Word bytes = bytes_of(op);
    for (const int lane : lanes) {
      std::byte* place = memory_.access(op, warp.first_thread + lane, row(warp, operands[1])[lane], bytes);
      Word old = 0;
      Word updated = 0;
      std::memcpy(&old, place, bytes);
      op.lane_function(&updated, &old, &row(warp, operands[2])[lane], &old, op.bits, op.bits, 1);
      std::memcpy(place, &updated, bytes);
      row(warp, operands[0])[lane] = old;
    }
  }

  /// The lanes that must be at `op` for the `present` ones to pass it.
  LaneMask members_of(Warp& warp, const Op& op, LaneMask present) const {
    if (op.members != Members::first_input) return warp.lanes;
    const Word* masks = row(warp, program_.inputs_of(op)[0]);
    LaneMask members = 0;
    for_each_lane(present, [&](int lane) {
      if (!has_lane(masks[lane], lane))
        throw Fault{warp.first_thread + lane, op.site,
                    fmt::format("lane {} is not in its own member mask {:#010x}; name every lane that takes part", lane,
                                masks[lane])};
      members |= masks[lane];
    });
    return members & warp.lanes;
  }

  /// Brings lanes to the collective `at`. Gives all that are there if they can now pass, and none if they must wait.
  LaneMask gather(Warp& warp, uint32_t at, LaneMask arriving) const {
    Strand& there = warp.park({at, arriving, true});
    const LaneMask present = there.lanes;
    if ((members_of(warp, program_.ops[at], present) & ~present) != 0) return 0;
    there = warp.strands.back();
    warp.strands.pop_back();
    return present;
  }

  void run_collective(Warp& warp, const Op& op, LaneMask active) {
    if (op.kind == OpKind::warp_barrier) {
      // Lanes with different masks pass different barriers, even at one op.
      for (LaneMask left = active; left != 0;) {
        LaneMask team = left;
        if (op.members == Members::first_input) team &= row(warp, program_.inputs_of(op)[0])[std::countr_zero(left)];
        memory_.warp_barrier(warp.first_thread, team);
        left &= ~team;
      }
      return;
    }
    rows_.clear();
    for (const Reg reg : std::span(program_.operands).subspan(op.operands, op.results + op.inputs))
      rows_.push_back(row(warp, reg));
    op.warp_function({{rows_.data(), op.results}, {rows_.data() + op.results, op.inputs}, active, lanes_});
  }

  const Program& program_;
  const Grid& grid_;
  int lanes_;
  Random random_;
  Memory memory_;
  std::array<uint64_t, 3> block_{};
  std::vector<Preset> block_indices_;
  std::vector<Warp> warps_;
  std::vector<int> order_;
  std::vector<Word*> rows_;
};

} // namespace

void interpret(const Program& program, const Grid& grid) { Interpreter(program, grid).run(); }

} // namespace octile::simulator
