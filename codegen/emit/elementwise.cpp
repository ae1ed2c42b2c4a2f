// Constants, and the ops of `arith` and `math`.
//
// 16-bit floats are computed in f32 and rounded. For + - * / and the square root that is the correctly rounded result,
// since f32 has more than twice their digits. Where LLVM leaves an integer result undefined, it is defined here.

#include <map>

#include "codegen/emit/emitter.h"

namespace octile::codegen {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
namespace intrinsic = llvm::Intrinsic;
using llvm::Instruction;
using llvm::Value;
using Operands = llvm::ArrayRef<Value*>;

bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }

/// Division by zero gives 0, and the most negative value over -1 wraps.
Value* divide(IRBuilder& b, Instruction::BinaryOps opcode, Value* x, Value* y) {
  const auto number = [&](int64_t value) { return llvm::ConstantInt::getSigned(x->getType(), value); };
  if (auto* constant = llvm::dyn_cast<llvm::ConstantInt>(y); constant != nullptr && constant->getSExtValue() > 0)
    return b.CreateBinOp(opcode, x, y);
  Value* special = b.CreateICmpULE(b.CreateAdd(y, number(1)), number(1));
  Value* result = b.CreateBinOp(opcode, x, b.CreateSelect(special, number(1), y));
  return opcode == Instruction::SRem ? result : b.CreateSelect(special, b.CreateMul(x, y), result);
}

Value* divide_up(IRBuilder& b, Value* x, Value* y) {
  Value* remainder = divide(b, Instruction::SRem, x, y);
  Value* rounds = b.CreateAnd(b.CreateIsNotNull(remainder), b.CreateIsNotNeg(b.CreateXor(remainder, y)));
  return b.CreateAdd(divide(b, Instruction::SDiv, x, y), b.CreateZExt(rounds, x->getType()));
}

Value* shift(IRBuilder& b, Instruction::BinaryOps opcode, Operands x) {
  return b.CreateBinOp(opcode, x[0], b.CreateAnd(x[1], x[0]->getType()->getIntegerBitWidth() - 1));
}

llvm::CmpInst::Predicate predicate_of(arith::CmpFPredicate predicate) {
  using enum llvm::CmpInst::Predicate;
  constexpr std::array in_mlir_order{FCMP_FALSE, FCMP_OEQ, FCMP_OGT, FCMP_OGE, FCMP_OLT, FCMP_OLE, FCMP_ONE, FCMP_ORD,
                                     FCMP_UEQ,   FCMP_UGT, FCMP_UGE, FCMP_ULT, FCMP_ULE, FCMP_UNE, FCMP_UNO, FCMP_TRUE};
  return in_mlir_order[static_cast<size_t>(predicate)];
}

llvm::CmpInst::Predicate predicate_of(arith::CmpIPredicate predicate) {
  using enum llvm::CmpInst::Predicate;
  constexpr std::array in_mlir_order{ICMP_EQ,  ICMP_NE,  ICMP_SLT, ICMP_SLE, ICMP_SGT,
                                     ICMP_SGE, ICMP_ULT, ICMP_ULE, ICMP_UGT, ICMP_UGE};
  return in_mlir_order[static_cast<size_t>(predicate)];
}

