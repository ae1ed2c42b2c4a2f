// update_scale: the next scale from a history of amaxes, and the history moved on by one step.

#include <cmath>

#include "ops/kernels/arguments.h"
#include "ops/kernels/schedule.h"

namespace octile::ops {
namespace {

void body(Builder& k, const Call& call, const Schedule& schedule) {
  const Arguments arguments(k, call);
  const Dim length = k.dim("length");
  const View history = arguments.input("history", {length});
  const View old_scale = arguments.input("static_scale", {1});
  const View history_out = arguments.output("history_out", {length});
  const View scale = arguments.output("scale", {1});
  const Tile headroom = k.scalar("headroom");
  const Tile fp8_max = k.scalar("fp8_max");
  schedule.apply(k, length);

  const Tile newest = load(history[0]);
  const Tile old = load(old_scale[0]);
  Var largest = broadcast(newest, {schedule.columns});
  for_range(0, length, schedule.columns, [&](Tile first) {
    const Tile next = load(history.slice(0, first + 1, schedule.columns), newest);
    largest = maximum(largest, next);
    store(history_out.slice(0, first, schedule.columns), select(first + iota(schedule.columns) == 0, 0, next));
  });
  const Tile amax = max(largest);
  const Tile usable = (amax != 0) & (abs(amax) < INFINITY);
  store(scale[0], select(usable, maximum(amax * headroom / fp8_max, 0x1p-126F), old));
}

} // namespace

const Family update_scale_family{[](const Target&, const Call&) { return Schedule{.threads = 256, .columns = 1024}; },
                                 body};

} // namespace octile::ops
