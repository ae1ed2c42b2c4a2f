#include "codegen/amd/spills.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/BinaryFormat/MsgPackReader.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Verifier.h>

#include "octile/error.h"

namespace octile::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Instruction;
using llvm::Value;

bool is_call_of(const Value& value, llvm::Intrinsic::ID id) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&value);
  return call != nullptr && call->getIntrinsicID() == id;
}

bool is_barrier(const Instruction& instruction) { return is_call_of(instruction, llvm::Intrinsic::amdgcn_s_barrier); }

/// It may have been hidden already, by Machine::hide.
bool is_thread_number(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return is_call_of(instruction, llvm::Intrinsic::amdgcn_workitem_id_x) ||
         (call != nullptr && call->isInlineAsm() && call->getType()->isIntegerTy(32));
}

bool is_product(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  const llvm::StringRef name = call == nullptr ? "" : call->getCalledFunction()->getName();
  return name.starts_with("llvm.amdgcn.wmma.") || name.starts_with("llvm.amdgcn.mfma.");
}

llvm::SmallVector<Instruction*> all_that(bool (*is_wanted)(const Instruction&), llvm::Function& kernel) {
  return llvm::to_vector<6>(llvm::make_pointer_range(llvm::make_filter_range(llvm::instructions(kernel), is_wanted)));
}

bool is_cheap(const Instruction& instruction) {
  if (!instruction.getType()->isIntOrPtrTy()) return false;
  if (instruction.isIntDivRem()) return llvm::isa<llvm::ConstantInt>(instruction.getOperand(1));
  return llvm::isa<llvm::BinaryOperator, llvm::ICmpInst, llvm::SelectInst, llvm::GetElementPtrInst, llvm::TruncInst,
                   llvm::ZExtInst, llvm::SExtInst, llvm::MinMaxIntrinsic>(instruction);
}

/// A stretch is the blocks that its first dominates, up to the first of another.
class Stretches {
public:
  explicit Stretches(llvm::Function& kernel) : order_(&kernel), tree_(kernel) {
    const auto is_cut = [&](BasicBlock* block) {
      return is_barrier(block->front()) ||
             llvm::any_of(llvm::predecessors(block), [&](BasicBlock* from) { return tree_.dominates(block, from); });
    };
    for (BasicBlock* block : order_) {
      const auto* above = tree_.getNode(block)->getIDom();
      const auto comes_from_afar = [&](BasicBlock* from) {
        return first_.lookup(from) != first_.lookup(above->getBlock()) || repeats(from, block);
      };
      const bool begins = above == nullptr || is_cut(block) || llvm::any_of(llvm::predecessors(block), comes_from_afar);
      BasicBlock* first = begins ? block : first_.lookup(above->getBlock());
      first_[block] = first;
    }
  }

  auto blocks_backwards() const { return llvm::reverse(order_); }

  /// Gives the uses in each stretch but `home`'s a value of their own, which `make` inserts before them all.
  void localise(Value& value, BasicBlock* home, llvm::function_ref<Value*(BasicBlock*, Instruction*)> make) const {
    llvm::SmallMapVector<BasicBlock*, llvm::SmallVector<llvm::Use*>, 4> uses;
    for (llvm::Use& use : value.uses())
      if (BasicBlock* first = first_.lookup(place_of(use)->getParent());
          first != nullptr && first != first_.lookup(home))
        uses[first].push_back(&use);
    for (const auto& [first, own] : uses) {
      Instruction* before = place_of(*own.front());
      for (const llvm::Use* use : own) before = tree_.findNearestCommonDominator(before, place_of(*use));
      Value* made = make(first, before);
      for (llvm::Use* use : own) use->set(made);
    }
  }

private:
  /// Whether `from` ends a loop that `to` follows.
  bool repeats(BasicBlock* from, BasicBlock* to) const {
    return llvm::any_of(llvm::successors(from),
                        [&](BasicBlock* next) { return next != to && tree_.dominates(next, from); });
  }

  static Instruction* place_of(const llvm::Use& use) {
    auto* user = llvm::cast<Instruction>(use.getUser());
    auto* phi = llvm::dyn_cast<llvm::PHINode>(user);
    return phi != nullptr ? phi->getIncomingBlock(use)->getTerminator() : user;
  }

  llvm::ReversePostOrderTraversal<llvm::Function*> order_;
  llvm::DominatorTree tree_;
  llvm::DenseMap<BasicBlock*, BasicBlock*> first_;
};

/// What follows from the copy cannot be joined with that of another stretch, or moved out of a loop.
Value* opaque(llvm::IRBuilder<>& b, Value* value, llvm::StringRef constraints) {
  auto* type = llvm::FunctionType::get(value->getType(), value->getType(), false);
  return b.CreateCall(llvm::InlineAsm::get(type, "", constraints, true), value);
}

