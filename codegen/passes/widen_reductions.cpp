// The values that find_widening picks change their type to f32 where they stand. Casts then mend each use whose two
// sides differ.

#include <cmath>

#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>

#include "codegen/analysis/widening.h"
#include "codegen/passes/passes.h"
#include "codegen/size_checks.h"
#include "dialect/trace/tracer.h"

namespace octile::codegen {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;

/// Makes one cast of a value to each type, next to its definition.
class Casts {
public:
  explicit Casts(mlir::MLIRContext* context) : builder_(context) {}

  Value to(Value value, mlir::Type element) {
    if (mlir::getElementTypeOrSelf(value) == element) return value;
    Value& cast = made_[{value, element}];
    builder_.setInsertionPointAfterValue(value);
    if (!cast)
      cast =
          oct::CastOp::create(builder_, value.getLoc(), oct::value_type(oct::shape_of(value), element), value, false);
    return cast;
  }

  /// A scalar that was cast to 16 bits is taken from before the cast: f16 holds neither an eps of 1e-8 nor a count of
  /// 70000.
  Value to_f32(Value value) {
    const mlir::Type wide = builder_.getF32Type();
    auto broadcast = value.getDefiningOp<oct::BroadcastOp>();
    auto cast = (broadcast ? broadcast.getSource() : value).getDefiningOp<oct::CastOp>();
    if (!cast || oct::is_tile(cast)) return to(value, wide);
    const Value scalar = to(cast.getSource(), wide);
    if (!broadcast) return scalar;
    Value& tile = made_[{value, wide}];
    builder_.setInsertionPointAfter(broadcast);
    if (!tile)
      tile = oct::BroadcastOp::create(builder_, value.getLoc(), oct::value_type(oct::shape_of(value), wide), scalar);
    return tile;
  }

private:
  mlir::OpBuilder builder_;
  llvm::DenseMap<std::pair<Value, mlir::Type>, Value> made_;
};

/// A use of a 16-bit value, as it was written.
struct Use {
  mlir::OpOperand* operand;
  mlir::Type element;
};

void change_types(oct::KernelOp kernel, const Widening& widening) {
  llvm::SmallVector<Use> uses;
  kernel.walk([&](Operation* op) {
    for (mlir::OpOperand& operand : op->getOpOperands())
      if (is_16_bit_float(operand.get())) uses.push_back({&operand, mlir::getElementTypeOrSelf(operand.get())});
  });

  for (Value value : llvm::make_first_range(widening.roles)) {
    value.setType(oct::value_type(oct::shape_of(value), mlir::Float32Type::get(kernel.getContext())));
    if (auto loop = value.getDefiningOp<mlir::scf::ForOp>())
      loop.getRegionIterArg(llvm::cast<mlir::OpResult>(value).getResultNumber()).setType(value.getType());
  }

  Casts casts(kernel.getContext());
  llvm::SmallVector<Operation*> idle;
  for (const auto [operand, element] : uses) {
    Operation* user = operand->getOwner();
    const Role role = widening.role_of(operand->get());
    const bool stays_wide = role == Role::term || role == Role::statistic;
    if (stays_wide && llvm::isa<oct::CastOp, arith::ExtFOp>(user)) {
      if (oct::dtype_of(user->getResult(0)) == f32) idle.push_back(user);
      continue;
    }
    const Value result = result_fed_by(*operand);
    const bool wants_wide = result && widening.role_of(result) != Role::as_written;
    if (stays_wide && wants_wide) continue;
    const Value narrow = casts.to(operand->get(), element);
    operand->set(wants_wide ? casts.to_f32(narrow) : narrow);
  }
  for (Operation* cast : idle) {
    cast->getResult(0).replaceAllUsesWith(cast->getOperand(0));
    cast->erase();
  }
}

int axis_of(Operation* sum) { return static_cast<int>(sum->getAttrOfType<mlir::IntegerAttr>("axis").getInt()); }

/// `op` is a sum or mean of squares, by now in f32. The arithmetic is that of oct.norm's fast_math.
mlir::LogicalResult square_in_f16(Operation* op, const Target& target, int64_t& ops) {
  Operation* squares = op->getOperand(0).getDefiningOp();
  const mlir::LogicalResult result = retrace(op, target, ops, [&](trace::Tracer& tracer) {
    const Tile x = tracer.wrap(squares->getOperand(0));
    const int64_t count = x.shape()[axis_of(op)];
    const Tile share = cast(x * (1 / std::sqrt(static_cast<double>(count))), f16);
    const Tile mean_square = cast(sum(share * share, axis_of(op), Keep::dims), f32);
    return std::vector{llvm::isa<oct::MeanOp>(op) ? mean_square : mean_square * count};
  });
  if (squares->use_empty()) squares->erase();
  return result;
}

/// (x - m) * (x - m) is a square only once its two sides are one value.
void share_factors(oct::KernelOp kernel) {
  const auto narrow_product = [](Operation* op) {
    const bool found = llvm::isa<arith::MulFOp, mlir::math::FmaOp>(op) && is_16_bit_float(op->getResult(0));
    return found ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  if (!kernel.walk(narrow_product).wasInterrupted()) return;
  mlir::IRRewriter rewriter(kernel.getContext());
  mlir::DominanceInfo dominance(kernel);
  mlir::eliminateCommonSubExpressions(rewriter, dominance, kernel);
}

mlir::LogicalResult widen(oct::KernelOp kernel, const Target& target) {
  share_factors(kernel);
  const Widening widening = find_widening(kernel);
  if (widening.roles.empty()) return mlir::success();

  llvm::SmallVector<Operation*> fast;
  for (const auto [op, dtype] : widening.causes) {
    const char* name = llvm::isa<oct::MeanOp>(op) ? "mean" : "sum";
    std::string text;
    if (!is_16_bit_float(op->getResult(0))) {
      text = fmt::format("the {} terms of this {} are computed in f32", name_of(dtype), name);
    } else if (kernel.getPrecision() == oct::Precision::fast_math && dtype == f16 &&
               llvm::isa<oct::MeanOp, oct::ReduceOp>(op) && root_of_square(op->getOperand(0)) &&
               widening.role_of(op->getOperand(0)) != Role::normalised) {
      text = fmt::format("this f16 {} adds (x / sqrt({}))^2 in f16, and what follows it is computed in f32", name,
                         oct::shape_of(op->getOperand(0))[axis_of(op)]);
      fast.push_back(op);
    } else {
      text = fmt::format("this {} {} is computed in f32, with the products that feed it and what follows it",
                         name_of(dtype), name);
    }
    mlir::emitRemark(op->getLoc(), text);
  }
  change_types(kernel, widening);
  int64_t ops = count_ops(kernel);
  return mlir::success(
      llvm::all_of(fast, [&](Operation* op) { return mlir::succeeded(square_in_f16(op, target, ops)); }));
}

} // namespace

mlir::LogicalResult widen_reductions(oct::KernelOp kernel, const Target& target) {
  if (kernel.getPrecision() != oct::Precision::as_written && mlir::failed(widen(kernel, target)))
    return mlir::failure();
  int64_t ops = count_ops(kernel);
  const auto lower_mean = [&](oct::MeanOp op) -> mlir::WalkResult {
    return retrace(op, target, ops, [&](trace::Tracer& tracer) {
      const Tile x = tracer.wrap(op.getSource());
      return std::vector{cast(sum(cast(x, f32), axis_of(op), Keep::dims) / x.shape()[axis_of(op)], x.dtype())};
    });
  };
  return mlir::failure(kernel.walk(lower_mean).wasInterrupted());
}

} // namespace octile::codegen
