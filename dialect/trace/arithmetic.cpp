// The tile language's elementwise functions.

#include "dialect/trace/tracer.h"

namespace octile {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using trace::fail;
using trace::Tracer;

/// The types that a function computes on.
enum class Domain : uint8_t {
  any,      ///< It only moves values.
  numbers,  ///< Booleans count as i32.
  reals,    ///< Integers and booleans count as f32.
  integers, ///< Booleans count as i32, and floats are refused.
  bits,     ///< Integers or booleans.
};

DType wider(DType a, DType b) {
  if (a == b) return a;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (is_float(a)) return f32;
  if (a == boolean || b == boolean) return a == boolean ? b : a;
  return size_of(a) > size_of(b) ? a : b;
}

/// Tiles decide the type. Literals have a say only where the tiles are of a lesser kind, or there are none.
DType common_type(std::initializer_list<Operand> operands) {
  std::optional<DType> tiles;
  DType literals = boolean;
  for (const Operand& operand : operands) {
    if (operand.kind == Operand::Kind::tile) {
      const DType dtype = operand.tile.dtype(operand.where);
      tiles = wider(tiles.value_or(dtype), dtype);
    } else if (operand.kind != Operand::Kind::truth) {
      literals = wider(literals, operand.kind == Operand::Kind::real ? f32 : i64);
    }
  }
  if (!tiles) return literals;
  if (*tiles == boolean && literals == i64) return i32;
  return literals == f32 && !is_float(*tiles) ? f32 : *tiles;
}

Shape common_shape(mlir::ValueRange values, std::string_view function, Where where) {
  Shape shape;
  for (const mlir::Value value : values) {
    const oct::Extents own = oct::shape_of(value);
    const Shape before = shape;
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (auto [extent, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(own))) {
      if (extent != other && extent != 1 && other != 1)
        fail(where,
             "{}: the shapes {} and {} do not broadcast; counting from the last axis, extents must be equal or 1 "
             "(Keep::dims keeps a reduced axis)",
             function, oct::describe(before), oct::describe(own));
      extent = std::max(extent, other);
    }
  }
  return shape;
}

/// 200 beside an i8 stands for the bits of -56. That serves a mask or a product, but not a function that reads the
/// sign.
void check_literal(std::string_view function, const Operand& operand, DType dtype) {
  constexpr std::array reads_sign{"/", "%", ">>", "ceil_div", "<", "<=", ">", ">=", "maximum", "minimum"};
  if (operand.kind != Operand::Kind::integer || !is_integer(dtype) || !llvm::is_contained(reads_sign, function)) return;
  if (operand.integer < 0 && operand.real > 0)
    fail(operand.where, "{}: {} does not fit in i64, and there is no unsigned type; pass at most INT64_MAX", function,
         static_cast<uint64_t>(operand.integer));
  if (!llvm::isIntN(8 * size_of(dtype), operand.integer))
    fail(operand.where, "{}: {} does not fit in {}; cast the tile to a wider type first", function, operand.integer,
         name_of(dtype));
}

/// The operands of one function, in one type and shape.
struct Unified {
  Tracer& tracer;
  Where where;
  DType dtype;
  llvm::SmallVector<mlir::Value, 3> values;

  Unified(std::string_view function, Domain domain, std::initializer_list<Operand> operands)
      : tracer(Tracer::current(operands.begin()->where)), where(operands.begin()->where), dtype(common_type(operands)) {
    for (const Operand& operand : operands)
      if (domain != Domain::any && operand.kind == Operand::Kind::tile && is_fp8(operand.tile.dtype()))
        fail(where, "{}: {} has no arithmetic; cast the tile to f32 first", function, name_of(operand.tile.dtype()));
    if ((domain == Domain::integers || domain == Domain::bits) && is_float(dtype))
      fail(where, "{} takes integers, not {}; cast or bitcast first", function, name_of(dtype));
    if (domain == Domain::reals && !is_float(dtype)) dtype = f32;
    if ((domain == Domain::numbers || domain == Domain::integers) && dtype == boolean) dtype = i32;

    for (const Operand& operand : operands) {
      check_literal(function, operand, dtype);
      values.push_back(tracer.cast(tracer.value_of(operand, dtype), dtype, where));
    }
    const Shape shape = common_shape(values, function, where);
    for (mlir::Value& value : values) value = tracer.broadcast(value, shape, where);
  }

