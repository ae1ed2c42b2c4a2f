#include "codegen/expand/expansions.h"
#include "codegen/passes/passes.h"
#include "dialect/trace/tracer.h"

namespace octile::codegen {

mlir::LogicalResult expand_ops(oct::KernelOp kernel, const Target& target) {
  const auto expand = [&](mlir::Operation* op) -> mlir::WalkResult {
    if (auto norm = llvm::dyn_cast<oct::NormOp>(op)) {
      return retrace(op, target, [&](trace::Tracer& tracer) {
        return std::vector{expand_norm(tracer.wrap(norm.getX()), tracer.wrap(norm.getEps()),
                                       tracer.wrap(norm.getWeight()), tracer.wrap(norm.getBias()),
                                       norm.getKind() == oct::NormKind::layer)};
      });
    }
    if (auto quantize = llvm::dyn_cast<oct::QuantizeOp>(op)) {
      return retrace(op, target, [&](trace::Tracer& tracer) {
        const auto [codes, scales] = expand_quantize(tracer.wrap(quantize.getX()), oct::dtype_of(quantize.getCodes()),
                                                     quantize.getGroupSizeAttr().getInt(), target);
        return std::vector{codes, scales};
      });
    }
    return mlir::WalkResult::advance();
  };
  return mlir::failure(kernel.walk(expand).wasInterrupted());
}

} // namespace octile::codegen
