#include "simulator/warpgroups.h"

#include <algorithm>

#include <fmt/format.h>

#include "simulator/lanewise.h"

namespace octile::simulator {
namespace {

constexpr int warp_lanes = 32;
constexpr int group_warps = 4;
constexpr int group_threads = group_warps * warp_lanes;

/// The upper half of a register. All zeros is a value that no instruction wrote: a constant.
struct Mark {
  uint32_t count : 26;  ///< A result's group, or else one more than the fences before the register was written.
  uint32_t columns : 6; ///< An eighth of a result's N, or else 0.
};

Mark mark_of(Word word) { return std::bit_cast<Mark>(static_cast<uint32_t>(word >> 32)); }
Word word_of(Mark mark) { return Word{std::bit_cast<uint32_t>(mark)} << 32; }

/// Visits the first active lane, and the others unless all have one mark.
template <class F> void for_each_mark(const Word* words, LaneMask active, F visit) {
  const int first = std::countr_zero(active);
  Word differences = 0;
  for (int lane = 0; lane < warp_lanes; ++lane) differences |= words[lane] ^ words[first];
  for_each_lane(differences >> 32 == 0 ? LaneMask{1} << first : active,
                [&](int lane) { visit(lane, mark_of(words[lane])); });
}

/// Gives the active lanes the low half of `from`, and `mark`.
void remark(Word* __restrict to, const Word* from, Word mark, LaneMask active) {
  const auto move = [&](int lane) { to[lane] = (from[lane] & low_bits(32)) | mark; };
  if (active != low_bits(warp_lanes)) return for_each_lane(active, move);
  for (int lane = 0; lane < warp_lanes; ++lane) move(lane);
}

} // namespace

void Warpgroups::start_cluster(std::span<Warp> warps) {
  if (!program_.has_warpgroups) return;
  warps_ = warps;
  states_.assign(warps.size(), {.registers = program_.thread_registers});
  spare_registers_.assign(program_.cluster, 0);
}

void Warpgroups::end_cluster() const {
  for (size_t i = 0; i < states_.size(); ++i) {
    if (states_[i].in_flight.empty()) continue;
    throw Fault{warps_[i].first_thread, memory_.proxy().record(states_[i].in_flight.front().ticket).site,
                "late wgmma, which may still be reading shared memory when its block exits; commit it, and wait for "
                "its group"};
  }
}

void Warpgroups::stamp(Warp& warp, const Op& op, LaneMask active) {
  remark(warp.row(program_.results_of(op)[0]), warp.row(program_.inputs_of(op)[0]),
         word_of(Mark{state_of(warp).fences + 1, 0}), active);
}

void Warpgroups::settle(Warp& warp, const Op& op, LaneMask active) {
  State& state = state_of(warp);
  const Word* words = warp.row(program_.inputs_of(op)[0]);
  for_each_mark(words, active, [&](int lane, Mark mark) {
    if (mark.columns == 0) return;
    if (mark.count >= state.completed) report_pending(warp, op, lane, words[lane]);
    state.read_since_fence = true;
  });
  remark(warp.row(program_.results_of(op)[0]), words, 0, active);
}

void Warpgroups::control(Warp& warp, const Op& op) {
  State& state = state_of(warp);
  if (op.kind == OpKind::wgmma_fence) {
    ++state.fences;
    state.fenced_since_wait = true;
    state.read_since_fence = false;
  } else if (op.kind == OpKind::wgmma_commit) {
    ++state.committed;
  } else if (const Word groups = warp.row(program_.inputs_of(op)[0])[0]; groups < state.committed - state.completed) {
    state.completed = state.committed - static_cast<uint32_t>(groups);
    state.fenced_since_wait = false;
    for (; !state.in_flight.empty() && state.in_flight.front().group < state.completed; state.in_flight.pop_front())
      memory_.proxy().finish(state.in_flight.front().ticket);
  }
}

void Warpgroups::meet(Warp& warp, const Op& op) {
  const std::span<Warp> group = group_of(warp, op);
  if (!have_met(group)) return;
  if (op.kind == OpKind::wgmma) return multiply(group, op);
  set_registers(group, op);
  if (op.kind == OpKind::take_registers) return;

  for (Warp& other : warps_) {
    if (other.ended() || rank_of(other) != rank_of(warp)) continue;
    if (const Op& theirs = program_.ops[other.strands[0].at]; theirs.kind == OpKind::take_registers)
      meet(other, theirs);
  }
}

std::string Warpgroups::describe_deadlock(Warp& warp, const Op& op) {
  if (!have_met(group_of(warp, op)))
    return fmt::format("this {} waits for the rest of its warpgroup; have all four warps reach it",
                       op.kind == OpKind::wgmma ? "wgmma" : "setmaxnreg");
  return fmt::format("this setmaxnreg asks for {} registers a thread, where its warpgroup has {} and the block can "
                     "spare {} more; have another warpgroup give up enough, or raise nvvm.maxnreg",
                     warp.row(program_.inputs_of(op)[0])[0], state_of(warp).registers, spare_registers_[rank_of(warp)]);
}

std::span<Warp> Warpgroups::group_of(Warp& warp, const Op& op) const {
  const int thread = warp.first_thread % block_threads_;
  if ((thread / group_threads + 1) * group_threads > block_threads_)
    throw Fault{warp.first_thread, op.site,
                fmt::format("misused warpgroup instruction in a warpgroup that has {} of its 128 threads; launch a "
                            "multiple of 128",
                            block_threads_ % group_threads)};
  return {&warp - (thread % group_threads / warp_lanes), group_warps};
}

bool Warpgroups::have_met(std::span<const Warp> group) {
  return std::ranges::all_of(
      group, [&](const Warp& warp) { return warp.waits_whole() && warp.strands[0].at == group[0].strands[0].at; });
}

void Warpgroups::set_registers(std::span<Warp> group, const Op& op) {
  const auto wanted = static_cast<int>(group[0].row(program_.inputs_of(op)[0])[0]);
  const int held = state_of(group[0]).registers;
  const bool takes = op.kind == OpKind::take_registers;
  if (takes ? wanted < held : wanted > held)
    throw Fault{group[0].first_thread, op.site,
                fmt::format("misused setmaxnreg.{} to {} registers, where the warpgroup has {}; use setmaxnreg.{}",
                            takes ? "inc" : "dec", wanted, held, takes ? "dec" : "inc")};
  int& spare = spare_registers_[rank_of(group[0])];
  if (wanted - held > spare) return;
  spare -= wanted - held;
  for (Warp& warp : group) {
    state_of(warp).registers = wanted;
    warp.move_on();
  }
}

void Warpgroups::multiply(std::span<Warp> group, const Op& op) {
  const Wgmma& form = program_.wgmmas[op.target];
  const std::span<const Reg> results = program_.results_of(op);
  const std::span<const Reg> all = program_.inputs_of(op);
  const std::span<const Reg> inputs = all.first(all.size() - size_t{form.has_predicate});
  const bool adds = form.has_predicate ? common(group, op, all.back(), "predicate") != 0 : form.accumulates;
  const std::span<const Reg> a_inputs = inputs.subspan(form.accumulates ? results.size() : 0);
  const Word a_descriptor = form.a_in_registers ? 0 : descriptor(group, op, a_inputs[0]);

  lines_.clear();
  list_lines(descriptor(group, op, inputs.back()), form.b_transposed, 0, form.columns, lines_);
  const size_t b_lines = lines_.size();

  for (int quarter = 0; quarter < group_warps; ++quarter) {
    Warp& warp = group[quarter];
    State& state = state_of(warp);
    check_registers(warp, op, form);

    lines_.resize(b_lines);
    if (!form.a_in_registers) list_lines(a_descriptor, form.a_transposed, quarter * warp_rows, warp_rows, lines_);
    const std::byte* shared =
        memory_.read_lines(memory_.event(op, warp.first_thread, AccessKind::read, warp.first_thread), lines_);
    state.in_flight.push_back({memory_.proxy().last_ticket(), state.committed});

    if (quarter == 0) read_factor(form.b_type, shared, Lines(lines_).first(b_lines), form.b_transposed, b_);
    if (form.a_in_registers) {
      read_factor(form.a_type,
                  {warp.row(a_inputs[0]), warp.row(a_inputs[1]), warp.row(a_inputs[2]), warp.row(a_inputs[3])}, a_);
    } else {
      read_factor(form.a_type, shared, Lines(lines_).subspan(b_lines), form.a_transposed, a_);
    }

    sums_.assign(static_cast<size_t>(warp_rows) * form.columns, 0);
    for (size_t i = 0; adds && i < results.size(); ++i) {
      const Word* words = warp.row(inputs[i]);
      for (int lane = 0; lane < warp_lanes; ++lane) sums_[sum_index(lane, i, form.columns)] = as_float(words[lane]);
    }
    multiply_add(a_, b_, sums_);
    const Word mark = word_of(Mark{state.committed, form.columns / 8U});
    for (size_t i = 0; i < results.size(); ++i) {
      Word* words = warp.row(results[i]);
      for (int lane = 0; lane < warp_lanes; ++lane)
        words[lane] = bits_of(sums_[sum_index(lane, i, form.columns)]) | mark;
    }
    warp.move_on();
  }
}

void Warpgroups::check_registers(Warp& warp, const Op& op, const Wgmma& form) {
  const State& state = state_of(warp);
  const auto unfenced = [&](std::string_view why) {
    throw Fault{warp.first_thread, op.site, fmt::format("unfenced wgmma, {}; put a wgmma.fence just before it", why)};
  };
  if (state.fences == 0) unfenced("which is its warp's first");
  if (!form.accumulates && !state.fenced_since_wait) unfenced("which takes new registers after a wait");

  const size_t accumulators = form.accumulates ? op.results : 0;
  const std::span<const Reg> inputs = program_.inputs_of(op);
  for (size_t i = 0; i < accumulators + (form.a_in_registers ? 4 : 0); ++i) {
    const Word* words = warp.row(inputs[i]);
    for_each_mark(words, warp.lanes, [&](int lane, Mark mark) {
      if (mark.columns == 0) {
        if (mark.count > state.fences)
          unfenced(i < accumulators ? "whose accumulator was written since the last fence"
                                    : "whose A was written since the last fence");
      } else if (mark.count >= state.completed) {
        if (i >= accumulators || mark.columns * 8 != form.columns) report_pending(warp, op, lane, words[lane]);
      } else if (!state.fenced_since_wait && state.read_since_fence) {
        unfenced("whose accumulator may have been read since the last fence");
      }
    });
  }
}

Word Warpgroups::common(std::span<Warp> group, const Op& op, Reg reg, std::string_view name) {
  const Word first = group[0].row(reg)[0];
  for (Warp& warp : group) {
    const Word* words = warp.row(reg);
    for (int lane = 0; lane < warp_lanes; ++lane) {
      if (words[lane] == first) continue;
      throw Fault{warp.first_thread + lane, op.site,
                  fmt::format("misused wgmma, whose {} is {:#x} here and {:#x} in the warpgroup's first "
                              "thread; give every thread the same",
                              name, words[lane], first)};
    }
  }
  return first;
}

Word Warpgroups::descriptor(std::span<Warp> group, const Op& op, Reg reg) const {
  const Word first = common(group, op, reg, "descriptor");
  if (base_offset_in(first) != 0)
    throw Fault{group[0].first_thread, op.site,
                fmt::format("the simulator has no model of the base offset in the descriptor {:#x}", first)};
  return first;
}

void Warpgroups::report_pending(const Warp& warp, const Op& op, int lane, Word word) {
  const State& state = state_of(warp);
  const uint32_t group = mark_of(word).count;
  const auto last = std::ranges::find(state.in_flight.rbegin(), state.in_flight.rend(), group, &InFlight::group);
  throw Fault{warp.first_thread + lane, op.site,
              fmt::format("race on an accumulator between this read and {}, which is still in flight; {} first",
                          memory_.name_of(memory_.proxy().record(last->ticket)),
                          group == state.committed ? "commit it and wait for its group" : "wait for its group")};
}

} // namespace octile::simulator
