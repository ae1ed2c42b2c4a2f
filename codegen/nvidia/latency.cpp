#include "codegen/nvidia/latency.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

#include "codegen/machine.h"

namespace octile::codegen {
namespace {

using llvm::Instruction;
using llvm::Value;

/// Each takes a register or two until it is used.
constexpr size_t most_values = 24;

llvm::SmallVector<Instruction*> calls_of(llvm::Function& function, llvm::Intrinsic::ID id) {
  llvm::SmallVector<Instruction*> calls;
  for (Instruction& instruction : llvm::instructions(function))
    if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction); call != nullptr && call->getIntrinsicID() == id)
      calls.push_back(call);
  return calls;
}

/// Leaves on a condition that depends on the i32 `bits` and never holds: a block's index on the third axis is below
/// 65535.
void end_block(llvm::IRBuilder<>& b, Value* bits, const std::string& leave) {
  b.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(b.getVoidTy(), {b.getInt32Ty()}, false),
                                    "{ .reg .b32 z; .reg .pred never; mov.u32 z, %ctaid.z; and.b32 z, z, $0; "
                                    "setp.eq.u32 never, z, 65535; @never " +
                                        leave + "; }",
                                    "r,~{memory}", true),
               {bits});
}

class Hoister {
public:
  Hoister(Instruction& wait, const llvm::DominatorTree& tree) : wait_(wait), tree_(tree) {}

  void run() {
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(wait_.getFunction()))
      for (Instruction& instruction : *block)
        if (tree_.dominates(&wait_, &instruction)) visit(instruction);
    for (Value* value : wanted_) hoist(value);
    if (!wanted_.empty()) hold();
  }

private:
  bool is_known(Value* value) const {
    if (!llvm::isa<Instruction>(value)) return llvm::isa<llvm::Argument, llvm::Constant>(value);
    return movable_.contains(value) || tree_.dominates(value, &wait_);
  }

  void visit(Instruction& instruction) {
    const auto known = [&](Value* operand) { return is_known(operand); };
    if (llvm::isSafeToSpeculativelyExecute(&instruction) && !instruction.mayReadOrWriteMemory() &&
        llvm::all_of(instruction.operand_values(), known)) {
      movable_.insert(&instruction);
      return;
    }
    for (Value* operand : instruction.operand_values()) {
      const llvm::Type* type = operand->getType();
      const bool fills_registers =
          type->isPointerTy() || type->isFloatTy() || type->isIntegerTy(32) || type->isIntegerTy(64);
      if (!fills_registers || !is_known(operand)) continue;
      // A constant offset is free in the instruction that uses it.
      for (auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(operand);
           step != nullptr && step->hasAllConstantIndices(); step = llvm::dyn_cast<llvm::GetElementPtrInst>(operand))
        operand = step->getPointerOperand();
      if (!llvm::isa<llvm::Constant>(operand) && wanted_.size() < most_values) wanted_.insert(operand);
    }
  }

  void hoist(Value* value) {
    if (!movable_.erase(value)) return;
    auto* instruction = llvm::cast<Instruction>(value);
    for (Value* operand : instruction->operand_values()) hoist(operand);
    instruction->dropPoisonGeneratingAnnotations();
    instruction->dropUBImplyingAttrsAndMetadata();
    instruction->moveBefore(wait_.getIterator());
  }

  /// All the values decide the exit, so none can be put off.
  void hold() {
    llvm::IRBuilder<> b(&wait_);
    Value* mixed = b.getInt32(0);
    for (Value* value : wanted_) {
      if (value->getType()->isPointerTy()) value = b.CreatePtrToInt(value, b.getInt64Ty());
      if (value->getType()->isFloatTy()) value = b.CreateBitCast(value, b.getInt32Ty());
      if (value->getType()->isIntegerTy(64))
        mixed = b.CreateXor(mixed, b.CreateTrunc(b.CreateLShr(value, 32), b.getInt32Ty()));
      mixed = b.CreateXor(mixed, b.CreateTrunc(value, b.getInt32Ty()));
    }
    end_block(b, mixed, "exit");
  }

  Instruction& wait_;
  const llvm::DominatorTree& tree_;
  llvm::SmallPtrSet<Value*, 32> movable_; ///< After the wait, but computed only from what is known before it.
  llvm::SmallSetVector<Value*, most_values> wanted_; ///< What the rest of the kernel uses of those, in order.
};

/// Moves releases to just before the waits, where they no longer delay the addresses.
void put_off_until(llvm::ArrayRef<Instruction*> waits, llvm::ArrayRef<Instruction*> releases) {
  llvm::IRBuilder<> b(waits[0]);
  llvm::SSAUpdater reached;
  reached.Initialize(b.getInt1Ty(), "released");
  reached.AddAvailableValue(&waits[0]->getFunction()->getEntryBlock(), b.getFalse());
  for (Instruction* release : releases) {
    reached.AddAvailableValue(release->getParent(), b.getTrue());
    release->eraseFromParent();
  }
  for (Instruction* wait : waits) {
    Value* wanted = reached.GetValueAtEndOfBlock(wait->getParent());
    b.SetInsertPoint(wait);
    b.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(b.getVoidTy(), {b.getInt1Ty()}, false),
                                      "@$0 griddepcontrol.launch_dependents;", "b,~{memory}", true),
                 {wanted});
  }
}

/// The instructions that every thread runs from `wait` on, up to the last of the loads that come before any other
/// effect. Branches that only load are stepped over.
class OpeningLoads {
public:
  OpeningLoads(Instruction& wait, const llvm::PostDominatorTree& tree) {
    for (Instruction* next = wait.getNextNode(); next != nullptr && !has_other_effect(*next);) {
      path_.push_back(next);
      if (is_global_load(*next)) length_ = path_.size();
      next = next->isTerminator() ? step_over(*next->getParent(), tree) : next->getNextNode();
    }
  }

