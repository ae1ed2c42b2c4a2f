#include "codegen/passes/passes.h"

namespace octile::codegen {
namespace {

template <class... Ops> bool contains(mlir::Operation& op) {
  return op.walk([](mlir::Operation* inner) { return mlir::WalkResult(mlir::failure(llvm::isa<Ops...>(inner))); })
      .wasInterrupted();
}

/// Every path waits once, even one with no access: the kernel behind relies on this one not ending before the one
/// ahead.
void insert_wait(mlir::Block& block) {
  const auto first = llvm::find_if(block, [](mlir::Operation& op) {
    return contains<oct::LoadOp, oct::StoreOp, oct::AtomicOp>(op) || op.hasTrait<mlir::OpTrait::IsTerminator>();
  });
  auto branch = first == block.end() ? mlir::scf::IfOp() : llvm::dyn_cast<mlir::scf::IfOp>(*first);
  if (branch && branch.elseBlock() != nullptr && contains<oct::PrefetchOp>(*first)) {
    insert_wait(*branch.thenBlock());
    insert_wait(*branch.elseBlock());
    return;
  }
  mlir::OpBuilder builder(block.getParent()->getContext());
  builder.setInsertionPoint(&block, first);
  oct::AwaitGridOp::create(builder, block.getParentOp()->getLoc());
}

} // namespace

mlir::LogicalResult await_grid(oct::KernelOp kernel, const Target& target) {
  if (target.has(Feature::dependent_launch)) {
    insert_wait(*kernel.getBody());
  } else {
    kernel.walk([](oct::PrefetchOp op) { op.erase(); });
  }
  return mlir::success();
}

} // namespace octile::codegen