  template <class Op> Tile apply() {
    return tracer.wrap(tracer.create<Op>(where, mlir::TypeRange{values[0].getType()}, mlir::ValueRange(values)));
  }
};

template <class FloatOp, class IntegerOp> Tile number_op(std::string_view function, std::initializer_list<Operand> in) {
  Unified operands(function, Domain::numbers, in);
  return is_float(operands.dtype) ? operands.apply<FloatOp>() : operands.apply<IntegerOp>();
}

template <class Op> Tile real_op(std::string_view function, std::initializer_list<Operand> operands) {
  return Unified(function, Domain::reals, operands).apply<Op>();
}

template <class Op> Tile integer_op(std::string_view function, const Operand& a, const Operand& b) {
  return Unified(function, Domain::integers, {a, b}).apply<Op>();
}

template <class Op> Tile bit_op(std::string_view function, const Operand& a, const Operand& b) {
  return Unified(function, Domain::bits, {a, b}).apply<Op>();
}

Tile compare(std::string_view function, arith::CmpFPredicate real, arith::CmpIPredicate integer, const Operand& a,
             const Operand& b) {
  Unified in(function, Domain::numbers, {a, b});
  if (is_float(in.dtype))
    return in.tracer.wrap(in.tracer.create<arith::CmpFOp>(a.where, real, in.values[0], in.values[1]));
  return in.tracer.wrap(in.tracer.create<arith::CmpIOp>(a.where, integer, in.values[0], in.values[1]));
}

/// Computes `formula` in f32 and rounds the result once to the type of `x`.
template <class Formula> Tile in_f32(std::string_view function, const Operand& x, Formula formula) {
  Unified in(function, Domain::reals, {x});
  const Tile wide = in.tracer.wrap(in.tracer.cast(in.values[0], f32, x.where));
  return cast({formula(Operand(wide, x.where)), x.where}, in.dtype);
}

Tile sigmoid_f32(const Operand& x) {
  const Where where = x.where;
  Unified in("sigmoid", Domain::reals, {{1, where}, {Operand(exp({-x, where}), where) + Operand(1, where), where}});
  return in.tracer.wrap(in.tracer.create<arith::DivFOp>(where, in.values[0], in.values[1], arith::FastMathFlags::afn));
}

using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;

} // namespace

Tile operator+(const Operand& a, const Operand& b) { return number_op<arith::AddFOp, arith::AddIOp>("+", {a, b}); }
Tile operator-(const Operand& a, const Operand& b) { return number_op<arith::SubFOp, arith::SubIOp>("-", {a, b}); }
Tile operator*(const Operand& a, const Operand& b) { return number_op<arith::MulFOp, arith::MulIOp>("*", {a, b}); }
Tile operator/(const Operand& a, const Operand& b) { return number_op<arith::DivFOp, arith::DivSIOp>("/", {a, b}); }
Tile operator%(const Operand& a, const Operand& b) { return integer_op<arith::RemSIOp>("%", a, b); }
Tile operator<<(const Operand& a, const Operand& b) { return integer_op<arith::ShLIOp>("<<", a, b); }
Tile operator>>(const Operand& a, const Operand& b) { return integer_op<arith::ShRSIOp>(">>", a, b); }
Tile ceil_div(const Operand& a, const Operand& b) { return integer_op<arith::CeilDivSIOp>("ceil_div", a, b); }

Tile operator-(const Operand& a) {
  Unified in("-", Domain::numbers, {a});
  return is_float(in.dtype) ? in.apply<arith::NegFOp>() : Operand(0, a.where) - a;
}

Tile operator&(const Operand& a, const Operand& b) { return bit_op<arith::AndIOp>("&", a, b); }
Tile operator|(const Operand& a, const Operand& b) { return bit_op<arith::OrIOp>("|", a, b); }
Tile operator^(const Operand& a, const Operand& b) { return bit_op<arith::XOrIOp>("^", a, b); }

Tile operator~(const Operand& a) {
  return common_type({a}) == boolean ? !a : bit_op<arith::XOrIOp>("~", a, {-1, a.where});
}

Tile operator!(const Operand& a) { return bit_op<arith::XOrIOp>("!", {cast(a, boolean), a.where}, {true, a.where}); }

