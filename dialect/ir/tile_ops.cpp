// Verifiers of the ops on tiles, named ones included.

#include "dialect/ir/dialect.h"

using namespace mlir;

namespace octile::oct {
namespace {

LogicalResult expect_shape(Operation* op, StringRef what, Value value, Extents expected) {
  if (shape_of(value) == expected) return success();
  return op->emitOpError("needs ") << what << " of shape " << describe(expected) << ", not "
                                   << describe(shape_of(value));
}

LogicalResult expect_same_count(Operation* op) {
  const int64_t from = element_count(shape_of(op->getOperand(0)));
  const int64_t to = element_count(shape_of(op->getResult(0)));
  if (from == to) return success();
  return op->emitOpError("turns ") << from << " elements into " << to;
}

LogicalResult expect_rows(Operation* op, Value x) {
  return rank_of(x) > 0 ? success() : op->emitOpError("needs a tile with at least one axis");
}

LogicalResult expect_reduced(Operation* op, int64_t axis) {
  SmallVector<int64_t> expected(shape_of(op->getOperand(0)));
  if (axis < 0 || axis >= std::ssize(expected)) return op->emitOpError("has no axis ") << axis;
  expected[axis] = 1;
  return expect_shape(op, "a result", op->getResult(0), expected);
}

LogicalResult verify_groups(QuantizeOp op) {
  const int64_t group = op.getGroupSizeAttr().getInt();
  const int64_t rows = op.getGroupRows() ? op.getGroupRowsAttr().getInt() : 1;
  if (group < 1) return op.emitOpError("needs a group size of at least 1");
  if (rows < 1) return op.emitOpError("needs groups of at least 1 row");
  if (rows > 1 && rank_of(op.getX()) < 2) return op.emitOpError("needs a tile with at least two axes to group rows");
  return expect_shape(op, "scales", op.getScales(), group_counts(shape_of(op.getX()), rows, group));
}

} // namespace

LogicalResult IotaOp::verify() { return rank_of(getResult()) == 1 ? success() : emitOpError("gives a tile of rank 1"); }

LogicalResult BroadcastOp::verify() {
  if (!is_tile(getSource())) return success();
  const Extents from = shape_of(getSource());
  const Extents to = shape_of(getResult());
  if (llvm::equal(from, to, [](int64_t a, int64_t b) { return a == b || a == 1; })) return success();
  return emitOpError("cannot stretch ") << describe(from) << " to " << describe(to);
}

LogicalResult ReshapeOp::verify() { return expect_same_count(*this); }

LogicalResult ConvertLayoutOp::verify() {
  if (!getSource().getType().getEncoding() || !getResult().getType().getEncoding())
    return emitOpError("needs a layout on both sides");
  return expect_same_count(*this);
}

LogicalResult TransposeOp::verify() {
  const Extents from = shape_of(getSource());
  const auto axes = llvm::to_vector(llvm::seq<int64_t>(std::ssize(from)));
  if (!std::ranges::is_permutation(getOrder(), axes)) return emitOpError("needs an order that names each axis once");
  return expect_shape(*this, "a result", getResult(),
                      llvm::map_to_vector(getOrder(), [&](int64_t axis) { return from[axis]; }));
}

LogicalResult ResizeOp::verify() {
  return rank_of(getSource()) == rank_of(getResult()) ? success() : emitOpError("cannot change the rank");
}

LogicalResult ReduceOp::verify() {
  const DType dtype = dtype_of(getSource());
  if (is_fp8(dtype) || dtype == boolean) return emitOpError("cannot reduce ") << name_of(dtype) << "; cast it first";
  return expect_reduced(*this, getAxisAttr().getInt());
}

LogicalResult MeanOp::verify() {
  const DType dtype = dtype_of(getSource());
  if (is_fp8(dtype) || !is_float(dtype))
    return emitOpError("takes f32, f16 or bf16, not ") << name_of(dtype) << "; cast it first";
  return expect_reduced(*this, getAxisAttr().getInt());
}

LogicalResult CastOp::verify() {
  if (getNosat() && !is_fp8(dtype_of(getResult()))) return emitOpError("takes nosat only for an FP8 result");
  return success();
}

LogicalResult NativeCastOp::verify() {
  const DType from = dtype_of(getSource());
  const DType to = dtype_of(getResult());
  const DType wide = is_fp8(from) ? to : from;
  if (is_fp8(from) == is_fp8(to) || (wide != f32 && wide != f16))
    return emitOpError("converts between FP8 and f32 or f16");
  return success();
}

LogicalResult NormOp::verify() {
  if (failed(expect_rows(*this, getX()))) return failure();
  const bool centred = getKind() == NormKind::layer;
  if (!getStats().empty() && getStats().size() != (centred ? 2 : 1))
    return emitOpError("gives as stats ") << (centred ? "the rstd and the mean" : "the rstd alone") << ", or nothing";
  SmallVector<int64_t> column(shape_of(getX()));
  column.back() = 1;
  for (const Value statistic : getStats())
    if (failed(expect_shape(*this, "stats", statistic, column))) return failure();
  const Extents row = shape_of(getX()).take_back();
  return failure((getWeight() && failed(expect_shape(*this, "a weight", getWeight(), row))) ||
                 (getBias() && failed(expect_shape(*this, "a bias", getBias(), row))));
}

LogicalResult QuantizeOp::verify() {
  if (!is_fp8(dtype_of(getCodes()))) return emitOpError("gives FP8 codes, not ") << name_of(dtype_of(getCodes()));
  if (failed(expect_rows(*this, getX())) || failed(expect_shape(*this, "codes", getCodes(), shape_of(getX()))))
    return failure();
  const Value given = getAmax() ? Value(getAmax()) : Value(getScale());
  if ((getAmax() && getScale()) || getGroupSize().has_value() == static_cast<bool>(given))
    return emitOpError("needs exactly one of group, amax and scale");
  if (!given) return verify_groups(*this);

  if (getGroupRows()) return emitOpError("takes rows only with group");
  if (getScale() && (getAmaxFloor() || getFp8Max()))
    return emitOpError("has no use for amax_floor or fp8_max when the scale is given");
  if (!broadcasts(shape_of(given), shape_of(getX())))
    return emitOpError("cannot stretch ") << describe(shape_of(given)) << " to " << describe(shape_of(getX()));
  return expect_shape(*this, "scales", getScales(), shape_of(given));
}

} // namespace octile::oct
