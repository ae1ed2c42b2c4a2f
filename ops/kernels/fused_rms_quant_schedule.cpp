// The schedules, by the number of rows and the 16-byte vectors in the widest. The limits come from bench/sweep.cpp on
// an H100, which has 132 processors.

#include <algorithm>
#include <bit>

#include "ops/kernels/fused_rms_quant.h"

namespace octile::ops::fused_rms_quant {
namespace {

constexpr int64_t narrow = 256;

int threads_for(int64_t vectors, int64_t each) {
  return static_cast<int>(std::min<int64_t>(ceil_div(vectors, each), 512));
}

/// Fewer rows than processors: only latency counts, and a long row is worth a cluster.
void for_few_rows(Schedule& s, int64_t vectors, const Target& target) {
  s.threads = threads_for(vectors, 1);
  if (vectors <= 384 || target.max_cluster == 1) return;
  s.threads = 128;
  s.cluster = vectors <= 1024 ? 4 : 8;
}

/// One block a processor, or two.
void for_one_wave(Schedule& s, int64_t vectors, bool crowded) {
  s.threads = threads_for(vectors, vectors <= 384 ? 1 : 2);
  if (vectors > 1024) s.cluster = 2;
  // Two such blocks would leave no room for the next kernel's, which could then not prefetch.
  if (crowded && vectors > 512 && vectors <= 1024) s.threads = 128;
}

void for_many_rows(Schedule& s, int64_t vectors) {
  s.second_apart = vectors > narrow;
  if (vectors <= narrow) {
    s.threads = 256;
    s.rows_per_block = s.threads / static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(vectors, 3))));
  } else if (vectors <= 512) {
    s.threads = 128;
    s.prefetch = false;
  } else {
    s.threads = threads_for(vectors, 2);
  }
}

} // namespace

Schedule choose_schedule(const Target& target, const Call& call) {
  const int64_t widest = std::max(call.constants[width], call.constants[width2]);
  if (widest > widest_resident_row) return {.threads = 512, .second_apart = true};

  const int64_t vectors = ceil_div(widest, 8);
  const int64_t blocks_per_row = call.constants[width2] > 0 && vectors > narrow ? 2 : 1;
  Schedule s{.occupancy = 1, .second_apart = true, .early_weights = true, .prefetch = true};
  const auto rows_up_to = [&](int64_t limit) {
    if (call.tensors[x].rank != 2) return false;
    const bool within = call.tensors[x].shape[0] <= limit;
    if (within)
      s.max_rows = limit;
    else
      s.min_rows = limit + 1;
    return within;
  };
  if (rows_up_to(32)) {
    for_few_rows(s, vectors, target);
  } else if (rows_up_to(128 / blocks_per_row)) {
    for_one_wave(s, vectors, false);
  } else if (vectors > narrow && rows_up_to(256 / blocks_per_row)) {
    for_one_wave(s, vectors, true);
  } else {
    for_many_rows(s, vectors);
  }
  return s;
}

} // namespace octile::ops::fused_rms_quant
