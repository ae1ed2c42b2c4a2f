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
constexpr int64_t warp = 32;

int64_t power_of_two_from(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

/// The threads for a row, if each holds this many vectors: a power of two within a warp, or else whole warps.
int threads_for(int64_t vectors, int64_t each) {
  const int64_t threads = std::min<int64_t>(ceil_div(vectors, each), 512);
  return static_cast<int>(threads < warp ? power_of_two_from(threads) : ceil_div(threads, warp) * warp);
}

/// Gives a block as many rows as keep it within `threads`.
void share_block(Schedule& s, int threads_of_a_row, int threads) {
  s.rows = static_cast<int64_t>(std::bit_floor(static_cast<unsigned>(std::max(threads / threads_of_a_row, 1))));
  s.threads = static_cast<int>(s.rows) * threads_of_a_row;
}

/// Up to a block or two for each processor, only latency counts.
void for_one_wave(Schedule& s, const Target& target, int64_t width) {
  const int64_t vectors = ceil_div(width, 8);
  const int threads = threads_for(vectors, vectors <= narrow ? 1 : 2);
  share_block(s, threads, threads < warp ? 128 : threads);
  if (vectors <= narrow) s.release_up_to = width % 8 == 0 ? 256 : 16;
  if (vectors > 1024 && target.max_cluster > 1) s.cluster = 2;
}

/// With fewer rows still, a long one is worth a cluster. A second input has its own blocks, and so takes half of them.
void for_few_long_rows(Schedule& s, const Description& d, int64_t vectors) {
  if (vectors > 1024) {
    s.cluster = 8;
    return;
  }
  s.cluster = d.width2 > 0 ? 2 : 4;
  s.threads = threads_for(vectors, s.cluster);
  s.release_up_to = (d.width + d.width2) * s.cluster <= 16384 ? 32 : 8;
}

/// Enough bytes must be on their way while other rows wait for their sums. So the fewer bytes an element brings, and
/// the more work it takes, the more elements a thread holds, and the fewer registers it spends on weights.
void for_many_rows(Schedule& s, const Target& target, const Call& call, int64_t vectors) {
  const Description d = Description::of(call.constants);
  const bool heavy = d.formula == Formula::layer_norm || d.gate != Gate::none;
  s.early_weights = !heavy && !tensor_named(call, "bias");
  s.second_apart = vectors > narrow;
  const bool gated = d.gate != Gate::none;
  if (vectors > 1024 && target.max_cluster > 1) {
    s.cluster = 2;
    s.threads = threads_for(vectors, 8);
  } else if (vectors > narrow && tensor_named(call, "residual")) {
    s.threads = threads_for(vectors, 2);
  } else if (vectors > 64 && vectors <= 128 && tensor_named(call, "residual")) { // A warp a row needs no barrier.
    share_block(s, warp, 128);
  } else if (tensor_named(call, "residual")) {
    share_block(s, threads_for(vectors, d.width2 == 0 ? 1 : 2), d.width2 == 0 ? 384 : 256);
  } else if (vectors <= 64) { // Several rows share each unpacked weight.
    share_block(s, threads_for(vectors, 2), gated ? 32 : 64);
    s.rows *= gated ? 4 : 2;
    s.occupancy = 512 / s.threads;
  } else {
    share_block(s, std::max(threads_for(vectors, 4), 64), vectors <= 128 ? 128 : 64);
    if (gated) s.occupancy = std::max(768 / s.threads, 1);
  }
}

Schedule for_rows_of_a_block(const Target& target, const Call& call, int64_t width) {
  const Tensor x = tensor_named(call, "x");
  Schedule s{.second_apart = true};
  const auto rows_up_to = [&](int64_t limit) { return x.rank == 2 && s.serves_up_to(x.shape[0], limit); };
  if (width > 8 * narrow && target.max_cluster > 1 && rows_up_to(32))
    for_few_long_rows(s, Description::of(call.constants), ceil_div(width, 8));
  else if (rows_up_to(256))
    for_one_wave(s, target, width);
  else
    for_many_rows(s, target, call, ceil_div(width, 8));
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
    if (group == 1) return {.threads = 8 * target.wave_size, .occupancy = 2, .rows = 128, .columns = 64};
    if (group > 128) return {.threads = 512, .rows = group, .columns = group};
    return {.threads = 256, .occupancy = 2, .rows = 128, .columns = 128};
  }
  return {.threads = 512,
          .cluster = width > widest_row_of_a_block * target.max_cluster ? target.max_cluster : 1,
          .rows = group,
          .columns = std::max(group, 8192 / group)};
}

Schedule for_tiles(const Description& d, int64_t width) {
  // Swizzled scales are adjacent in memory down 32 rows.
  if (d.scale_layout == ScaleLayout::mx_swizzled && d.granularity == Granularity::group)
    return {.threads = 256, .rows = 32, .columns = std::max<int64_t>(d.group_size, 128)};
  const int64_t elements = d.stage == Stage::survey ? 8192 : 2048;
  return {.threads = 256, .rows = std::max<int64_t>(elements / power_of_two_from(width), 1), .columns = elements};
}

} // namespace

Schedule choose_forward(const Target& target, const Call& call) {
  const Description d = Description::of(call.constants);
  const int64_t width = std::max({d.width, d.width2, int64_t{1}});
  if (d.stage == Stage::finish) return {.threads = 256, .rows = 128, .columns = 32};
  const bool turns = tensor_named(call, "q_t") && d.granularity != Granularity::row;
  if (turns || d.granularity == Granularity::block) return for_squares(target, d, width);
  if (!needs_whole_rows(d)) return for_tiles(d, width);
  if (width > widest_row_of_a_block) return for_wide_rows(target, width);

  Schedule s = for_rows_of_a_block(target, call, width);
  if (d.stage == Stage::survey && s.cluster > 1) { // In a loop, a cluster's sums are slow.
    s.threads = 512;
    s.cluster = 1;
  }
  return s;
}

} // namespace octile::ops
