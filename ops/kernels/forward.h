#pragma once

#include "ops/kernels/schedule.h"

namespace octile::ops {

/// Whether a block must see the whole of a row. If not, rows that are wider than a window are shared among blocks.
inline bool needs_whole_rows(const Description& d) {
  return d.formula == Formula::rms_norm || d.formula == Formula::layer_norm || d.granularity == Granularity::row;
}

Schedule choose_forward(const Target& target, const Call& call);

} // namespace octile::ops
