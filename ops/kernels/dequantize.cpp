// dequantize: y = q * scale.

#include <bit>

#include "ops/kernels/scales.h"
#include "ops/kernels/schedule.h"
#include "ops/kernels/window.h"

namespace octile::ops {
namespace {

/// A tile holds whole groups, and lies within one block's rows.
Schedule choose(const Target& /*target*/, const Call& call) {
  constexpr int64_t elements = 4096;
  const Description d = Description::of(call.constants);
  const auto width = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::min(d.width, elements))));
  const int64_t columns = std::max(width, d.group_size);
  const int64_t rows = elements / columns;
  return {.threads = 256,
          .rows = d.granularity == Granularity::block ? std::min(rows, d.group_size) : rows,
          .columns = columns};
}

void body(Builder& k, const Call& call, const Schedule& schedule) {
  const Arguments arguments(k, call);
  const int64_t width = arguments.description().width;
  const Rows rows(k, arguments.rank("q") - 1);
  const View q = arguments.input("q", rows.shape(width));
  const View y = arguments.output("y", rows.shape(width));
  const Scales scales(arguments, "scale", false, rows.count(), width);
  schedule.apply(k, rows.axes()[0]);

  const Place place = place_in_grid(k, rows.count(), schedule.rows, width, schedule.columns);
  const Window window = Window(rows, place.row, schedule.rows, width).part(place.column, schedule.columns);
  if (schedule.prefetch > 0) window.prefetch({q});
  const Tile codes = load(window.of(q));
  const Tile scale = scales.load(place.row, schedule.rows, place.column, schedule.columns);
  const Tile groups = reshape(cast(codes, f32), {schedule.rows, scale.shape()[1], -1});
  store(window.of(y), reshape(groups * expand_dims(scale, -1), codes.shape()));
}

} // namespace

const Family dequantize_family{choose, body};

} // namespace octile::ops
