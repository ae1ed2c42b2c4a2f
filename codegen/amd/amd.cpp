#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "codegen/amd/link.h"
#include "codegen/amd/spills.h"
#include "codegen/machine.h"

namespace octile::codegen {
namespace {

using namespace llvm::Intrinsic;
using llvm::Value;

/// The machine scheduler's time grows with the square of a block's length, so a very long one is cut into stretches.
void bound_scheduling(llvm::BasicBlock& block) {
  constexpr size_t longest_whole = 16384;
  constexpr size_t stretch = 1024;
  if (block.size() <= longest_whole) return;
  size_t count = 0;
  for (llvm::Instruction& instruction : llvm::make_range(block.getFirstInsertionPt(), block.end()))
    if (++count % stretch == 0) {
      IRBuilder b(&instruction);
      b.CreateIntrinsic(amdgcn_sched_barrier, {b.getInt32(0)});
    }
}

class Amd final : public Machine {
public:
  explicit Amd(const Target& target)
      : Machine("amdgcn-amd-amdhsa", target.isa, fmt::format("+wavefrontsize{}", target.wave_size)),
        wave_size_(target.wave_size) {}

  std::string assembly(llvm::Module& module) const override { return with_fewest_spills(module, false); }
  std::string code(llvm::Module& module) const override { return link_code_object(with_fewest_spills(module, true)); }

  void mark_kernel(llvm::Function& function, int threads) const override {
    function.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
    function.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", threads));
    function.addFnAttr("uniform-work-group-size", "true");
    // Without these, every launch would set up registers and hidden arguments that no kernel of ours reads.
    for (const char* unused : {"dispatch-ptr", "dispatch-id", "queue-ptr", "implicitarg-ptr", "hostcall-ptr",
                               "heap-ptr", "multigrid-sync-arg", "default-queue", "completion-action", "lds-kernel-id",
                               "workitem-id-y", "workitem-id-z", "flat-scratch-init"})
      function.addFnAttr(fmt::format("amdgpu-no-{}", unused));
    // LLVM's default, 600, needs ROCm 6.3.
    function.getParent()->addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
  }

  /// A compute unit has four SIMDs, each with room for at least eight waves.
  void set_occupancy(llvm::Function& function, int threads, int blocks) const override {
    const int64_t waves = llvm::divideCeil(int64_t{blocks} * threads / wave_size_, 4);
    function.addFnAttr("amdgpu-waves-per-eu", std::to_string(std::min<int64_t>(waves, 8)));
  }

  Value* thread_id(IRBuilder& b) const override { return b.CreateIntrinsic(amdgcn_workitem_id_x, {}); }

  Value* block_id(IRBuilder& b, int axis) const override {
    constexpr std::array ids{amdgcn_workgroup_id_x, amdgcn_workgroup_id_y, amdgcn_workgroup_id_z};
    return b.CreateIntrinsic(ids[axis], {});
  }

  void barrier(IRBuilder& b) const override {
    const llvm::SyncScope::ID scope = b.getContext().getOrInsertSyncScopeID("workgroup");
    b.CreateFence(llvm::AtomicOrdering::Release, scope);
    b.CreateIntrinsic(amdgcn_s_barrier, {});
    b.CreateFence(llvm::AtomicOrdering::Acquire, scope);
  }

  void scope_to_device(llvm::AtomicRMWInst& atomic) const override {
    atomic.setSyncScopeID(atomic.getContext().getOrInsertSyncScopeID("agent"));
    // Without these, most atomics become compare-and-swap loops.
    for (const char* promise :
         {"amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory", "amdgpu.ignore.denormal.mode"})
      atomic.setMetadata(promise, llvm::MDNode::get(atomic.getContext(), {}));
  }

  /// The upper half is zero in a wave of 32.
  Value* any_lane(IRBuilder& b, Value* condition) const override {
    return b.CreateIsNotNull(b.CreateIntrinsic(b.getInt64Ty(), amdgcn_ballot, {condition}));
  }

