#include "codegen/expand/attention/functions.h"

#include <numbers>

#include <llvm/Support/SaveAndRestore.h>

#include "dialect/ir/attention_operands.h"

namespace octile::codegen::attention {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

class Evaluator {
public:
  Evaluator(trace::Tracer& tracer, mlir::Block& function, const Place& at) : tracer_(tracer), function_(function) {
    for (const auto [argument, member] :
         llvm::zip(function.getArguments().take_back(oct::place_members.size()), oct::place_members))
      values_[argument] = at.*member;
  }

  void set_score(const Tile& score, bool differentiate) {
    values_[function_.getArgument(0)] = score;
    if (differentiate) slopes_[function_.getArgument(0)] = cast(1, f32);
  }

  /// The slope is absent if it is 0.
  Sloped run() {
    for (mlir::Operation& op : function_.without_terminator()) {
      const llvm::SaveAndRestore location(tracer_.fixed_location, std::optional(op.getLoc()));
      const Tile value = compute(op);
      values_[op.getResult(0)] = value;
      if (llvm::any_of(op.getOperands(), [&](mlir::Value operand) { return slopes_.contains(operand); }))
        if (const Tile slope = differentiate(op, value); slope.present()) slopes_[op.getResult(0)] = slope;
    }
    const mlir::Value result = function_.getTerminator()->getOperand(0);
    return {of(result), slopes_.lookup(result)};
  }

private:
  /// What is defined outside the function is the same everywhere.
  Tile of(mlir::Value value) { return values_.contains(value) ? values_[value] : tracer_.wrap(value); }

  Tile compute(mlir::Operation& op) {
    const Where here = Where::current();
    auto load = llvm::dyn_cast<oct::LoadOp>(op);
    const auto scalars = op.getOperands().drop_front(load ? 1 : 0);
    Shape shape;
    for (const mlir::Value operand : scalars) {
      const Shape own = of(operand).shape();
      if (shape.empty()) shape = own;
      for (auto [extent, other] : llvm::zip(shape, own)) extent = std::max(extent, other);
    }
    if (load && !shape.empty()) return gather(load, shape);

    mlir::Operation* copy = tracer_.builder.clone(op);
    ++tracer_.ops;
    const mlir::OpBuilder::InsertionGuard guard(tracer_.builder);
    tracer_.builder.setInsertionPoint(copy);
    for (mlir::OpOperand& use : copy->getOpOperands().drop_front(load ? 1 : 0))
      use.set(tracer_.unwrap(broadcast(of(use.get()), shape), here));
    copy->getResult(0).setType(oct::value_type(shape, op.getResult(0).getType()));
    return tracer_.wrap(copy->getResult(0));
  }

  Tile gather(oct::LoadOp op, const Shape& shape) {
    std::vector<Operand> indices;
    for (const mlir::Value index : op.getIndices())
      indices.emplace_back(of(index).rank() == 0 ? of(index) : reshape(broadcast(of(index), shape), {-1}));
    if (op.getFill() && of(op.getFill()).rank() > 0)
      throw UsageError("a load's fill depends on the score's place; choose between the two with select");
    const View view = tracer_.wrap(trace::IndexedView{.view = op.getView()}).at(indices);
    return reshape(op.getFill() ? load(view, of(op.getFill())) : load(view), shape);
  }

