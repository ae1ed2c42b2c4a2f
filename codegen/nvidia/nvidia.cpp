#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/TargetSelect.h>

#include "codegen/machine.h"
#include "codegen/nvidia/latency.h"
#include "codegen/nvidia/memory_forms.h"
#include "codegen/nvidia/ptxas_faults.h"
#include "codegen/nvidia/role_values.h"

namespace octile::codegen {
namespace {

using namespace llvm::Intrinsic;
using llvm::Value;

/// The oldest PTX that has what we emit for a chip, since a driver refuses any newer than itself.
llvm::StringRef ptx_version(std::string_view isa, bool multiplies_fp8) {
  if (isa == "sm_80") return "+ptx70";
  if (isa == "sm_100a") return "+ptx86";
  if (isa == "sm_120") return "+ptx87";
  return multiplies_fp8 ? "+ptx84" : "+ptx81";
}

class NvidiaClusters final : public ClusterMachine {
public:
  void mark_kernel(llvm::Function& function, int blocks) const override {
    function.addFnAttr("nvvm.cluster_dim", std::to_string(blocks));
  }

  void open_mailbox(IRBuilder& b, Value* mailbox, int64_t bytes) const override {
    b.CreateIntrinsic(nvvm_mbarrier_init_shared, {mailbox, b.getInt32(1)});
    b.CreateIntrinsic(nvvm_mbarrier_arrive_expect_tx_scope_cta_space_cta, {mailbox, b.getInt32(bytes)});
    b.CreateIntrinsic(nvvm_fence_mbarrier_init_release_cluster, {});
  }

  void announce(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_barrier_cluster_arrive_relaxed_aligned, {}); }
  void await_announcements(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_barrier_cluster_wait_aligned, {}); }

  void barrier(IRBuilder& b) const override {
    b.CreateIntrinsic(nvvm_barrier_cluster_arrive_aligned, {});
    b.CreateIntrinsic(nvvm_barrier_cluster_wait_aligned, {});
  }

  Value* in_block(IRBuilder& b, Value* address, Value* block) const override {
    return b.CreateIntrinsic(nvvm_mapa_shared_cluster, {address, block});
  }

  void post(IRBuilder& b, Value* address, Value* word, Value* mailbox) const override {
    auto* type =
        llvm::FunctionType::get(b.getVoidTy(), {address->getType(), word->getType(), mailbox->getType()}, false);
    b.CreateCall(llvm::InlineAsm::get(type,
                                      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [$0], $1, [$2];",
                                      "l,r,l,~{memory}", true),
                 {address, word, mailbox});
  }

  Value* is_full(IRBuilder& b, Value* mailbox) const override {
    return b.CreateIntrinsic(nvvm_mbarrier_try_wait_parity_scope_cta_space_cta, {mailbox, b.getInt32(0)});
  }
};

class Nvidia final : public Machine {
public:
  Nvidia(const Target& target, bool multiplies_fp8)
      : Machine("nvptx64-nvidia-cuda", target.isa, ptx_version(target.isa, multiplies_fp8)),
        has_ptx_75_(target.isa != "sm_80") {}

  std::string assembly(llvm::Module& module) const override {
    return without_integer_negation(Machine::assembly(module));
  }
  std::string code(llvm::Module& module) const override { return assembly(module); }

  void mark_kernel(llvm::Function& function, int threads) const override {
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.addFnAttr("nvvm.reqntid", std::to_string(threads));
  }

  /// Every chip has room for 1536 threads and 16 blocks; ptxas ignores a request past its chip's limit, with a warning.
  void set_occupancy(llvm::Function& function, int threads, int blocks) const override {
    function.addFnAttr("nvvm.minctasm", std::to_string(std::min({blocks, 1536 / threads, 16})));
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

  Value* any_lane(IRBuilder& b, Value* condition) const override {
    return b.CreateIntrinsic(nvvm_vote_any_sync, {b.getInt32(UINT32_MAX), condition});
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
    // ptxas can read a word's upper half in place, but takes garbage for it if the word turns out to be a constant.
    if (upper) word = b.CreateIntrinsic(nvvm_prmt, {word, b.getInt32(0), b.getInt32(0x4432)});
    return b.CreateIntrinsic(format == e4m3fn ? nvvm_e4m3x2_to_f16x2_rn : nvvm_e5m2x2_to_f16x2_rn,
                             {b.CreateTrunc(word, b.getInt16Ty())});
  }

  /// ptxas makes two instructions of this, and folds a maximum with 0 into them.
  Value* to_i8(IRBuilder& b, llvm::ArrayRef<Value*> values) const override {
    auto* type = llvm::FunctionType::get(b.getInt32Ty(), std::vector(4, b.getFloatTy()), false);
    constexpr llvm::StringRef text = "{ .reg .s32 i<5>; cvt.rzi.s32.f32 i0, $1; cvt.rzi.s32.f32 i1, $2; "
                                     "cvt.rzi.s32.f32 i2, $3; cvt.rzi.s32.f32 i3, $4; "
                                     "cvt.pack.sat.s8.s32.b32 i4, i3, i2, 0; cvt.pack.sat.s8.s32.b32 $0, i1, i0, i4; }";
    llvm::CallInst* word = b.CreateCall(llvm::InlineAsm::get(type, text, "=r,f,f,f,f", false), values);
    word->setDoesNotAccessMemory();
    word->setDoesNotThrow();
    word->addFnAttr(llvm::Attribute::WillReturn);
    return word;
  }

  Value* hide(IRBuilder& b, Value* thread, Value* index) const override {
    auto* type = llvm::FunctionType::get(b.getInt32Ty(), b.getInt32Ty(), false);
    Value* copy = b.CreateCall(llvm::InlineAsm::get(type, "", "=r,0", true), thread);
    // That hides it from LLVM alone. ptxas does not see that every thread's number is below 1024.
    return b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, copy, b.CreateOr(index, 1024));
  }

  void await_grid(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_griddepcontrol_wait, {}); }
  void release_grid(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_griddepcontrol_launch_dependents, {}); }

  void prefetch_line(IRBuilder& b, Value* address) const override {
    b.CreateIntrinsic(nvvm_prefetch_global_L2, {address});
  }

  const ClusterMachine* clusters() const override { return &clusters_; }

private:
  void before_selection(llvm::Module& module) const override {
    seal_fp8_words(module);
    for (llvm::Function& function : module) {
      copy_lasting_factors(function);
      separate_roles(function);
      shorten_latency(function);
      select_memory_forms(function, has_ptx_75_);
    }
  }

  bool has_ptx_75_;
  NvidiaClusters clusters_;
};

} // namespace

std::unique_ptr<Machine> make_nvidia_machine(const Target& target, bool multiplies_fp8) {
  [[maybe_unused]] static const bool registered = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  return std::make_unique<Nvidia>(target, multiplies_fp8);
}

} // namespace octile::codegen
