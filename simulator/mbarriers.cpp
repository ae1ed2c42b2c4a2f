#include "simulator/mbarriers.h"

#include <cstdlib>
#include <cstring>

#include <fmt/format.h>

namespace octile::simulator {
namespace {

/// The most arrivals that an mbarrier can count, and the most bytes either side of zero.
constexpr int64_t largest_count = (1 << 20) - 1;

} // namespace

void Mbarriers::init(const Op& op, int thread, Word pointer, Word count) {
  const Word place = memory_.locate(op, thread, pointer, mbarrier_bytes, mbarrier_bytes);
  if (count < 1 || count > largest_count)
    report(op, thread, place, "misused",
           fmt::format("which cannot expect {} arrivals; give a count from 1 to {}", count, largest_count));

  Mbarrier object;
  object.place = place;
  object.init = memory_.event(op, thread, AccessKind::mbarrier_init, ordering_.add_agent());
  object.expected_arrivals = object.pending_arrivals = static_cast<int64_t>(count);
  memory_.touch(object.init, place, mbarrier_bytes);

  ordering_.learn(thread, object.init.agent, ordering_.tick());
  objects_[place] = std::move(object);
}

void Mbarriers::invalidate(const Op& op, int thread, Word pointer) {
  const Word place = find(op, thread, pointer).place;
  memory_.touch(memory_.event(op, thread, AccessKind::mbarrier_inval, thread), place, mbarrier_bytes);
  objects_.erase(place);
}

Word Mbarriers::arrive(const Op& op, int thread, Word pointer, Word count, Word bytes) {
  Mbarrier& object = find(op, thread, pointer);
  const Word phase = object.phase;
  count_arrival(op, thread, object, count);
  add_bytes(op, thread, object, static_cast<int64_t>(bytes));
  ordering_.release(thread, object.arrivals);
  complete_if_due(object);
  return phase;
}

void Mbarriers::arrive_after_copies(const Op& op, int thread, Word pointer) {
  Mbarrier& object = find(op, thread, pointer);
  count_arrival(op, thread, object, 1);
  memory_.hand_over_copies(thread, object.init.agent);
  complete_if_due(object);
}

void Mbarriers::expect(const Op& op, int thread, Word pointer, Word bytes) {
  Mbarrier& object = find(op, thread, pointer);
  memory_.touch(memory_.event(op, thread, AccessKind::mbarrier_use, thread), object.place, mbarrier_bytes);
  add_bytes(op, thread, object, static_cast<int64_t>(bytes));
  complete_if_due(object);
}

void Mbarriers::store_async(const Op& op, int thread, Word address, Word value, Word pointer) {
  const Word bytes = op.bits / 8;
  const Word place = memory_.locate(op, thread, address, bytes, bytes);
  Mbarrier& object = find(op, thread, pointer);
  if (memory_.rank_at(place) != memory_.rank_at(object.place))
    report(op, thread, object.place, "misused",
           fmt::format("which cannot count a st.async to {}; map both addresses to one rank", memory_.name_of(place)));

  const Agent agent = object.init.agent;
  memory_.touch(memory_.event(op, thread, AccessKind::mbarrier_use, agent), object.place, mbarrier_bytes);
  std::memcpy(memory_.touch(memory_.event(op, thread, AccessKind::async_write, agent), place, bytes), &value, bytes);
  add_bytes(op, thread, object, -static_cast<int64_t>(bytes));
  complete_if_due(object);
}

bool Mbarriers::try_wait(const Op& op, int thread, Word pointer, Word parity) {
  Mbarrier& object = find(op, thread, pointer);
  if (parity > 1)
    report(op, thread, object.place, "misused",
           fmt::format("which has no phase of parity {}; pass the lowest bit of the phase", parity));
  if (object.phase % 2 == parity) return false;
  memory_.touch(memory_.event(op, thread, AccessKind::mbarrier_use, thread), object.place, mbarrier_bytes);
  object.previous_phase_seen = true;
  if (object.completed) ordering_.acquire(thread, object.completed);
  return true;
}

void Mbarriers::fence(int thread) {
  for (auto& [place, object] : objects_) object.fenced |= object.init.thread == thread;
}

void Mbarriers::publish(int first_thread, LaneMask lanes, Ordering::Signal& signal) const {
  for (const auto& [place, object] : objects_) {
    const int lane = object.init.thread - first_thread;
    if (object.fenced && lane >= 0 && lane < max_lanes && has_lane(lanes, lane))
      signal.cover(object.init.agent, object.init.time + 1);
  }
}

void Mbarriers::report_deadlock(const Op& op, int thread, Word pointer, std::string_view others) {
  const Mbarrier& object = find(op, thread, pointer);
  throw Fault{thread, op.site,
              fmt::format("deadlock: phase {} of the mbarrier at {} never completes, with {} of {} arrivals and {} "
                          "bytes pending; for a pipe between roles, match the pops to the pushes, and otherwise match "
                          "its count to the arrivals, and the bytes expected to those sent{}",
                          object.phase, memory_.name_of(object.place), object.pending_arrivals,
                          object.expected_arrivals, object.pending_bytes, others)};
}

Mbarriers::Mbarrier& Mbarriers::find(const Op& op, int thread, Word pointer) {
  constexpr std::string_view remedy = "initialise it, then pass a barrier with every thread that uses it (before a "
                                      "relaxed cluster arrive, add fence.mbarrier_init)";
  const Word place = memory_.locate(op, thread, pointer, mbarrier_bytes, mbarrier_bytes);
  const auto entry = objects_.find(place);
  if (entry == objects_.end())
    report(op, thread, place, "uninitialised", fmt::format("where no mbarrier.init is in effect; {}", remedy));
  if (const Event& init = entry->second.init; !ordering_.follows(thread, init.agent, init.time))
    report(op, thread, place, "unpublished",
           fmt::format("since nothing orders this use after {}; {}", memory_.name_of(init), remedy));
  return entry->second;
}

void Mbarriers::count_arrival(const Op& op, int thread, Mbarrier& object, Word count) {
  memory_.touch(memory_.event(op, thread, AccessKind::mbarrier_use, thread), object.place, mbarrier_bytes);
  const Word phase = object.phase;
  if (!object.previous_phase_seen)
    report(op, thread, object.place, "misused",
           fmt::format("which gets an arrival in phase {} before any wait has seen phase {} complete; wait for each "
                       "phase, and initialise it with the number of arrivals in one",
                       phase, phase - 1));
  if (count < 1 || static_cast<int64_t>(count) > object.pending_arrivals)
    report(op, thread, object.place, "misused",
           fmt::format("which gets an arrival of count {} with {} pending in phase {}; initialise it with the number "
                       "of arrivals in a phase",
                       count, object.pending_arrivals, phase));
  object.pending_arrivals -= static_cast<int64_t>(count);
}

void Mbarriers::add_bytes(const Op& op, int thread, Mbarrier& object, int64_t bytes) const {
  object.pending_bytes += bytes;
  if (std::abs(object.pending_bytes) > largest_count)
    report(op, thread, object.place, "misused",
           fmt::format("which cannot count {} pending bytes; keep a phase within {}", object.pending_bytes,
                       largest_count));
}

void Mbarriers::complete_if_due(Mbarrier& object) {
  if (object.pending_arrivals != 0 || object.pending_bytes != 0) return;
  object.arrivals.cover(object.init.agent, ordering_.tick());
  object.completed = object.arrivals.snapshot();
  object.pending_arrivals = object.expected_arrivals;
  object.previous_phase_seen = false;
  ++object.phase;
}

void Mbarriers::report(const Op& op, int thread, Word place, std::string_view fault, const std::string& rest) const {
  throw Fault{thread, op.site, fmt::format("{} mbarrier at {}, {}", fault, memory_.name_of(place), rest)};
}

} // namespace octile::simulator
