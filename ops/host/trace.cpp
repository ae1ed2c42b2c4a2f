// The one part of the host half that needs the compiler.

#include <fmt/format.h>

#include "octile/error.h"
#include "octile/op_trace.h"
#include "ops/host/definition.h"
#include "ops/kernels/library_trace.h"

namespace octile::ops {

std::vector<Program> trace(const Request& request, const Target& target) {
  const std::string_view op = request.op().name;
  std::vector<Program> programs;
  request.submit(target, CallSink([&](const Call& call) { programs.push_back(trace_library_op(op, target, call)); }));
  if (programs.empty())
    throw UsageError(fmt::format("{}: the input is empty, so there is no kernel; give extents of at least 1", op));
  return programs;
}

} // namespace octile::ops