/// One element of `op`, of the type `result`. Null if the op is not known.
Value* compute(Emitter& e, mlir::Operation* op, Operands x, llvm::Type* result) {
  if (Value* value = emit_maths(e, op, x)) return value;
  IRBuilder& b = e.b;
  const auto binary = [&](Instruction::BinaryOps opcode) { return b.CreateBinOp(opcode, x[0], x[1]); };
  const auto call = [&](intrinsic::ID id) -> Value* { return b.CreateIntrinsic(result, id, x); };
  return llvm::TypeSwitch<mlir::Operation*, Value*>(op)
      .Case([&](arith::AddFOp) { return binary(Instruction::FAdd); })
      .Case([&](arith::SubFOp) { return binary(Instruction::FSub); })
      .Case([&](arith::MulFOp) { return binary(Instruction::FMul); })
      .Case([&](arith::DivFOp) { return binary(Instruction::FDiv); })
      .Case([&](arith::NegFOp) { return b.CreateFNeg(x[0]); })
      .Case([&](arith::MaximumFOp) { return call(intrinsic::maximum); })
      .Case([&](arith::MinimumFOp) { return call(intrinsic::minimum); })
      .Case([&](arith::MaxNumFOp) { return call(intrinsic::maxnum); })
      .Case([&](arith::MinNumFOp) { return call(intrinsic::minnum); })
      .Case([&](math::AbsFOp) { return call(intrinsic::fabs); })
      .Case([&](math::FloorOp) { return call(intrinsic::floor); })
      .Case([&](math::CeilOp) { return call(intrinsic::ceil); })
      .Case([&](math::RoundEvenOp) { return call(intrinsic::roundeven); })
      .Case([&](math::SqrtOp) { return call(intrinsic::sqrt); })
      .Case([&](math::FmaOp) { return call(intrinsic::fma); })
      .Case([&](arith::AddIOp) { return binary(Instruction::Add); })
      .Case([&](arith::SubIOp) { return binary(Instruction::Sub); })
      .Case([&](arith::MulIOp) { return binary(Instruction::Mul); })
      .Case([&](arith::DivSIOp) { return divide(b, Instruction::SDiv, x[0], x[1]); })
      .Case([&](arith::RemSIOp) { return divide(b, Instruction::SRem, x[0], x[1]); })
      .Case([&](arith::CeilDivSIOp) { return divide_up(b, x[0], x[1]); })
      .Case([&](arith::AndIOp) { return binary(Instruction::And); })
      .Case([&](arith::OrIOp) { return binary(Instruction::Or); })
      .Case([&](arith::XOrIOp) { return binary(Instruction::Xor); })
      .Case([&](arith::ShLIOp) { return shift(b, Instruction::Shl, x); })
      .Case([&](arith::ShRSIOp) { return shift(b, Instruction::AShr, x); })
      .Case([&](arith::ShRUIOp) { return shift(b, Instruction::LShr, x); })
      .Case([&](arith::MaxSIOp) { return call(intrinsic::smax); })
      .Case([&](arith::MinSIOp) { return call(intrinsic::smin); })
      .Case([&](math::AbsIOp) { return b.CreateBinaryIntrinsic(intrinsic::abs, x[0], b.getFalse()); })
      .Case([&](arith::CmpFOp test) { return b.CreateFCmp(predicate_of(test.getPredicate()), x[0], x[1]); })
      .Case([&](arith::CmpIOp test) { return b.CreateICmp(predicate_of(test.getPredicate()), x[0], x[1]); })
      .Case([&](arith::SelectOp) { return b.CreateSelect(x[0], x[1], x[2]); })
      .Case([&](arith::BitcastOp) { return b.CreateBitCast(x[0], result); })
      .Case([&](arith::ExtSIOp) { return b.CreateSExt(x[0], result); })
      .Case([&](arith::ExtUIOp) { return b.CreateZExt(x[0], result); })
      .Case([&](arith::TruncIOp) { return b.CreateTrunc(x[0], result); })
      .Case([&](arith::SIToFPOp) { return b.CreateSIToFP(x[0], result); })
      .Case([&](arith::FPToSIOp) { return call(intrinsic::fptosi_sat); })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return x[0]; }) // The widening or narrowing is all there is.
      .Default([](mlir::Operation*) { return nullptr; });
}

mlir::LogicalResult refuse(mlir::Operation* op) {
  return op->emitOpError("is not one that Octile compiles; docs/dialect.md lists those that are");
}

} // namespace

mlir::LogicalResult emit_constant(Emitter& e, arith::ConstantOp op) {
  mlir::Attribute value = op.getValue();
  if (const auto splat = llvm::dyn_cast<mlir::SplatElementsAttr>(value)) value = splat.getSplatValue<mlir::Attribute>();
  llvm::APInt bits;
  if (const auto real = llvm::dyn_cast<mlir::FloatAttr>(value))
    bits = real.getValue().bitcastToAPInt();
  else if (const auto integer = llvm::dyn_cast<mlir::IntegerAttr>(value))
    bits = integer.getValue();
  else
    return op.emitOpError("has elements that differ; compute them from oct.iota, or load them");

  Value* element = e.b.CreateBitCast(e.b.getInt(bits), e.type_of(oct::dtype_of(op.getResult())));
  e.set(op, Registers(e.layout_of(op).count(layout::Level::reg), element));
  return mlir::success();
}

