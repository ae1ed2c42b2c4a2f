// From a request to its kernels, through both halves of the library.

#include <fmt/format.h>

#include "octile/error.h"
#include "octile/op_trace.h"
#include "ops/host/definition.h"
#include "ops/host/signature.h"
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

std::vector<Program> trace(const Signature& signature, const Target& target) {
  Example example = example_of(signature, target);
  place_apart(example);
  return trace(example.request, target);
}

} // namespace octile::ops
