// Functions that a GPU has no library for, built on its four approximate instructions.

#include <numbers>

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
    for (const double term : {-17.0 / 315, 2.0 / 15, -1.0 / 3, 1.0})
      series = b_.CreateIntrinsic(b_.getFloatTy(), llvm::Intrinsic::fma, {series, square, number(term)});
    return b_.CreateSelect(b_.CreateFCmpOLT(magnitude, number(0.3)), b_.CreateFMul(x, series),
                           b_.CreateCopySign(far, x));
  }

private:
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
      .Case([&](mlir::arith::DivFOp division) {
        const bool approximate = bitEnumContainsAll(division.getFastmath(), mlir::arith::FastMathFlags::afn);
        return approximate ? maths.quotient(x[0], x[1]) : nullptr;
      })
      .Default([](mlir::Operation*) { return nullptr; });
}

} // namespace octile::codegen
