// cast. Every extent is passed at launch, and the width picks among a few shapes of tile.

#include "ops/kernels/arguments.h"
#include "ops/kernels/schedule.h"
#include "ops/kernels/window.h"

namespace octile::ops {
namespace {

Schedule choose(const Target& /*target*/, const Call& call) {
  constexpr int64_t elements = 4096;
  const Tensor x = tensor_named(call, "x");
  Schedule s{.threads = 128, .columns = elements};
  if (x.rank == 1) return s;

  const int unit_axis = classify(std::span(&x, 1), 0).unit_axis;
  const int64_t width = x.shape[x.rank - 1];
  if ((unit_axis >= 0 && unit_axis < x.rank - 1) || s.serves_up_to(width, 64))
    s.columns = 64;
  else if (s.serves_up_to(width, 1024))
    s.columns = 256;
  s.rows = elements / s.columns;
  return s;
}

void body(Builder& k, const Call& call, const Schedule& schedule) {
  const Arguments arguments(k, call);
  const int rank = arguments.rank("x");
  const Rows rows(k, rank - 1);
  const Dim width = k.dim("width");
  const View x = arguments.input("x", rows.shape(width));
  const View y = arguments.output("y", rows.shape(width));
  schedule.apply(k, width);

  const Place place = place_in_grid(k, rank == 1 ? Operand(1) : rows.count(), schedule.rows, width, schedule.columns);
  const auto part_of = [&](const View& tensor) {
    if (rank == 1) return tensor.slice(0, place.column, schedule.columns);
    return Window(rows, place.row, schedule.rows, width).part(place.column, schedule.columns).of(tensor);
  };
  if (schedule.prefetch > 0 && rank <= 2) prefetch(part_of(x));
  const Tile loaded = load(part_of(x));
  // A cast to a tile's own type does nothing, and e5m2's infinities must still saturate.
  const Tile values = x.dtype() == e5m2 && y.dtype() == e5m2 ? cast(loaded, f16) : loaded;
  store(part_of(y), cast(values, y.dtype(), arguments.description().overflow));
}

} // namespace

const Family cast_family{choose, body};

} // namespace octile::ops
