// Reductions: in registers, then across lanes, then through shared memory. analysis/exchange.h explains the steps.

#include <bit>
#include <map>
#include <numeric>

#include "codegen/analysis/exchange.h"
#include "codegen/emit/emitter.h"

namespace octile::codegen {
namespace {

using layout::Level;
using llvm::Value;
using Step = ReductionPlan::Step;

/// A lane reads up to this many partial results itself; a shuffle takes about as long as adding them.
constexpr int64_t partials_per_lane = 8;

class Reduction {
public:
  Reduction(Emitter& e, oct::ReduceOp op)
      : e_(e), b_(e.b), op_(op), plan_(op), layout_(oct::layout_of(op.getSource())), result_layout_(oct::layout_of(op)),
        rank_(oct::rank_of(op)), axis_(static_cast<int>(op.getAxis())), dtype_(oct::dtype_of(op.getResult())),
        type_(e.type_of(dtype_)), identity_(identity()) {}

  void emit() {
    std::vector<Registers> lists = partials_by_output();
    for (Registers& list : lists) {
      if (takes_a_chain())
        list = {in_a_chain(list)};
      else
        for (const Step& step : plan_.steps) list = apply(step, list);
    }

    for (int64_t first = 0; !plan_.rest.empty() && first < std::ssize(lists); first += plan_.registers_per_round) {
      const auto round = llvm::MutableArrayRef(lists).drop_front(first).take_front(plan_.registers_per_round);
      if (first > 0) e_.barrier();
      write(round);
      e_.receive(op_.getMailbox());
      for (auto [output, list] : llvm::enumerate(round)) list = {read(static_cast<int64_t>(output))};
    }
    e_.set(op_, llvm::map_to_vector<8>(lists, [](const Registers& list) { return list[0]; }));
  }

private:
  /// Only -0 leaves every sum as it is.
  Value* identity() {
    const oct::Combine kind = op_.getCombine();
    if (is_float(dtype_))
      return kind == oct::Combine::add ? llvm::ConstantFP::getNegativeZero(type_)
                                       : llvm::ConstantFP::getInfinity(type_, kind == oct::Combine::max);
    const unsigned bits = type_->getIntegerBitWidth();
    if (kind == oct::Combine::add) return b_.getIntN(bits, 0);
    return b_.getInt(kind == oct::Combine::max ? llvm::APInt::getSignedMinValue(bits)
                                               : llvm::APInt::getSignedMaxValue(bits));
  }

  Value* combine(Value* x, Value* y) {
    if (x == identity_ || y == identity_) return x == identity_ ? y : x;
    // Two values under one mask are combined first, and masked once.
    auto* first = llvm::dyn_cast<llvm::SelectInst>(x);
    auto* second = llvm::dyn_cast<llvm::SelectInst>(y);
    if (first != nullptr && second != nullptr && first->getCondition() == second->getCondition() &&
        first->getFalseValue() == identity_ && second->getFalseValue() == identity_)
      return b_.CreateSelect(first->getCondition(), combine(first->getTrueValue(), second->getTrueValue()), identity_);

    const bool adds = op_.getCombine() == oct::Combine::add;
    const bool raises = op_.getCombine() == oct::Combine::max;
    if (!is_float(dtype_))
      return adds ? b_.CreateAdd(x, y)
                  : b_.CreateBinaryIntrinsic(raises ? llvm::Intrinsic::smax : llvm::Intrinsic::smin, x, y);

    const Registers wide = dtype_ == f32 ? Registers{x, y} : e_.packer.widen({x, y});
    Value* result =
        adds ? b_.CreateFAdd(wide[0], wide[1])
             : b_.CreateBinaryIntrinsic(raises ? llvm::Intrinsic::maximum : llvm::Intrinsic::minimum, wide[0], wide[1]);
    return b_.CreateFPTrunc(result, type_);
  }

  Value* shuffle(Value* value, int64_t mask) {
    const auto exchange = [&](Value* part) {
      Value* word = e_.machine.shuffle_xor(b_, b_.CreateZExtOrTrunc(part, b_.getInt32Ty()), static_cast<int>(mask));
      return b_.CreateZExtOrTrunc(word, part->getType());
    };
    Value* bits = b_.CreateBitCast(value, b_.getIntNTy(8 * size_of(dtype_)));
    Value* result = exchange(bits);
    if (dtype_ == i64) result = b_.CreateOr(result, b_.CreateShl(exchange(b_.CreateLShr(bits, 32)), 32));
    return b_.CreateBitCast(result, type_);
  }

  /// For each register of the result, this thread's elements in the order of their positions, with padding masked.
  std::vector<Registers> partials_by_output() {
    const std::vector<int64_t> outputs = layout::register_sources(result_layout_, layout_, rank_);
    std::vector<std::map<int64_t, Value*>> by_position(result_layout_.count(Level::reg));
    const int64_t extent = oct::shape_of(op_.getSource())[axis_];
    const int64_t run = std::gcd(layout_.run_length(axis_), extent); // These are inside or outside together.
    std::map<int64_t, Value*> masks;
    for (const auto [reg, value] : llvm::enumerate(e_.get(op_.getSource()))) {
      const int64_t position = layout_.offset(Level::reg, static_cast<int64_t>(reg), rank_)[axis_];
      Value*& mask = masks[position / run];
      if (mask == nullptr) mask = e_.within(layout_, axis_, position, extent);
      by_position[outputs[reg]][position] = e_.choose(mask, value, identity_);
    }
    std::vector<Registers> lists;
    for (const auto& elements : by_position) lists.push_back(llvm::to_vector<8>(llvm::make_second_range(elements)));
    return lists;
  }