Value* opaque_arguments(BasicBlock& first) {
  llvm::IRBuilder<> b(&first, first.getFirstInsertionPt());
  return opaque(b, b.CreateIntrinsic(llvm::Intrinsic::amdgcn_kernarg_segment_ptr, {}), "=s,0");
}

void split_at_barriers(llvm::Function& kernel) {
  for (Instruction* barrier : all_that(is_barrier, kernel)) barrier->getParent()->splitBasicBlock(barrier);
}

/// Users come first, so that their copies are among the users of their operands.
void repeat_arithmetic(const Stretches& stretches) {
  llvm::SmallVector<Instruction*> cheap;
  for (BasicBlock* block : stretches.blocks_backwards())
    for (Instruction& instruction : llvm::reverse(*block))
      if (is_cheap(instruction)) cheap.push_back(&instruction);
  for (Instruction* instruction : cheap) {
    stretches.localise(*instruction, instruction->getParent(), [&](BasicBlock*, Instruction* before) {
      Instruction* copy = instruction->clone();
      copy->insertBefore(before->getIterator());
      return copy;
    });
    if (instruction->use_empty()) instruction->eraseFromParent();
  }
}

void reload_arguments(llvm::Function& kernel, const Stretches& stretches) {
  llvm::DenseMap<BasicBlock*, Value*> addresses;
  const llvm::DataLayout& layout = kernel.getDataLayout();
  uint64_t offset = 0;
  for (llvm::Argument& argument : kernel.args()) {
    llvm::Type* type = argument.getType();
    offset = llvm::alignTo(offset, layout.getABITypeAlign(type));
    stretches.localise(argument, &kernel.getEntryBlock(), [&](BasicBlock* first, Instruction* before) {
      Value*& address = addresses[first];
      if (address == nullptr) address = opaque_arguments(*first);
      llvm::IRBuilder<> b(before);
      llvm::LoadInst* load = b.CreateLoad(type, b.CreateInBoundsPtrAdd(address, b.getInt64(offset)));
      load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(kernel.getContext(), {}));
      return load;
    });
    offset += layout.getTypeAllocSize(type);
  }
}

void hide_thread_number(llvm::Function& kernel, const Stretches& stretches) {
  constexpr uint64_t most_threads = 1024;
  for (Instruction* number : all_that(is_thread_number, kernel))
    stretches.localise(*number, number->getParent(), [&](BasicBlock*, Instruction* before) {
      llvm::IRBuilder<> b(before);
      Value* hidden = opaque(b, number, "=v,0");
      return llvm::isa<llvm::IntrinsicInst>(number) ? b.CreateAnd(hidden, most_threads - 1) : hidden;
    });
}

void keep_products_in_order(llvm::Function& kernel) {
  for (Instruction* product : all_that(is_product, kernel)) {
    llvm::IRBuilder<> b(product->getNextNode());
    b.CreateIntrinsic(llvm::Intrinsic::amdgcn_sched_barrier, {b.getInt32(0)});
  }
}

void recompute(llvm::Module& module, bool vectors_too) {
  for (llvm::Function& kernel : module) {
    if (kernel.isDeclaration()) continue;
    split_at_barriers(kernel);
    const Stretches stretches(kernel);
    repeat_arithmetic(stretches);
    reload_arguments(kernel, stretches);
    if (vectors_too) {
      hide_thread_number(kernel, stretches);
      keep_products_in_order(kernel);
    }
    if (llvm::verifyFunction(kernel)) throw InternalError("sparing registers broke " + kernel.getName().str());
  }
}

} // namespace

// The object's metadata is MessagePack, and the assembly's is YAML.
Spills spills_of(llvm::StringRef code, bool is_object) {
  const auto count_of = [&](llvm::StringRef field) {
    const llvm::StringRef after = code.rsplit(field).second;
    llvm::msgpack::Object count;
    const bool found = is_object ? llvm::expectedToOptional(llvm::msgpack::Reader(after).read(count)).value_or(false) &&
                                       count.Kind == llvm::msgpack::Type::UInt
                                 : !after.ltrim(": ").consumeInteger(10, count.UInt);
    if (!found) throw InternalError("LLVM gave no count of a kernel's spills");
    return count.UInt;
  };
  return {count_of(".vgpr_spill_count"), count_of(".sgpr_spill_count")};
}

void recompute_scalars(llvm::Module& module) { recompute(module, false); }

void spare_vectors(llvm::Module& module) { recompute(module, true); }

} // namespace octile::codegen