  /// In f32. Absent if it is 0, as that of a comparison or a rounding to a whole number is.
  Tile differentiate(mlir::Operation& op, const Tile& value) {
    if (llvm::isa<arith::BitcastOp>(op))
      throw UsageError("the backward pass cannot differentiate a bitcast of the score; use arithmetic");
    if (!is_float(value.dtype())) return {};
    const Tile y = cast(value, f32);
    const auto x = [&](unsigned i) { return cast(of(op.getOperand(i)), f32); };
    const auto dx = [&](unsigned i) { return slopes_.lookup(op.getOperand(i)); };
    const auto or_zero = [&](unsigned i) { return dx(i).present() ? dx(i) : cast(0, f32); };

    // The sum of each operand's slope times a partial derivative. The score's own slope is 1, and literals are finite.
    const auto chain = [&](std::initializer_list<Operand> partials) {
      Tile total;
      for (const auto [i, partial] : llvm::enumerate(partials)) {
        if (!dx(i).present()) continue;
        if (partial.kind != Operand::Kind::tile || op.getOperand(i) == function_.getArgument(0)) {
          total = total.present() ? fma(dx(i), partial, total) : dx(i) * partial;
        } else {
          const Tile term = or_flat(dx(i) * partial);
          total = total.present() ? total + term : term;
        }
      }
      return total;
    };
    return llvm::TypeSwitch<mlir::Operation*, Tile>(&op)
        .Case<oct::CastOp, arith::ExtFOp, arith::TruncFOp>([&](auto) { return dx(0); })
        .Case<math::FloorOp, math::CeilOp, math::RoundEvenOp>([](auto) { return Tile(); })
        .Case([&](arith::AddFOp) { return chain({1, 1}); })
        .Case([&](arith::SubFOp) { return chain({1, -1}); })
        .Case([&](arith::NegFOp) { return chain({-1}); })
        .Case([&](arith::MulFOp) { return chain({x(1), x(0)}); })
        .Case([&](math::FmaOp) { return chain({x(1), x(0), 1}); })
        .Case([&](arith::DivFOp) { return quotient_slope(chain({1, -y}), x(1), y); })
        .Case([&](math::AbsFOp) { return chain({cast(x(0) > 0, f32) - cast(x(0) < 0, f32)}); })
        .Case([&](math::SqrtOp) { return chain({0.5 * rsqrt(x(0))}); })
        .Case([&](math::RsqrtOp) { return chain({-0.5 * y * y * y}); })
        .Case([&](math::ExpOp) { return chain({y}); })
        .Case([&](math::Exp2Op) { return chain({y * std::numbers::ln2}); })
        .Case([&](math::LogOp) { return chain({1 / x(0)}); })
        .Case([&](math::Log2Op) { return chain({std::numbers::log2e / x(0)}); })
        .Case([&](math::TanhOp) { return chain({fma(-y, y, 1)}); })
        .Case([&](arith::SelectOp) { return select(of(op.getOperand(0)), or_zero(1), or_zero(2)); })
        .Case<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
            [&](auto) { return select(y == x(0), or_zero(0), or_zero(1)); })
        .Default([&](mlir::Operation*) -> Tile {
          throw UsageError(fmt::format("the backward pass cannot differentiate {}; docs/attention.md lists what it can",
                                       op.getName().getStringRef().str()));
        });
  }

  /// Where one link of the chain is flat, so is the whole, even if another is infinitely steep: sqrt(maximum(s, 0))
  /// below zero. That hides no score of NaN, since its weight is NaN too.
  static Tile or_flat(const Tile& slope) { return select(is_nan(slope), 0, slope); }

  /// A denominator that has overflowed, as a sigmoid's does far below zero, leaves a quotient that is flat.
  static Tile quotient_slope(const Tile& above, const Tile& below, const Tile& quotient) {
    return select((quotient == 0) & (abs(below) > 0x1p126), 0, or_flat(above / below));
  }

  trace::Tracer& tracer_;
  mlir::Block& function_;
  llvm::DenseMap<mlir::Value, Tile> values_, slopes_;
};

} // namespace

Sloped run_score_function(trace::Tracer& tracer, mlir::Block& function, const Tile& score, const Place& at,
                          bool differentiate) {
  Evaluator evaluator(tracer, function, at);
  evaluator.set_score(score, differentiate);
  Sloped result = evaluator.run();
  if (differentiate && !result.slope.present()) result.slope = cast(0, f32);
  return result;
}

Tile run_mask_function(trace::Tracer& tracer, mlir::Block& function, const Place& at) {
  return Evaluator(tracer, function, at).run().value;
}

} // namespace octile::codegen::attention