  /// Most chips compare three integers at once, which halves a chain but not a tree. The order changes no result.
  bool takes_a_chain() {
    const auto is_own = [](const Step& step) {
      return step.kind != Step::Kind::butterfly && step.kind != Step::Kind::trade;
    };
    return dtype_ == i32 && op_.getCombine() != oct::Combine::add && plan_.rest.empty() &&
           llvm::all_of(plan_.steps, is_own);
  }

  Value* in_a_chain(const Registers& list) {
    return std::accumulate(list.begin(), list.end(), identity_, [&](Value* x, Value* y) { return combine(x, y); });
  }

  Registers apply(const Step& step, const Registers& list) {
    Registers result;
    if (step.kind == Step::Kind::butterfly) {
      for (Value* value : list) result.push_back(combine(value, shuffle(value, step.lane_mask)));
      return result;
    }
    const bool trades = step.kind == Step::Kind::trade;
    Value* upper = trades ? b_.CreateIsNotNull(e_.digit(Level::lane, step.lane_mask, 2)) : nullptr;
    for (int64_t i = 0; i < std::ssize(list); ++i) {
      const int64_t digit = i / step.distance % step.size;
      if (digit % 2 != 0) continue;
      Value* even = list[i];
      Value* odd = digit + 1 < step.size ? list[i + step.distance] : identity_;
      result.push_back(trades ? combine(b_.CreateSelect(upper, odd, even),
                                        shuffle(b_.CreateSelect(upper, even, odd), step.lane_mask))
                              : combine(even, odd));
    }
    return result;
  }

  Value* scaled(Value* index, int64_t factor) { return b_.CreateMul(index, b_.getInt32(factor), "", true, true); }
  Value* plus(Value* a, Value* b) { return b_.CreateAdd(a, b, "", true, true); }

  /// In shared memory each output has a row of partial results. `output` counts the registers of one round.
  Value* address(int64_t output, Value* partial, int64_t further) {
    int64_t pitch = plan_.partials;
    for (const auto [position, digit] : llvm::enumerate(result_layout_.digits())) {
      if (digit.level == Level::reg || digit.axis == layout::replicated) continue;
      partial = plus(partial, scaled(e_.digit(digit.level, result_layout_.weight(position), digit.size), pitch));
      pitch *= digit.size;
    }
    further += output * pitch;
    const auto scratch = static_cast<int64_t>(op_.getScratch().value_or(0));
    return e_.shared(scratch + (further * size_of(dtype_)), scaled(partial, size_of(dtype_)));
  }

  void write(llvm::ArrayRef<Registers> lists) {
    Value* by_thread = b_.getInt32(0);
    std::vector<int64_t> by_register{0};
    int64_t stride = 1;
    for (const ReductionPlan::Part& part : plan_.rest) {
      if (part.level == Level::reg) {
        const size_t below = by_register.size();
        for (size_t i = 0; i < below * (part.size - 1); ++i) by_register.push_back(by_register[i] + stride);
      } else {
        by_thread = plus(by_thread, scaled(e_.digit(part.level, part.weight, part.size), stride));
      }
      stride *= part.size;
    }

    std::vector<Emitter::Parcel> parcels;
    for (const auto [output, list] : llvm::enumerate(lists))
      for (const auto [value, further] : llvm::zip_equal(list, by_register))
        parcels.push_back({address(static_cast<int64_t>(output), by_thread, further), e_.packer.pack(value)});
    e_.send(e_.is_first_copy(layout_), plan_.finished_lanes, parcels, op_.getMailbox());
  }

  /// The lanes that ran along the axis each take a stretch of the row, and join them with butterflies.
  Value* read(int64_t output) {
    auto stretch = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(plan_.partials)));
    std::vector<int64_t> lane_masks;
    for (int64_t bits = plan_.axis_lanes; bits != 0 && stretch > partials_per_lane; bits &= bits - 1, stretch /= 2)
      lane_masks.push_back(bits & -bits);
    Value* start = b_.getInt32(0);
    for (const auto [i, mask] : llvm::enumerate(lane_masks))
      start = plus(start, scaled(e_.digit(Level::lane, mask, 2), stretch << i));
    const int64_t last_start = (stretch << lane_masks.size()) - stretch;

    const int64_t width = std::gcd(plan_.partials, std::min<int64_t>(stretch, 16 / size_of(dtype_)));
    Registers list;
    for (int64_t i = 0; i < std::min(stretch, plan_.partials); i += width) {
      Value* present =
          last_start + i < plan_.partials ? b_.getTrue() : b_.CreateICmpULT(start, b_.getInt32(plan_.partials - i));
      Value* packed = e_.packer.load(address(output, e_.choose(present, start, b_.getInt32(0)), i),
                                     e_.packer.packed_type(type_, width));
      for (Value* value : e_.packer.unpack(packed, type_)) list.push_back(e_.choose(present, value, identity_));
    }

    while (list.size() > 1) list = apply({.kind = Step::Kind::pair, .size = std::ssize(list)}, list);
    for (const int64_t mask : lane_masks) list = apply({.kind = Step::Kind::butterfly, .lane_mask = mask}, list);
    return list[0];
  }

  Emitter& e_;
  IRBuilder& b_;
  oct::ReduceOp op_;
  ReductionPlan plan_;
  layout::Layout layout_;
  layout::Layout result_layout_;
  int rank_;
  int axis_;
  DType dtype_;
  llvm::Type* type_;
  Value* identity_;
};

} // namespace

void emit_reduce(Emitter& e, oct::ReduceOp op) { Reduction(e, op).emit(); }

} // namespace octile::codegen
