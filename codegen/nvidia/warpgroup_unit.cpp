// wgmma, TMA, mbarriers, named barriers and setmaxnreg.

#include "codegen/warpgroup_unit.h"

#include <bit>

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "codegen/matrix_unit.h"

namespace octile::codegen {
namespace {

using namespace llvm::Intrinsic;
using llvm::Value;
using Values = WarpgroupUnit::Values;

constexpr unsigned cluster_space = 7;
constexpr int map_bytes = 128;

/// One statement of inline assembly, whose first operands are its results.
class Statement {
public:
  Statement(IRBuilder& b, llvm::Type* result, size_t results, llvm::ArrayRef<Value*> tied)
      : b_(b), results_(results, result), constraints_(results, "=" + letter_of(result)), operands_(tied) {
    for (size_t i = 0; i < tied.size(); ++i) constraints_.push_back(std::to_string(i));
  }

  std::string results() const { return list_of(0, results_.size()); }

  /// Adds inputs, and gives their text.
  std::string take(llvm::ArrayRef<Value*> inputs) {
    const size_t first = constraints_.size();
    for (Value* input : inputs) constraints_.push_back(letter_of(input->getType()));
    llvm::append_range(operands_, inputs);
    return inputs.size() == 1 ? fmt::format("${}", first) : list_of(first, inputs.size());
  }

  Values emit(const std::string& text) {
    llvm::Type* result = results_.size() == 1 ? results_[0] : llvm::StructType::get(b_.getContext(), results_);
    auto* type = llvm::FunctionType::get(result, llvm::map_to_vector(operands_, std::mem_fn(&Value::getType)), false);
    if (!text.empty()) constraints_.emplace_back("~{memory}");
    llvm::CallInst* call =
        b_.CreateCall(llvm::InlineAsm::get(type, text, llvm::join(constraints_, ","), true), operands_);
    call->setConvergent();
    if (results_.size() == 1) return {call};
    return llvm::map_to_vector<8>(llvm::seq<unsigned>(results_.size()),
                                  [&](unsigned i) { return b_.CreateExtractValue(call, i); });
  }

private:
  static std::string letter_of(llvm::Type* type) {
    if (type->isFloatTy()) return "f";
    if (type->isIntegerTy(1)) return "b";
    return type->isIntegerTy(32) ? "r" : "l";
  }

  static std::string list_of(size_t first, size_t count) {
    return fmt::format("{{${}}}", fmt::join(llvm::seq(first, first + count), ", $"));
  }

  IRBuilder& b_;
  llvm::SmallVector<llvm::Type*> results_;
  std::vector<std::string> constraints_;
  Values operands_;
};

/// Its fields count in 16 bytes: the address, from bit 16 the step between panels, and from bit 32 that between groups
/// of 8 rows. The top two bits name the swizzle.
Value* descriptor_of(IRBuilder& b, const WarpgroupUnit::Panels& panels) {
  const uint64_t swizzle = 8 - std::countr_zero(static_cast<uint64_t>(panels.pitch));
  const uint64_t upper = (swizzle << 30) | (8 * panels.pitch / 16);
  const int64_t between_panels = panels.rows_along_k ? 1 : panels.panel_bytes / 16;
  Value* address = b.CreateLShr(b.CreatePtrToInt(panels.address, b.getInt32Ty()), 4);
  Value* lower = b.CreateAdd(address, b.getInt32((panels.further / 16) + (between_panels << 16)));
  Value* words = llvm::ConstantVector::getSplat(llvm::ElementCount::getFixed(2), b.getInt32(upper));
  return b.CreateBitCast(b.CreateInsertElement(words, lower, uint64_t{0}), b.getInt64Ty());
}

std::string_view ptx_name(DType type) { return type == e4m3fn ? "e4m3" : name_of(type); }

class NvidiaWarpgroupUnit final : public WarpgroupUnit {
public:
  Value* uniform(IRBuilder& b, Value* value) const override {
    return b.CreateIntrinsic(nvvm_shfl_sync_idx_i32, {b.getInt32(UINT32_MAX), value, b.getInt32(0), b.getInt32(31)});
  }

  Value* keep(IRBuilder& b, Value* thread) const override {
    Value* kept = b.CreateIntrinsic(nvvm_shfl_sync_idx_i32, {b.getInt32(UINT32_MAX), thread, thread, b.getInt32(31)});
    return b.CreateAnd(kept, 1023);
  }

  Value* elect(IRBuilder& b) const override {
    return b.CreateExtractValue(b.CreateIntrinsic(nvvm_elect_sync, {b.getInt32(UINT32_MAX)}), 1);
  }

  void join_lanes(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_bar_warp_sync, {b.getInt32(UINT32_MAX)}); }

  void wait_at(IRBuilder& b, Value* barrier, int threads) const override {
    b.CreateIntrinsic(nvvm_barrier_cta_sync_aligned_count, {barrier, b.getInt32(threads)});
  }

  void arrive_at(IRBuilder& b, Value* barrier, int threads) const override {
    b.CreateIntrinsic(nvvm_barrier_cta_arrive_aligned_count, {barrier, b.getInt32(threads)});
  }

  void start_with_registers(llvm::Function& function, int count) const override {
    function.addFnAttr("nvvm.maxnreg", std::to_string(count));
  }

  void trade_registers(IRBuilder& b, int from, int to) const override {
    if (from != to)
      b.CreateIntrinsic(to > from ? nvvm_setmaxnreg_inc_sync_aligned_u32 : nvvm_setmaxnreg_dec_sync_aligned_u32,
                        {b.getInt32(to)});
  }

  void open_signal(IRBuilder& b, Value* signal, int arrivals) const override {
    b.CreateIntrinsic(nvvm_mbarrier_init_shared, {signal, b.getInt32(arrivals)});
  }