Tile operator==(const Operand& a, const Operand& b) { return compare("==", FloatTest::OEQ, IntegerTest::eq, a, b); }
Tile operator!=(const Operand& a, const Operand& b) { return compare("!=", FloatTest::UNE, IntegerTest::ne, a, b); }
Tile operator<(const Operand& a, const Operand& b) { return compare("<", FloatTest::OLT, IntegerTest::slt, a, b); }
Tile operator<=(const Operand& a, const Operand& b) { return compare("<=", FloatTest::OLE, IntegerTest::sle, a, b); }
Tile operator>(const Operand& a, const Operand& b) { return compare(">", FloatTest::OGT, IntegerTest::sgt, a, b); }
Tile operator>=(const Operand& a, const Operand& b) { return compare(">=", FloatTest::OGE, IntegerTest::sge, a, b); }
Tile is_nan(const Operand& x) { return compare("is_nan", FloatTest::UNO, IntegerTest::ne, x, x); }

Tile select(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const Where where = condition.where;
  Unified in("select", Domain::any, {if_true, if_false});
  const mlir::Value test = in.tracer.value_of(condition);
  if (oct::dtype_of(test) != boolean)
    fail(where, "select: the condition is {}; pass a comparison", name_of(oct::dtype_of(test)));
  const Shape shape = common_shape({test, in.values[0]}, "select", where);
  llvm::SmallVector<mlir::Value, 3> values;
  for (const mlir::Value value : {test, in.values[0], in.values[1]})
    values.push_back(in.tracer.broadcast(value, shape, where));
  return in.tracer.wrap(in.tracer.create<arith::SelectOp>(where, values[0], values[1], values[2]));
}

Tile maximum(const Operand& a, const Operand& b) {
  return number_op<arith::MaximumFOp, arith::MaxSIOp>("maximum", {a, b});
}

Tile minimum(const Operand& a, const Operand& b) {
  return number_op<arith::MinimumFOp, arith::MinSIOp>("minimum", {a, b});
}

Tile clamp(const Operand& x, const Operand& low, const Operand& high) {
  return minimum({maximum(x, low), x.where}, high);
}

Tile abs(const Operand& x) { return number_op<math::AbsFOp, math::AbsIOp>("abs", {x}); }
Tile floor(const Operand& x) { return real_op<math::FloorOp>("floor", {x}); }
Tile ceil(const Operand& x) { return real_op<math::CeilOp>("ceil", {x}); }
Tile round_even(const Operand& x) { return real_op<math::RoundEvenOp>("round_even", {x}); }
Tile sqrt(const Operand& x) { return real_op<math::SqrtOp>("sqrt", {x}); }
Tile fma(const Operand& a, const Operand& b, const Operand& c) { return real_op<math::FmaOp>("fma", {a, b, c}); }
Tile rsqrt(const Operand& x) { return real_op<math::RsqrtOp>("rsqrt", {x}); }
Tile exp(const Operand& x) { return real_op<math::ExpOp>("exp", {x}); }
Tile exp2(const Operand& x) { return real_op<math::Exp2Op>("exp2", {x}); }
Tile log(const Operand& x) { return real_op<math::LogOp>("log", {x}); }
Tile log2(const Operand& x) { return real_op<math::Log2Op>("log2", {x}); }
Tile tanh(const Operand& x) { return real_op<math::TanhOp>("tanh", {x}); }
Tile sigmoid(const Operand& x) { return in_f32("sigmoid", x, sigmoid_f32); }

Tile silu(const Operand& x) {
  return in_f32("silu", x, [](const Operand& wide) { return wide * sigmoid_f32(wide); });
}

Tile cast(const Operand& x, DType to, Overflow overflow) {
  Tracer& tracer = Tracer::current(x.where);
  // Here an integer literal wraps, where elsewhere it must fit.
  const bool wraps = x.kind == Operand::Kind::integer && is_integer(to);
  return tracer.wrap(tracer.cast(tracer.value_of(x, wraps ? i64 : to, overflow), to, x.where, overflow));
}

Tile bitcast(const Operand& x, DType to) {
  Tracer& tracer = Tracer::current(x.where);
  const mlir::Value value = tracer.value_of(x);
  const DType from = oct::dtype_of(value);
  if (size_of(from) != size_of(to) || from == boolean || to == boolean)
    fail(x.where, "bitcast: {} and {} differ in their number of bits; use cast to convert the value", name_of(from),
         name_of(to));
  return tracer.wrap(
      tracer.create<arith::BitcastOp>(x.where, oct::value_type(oct::shape_of(value), tracer.type(to)), value));
}

} // namespace octile
