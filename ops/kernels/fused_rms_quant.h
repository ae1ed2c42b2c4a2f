#pragma once

#include <cstdint>

#include "octile/kernel.h"
#include "ops/library.h"

namespace octile::ops::fused_rms_quant {

/// Wider rows do not fit a block's registers, and are read twice, a chunk at a time. The order of a row's sum changes
/// here, so these two depend on nothing: not on the schedule, nor on the target.
inline constexpr int64_t widest_resident_row = 16384;
inline constexpr int64_t chunk_width = 8192;

/// How the work is laid on the chip. It changes no bit of the result.
struct Schedule {
  /// The row counts that it is chosen for. A range is stated only for tensors with one leading axis.
  int64_t min_rows = 1;
  int64_t max_rows = INT64_MAX;

  int threads = 128;
  int cluster = 1;
  int occupancy = 0; ///< 0 leaves it to the assembler.
  int64_t rows_per_block = 1;

  /// The second input has blocks of its own. That halves the latency, and so suits few rows.
  bool second_apart = false;

  /// Weights are loaded along with the rows, not after their sums. That hides their latency, and costs registers.
  bool early_weights = false;

  /// Inputs are drawn into the cache while the kernel ahead is still running.
  bool prefetch = false;
};

Schedule choose_schedule(const Target& target, const Call& call);

void kernel(Builder& k, const Call& call, const Schedule& schedule);

} // namespace octile::ops::fused_rms_quant
