#include "codegen/passes/passes.h"
#include "dialect/trace/tracer.h"

namespace octile::codegen {

mlir::LogicalResult widen_reductions(oct::KernelOp kernel, const Target& target) {
  const auto lower_mean = [&](oct::MeanOp op) -> mlir::WalkResult {
    return retrace(op, target, [&](trace::Tracer& tracer) {
      const Tile x = tracer.wrap(op.getSource());
      const int axis = static_cast<int>(op.getAxis());
      return std::vector{cast(sum(cast(x, f32), axis, Keep::dims) / x.shape()[axis], x.dtype())};
    });
  };
  return mlir::failure(kernel.walk(lower_mean).wasInterrupted());
}

} // namespace octile::codegen
