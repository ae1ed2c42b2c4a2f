#include "codegen/analysis/range.h"

#include <cmath>

namespace octile::codegen {
namespace {

namespace arith = mlir::arith;

/// Expressions share operands, so an unbounded search could take exponential time.
constexpr int search_depth = 10;

Range least(const Range& a, const Range& b) {
  const float low = std::min(a.low, b.low);
  if (a.infinite == b.infinite)
    return {low, a.infinite ? std::max(a.high, b.high) : std::min(a.high, b.high), a.infinite};
  return {low, a.infinite ? b.high : a.high, false};
}

/// Rounding keeps the order of values, so the host's own quotients are the bounds.
Range quotient(const Range& a, const Range& b) {
  if (a.low < 0 || b.low <= 0 || b.infinite || std::isinf(a.high / b.low)) return {};
  return {a.low / b.high, a.high / b.low, a.infinite};
}

Range range_within(mlir::Value value, int depth) {
  if (llvm::APFloat constant(0.0F); mlir::matchPattern(value, mlir::m_ConstantFloat(&constant)))
    return constant.isFinite() ? Range{constant.convertToFloat(), constant.convertToFloat(), false} : Range();
  mlir::Operation* op = value.getDefiningOp();
  if (op == nullptr || depth == 0) return {};
  const auto of = [&](unsigned operand) { return range_within(op->getOperand(operand), depth - 1); };

  if (llvm::isa<oct::BroadcastOp, oct::ReshapeOp, oct::TransposeOp, oct::ConvertLayoutOp>(op)) return of(0);
  if (llvm::isa<arith::MinimumFOp>(op)) return least(of(0), of(1));
  if (llvm::isa<arith::MaximumFOp>(op)) {
    const Range a = of(0);
    const Range b = of(1);
    return {std::max(a.low, b.low), std::max(a.high, b.high), a.infinite || b.infinite};
  }
  if (auto division = llvm::dyn_cast<arith::DivFOp>(op);
      division && division.getFastmath() == arith::FastMathFlags::none)
    return quotient(of(0), of(1));
  return {};
}

} // namespace

Range range_of(mlir::Value value) { return oct::dtype_of(value) == f32 ? range_within(value, search_depth) : Range(); }

} // namespace octile::codegen