  Value* shuffle_xor(IRBuilder& b, Value* word, int mask) const override {
    // DPP is a modifier of an ordinary instruction. The other two go through the shared-memory unit.
    const auto dpp = [&](int control) {
      return b.CreateIntrinsic(
          b.getInt32Ty(), amdgcn_update_dpp,
          {b.getInt32(0), word, b.getInt32(control), b.getInt32(0xf), b.getInt32(0xf), b.getTrue()});
    };
    switch (mask) {
    case 1:
      return dpp(0xb1); // quad_perm:[1,0,3,2]
    case 2:
      return dpp(0x4e); // quad_perm:[2,3,0,1]
    case 8:
      return dpp(0x128); // row_ror:8
    case 32:
      return b.CreateIntrinsic(amdgcn_ds_bpermute,
                               {b.CreateShl(b.CreateXor(b.CreateAnd(thread_id(b), 63), 32), 2), word});
    default:
      return b.CreateIntrinsic(amdgcn_ds_swizzle, {word, b.getInt32((mask << 10) | 31)});
    }
  }

  Value* approximate(IRBuilder& b, Approximation function, Value* x) const override {
    constexpr std::array ids{amdgcn_exp2, amdgcn_log, amdgcn_rcp, amdgcn_rsq};
    return b.CreateIntrinsic(b.getFloatTy(), ids[static_cast<int>(function)], {x});
  }

  Value* to_fp8(IRBuilder& b, llvm::ArrayRef<Value*> values, DType format) const override {
    const ID convert = is_e4m3(format) ? amdgcn_cvt_pk_fp8_f32 : amdgcn_cvt_pk_bf8_f32;
    Value* lower = b.CreateIntrinsic(convert, {values[0], values[1], b.getInt32(0), b.getFalse()});
    return b.CreateIntrinsic(convert, {values[2], values[3], lower, b.getTrue()});
  }

  Value* from_fp8(IRBuilder& b, Value* word, bool upper, DType format) const override {
    return b.CreateIntrinsic(is_e4m3(format) ? amdgcn_cvt_pk_f32_fp8 : amdgcn_cvt_pk_f32_bf8, {word, b.getInt1(upper)});
  }

  Value* hide(IRBuilder& b, Value* thread, Value* /*index*/) const override {
    auto* type = llvm::FunctionType::get(b.getInt32Ty(), b.getInt32Ty(), false);
    return b.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", true), thread);
  }

private:
  /// Keeping values in registers is the fastest, where they fit.
  std::string with_fewest_spills(llvm::Module& module, bool object) const {
    const std::unique_ptr<llvm::Module> original = llvm::CloneModule(module);
    std::string best = generate(module, object);
    const auto attempt = [&](void (*remedy)(llvm::Module&)) {
      const std::unique_ptr<llvm::Module> copy = llvm::CloneModule(*original);
      remedy(*copy);
      std::string code = generate(*copy, object);
      if (spills_of(code, object) < spills_of(best, object)) best = std::move(code);
    };
    if (spills_of(best, object).scalars > 0) attempt(recompute_scalars);
    if (spills_of(best, object).vectors > 0) attempt(spare_vectors);
    return best;
  }

  /// Instruction selection would fuse a product with its rounding to f16 (v_fma_mixlo_f16), and so round once where
  /// the kernel rounds twice. Turning that feature off is no remedy: on RDNA, LLVM then drops all that implies it.
  /// Nor is llvm.arithmetic.fence, which fails with an illegal copy to a scalar register if all lanes agree on a value.
  void before_selection(llvm::Module& module) const override {
    for (llvm::Function& function : module) {
      for (llvm::BasicBlock& block : function) bound_scheduling(block);
      for (llvm::Instruction& rounding : llvm::instructions(function)) {
        if (!llvm::isa<llvm::FPTruncInst>(rounding) || !rounding.getType()->getScalarType()->isHalfTy()) continue;
        Value* wide = rounding.getOperand(0);
        auto* fence =
            llvm::InlineAsm::get(llvm::FunctionType::get(wide->getType(), wide->getType(), false), "", "=v,0", false);
        llvm::CallInst* fenced = IRBuilder(&rounding).CreateCall(fence, wide);
        fenced->setDoesNotAccessMemory();
        rounding.setOperand(0, fenced);
      }
    }
  }

  /// The instructions' "fp8" and "bf8" are whichever e4m3 and e5m2 the chip has.
  static bool is_e4m3(DType format) { return format == e4m3fn || format == e4m3fnuz; }

  int wave_size_;
};

} // namespace

std::unique_ptr<Machine> make_amd_machine(const Target& target) {
  [[maybe_unused]] static const bool registered = [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    return true;
  }();
  return std::make_unique<Amd>(target);
}

} // namespace octile::codegen
