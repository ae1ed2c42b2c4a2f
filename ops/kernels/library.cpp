// Finds an op's kernel by name. A variant is chosen, and named, without tracing, so that a hit in the disk cache never
// wakes the compiler.

#include "ops/library.h"

#include <fmt/format.h>

#include "octile/octile.h"
#include "ops/kernels/library_trace.h"
#include "ops/kernels/schedule.h"

namespace octile::ops {

Range range_of(std::string_view op, const Target& target, const Call& call) {
  const Schedule schedule = family_of(op).choose(target, call);
  return {schedule.least, schedule.most};
}

Program trace_library_op(std::string_view op, const Target& target, const Call& call, Extents extents) {
  const Family& family = family_of(op);
  Schedule schedule = family.choose(target, call);
  if (extents == Extents::any) {
    schedule.least = 0;
    schedule.most = INT64_MAX;
  }
  return Program::trace(op, [&](Builder& k) { family.body(k, call, schedule); }, target, call);
}

RecipeSource library_source(std::string_view op) {
  return [op = std::string(op)](const Target& target, const Call& call) {
    const auto [least, most] = range_of(op, target, call);
    return Recipe{fmt::format("{} from {} to {}", compiler_build(), least, most),
                  [op, target, &call] { return trace_library_op(op, target, call).compile(target); }};
  };
}

} // namespace octile::ops
