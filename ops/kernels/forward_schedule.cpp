// The forward schedules, by the number of rows and the vectors of 8 elements in the widest. The limits come from
// bench/sweep.cpp on an H100, which has 132 processors.

#include <algorithm>
#include <bit>

#include "ops/kernels/arguments.h"
#include "ops/kernels/forward.h"
#include "ops/kernels/source.h"

namespace octile::ops {
namespace {

constexpr int64_t narrow = 256;

int64_t power_of_two_from(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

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
    s.rows = s.threads / power_of_two_from(ceil_div(vectors, 3));
  } else if (vectors <= 512) {
    s.threads = 128;
    s.prefetch = 0;
  } else {
    s.threads = threads_for(vectors, 2);
  }
}

Schedule for_rows_of_a_block(const Target& target, const Tensor& x, int64_t width, bool two_inputs) {
  const int64_t vectors = ceil_div(width, 8);
  const int64_t blocks_per_row = two_inputs && vectors > narrow ? 2 : 1;
  Schedule s{.second_apart = true};
  const auto rows_up_to = [&](int64_t limit) { return x.rank == 2 && s.serves_up_to(x.shape[0], limit); };
  if (rows_up_to(32))
    for_few_rows(s, vectors, target);
  else if (rows_up_to(128 / blocks_per_row))
    for_one_wave(s, vectors, false);
  else if (vectors > narrow && rows_up_to(256 / blocks_per_row))
    for_one_wave(s, vectors, true);
  else
    for_many_rows(s, vectors);
  return s;
}

Schedule for_wide_rows(const Target& target, int64_t width) {
  if (width > widest_row_of_a_block * target.max_cluster) {
    const int64_t chunk = chunk_width(target, width);
    return {.threads = 512, .cluster = target.max_cluster, .columns = chunk, .second_apart = true};
  }
  const int cluster = static_cast<int>(std::min<int64_t>(ceil_div(width, 8192), target.max_cluster));
  return {.threads = threads_for(ceil_div(width, 8 * cluster), 4),
          .cluster = cluster,
          .second_apart = true,
          .early_weights = false};
}

/// A tile holds whole blocks, and whole groups on both axes. Its sides are long enough for a transposed store.
Schedule for_squares(const Target& target, const Description& d, int64_t width) {
  const int64_t group = d.granularity <= Granularity::block ? d.group_size : 1;
  if (!needs_whole_rows(d)) {
    const int64_t side = std::max<int64_t>(group, 128);
    return {.threads = side > 128 ? 512 : 256, .rows = side, .columns = side};
  }
  return {.threads = 512,
          .cluster = width > widest_row_of_a_block * target.max_cluster ? target.max_cluster : 1,
          .rows = group,
          .columns = std::max(group, 8192 / group)};
}

Schedule for_tiles(int64_t width) {
  constexpr int64_t elements = 2048;
  return {.threads = 128, .rows = std::max<int64_t>(elements / power_of_two_from(width), 1), .columns = elements};
}

} // namespace

Schedule choose_forward(const Target& target, const Call& call) {
  const Description d = Description::of(call.constants);
  const int64_t width = std::max({d.width, d.width2, int64_t{1}});
  if (d.stage == Stage::finish) return {.threads = 256, .rows = 128, .columns = 32};
  const bool turns = tensor_named(call, "q_t") && d.granularity != Granularity::row;
  if (turns || d.granularity == Granularity::block) return for_squares(target, d, width);
  if (!needs_whole_rows(d)) return for_tiles(width);
  if (width > widest_row_of_a_block) return for_wide_rows(target, width);

  Schedule s = for_rows_of_a_block(target, tensor_named(call, "x"), width, d.width2 > 0);
  if (d.stage == Stage::survey && s.cluster > 1) { // In a loop, a cluster's sums are slow.
    s.threads = 512;
    s.cluster = 1;
  }
  return s;
}

} // namespace octile::ops
