// Finds an op's kernel by name. A variant is chosen, and named, without tracing, so that a hit in the disk cache never
// wakes the compiler.

#include "ops/library.h"

#include <fmt/format.h>

#include "octile/octile.h"
#include "ops/kernels/fused_rms_quant.h"
#include "ops/kernels/library_trace.h"

namespace octile::ops {
namespace {

struct Variant {
  std::string name; ///< Tells it from the others that have its key.
  std::function<void(Builder&)> body;
};

Variant choose_variant(std::string_view op, const Target& target, const Call& call) {
  if (op == "fused_rms_fp8_group_quant") {
    const fused_rms_quant::Schedule schedule = fused_rms_quant::choose_schedule(target, call);
    return {fmt::format("rows {} to {}", schedule.min_rows, schedule.max_rows),
            [schedule, &call](Builder& k) { fused_rms_quant::kernel(k, call, schedule); }};
  }
  throw InternalError(fmt::format("the op {} has no kernel", op));
}

} // namespace

Program trace_library_op(std::string_view op, const Target& target, const Call& call) {
  return Program::trace(op, choose_variant(op, target, call).body, target, call);
}

RecipeSource library_source(std::string_view op) {
  return [op = std::string(op)](const Target& target, const Call& call) {
    return Recipe{fmt::format("{} {}", compiler_build(), choose_variant(op, target, call).name),
                  [op, target, &call] { return trace_library_op(op, target, call).compile(target); }};
  };
}

} // namespace octile::ops
