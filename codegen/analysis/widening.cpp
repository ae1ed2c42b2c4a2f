#include "codegen/analysis/widening.h"

namespace octile::codegen {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
namespace scf = mlir::scf;
using mlir::Operation;
using mlir::Value;

bool moves(Operation* op) {
  return llvm::isa<oct::BroadcastOp, oct::ReshapeOp, oct::TransposeOp, oct::ResizeOp, arith::SelectOp>(op);
}

bool multiplies(Operation* op) { return llvm::isa<arith::MulFOp, math::FmaOp>(op); }

bool is_sum(Operation* op) {
  auto reduce = llvm::dyn_cast<oct::ReduceOp>(op);
  return llvm::isa<oct::MeanOp>(op) || (reduce && reduce.getCombine() == oct::Combine::add);
}

bool stretches(Operation* op) {
  return llvm::isa_and_present<oct::BroadcastOp>(op) &&
         oct::element_count(oct::shape_of(op->getResult(0))) > oct::element_count(oct::shape_of(op->getOperand(0)));
}

/// A loop's argument is known by its result.
Value result_for(Value value) {
  const auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
  if (!argument || argument.getArgNumber() == 0) return value;
  return argument.getOwner()->getParentOp()->getResult(argument.getArgNumber() - 1);
}

/// The values that a term of a sum is put together from. What is squared is not among them: it is data.
llvm::SmallVector<Value> parts_of(Value value) {
  const auto result = llvm::dyn_cast<mlir::OpResult>(value);
  if (!result) return {};
  Operation* op = result.getOwner();
  const unsigned index = result.getResultNumber();
  if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) return {loop.getInitArgs()[index], loop.getYieldedValues()[index]};
  if (auto branch = llvm::dyn_cast<scf::IfOp>(op))
    return {branch.thenYield().getOperand(index), branch.elseYield().getOperand(index)};
  if (llvm::isa<oct::CastOp, arith::ExtFOp>(op) && oct::dtype_of(value) == f32) return {op->getOperand(0)};
  if (multiplies(op) && op->getOperand(0) == op->getOperand(1)) return op->getOperands().drop_front(2);
  if (llvm::isa<arith::DivFOp>(op)) return {op->getOperand(0)};
  if (moves(op) || multiplies(op) || llvm::isa<arith::AddFOp, arith::SubFOp>(op)) return op->getOperands();
  return {};
}

/// Whether `op` adds a square to a value that its loop carries, which makes the loop a sum.
bool accumulates_squares(Operation* op) {
  const auto carried = [](Value value) { return llvm::isa<mlir::BlockArgument>(value); };
  const auto square = [](Value value) {
    Operation* cast = value.getDefiningOp();
    return root_of_square(llvm::isa_and_present<oct::CastOp, arith::ExtFOp>(cast) ? cast->getOperand(0) : value);
  };
  if (llvm::isa<math::FmaOp>(op)) return op->getOperand(0) == op->getOperand(1) && carried(op->getOperand(2));
  return llvm::isa<arith::AddFOp>(op) && llvm::any_of(op->getOperands(), carried) &&
         llvm::any_of(op->getOperands(), square);
}

class Search {
public:
  explicit Search(oct::KernelOp kernel) : kernel_(kernel) {}

  Widening run() {
    llvm::SmallVector<Operation*> sums;
    kernel_.walk([&](Operation* op) {
      note_products(op);
      if (is_sum(op) || accumulates_squares(op)) sums.push_back(op);
    });
    for (Operation* sum : sums) raise(sum->getResult(0), Role::statistic);
    // A loop hands a role back to the ops at its top, so one walk may not be enough.
    for (bool changed = !found_.roles.empty(); changed;) {
      changed = false;
      kernel_.walk([&](Operation* op) {
        for (mlir::OpOperand& use : op->getOpOperands()) changed |= follow(use);
      });
    }
    for (Operation* sum : sums) {
      const std::optional<DType> terms = mark_terms(sum);
      if (is_16_bit_float(sum->getResult(0)))
        found_.causes.emplace_back(sum, oct::dtype_of(sum->getResult(0)));
      else if (terms)
        found_.causes.emplace_back(sum, *terms);
    }
    return std::move(found_);
  }

private:
  bool raise(Value value, Role role) {
    if (!is_16_bit_float(value) || found_.role_of(value) >= role) return false;
    found_.roles[value] = role;
    return true;
  }

  /// Only a product or an accumulator makes a term worth widening: the rest of a sum's input fits its type.
  bool holds_product(Value value) const {
    value = result_for(value);
    return value.getDefiningOp<scf::ForOp>() || products_.contains(value);
  }

  void note_products(Operation* op) {
    for (const Value result : op->getResults())
      if (multiplies(op) || llvm::any_of(parts_of(result), [&](Value part) { return holds_product(part); }))
        products_.insert(result);
  }

  bool follow(mlir::OpOperand& use) {
    const Role role = found_.role_of(use.get());
    if (role == Role::as_written || role == Role::normalised) return false;
    const Value result = result_fed_by(use);
    if (!result) return false;
    Operation* user = use.getOwner();
    if (role == Role::statistic) return raise(result, stretches(user) ? Role::term : Role::statistic);
    const bool scales = (multiplies(user) || llvm::isa<arith::DivFOp>(user)) && use.getOperandNumber() < 2;
    return raise(result, scales && stretches(use.get().getDefiningOp()) ? Role::normalised : Role::term);
  }

  /// Returns the type of a 16-bit term that it was the first to reach, if there is one.
  std::optional<DType> mark_terms(Operation* sum) {
    std::optional<DType> type;
    llvm::SmallVector<Value> pending{is_sum(sum) ? sum->getOperand(0) : sum->getResult(0)};
    while (!pending.empty()) {
      const Value value = result_for(pending.pop_back_val());
      if (!holds_product(value) || found_.role_of(value) == Role::normalised || !visited_.insert(value).second)
        continue;
      if (raise(value, Role::term)) type = oct::dtype_of(value);
      llvm::append_range(pending, parts_of(value));
    }
    return type;
  }

  oct::KernelOp kernel_;
  Widening found_;
  llvm::DenseSet<Value> products_;
  llvm::DenseSet<Value> visited_;
};

} // namespace

Role Widening::role_of(Value value) const { return roles.lookup(result_for(value)); }

Widening find_widening(oct::KernelOp kernel) { return Search(kernel).run(); }

bool is_16_bit_float(Value value) {
  return llvm::isa<mlir::Float16Type, mlir::BFloat16Type>(mlir::getElementTypeOrSelf(value));
}

Value root_of_square(Value value) {
  auto product = value.getDefiningOp<arith::MulFOp>();
  return product && product.getLhs() == product.getRhs() ? product.getLhs() : Value();
}

Value result_fed_by(mlir::OpOperand& use) {
  Operation* op = use.getOwner();
  if (llvm::isa<scf::YieldOp>(op)) return op->getParentOp()->getResult(use.getOperandNumber());
  if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) return loop.getTiedLoopResult(&use);
  const bool computes =
      llvm::isa<arith::AddFOp, arith::SubFOp, arith::DivFOp, arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp,
                arith::MaxNumFOp, arith::MinNumFOp, math::AbsFOp, math::SqrtOp, math::RsqrtOp>(op);
  return computes || moves(op) || multiplies(op) || is_sum(op) ? op->getResult(0) : Value();
}

} // namespace octile::codegen
