#include "simulator/access_log.h"

#include <utility>

namespace octile::simulator {

void AccessLog::start_cluster() {
  pages_.clear();
  last_key_ = garbage;
  links_.resize(1);
  vacant_ = 0;
}

AccessLog::Piece& AccessLog::at(Space space, Word number) {
  const Word key = (number / page_pieces * 2) + (space == Space::global ? 0 : 1);
  if (key != last_key_) {
    last_key_ = key;
    last_page_ = &pages_[key];
  }
  return (*last_page_)[number % page_pieces];
}

const Event* AccessLog::record(Piece& piece, const Event& event) {
  const bool reads = event.kind == AccessKind::read || event.kind == AccessKind::mbarrier_use;
  const bool atomic = event.kind == AccessKind::atomic;
  if (races(piece.write, event)) return &piece.write;
  if (const Event* read = reads ? nullptr : first_race(piece.reads, event)) return read;
  if (const Event* update = atomic ? nullptr : first_race(piece.atomics, event)) return update;

  if (reads || atomic) {
    uint32_t& list = reads ? piece.reads : piece.atomics;
    while (list != 0 && !races(links_[list].event, event)) pop(list);
    push(list, event);
  } else {
    while (piece.reads != 0) pop(piece.reads);
    while (piece.atomics != 0) pop(piece.atomics);
    piece.write = event;
  }
  return nullptr;
}

const Event* AccessLog::first_race(uint32_t list, const Event& event) const {
  for (; list != 0; list = links_[list].next)
    if (races(links_[list].event, event)) return &links_[list].event;
  return nullptr;
}

void AccessLog::push(uint32_t& list, const Event& event) {
  if (vacant_ == 0) {
    vacant_ = static_cast<uint32_t>(links_.size());
    links_.emplace_back();
  }
  const uint32_t link = std::exchange(vacant_, links_[vacant_].next);
  links_[link] = {event, list};
  list = link;
}

void AccessLog::pop(uint32_t& list) {
  const uint32_t link = std::exchange(list, links_[list].next);
  links_[link].next = std::exchange(vacant_, link);
}

} // namespace octile::simulator
