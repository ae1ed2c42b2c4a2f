#include "simulator/memory.h"

#include <algorithm>

#include <fmt/format.h>

namespace octile::simulator {
namespace {

int piece_log2(const Program& program, Space space) {
  Word sizes = 16;
  for (const Op& op : program.ops)
    if (op.space == space && (op.kind == OpKind::load || op.kind == OpKind::store || op.kind == OpKind::atomic))
      sizes |= bytes_of(op);
  return std::countr_zero(sizes);
}

AccessKind kind_of(const Op& op) {
  if (op.kind == OpKind::load) return AccessKind::read;
  return op.kind == OpKind::store ? AccessKind::write : AccessKind::atomic;
}

std::string_view noun(AccessKind kind) {
  if (kind == AccessKind::read) return "load";
  return kind == AccessKind::write ? "store" : "atomic";
}

std::string_view noun(const Op& op) { return op.kind == OpKind::prefetch ? "prefetch" : noun(kind_of(op)); }

int64_t offset_in(const Region& tensor, Word address) { return sign_extend(address - tensor.base, address_bits); }

std::string place_in(const Region& tensor, Word address) {
  return fmt::format("byte {} of {}", offset_in(tensor, address), tensor.name);
}

std::string place_in_shared(Word offset) {
  // Shared pointers have 32 bits on some targets, and a small negative offset should read as one on all.
  return fmt::format("byte {} of shared memory", sign_extend(offset, offset <= low_bits(32) ? 32 : address_bits));
}

[[noreturn]] void report(const Op& op, int thread, std::string_view fault, Word bytes, const std::string& place,
                         const std::string& rest) {
  throw Fault{thread, op.site, fmt::format("{} {} of {} bytes at {}, {}", fault, noun(op), bytes, place, rest)};
}

[[noreturn]] void report_misaligned(const Op& op, int thread, Word address, Word bytes, const std::string& place) {
  report(op, thread, "misaligned", bytes, place,
         fmt::format("whose address is {} past a multiple of {}; align the data, or use a narrower access",
                     address % op.alignment, op.alignment));
}

[[noreturn]] void report_outside(const Op& op, int thread, Word address, Word bytes, const Region& tensor) {
  const bool in_span = address >= tensor.begin && address + bytes <= tensor.end;
  report(op, thread, "out-of-range", bytes, place_in(tensor, address),
         in_span
             ? fmt::format("whose allocation spans only bytes [{}, {}); give the tensor a shape and strides that fit "
                           "its memory",
                           offset_in(tensor, tensor.allocation_begin), offset_in(tensor, tensor.allocation_end))
             : fmt::format("which spans bytes [{}, {}); check the index against the tensor's shape",
                           offset_in(tensor, tensor.begin), offset_in(tensor, tensor.end)));
}

} // namespace

Memory::Memory(const Program& program, const std::vector<Region>& tensors, int shared_bytes, int threads, int lanes)
    : program_(program), shared_(shared_bytes), races_(threads, lanes),
      global_piece_log2_(piece_log2(program, Space::global)), shared_piece_log2_(piece_log2(program, Space::shared)),
      shared_histories_(shared_.size() >> shared_piece_log2_) {
  for (const Region& tensor : tensors) {
    const bool can_race = std::ranges::any_of(tensors, [&](const Region& other) {
      return other.written && other.begin < tensor.end && tensor.begin < other.end;
    });
    tensors_.push_back({tensor, std::max(tensor.begin, tensor.allocation_begin),
                        std::min(tensor.end, tensor.allocation_end), can_race});
  }
}

void Memory::start_block() {
  races_.start_block();
  global_histories_.clear();
}

void Memory::block_barrier() {
  races_.block_barrier();
  global_histories_.clear();
}

std::byte* Memory::access(const Op& op, int thread, Word pointer, Word bytes) {
  return op.space == Space::shared ? access_shared(op, thread, pointer, bytes)
                                   : access_global(op, thread, pointer, bytes);
}

void Memory::check_prefetch(const Op& op, int thread, Word pointer, Word bytes) const {
  const Reachable& tensor = checked_tensor(op, thread, pointer, bytes);
  if (bytes % op.alignment != 0)
    report(op, thread, "misaligned", bytes, place_in(tensor, pointer & address_mask),
           fmt::format("whose size is not a multiple of {}; round the size down", op.alignment));
}

const Memory::Reachable& Memory::checked_tensor(const Op& op, int thread, Word pointer, Word bytes) const {
  const Word address = pointer & address_mask;
  const Word position = (pointer >> address_bits) - 1;
  const Reachable* tensor = nullptr;
  if (position < tensors_.size()) {
    tensor = &tensors_[position];
    if (!tensor->holds(address, bytes)) report_outside(op, thread, address, bytes, *tensor);
  } else {
    for (const Reachable& candidate : tensors_)
      if (candidate.holds(address, bytes) && (tensor == nullptr || candidate.written)) tensor = &candidate;
    if (tensor == nullptr)
      report(op, thread, "out-of-range", bytes, fmt::format("address {:#x}", address),
             "which is in none of the kernel's tensors; pass that memory as a tensor");
  }
  if ((address & (op.alignment - 1)) != 0) report_misaligned(op, thread, address, bytes, place_in(*tensor, address));
  return *tensor;
}

std::byte* Memory::access_global(const Op& op, int thread, Word pointer, Word bytes) {
  const Reachable& tensor = checked_tensor(op, thread, pointer, bytes);
  const Word address = pointer & address_mask;
  const AccessKind kind = kind_of(op);
  if (kind != AccessKind::read && !tensor.written)
    report(op, thread, "forbidden", bytes, place_in(tensor, address),
           "which the kernel declares as an input; declare it as an output or inout");

  if (tensor.can_race) {
    for (Word piece = address >> global_piece_log2_; piece < (address + bytes) >> global_piece_log2_; ++piece) {
      const Conflict conflict = races_.record(global_histories_.at(piece), kind, thread, op.site);
      if (conflict.earlier != nullptr) report_race(op, thread, place_in(tensor, piece << global_piece_log2_), conflict);
    }
  }
  return reinterpret_cast<std::byte*>(address);
}

std::byte* Memory::access_shared(const Op& op, int thread, Word offset, Word bytes) {
  if (offset > shared_.size() || bytes > shared_.size() - offset)
    report(op, thread, "out-of-range", bytes, place_in_shared(offset),
           fmt::format("which has {} bytes; check the index, or launch with more", shared_.size()));
  if ((offset & (op.alignment - 1)) != 0) report_misaligned(op, thread, offset, bytes, place_in_shared(offset));

  const AccessKind kind = kind_of(op);
  for (Word piece = offset >> shared_piece_log2_; piece < (offset + bytes) >> shared_piece_log2_; ++piece) {
    History& history = shared_histories_[piece];
    if (kind != AccessKind::write && !races_.written_in_this_block(history))
      report(op, thread, "uninitialised", bytes, place_in_shared(offset),
             fmt::format("where this block has not yet written byte {}; write it first, then pass a barrier",
                         piece << shared_piece_log2_));
    const Conflict conflict = races_.record(history, kind, thread, op.site);
    if (conflict.earlier != nullptr) report_race(op, thread, place_in_shared(piece << shared_piece_log2_), conflict);
  }
  return shared_.data() + offset;
}

void Memory::report_race(const Op& op, int thread, const std::string& place, Conflict conflict) const {
  const std::string& site = program_.sites[conflict.earlier->site];
  throw Fault{thread, op.site,
              fmt::format("race on {} between this {} and the {} by thread {}{}{}; put a barrier between them, or let "
                          "one thread do both",
                          place, noun(op), noun(conflict.kind), uint32_t{conflict.earlier->thread},
                          site.empty() ? "" : " at ", site)};
}

} // namespace octile::simulator