  /// Whether a result is used only after one of these.
  bool outlast(llvm::ArrayRef<Instruction*> barriers, const llvm::DominatorTree& tree) const {
    return llvm::any_of(llvm::concat<Instruction* const>(path_, aside_), [&](Instruction* load) {
      return is_global_load(*load) &&
             llvm::any_of(barriers, [&](Instruction* barrier) { return has_no_effect_before(*load, *barrier, tree); });
    });
  }

  void issue_together() {
    Instruction* last = path_[length_ - 1];
    Instruction* after = last->isTerminator() ? &*join_->getFirstInsertionPt() : last->getNextNode();
    llvm::IRBuilder<> b(after);
    end_block(b, b.getInt32(UINT32_MAX), "trap"); // Loads can be moved past an exit.

    // Going backwards, an instruction moves if all that uses it comes later.
    llvm::SmallPtrSet<Value*, 32> early(llvm::from_range, llvm::ArrayRef(path_).take_front(length_));
    early.insert_range(aside_);
    const auto is_early = [&](llvm::User* user) {
      return early.contains(user) ||
             (llvm::isa<llvm::PHINode>(user) && llvm::cast<Instruction>(user)->getParent() == join_);
    };
    for (Instruction* instruction : llvm::reverse(llvm::ArrayRef(path_).take_front(length_))) {
      if (!llvm::isSafeToSpeculativelyExecute(instruction) || instruction->mayReadOrWriteMemory() ||
          llvm::any_of(instruction->users(), is_early))
        continue;
      instruction->moveBefore(after->getIterator());
      after = instruction;
      early.erase(instruction);
    }
  }

private:
  static bool is_global_load(const Instruction& instruction) {
    const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    return load != nullptr && load->getPointerAddressSpace() == global_space;
  }

  static bool has_other_effect(const Instruction& instruction) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    return instruction.mayHaveSideEffects() &&
           (call == nullptr || call->getIntrinsicID() != llvm::Intrinsic::nvvm_griddepcontrol_launch_dependents);
  }

  static bool has_no_effect_before(Instruction& load, Instruction& barrier, const llvm::DominatorTree& tree) {
    llvm::SmallSetVector<Instruction*, 16> reached;
    reached.insert(&load);
    for (size_t i = 0; i < reached.size(); ++i) {
      if (tree.dominates(&barrier, reached[i])) continue;
      if (reached[i]->mayHaveSideEffects()) return false;
      for (llvm::User* user : reached[i]->users()) reached.insert(llvm::cast<Instruction>(user));
    }
    return true;
  }

  /// Where the ways out of `block` meet again. Null if one has an effect, or loops.
  Instruction* step_over(llvm::BasicBlock& block, const llvm::PostDominatorTree& tree) {
    llvm::BasicBlock* join = tree.getNode(&block)->getIDom()->getBlock();
    if (join == nullptr) return nullptr;
    llvm::SmallSetVector<llvm::BasicBlock*, 8> inside(llvm::from_range, llvm::successors(&block));
    bool loads = false;
    for (size_t i = 0; i < inside.size(); ++i) {
      if (inside[i] == join) continue;
      if (llvm::any_of(*inside[i], has_other_effect)) return nullptr;
      inside.insert_range(llvm::successors(inside[i]));
      loads = loads || llvm::any_of(*inside[i], is_global_load);
    }
    const auto comes_from_here = [&](llvm::BasicBlock* from) {
      return from == &block || (from != join && inside.contains(from));
    };
    const auto is_entered_from_here = [&](llvm::BasicBlock* to) {
      return llvm::all_of(llvm::predecessors(to), comes_from_here);
    };
    if (inside.contains(&block) || !llvm::all_of(inside, is_entered_from_here)) return nullptr;

    for (llvm::BasicBlock* other : inside)
      if (other != join) llvm::append_range(aside_, llvm::make_pointer_range(*other));
    if (loads) {
      length_ = path_.size();
      join_ = join;
    }
    return &join->front();
  }

  llvm::SmallVector<Instruction*> path_;
  llvm::SmallVector<Instruction*> aside_; ///< In the branches that were stepped over.
  size_t length_ = 0;                     ///< Of the part of the path that ends with the last load.
  llvm::BasicBlock* join_ = nullptr;      ///< After the last branch that loads.
};

} // namespace

void shorten_latency(llvm::Function& function) {
  using namespace llvm::Intrinsic;
  const auto waits = calls_of(function, nvvm_griddepcontrol_wait);
  if (waits.empty()) return;
  const llvm::DominatorTree tree(function);
  auto early = calls_of(function, nvvm_griddepcontrol_launch_dependents);
  llvm::erase_if(early, [&](Instruction* release) {
    return llvm::any_of(waits, [&](Instruction* wait) { return tree.dominates(wait, release); });
  });
  if (!early.empty()) {
    for (Instruction* wait : waits) Hoister(*wait, tree).run();
    put_off_until(waits, early);
    return;
  }

  auto barriers = calls_of(function, nvvm_barrier_cta_sync_aligned_all);
  barriers.append(calls_of(function, nvvm_mbarrier_try_wait_parity_scope_cta_space_cta));
  const llvm::PostDominatorTree after(function);
  for (Instruction* wait : waits)
    if (OpeningLoads loads(*wait, after); loads.outlast(barriers, tree)) loads.issue_together();
}

} // namespace octile::codegen
