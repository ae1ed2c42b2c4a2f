#include <algorithm>
#include <bit>

#include "ops/kernels/fused_rms_quant.h"

namespace octile::ops::fused_rms_quant {

Schedule choose_schedule(const Target& target, const Call& call) {
  const int64_t widest = std::max(call.constants[width], call.constants[width2]);
  const bool one_axis = call.tensors[x].rank == 2;
  Schedule s;
  if (widest > widest_resident_row) {
    s.threads = 512;
    s.second_apart = true;
    return s;
  }
  const int64_t vectors = ceil_div(widest, 8);
  if (one_axis && call.tensors[x].shape[0] <= 256) {
    s.max_rows = 256;
    s.threads = static_cast<int>(std::min<int64_t>(ceil_div(vectors, 2), target.max_threads));
    s.second_apart = s.early_weights = s.prefetch = true;
    return s;
  }
  if (one_axis) s.min_rows = 257;
  const auto per_row = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(vectors, 4))));
  s.threads = static_cast<int>(std::max<int64_t>(per_row, 128));
  s.rows_per_block = s.threads / per_row;
  return s;
}

} // namespace octile::ops::fused_rms_quant
