#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/TargetSelect.h>

#include "codegen/machine.h"

namespace octile::codegen {
namespace {

using namespace llvm::Intrinsic;
using llvm::Value;

/// The oldest PTX that has what we emit for a chip, since a driver refuses any newer than itself.
llvm::StringRef ptx_version(std::string_view isa) {
  if (isa == "sm_80") return "+ptx70";
  if (isa == "sm_100a") return "+ptx86";
  return isa == "sm_120" ? "+ptx87" : "+ptx81";
}

class Nvidia final : public Machine {
public:
  explicit Nvidia(const Target& target) : Machine("nvptx64-nvidia-cuda", target.isa, ptx_version(target.isa)) {}

  std::string code(llvm::Module& module) const override { return assembly(module); }

  void mark_kernel(llvm::Function& function, int threads) const override {
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.addFnAttr("nvvm.reqntid", std::to_string(threads));
    if (const char* v = getenv("OCT_MINCTA")) function.addFnAttr("nvvm.minctasm", v); // EXPERIMENT
  }

  Value* thread_id(IRBuilder& b) const override { return b.CreateIntrinsic(nvvm_read_ptx_sreg_tid_x, {}); }

  Value* block_id(IRBuilder& b, int axis) const override {
    constexpr std::array ids{nvvm_read_ptx_sreg_ctaid_x, nvvm_read_ptx_sreg_ctaid_y, nvvm_read_ptx_sreg_ctaid_z};
    return b.CreateIntrinsic(ids[axis], {});
  }

  void barrier(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_barrier_cta_sync_aligned_all, {b.getInt32(0)}); }

  void scope_to_device(llvm::AtomicRMWInst& atomic) const override {
    atomic.setSyncScopeID(atomic.getContext().getOrInsertSyncScopeID("device"));
  }

  Value* shuffle_xor(IRBuilder& b, Value* word, int mask) const override {
    return b.CreateIntrinsic(nvvm_shfl_sync_bfly_i32, {b.getInt32(UINT32_MAX), word, b.getInt32(mask), b.getInt32(31)});
  }

  Value* approximate(IRBuilder& b, Approximation function, Value* x) const override {
    constexpr std::array ids{nvvm_ex2_approx_ftz, nvvm_lg2_approx_ftz_f, nvvm_rcp_approx_ftz_f,
                             nvvm_rsqrt_approx_ftz_f};
    return b.CreateIntrinsic(b.getFloatTy(), ids[static_cast<int>(function)], {x});
  }

  Value* to_fp8(IRBuilder& b, llvm::ArrayRef<Value*> values, DType format) const override {
    const bool e4m3 = format == e4m3fn;
    Value* halves = llvm::PoisonValue::get(llvm::FixedVectorType::get(b.getInt16Ty(), 2));
    for (const size_t i : {0, 1}) {
      // The first operand goes to the upper byte.
      Value* pair = values.size() == 2
                        ? b.CreateIntrinsic(e4m3 ? nvvm_f16x2_to_e4m3x2_rn : nvvm_f16x2_to_e5m2x2_rn, {values[i]})
                        : b.CreateIntrinsic(e4m3 ? nvvm_ff_to_e4m3x2_rn : nvvm_ff_to_e5m2x2_rn,
                                            {values[(2 * i) + 1], values[2 * i]});
      halves = b.CreateInsertElement(halves, pair, i);
    }
    return b.CreateBitCast(halves, b.getInt32Ty());
  }

  Value* from_fp8(IRBuilder& b, Value* word, bool upper, DType format) const override {
    Value* halves = b.CreateBitCast(word, llvm::FixedVectorType::get(b.getInt16Ty(), 2));
    return b.CreateIntrinsic(format == e4m3fn ? nvvm_e4m3x2_to_f16x2_rn : nvvm_e5m2x2_to_f16x2_rn,
                             {b.CreateExtractElement(halves, upper ? 1 : 0)});
  }

  void await_grid(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_griddepcontrol_wait, {}); }
  void release_grid(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_griddepcontrol_launch_dependents, {}); }

  void prefetch(IRBuilder& b, Value* address, int64_t bytes) const override {
    b.CreateIntrinsic(nvvm_cp_async_bulk_prefetch_L2, {address, b.getInt32(bytes), b.getInt64(0), b.getFalse()});
  }
};

} // namespace

std::unique_ptr<Machine> make_nvidia_machine(const Target& target) {
  [[maybe_unused]] static const bool registered = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  return std::make_unique<Nvidia>(target);
}

} // namespace octile::codegen
