// Functions that a GPU has no library for, built on its four approximate instructions.

#include <numbers>

#include "codegen/analysis/range.h"
#include "codegen/emit/emitter.h"

namespace octile::codegen {
namespace {

namespace math = mlir::math;
using llvm::Value;

class Maths {
public:
  explicit Maths(Emitter& e) : machine_(e.machine), b_(e.b) {}

  Value* exp2(Value* x) { return machine_.approximate(b_, Approximation::exp2, x); }
  Value* exp(Value* x) { return exp2(times(x, std::numbers::log2e)); }
  Value* log(Value* x) { return times(log2(x), std::numbers::ln2); }
  Value* quotient(Value* x, Value* y) {
    return b_.CreateFMul(x, machine_.approximate(b_, Approximation::reciprocal, y));
  }

  /// The correctly rounded x / y with no branch, or null unless the ranges rule out every overflow and underflow on the
  /// way. With r = 1 / y rounded, one correction of x * r by its remainder rounds correctly (Markstein).
  Value* exact_quotient(Value* x, const Range& above, Value* y, const Range& below) {
    if (below.low < 0x1p-126F || below.high >= 0x1p126F) return nullptr;
    if (x == number(1)) return exact_reciprocal(y, below);
    if (below.infinite || above.low < 0x1p-100F || above.low / below.high < 0x1p-125F ||
        above.high / below.low > 0x1p127F)
      return nullptr;
    Value* reciprocal = exact_reciprocal(y, below);
    Value* estimate = b_.CreateFMul(x, reciprocal);
    return fma(residue(x, y, estimate, above.infinite), reciprocal, estimate);
  }

  // The instructions would flush a subnormal argument, so it is first scaled by 2^24.

  Value* log2(Value* x) {
    Value* tiny = is_tiny(x);
    Value* result = machine_.approximate(b_, Approximation::log2, b_.CreateSelect(tiny, times(x, 0x1p24), x));
    return b_.CreateSelect(tiny, b_.CreateFSub(result, number(24)), result);
  }

  Value* rsqrt(Value* x) {
    Value* tiny = is_tiny(x);
    Value* result = machine_.approximate(b_, Approximation::rsqrt, b_.CreateSelect(tiny, times(x, 0x1p24), x));
    return b_.CreateSelect(tiny, times(result, 0x1p12), result);
  }

  /// 1 - 2 / (e^2|x| + 1) cancels near zero, where Taylor's series takes over. Its next term is below 2^-24 at 0.3.
  Value* tanh(Value* x) {
    Value* magnitude = b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
    Value* power = exp2(times(magnitude, 2 * std::numbers::log2e));
    Value* far = b_.CreateFSub(number(1), quotient(number(2), b_.CreateFAdd(power, number(1))));

    Value* square = b_.CreateFMul(x, x);
    Value* series = number(62.0 / 2835);
    for (const double term : {-17.0 / 315, 2.0 / 15, -1.0 / 3, 1.0}) series = fma(series, square, number(term));
    return b_.CreateSelect(b_.CreateFCmpOLT(magnitude, number(0.3)), b_.CreateFMul(x, series),
                           b_.CreateCopySign(far, x));
  }

private:
  Value* exact_reciprocal(Value* y, const Range& range) {
    if (llvm::isa<llvm::Constant>(y)) return b_.CreateFDiv(number(1), y);
    Value* estimate = machine_.approximate(b_, Approximation::reciprocal, y);
    return fma(residue(number(1), y, estimate, range.infinite), estimate, estimate);
  }

  /// x - y * estimate. Where an infinity makes that NaN, the estimate is already right, and any number leaves it so.
  Value* residue(Value* x, Value* y, Value* estimate, bool infinite) {
    Value* result = fma(b_.CreateFNeg(y), estimate, x);
    return infinite ? b_.CreateMinNum(result, number(0x1p127)) : result;
  }

  Value* fma(Value* x, Value* y, Value* z) {
    return b_.CreateIntrinsic(b_.getFloatTy(), llvm::Intrinsic::fma, {x, y, z});
  }
  Value* number(double value) { return llvm::ConstantFP::get(b_.getFloatTy(), value); }
  Value* times(Value* x, double factor) { return b_.CreateFMul(x, number(factor)); }
  Value* is_tiny(Value* x) { return b_.CreateFCmpOLT(x, number(0x1p-126)); }

  const Machine& machine_;
  IRBuilder& b_;
};

} // namespace

Value* emit_maths(Emitter& e, mlir::Operation* op, llvm::ArrayRef<Value*> x) {
  Maths maths(e);
  return llvm::TypeSwitch<mlir::Operation*, Value*>(op)
      .Case([&](math::Exp2Op) { return maths.exp2(x[0]); })
      .Case([&](math::ExpOp) { return maths.exp(x[0]); })
      .Case([&](math::Log2Op) { return maths.log2(x[0]); })
      .Case([&](math::LogOp) { return maths.log(x[0]); })
      .Case([&](math::RsqrtOp) { return maths.rsqrt(x[0]); })
      .Case([&](math::TanhOp) { return maths.tanh(x[0]); })
      .Case([&](mlir::arith::DivFOp division) -> Value* {
        if (bitEnumContainsAll(division.getFastmath(), mlir::arith::FastMathFlags::afn))
          return maths.quotient(x[0], x[1]);
        if (!e.target.has(Feature::refined_division)) return nullptr;
        return maths.exact_quotient(x[0], range_of(division.getLhs()), x[1], range_of(division.getRhs()));
      })
      .Default([](mlir::Operation*) { return nullptr; });
}

} // namespace octile::codegen
