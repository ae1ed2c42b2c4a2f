#include "simulator/races.h"

#include <utility>

namespace octile::simulator {

RaceDetector::RaceDetector(int threads, int lanes) : lanes_(lanes), met_(static_cast<size_t>(threads) * lanes) {}

void RaceDetector::warp_barrier(int first_thread, LaneMask members) {
  ++clock_;
  for_each_lane(members, [&](int lane) {
    uint32_t* row = &met_[static_cast<size_t>(first_thread + lane) * lanes_];
    for_each_lane(members, [&](int other) { row[other] = clock_; });
  });
}

void SparseHistories::clear() {
  ++generation_;
  used_ = 0;
  last_number_ = garbage;
}

SparseHistories::Slot& SparseHistories::slot_for(Word number) {
  constexpr Word golden_ratio = 0x9E3779B97F4A7C15;
  for (size_t index = (number * golden_ratio) >> 32;; ++index) {
    Slot& slot = table_[index & (table_.size() - 1)];
    if (slot.generation != generation_ || slot.number == number) return slot;
  }
}

void SparseHistories::turn_to(Word number) {
  if (size_t{used_} * 2 >= table_.size()) {
    for (const Slot& slot : std::exchange(table_, std::vector<Slot>(table_.size() * 2)))
      if (slot.generation == generation_) slot_for(slot.number) = slot;
  }
  Slot& slot = slot_for(number);
  if (slot.generation != generation_) {
    if (used_ == pages_.size()) pages_.emplace_back();
    slot = {number, used_++, generation_};
  }
  last_number_ = number;
  last_page_ = slot.page;
}

} // namespace octile::simulator