  void publish_signals(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_fence_mbarrier_init_release_cluster, {}); }

  void arrive(IRBuilder& b, Value* signal, int64_t bytes) const override {
    if (bytes > 0)
      b.CreateIntrinsic(nvvm_mbarrier_arrive_expect_tx_scope_cta_space_cta, {signal, b.getInt32(bytes)});
    else
      b.CreateIntrinsic(nvvm_mbarrier_arrive_scope_cta_space_cta, {signal, b.getInt32(1)});
  }

  void arrive_after_copies(IRBuilder& b, Value* signal) const override {
    b.CreateIntrinsic(nvvm_cp_async_mbarrier_arrive_noinc_shared, {signal});
  }

  Value* has_ended(IRBuilder& b, Value* signal, Value* parity, Look look) const override {
    return b.CreateIntrinsic(look == Look::lingers ? nvvm_mbarrier_try_wait_parity_scope_cta_space_cta
                                                   : nvvm_mbarrier_test_wait_parity_scope_cta_space_cta,
                             {signal, parity});
  }

  /// Without grid_constant, a parameter whose address is taken is copied to local memory.
  void mark_map(llvm::Argument& map) const override {
    llvm::AttrBuilder attributes(map.getContext());
    attributes.addByValAttr(llvm::ArrayType::get(llvm::Type::getInt8Ty(map.getContext()), map_bytes));
    map.addAttrs(attributes.addAlignmentAttr(64).addAttribute("nvvm.grid_constant"));
  }

  void prefetch_map(IRBuilder& b, Value* map) const override {
    b.CreateIntrinsic(nvvm_prefetch_tensormap, {map->getType()}, {map});
  }

  void load_box(IRBuilder& b, Value* to, Value* map, llvm::ArrayRef<Value*> place, Value* signal) const override {
    Values operands{b.CreateAddrSpaceCast(to, b.getPtrTy(cluster_space)), signal, map};
    llvm::append_range(operands, place);
    operands.append({b.getInt16(0), b.getInt64(0), b.getFalse(), b.getFalse(), b.getInt32(0)});
    b.CreateIntrinsic(nvvm_cp_async_bulk_tensor_g2s_tile_4d, operands);
  }

  void prefetch_box(IRBuilder& b, Value* map, llvm::ArrayRef<Value*> place) const override {
    Values operands{map};
    llvm::append_range(operands, place);
    operands.append({b.getInt64(0), b.getFalse()});
    b.CreateIntrinsic(nvvm_cp_async_bulk_tensor_prefetch_tile_4d, operands);
  }

  void store_box(IRBuilder& b, Value* from, Value* map, llvm::ArrayRef<Value*> place, bool adds) const override {
    Values operands{from, map};
    llvm::append_range(operands, place);
    operands.append({b.getInt64(0), b.getFalse()});
    b.CreateIntrinsic(adds ? nvvm_cp_async_bulk_tensor_reduce_add_tile_4d : nvvm_cp_async_bulk_tensor_s2g_tile_4d,
                      operands);
  }

  void commit_boxes(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_cp_async_bulk_commit_group, {}); }

  void await_boxes(IRBuilder& b) const override {
    b.CreateIntrinsic(nvvm_cp_async_bulk_wait_group_read, {b.getInt32(0)});
  }

  void fence(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_fence_proxy_async_shared_cta, {}); }

  /// Each warp has 16 rows, laid out as for mma.sync.
  layout::Atom atom(const layout::Atom& of_a_warp) const override {
    const auto with = [](const layout::Layout& own, layout::Digit warps) {
      std::vector<layout::Digit> digits(own.digits().begin(), own.digits().end());
      digits.push_back(warps);
      return layout::Layout(digits);
    };
    constexpr layout::Digit down{layout::Level::warp, 4, 0, 16};
    return {with(of_a_warp.a, down), with(of_a_warp.b, {layout::Level::warp, 4}), with(of_a_warp.result, down)};
  }

  void begin_product(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_wgmma_fence_sync_aligned, {}); }

  Values multiply(IRBuilder& b, const Factors& factors, const Step& step) const override {
    Statement statement(b, b.getFloatTy(), step.columns / 2, step.addend);
    const std::string left = step.a ? statement.take(descriptor_of(b, *step.a)) : statement.take(step.a_words);
    const std::string right = statement.take(descriptor_of(b, step.b));
    const std::string adds =
        step.adds != nullptr ? statement.take(step.adds) : std::to_string(int{!step.addend.empty()});
    std::string transposes;
    if (!is_fp8(factors.a)) {
      if (step.a) transposes = step.a->rows_along_k ? ", 0" : ", 1";
      transposes += step.b.rows_along_k ? ", 0" : ", 1";
    }
    return statement.emit(fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {}, {}, {}, {}, 1, 1{};",
                                      step.columns, 32 / size_of(factors.a), ptx_name(factors.a), ptx_name(factors.b),
                                      statement.results(), left, right, adds, transposes));
  }

  void end_product(IRBuilder& b) const override { b.CreateIntrinsic(nvvm_wgmma_commit_group_sync_aligned, {}); }

  void await_products(IRBuilder& b, int leaving) const override {
    b.CreateIntrinsic(nvvm_wgmma_wait_group_sync_aligned, {b.getInt64(leaving)});
  }

  Values pin(IRBuilder& b, llvm::ArrayRef<Value*> values) const override {
    return values.empty() ? Values() : Statement(b, values[0]->getType(), values.size(), values).emit("");
  }
};

} // namespace

std::unique_ptr<WarpgroupUnit> make_nvidia_warpgroup_unit() { return std::make_unique<NvidiaWarpgroupUnit>(); }

} // namespace octile::codegen
