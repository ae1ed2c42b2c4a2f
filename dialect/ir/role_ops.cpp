// Verifiers of roles, turns and votes.

#include "dialect/ir/dialect.h"

using namespace mlir;

namespace octile::oct {
namespace {

constexpr int max_roles = 4;
constexpr int max_warps = 32;
constexpr int least_registers = 24;
constexpr int most_registers = 256;

LogicalResult verify_sizes(RolesOp op) {
  const size_t count = op.getBodies().size();
  if (count < 1 || count > max_roles || op.getWarps().size() != count || op.getRegisters().size() != count)
    return op.emitOpError("has ") << count << " roles; give it 1 to " << max_roles << ", each with warps and registers";
  if (llvm::any_of(op.getWarps(), [](int warps) { return warps < 1 || warps > max_warps; }) ||
      first_warp_of(op, count) > max_warps)
    return op.emitOpError("has the warps [") << op.getWarps() << "]; give each role 1 or more, and all of them at most "
                                             << max_warps << " once rounded up to fours";
  if (llvm::all_of(op.getRegisters(), std::logical_not())) return success();

  // The kernel's own verifier, which runs later, refuses this.
  if (const IntegerAttr blocks = op->getParentOfType<KernelOp>().getOccupancyAttr(); blocks && blocks.getInt() < 1)
    return success();

  int wanted = 0;
  for (const auto [warps, registers] : llvm::zip(op.getWarps(), op.getRegisters())) {
    if (registers < least_registers || registers > most_registers || registers % 8 != 0)
      return op.emitOpError("gives a role ") << registers << " registers; give each a multiple of 8 from "
                                             << least_registers << " to " << most_registers << ", or give all 0";
    wanted += registers * static_cast<int>(ceil_div(warps, warpgroup));
  }
  const int pool = starting_registers(op) * first_warp_of(op, count) / warpgroup;
  if (wanted > pool)
    return op.emitOpError("has warpgroups whose registers add up to ")
           << wanted << ", but at this occupancy they share " << pool << "; ask for fewer";
  return success();
}

LogicalResult verify_surroundings(RolesOp op) {
  if (op->getNextNode() != nullptr) return op->getNextNode()->emitOpError("comes after the roles; move it into one");
  const auto check = [&](Operation* other) -> WalkResult {
    if (other == op) return WalkResult::skip();
    if (needs_role(other))
      return other->emitOpError("stands outside the roles, where only scalars, views and pipes can; move it into one");
    return WalkResult::advance();
  };
  return failure(op->getBlock()->walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

LogicalResult verify_pipe(PipeOp pipe) {
  Region* pusher = nullptr;
  llvm::SmallPtrSet<Region*, max_roles> readers;
  for (Operation* user : pipe->getUsers()) {
    if (isa<FrontOp, PopOp>(user))
      readers.insert(role_of(user));
    else if (pusher == nullptr || pusher == role_of(user))
      pusher = role_of(user);
    else
      return user->emitError("a second role pushes to this pipe; give each a pipe of its own");
  }
  if (pipe->use_empty() || (pusher != nullptr && !readers.empty() && !readers.contains(pusher))) return success();
  return pipe.emitError("this pipe does not join two roles; push in one and read in another, or declare it in a role");
}

LogicalResult verify_tensors(RolesOp op) {
  struct Users {
    Region* role = nullptr;
    bool several = false, written = false;
  };
  llvm::SmallDenseMap<uint32_t, Users> all;
  const auto check = [&](Operation* access) -> WalkResult {
    if (!isa<LoadOp, CopyOp, StoreOp, AtomicOp>(access)) return WalkResult::advance();
    TensorOp tensor = tensor_of(access->getOperand(0));
    Users& users = all[tensor.getSameAs().value_or(tensor.getPosition())];
    // A push to another role reads until that one takes the tile.
    const bool sends = isa<CopyOp>(access) && role_of(storage_of(cast<CopyOp>(access).getTarget())) == nullptr;
    // Every role makes the loads that come before them all.
    users.several |= sends || role_of(access) == nullptr || (users.role != nullptr && users.role != role_of(access));
    users.written |= isa<StoreOp, AtomicOp>(access);
    users.role = role_of(access);
    if (!users.several || !users.written) return WalkResult::advance();
    return access->emitError("one role writes ")
           << tensor.getNameAttr()
           << ", and another uses it, in no order; push a tile from registers, or use two tensors";
  };
  return failure(op->getBlock()->walk(check).wasInterrupted());
}

/// The nearest op of a turn in this direction, in the same block.
Operation* nearest_turn(Operation* op, bool forwards) {
  const auto step = [&](Operation* from) { return forwards ? from->getNextNode() : from->getPrevNode(); };
  Operation* other = step(op);
  while (other != nullptr && !isa<TakeTurnOp, PassTurnOp>(other)) other = step(other);
  return other;
}

} // namespace

Region* role_of(Operation* op) {
  for (; op->getParentOp() != nullptr; op = op->getParentOp())
    if (isa<RolesOp>(op->getParentOp())) return op->getParentRegion();
  return nullptr;
}

// Folding may move a constant tile out of its role.
bool needs_role(Operation* op) {
  return isa<StoreOp, AtomicOp, SharedOp, CopyOp, WriteOp, FrontOp, PopOp, TakeTurnOp, PrefetchOp>(op) ||
         llvm::any_of(op->getOperands(), is_tile) ||
         (!isa<arith::ConstantOp>(op) && llvm::any_of(op->getResults(), is_tile));
}

int first_warp_of(RolesOp op, size_t role) {
  int first = 0;
  for (const int warps : op.getWarps().take_front(role)) first += static_cast<int>(llvm::alignTo(warps, warpgroup));
  return first;
}

int starting_registers(RolesOp op) {
  constexpr int64_t registers_a_lane = 2048;
  const int64_t blocks = op->getParentOfType<KernelOp>().getOccupancy().value_or(1);
  return static_cast<int>(std::min<int64_t>(registers_a_lane / blocks / first_warp_of(op, op.getWarps().size()), 255) /
                          8 * 8);
}

LogicalResult RolesOp::verifyRegions() {
  if (failed(verify_sizes(*this)) || failed(verify_surroundings(*this))) return failure();
  for (const PipeOp pipe : (*this)->getBlock()->getOps<PipeOp>())
    if (failed(verify_pipe(pipe))) return failure();
  return success();
}

LogicalResult verify_tensors_of_roles(KernelOp kernel) {
  return failure(llvm::any_of(kernel.getOps<RolesOp>(), [](RolesOp op) { return failed(verify_tensors(op)); }));
}

LogicalResult TakeTurnOp::verify() {
  if (!isa_and_nonnull<PassTurnOp>(nearest_turn(*this, true)))
    return emitOpError("is not passed on; end each turn in the region where it begins, before the next");
  for (Operation* outer = (*this)->getParentOp(); outer->getBlock() != nullptr && !isa<KernelOp>(outer);
       outer = outer->getParentOp())
    if (isa_and_nonnull<TakeTurnOp>(nearest_turn(outer, false)))
      return emitOpError("lies within another turn; end that one first");
  return success();
}

LogicalResult VoteOp::verify() {
  if (dtype_of(getSource()) != boolean) return emitOpError("takes a tile of booleans");
  for (Operation* user : getResult().getUsers()) {
    if (!isa<scf::IfOp, arith::SelectOp>(user) || !llvm::all_of(user->getResults(), is_tile))
      return user->emitError("warps may disagree on this condition; let it choose only between tiles");
    const auto check = [&](Operation* inner) -> WalkResult {
      const bool is_voted = isa<scf::IfOp>(inner) && inner->getOperand(0).getDefiningOp<VoteOp>();
      if (is_voted || (isMemoryEffectFree(inner) && inner->getNumRegions() == 0 && !isa<DotOp>(inner)) ||
          isa<BarrierOp, VoteOp>(inner))
        return WalkResult::advance();
      return inner->emitError("only some warps may get here; move all but arithmetic out of the when_any");
    };
    if (user->walk(check).wasInterrupted()) return failure();
  }
  return success();
}

LogicalResult PassTurnOp::verify() {
  if (isa_and_nonnull<TakeTurnOp>(nearest_turn(*this, false))) return success();
  return emitOpError("has no turn to pass; take one earlier in the same region");
}

} // namespace octile::oct