namespace {

/// Nothing, unless the chip converts four at once.
Registers to_i8_by_words(Emitter& e, Operands source) {
  Registers result;
  if (source.size() % 4 != 0) return result;
  for (; !source.empty(); source = source.drop_front(4)) {
    Value* word = e.machine.to_i8(e.b, source.take_front(4));
    if (word == nullptr) break;
    result.append(e.packer.unpack(word, e.b.getInt8Ty()));
  }
  return result;
}

mlir::LogicalResult emit_each(Emitter& e, mlir::Operation* op) {
  if (!op->hasTrait<mlir::OpTrait::Elementwise>() || op->getNumResults() != 1) return refuse(op);
  const mlir::Value result = op->getResult(0);
  const bool only_moves = llvm::isa<arith::SelectOp, arith::BitcastOp>(op);
  const auto has_fp8 = [](mlir::Value value) { return is_fp8(oct::dtype_of(value)); };
  if (!only_moves && (has_fp8(result) || llvm::any_of(op->getOperands(), has_fp8)))
    return op->emitOpError("has an FP8 operand or result; convert it with oct.cast");

  llvm::SmallVector<Registers, 3> operands;
  for (const mlir::Value operand : op->getOperands())
    operands.push_back(!only_moves && is_half(oct::dtype_of(operand)) ? e.packer.widen(e.get(operand))
                                                                      : e.get(operand));
  const bool narrows = !only_moves && is_half(oct::dtype_of(result));
  llvm::Type* type = e.type_of(oct::dtype_of(result));

  // A broadcast repeats values, and so would the work on them.
  std::map<llvm::SmallVector<Value*, 3>, Value*> done;
  Registers values;
  if (llvm::isa<arith::FPToSIOp>(op) && oct::dtype_of(result) == i8) values = to_i8_by_words(e, operands[0]);
  for (int64_t reg = std::ssize(values); reg < e.layout_of(result).count(layout::Level::reg); ++reg) {
    llvm::SmallVector<Value*, 3> x;
    for (const Registers& operand : operands) x.push_back(operand[reg % operand.size()]);
    Value*& value = done[x];
    if (value == nullptr) value = compute(e, op, x, narrows ? e.b.getFloatTy() : type);
    if (value == nullptr) return refuse(op);
    values.push_back(value);
  }
  e.set(result, narrows ? e.packer.narrow(values, type) : values);
  return mlir::success();
}

} // namespace

bool is_conditional_update(mlir::Operation* op) {
  constexpr int64_t least_repeats = 8;
  if (!llvm::isa<arith::AddFOp, arith::MulFOp, math::FmaOp>(op) || !op->hasOneUse()) return false;
  auto select = llvm::dyn_cast<arith::SelectOp>(*op->user_begin());
  if (!select || select->getBlock() != op->getBlock() || !llvm::is_contained(op->getOperands(), select.getFalseValue()))
    return false;
  auto condition = select.getCondition().getDefiningOp<oct::BroadcastOp>();
  const auto registers = [](mlir::Value tile) { return oct::layout_of(tile).count(layout::Level::reg); };
  return condition && oct::is_tile(condition.getSource()) &&
         registers(condition) >= least_repeats * registers(condition.getSource());
}

mlir::LogicalResult emit_elementwise(Emitter& e, mlir::Operation* op) {
  auto select = llvm::dyn_cast<arith::SelectOp>(op);
  mlir::Operation* update = select ? select.getTrueValue().getDefiningOp() : nullptr;
  if (update == nullptr || !is_conditional_update(update)) return emit_each(e, op);

  Value* any = e.b.CreateOr(e.get(select.getCondition().getDefiningOp()->getOperand(0)));
  bool emitted = true;
  const auto updated = [&] {
    emitted = mlir::succeeded(emit_each(e, update)) && mlir::succeeded(emit_each(e, op));
    return emitted ? e.get(select) : Registers();
  };
  e.set(select, e.branch(any, updated, [&] { return e.get(select.getFalseValue()); }));
  return mlir::success(emitted);
}

void emit_native_cast(Emitter& e, oct::NativeCastOp op) {
  const DType from = oct::dtype_of(op.getSource());
  const DType to = oct::dtype_of(op.getResult());
  Registers source = e.get(op.getSource());
  const size_t count = source.size();
  source.resize(llvm::alignTo(count, 4), llvm::Constant::getNullValue(e.type_of(from)));

  Registers result;
  for (size_t i = 0; i < source.size(); i += 4) {
    const Operands four = Operands(source).slice(i, 4);
    if (is_fp8(from)) {
      Value* word = e.packer.pack(four);
      for (const bool upper : {false, true}) {
        Value* pair = e.machine.from_fp8(e.b, word, upper, from);
        result.append({e.b.CreateExtractElement(pair, uint64_t{0}), e.b.CreateExtractElement(pair, 1)});
      }
      continue;
    }
    Registers inputs(four);
    if (from == f16) {
      llvm::Type* pair = llvm::FixedVectorType::get(e.b.getHalfTy(), 2);
      inputs = {e.b.CreateBitCast(e.packer.pack(four.take_front(2)), pair),
                e.b.CreateBitCast(e.packer.pack(four.take_back(2)), pair)};
    }
    result.append(e.packer.unpack(e.machine.to_fp8(e.b, inputs, to), e.b.getInt8Ty()));
  }
  result.resize(count);
  e.set(op, result);
}

} // namespace octile::codegen
