// The one part of the host half that needs the compiler.

#include <optional>

#include <fmt/format.h>

#include "octile/error.h"
#include "octile/op_trace.h"
#include "ops/host/definition.h"
#include "ops/kernels/library_trace.h"

namespace octile::ops {

Program trace(const Request& request, const Target& target) {
  const std::string_view op = request.op().name;
  std::optional<Program> program;
  request.submit(target, CallSink([&](const Call& call) { program = trace_library_op(op, target, call); }));
  if (!program)
    throw UsageError(fmt::format("{}: the input is empty, so there is no kernel; give extents of at least 1", op));
  return std::move(*program);
}

} // namespace octile::ops
