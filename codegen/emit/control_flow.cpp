// Loops and branches. Those of the kernel are taken by the whole block, so they may hold barriers.

#include "codegen/emit/emitter.h"

namespace octile::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Value;

BasicBlock* new_block(IRBuilder& b, llvm::StringRef name) {
  return BasicBlock::Create(b.getContext(), name, b.GetInsertBlock()->getParent());
}

void enter(IRBuilder& b, BasicBlock* block) {
  block->moveAfter(b.GetInsertBlock());
  b.SetInsertPoint(block);
}

Registers flatten(const Emitter& e, mlir::ValueRange values) {
  Registers all;
  for (const mlir::Value value : values) llvm::append_range(all, e.get(value));
  return all;
}

void distribute(Emitter& e, mlir::ValueRange values, llvm::ArrayRef<Value*> all) {
  for (const mlir::Value value : values) {
    const int64_t count = e.layout_of(value).count(layout::Level::reg);
    e.set(value, Registers(all.take_front(count)));
    all = all.drop_front(count);
  }
}

} // namespace

Registers Emitter::branch(Value* condition, llvm::function_ref<Registers()> then,
                          llvm::function_ref<Registers()> otherwise) {
  if (condition == b.getTrue()) return then();
  if (condition == b.getFalse()) return otherwise();

  std::array blocks{new_block(b, "then"), new_block(b, "else")};
  BasicBlock* join = new_block(b, "join");
  b.CreateCondBr(condition, blocks[0], blocks[1]);
  std::array<Registers, 2> results;
  for (const int side : {0, 1}) {
    enter(b, blocks[side]);
    results[side] = side == 0 ? then() : otherwise();
    blocks[side] = b.GetInsertBlock();
    b.CreateBr(join);
  }

  enter(b, join);
  Registers merged;
  for (const auto [first, second] : llvm::zip(results[0], results[1])) {
    llvm::PHINode* phi = b.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, blocks[0]);
    phi->addIncoming(second, blocks[1]);
    merged.push_back(phi);
  }
  return merged;
}

void Emitter::only_if(Value* condition, llvm::function_ref<void()> then) {
  const auto taken = [&] {
    then();
    return Registers();
  };
  branch(condition, taken, [] { return Registers(); });
}

mlir::LogicalResult emit_if(Emitter& e, mlir::scf::IfOp op) {
  bool emitted = true;
  const auto side = [&](mlir::Block* block) {
    emitted = emitted && (block == nullptr || mlir::succeeded(e.emit(*block)));
    return emitted && block != nullptr ? flatten(e, block->getTerminator()->getOperands()) : Registers();
  };
  const Registers results =
      e.branch(e.scalar(op.getCondition()), [&] { return side(op.thenBlock()); }, [&] { return side(op.elseBlock()); });
  if (emitted) distribute(e, op.getResults(), results);
  return mlir::success(emitted);
}

mlir::LogicalResult emit_for(Emitter& e, mlir::scf::ForOp op) {
  if (op.getUnsignedCmp()) return op.emitOpError("must be signed");
  IRBuilder& b = e.b;
  Value* begin = e.scalar(op.getLowerBound());
  Value* end = e.scalar(op.getUpperBound());
  Value* step = e.scalar(op.getStep());
  const Registers initial = flatten(e, op.getInits());

  bool emitted = true;
  const auto iterate = [&]() -> Registers {
    // The trips are counted beforehand. A test of the index could overflow, which ptxas assumes that it does not.
    Value* one = llvm::ConstantInt::get(step->getType(), 1);
    Value* further_trips = b.CreateUDiv(b.CreateSub(b.CreateSub(end, begin), one), step);
    BasicBlock* before = b.GetInsertBlock();
    BasicBlock* body = new_block(b, "loop");
    b.CreateBr(body);
    enter(b, body);
    llvm::PHINode* left = b.CreatePHI(step->getType(), 2);
    left->addIncoming(further_trips, before);
    Registers phis;
    for (Value* first : llvm::concat<Value* const>(llvm::ArrayRef(begin), initial)) {
      llvm::PHINode* phi = b.CreatePHI(first->getType(), 2);
      phi->addIncoming(first, before);
      phis.push_back(phi);
    }
    distribute(e, op.getBody()->getArguments(), phis);
    emitted = mlir::succeeded(e.emit(*op.getBody()));
    if (!emitted) return {};

    const Registers carried = flatten(e, op.getYieldedValues());
    Value* next = b.CreateAdd(phis[0], step);
    for (const auto [phi, value] : llvm::zip(phis, llvm::concat<Value* const>(llvm::ArrayRef(next), carried)))
      llvm::cast<llvm::PHINode>(phi)->addIncoming(value, b.GetInsertBlock());
    left->addIncoming(b.CreateSub(left, one), b.GetInsertBlock());
    BasicBlock* after = new_block(b, "done");
    b.CreateCondBr(b.CreateIsNotNull(left), body, after);
    enter(b, after);
    return carried;
  };
  Value* runs = e.both(b.CreateICmpSLT(begin, end), b.CreateICmpSGT(step, llvm::ConstantInt::get(step->getType(), 0)));
  const Registers results = e.branch(runs, iterate, [&] { return Registers(initial); });
  if (emitted) distribute(e, op.getResults(), results);
  return mlir::success(emitted);
}

} // namespace octile::codegen
