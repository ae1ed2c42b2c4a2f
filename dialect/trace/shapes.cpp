// The tile language's functions that make tiles, change their shape, or reduce them.

#include <numeric>

#include "dialect/trace/tracer.h"

namespace octile {
namespace {

using trace::fail;
using trace::Tracer;

/// With no `combine` it is a mean.
Tile reduce(std::string_view function, std::optional<oct::Combine> combine, const Operand& x, int axis, Keep keep) {
  const Where where = x.where;
  Tracer& tracer = Tracer::current(where);
  mlir::Value value = tracer.value_of(x);
  const DType dtype = oct::dtype_of(value);
  if (is_fp8(dtype)) fail(where, "{}: {} has no arithmetic; cast the tile to f32 first", function, name_of(dtype));
  if (!combine && !is_float(dtype))
    value = tracer.cast(value, f32, where);
  else if (dtype == boolean)
    value = tracer.cast(value, i32, where);

  Shape shape = oct::shape_of(value);
  axis = trace::resolve_axis(axis, oct::rank_of(value), where);
  shape[axis] = 1;
  const mlir::Type type = oct::value_type(shape, mlir::getElementTypeOrSelf(value));
  if (combine)
    value = tracer.create<oct::ReduceOp>(where, type, *combine, value, axis, mlir::IntegerAttr(), mlir::IntegerAttr());
  else
    value = tracer.create<oct::MeanOp>(where, type, value, axis);
  if (keep == Keep::no) shape.erase(shape.begin() + axis);
  value = tracer.reshape(value, shape, where);
  return tracer.wrap(!combine || combine == oct::Combine::add ? value : tracer.cast(value, dtype, where));
}

} // namespace

Tile full(const Shape& shape, const Operand& value, DType dtype) {
  Tracer& tracer = Tracer::current(value.where);
  return tracer.wrap(
      tracer.broadcast(tracer.cast(tracer.value_of(value, dtype), dtype, value.where), shape, value.where));
}

Tile zeros(const Shape& shape, DType dtype, Where where) { return full(shape, {0, where}, dtype); }

Tile iota(int64_t size, Where where) {
  Tracer& tracer = Tracer::current(where);
  trace::check_shape(size, where);
  return tracer.wrap(tracer.create<oct::IotaOp>(where, oct::value_type(size, tracer.type(i32))));
}

Tile broadcast(const Operand& x, const Shape& shape) {
  Tracer& tracer = Tracer::current(x.where);
  return tracer.wrap(tracer.broadcast(tracer.value_of(x), shape, x.where));
}

Tile reshape(const Operand& x, const Shape& shape) {
  Tracer& tracer = Tracer::current(x.where);
  const mlir::Value value = tracer.value_of(x);
  const int64_t count = oct::element_count(oct::shape_of(value));
  Shape to = shape;
  if (const auto unknown = std::ranges::find(to, -1); unknown != to.end()) {
    *unknown = 1;
    *unknown = count / std::max<int64_t>(oct::element_count(to), 1);
  }
  if (oct::element_count(to) != count)
    fail(x.where, "reshape: the {} elements of {} do not make the shape {}; to pad or cut a tile, use resize", count,
         oct::describe(oct::shape_of(value)), oct::describe(shape));
  return tracer.wrap(tracer.reshape(value, to, x.where));
}

Tile expand_dims(const Operand& x, int axis) {
  Tracer& tracer = Tracer::current(x.where);
  const mlir::Value value = tracer.value_of(x);
  Shape shape = oct::shape_of(value);
  shape.insert(shape.begin() + trace::resolve_axis(axis, oct::rank_of(value) + 1, x.where), 1);
  return tracer.wrap(tracer.reshape(value, shape, x.where));
}

Tile transpose(const Operand& x, const std::vector<int>& order) {
  Tracer& tracer = Tracer::current(x.where);
  const mlir::Value value = tracer.value_of(x);
  const oct::Extents from = oct::shape_of(value);
  const int rank = oct::rank_of(value);
  Shape in_order(rank);
  std::iota(in_order.begin(), in_order.end(), 0);

  Shape axes;
  for (const int axis : order) axes.push_back(trace::resolve_axis(axis, rank, x.where));
  if (order.empty()) {
    if (rank < 2)
      fail(x.where, "transpose: the shape {} has no two axes to exchange; add one with expand_dims",
           oct::describe(from));
    axes = in_order;
    std::swap(axes[rank - 1], axes[rank - 2]);
  }
  if (!std::ranges::is_permutation(axes, in_order))
    fail(x.where, "transpose: the order [{}] does not fit the shape {}; name each axis once", fmt::join(order, ", "),
         oct::describe(from));

  const auto shape = llvm::map_to_vector(axes, [&](int64_t axis) { return from[axis]; });
  return tracer.wrap(tracer.create<oct::TransposeOp>(x.where, oct::value_type(shape, mlir::getElementTypeOrSelf(value)),
                                                     value, oct::Extents(axes)));
}

Tile resize(const Operand& x, const Shape& shape, const Operand& fill) {
  Tracer& tracer = Tracer::current(x.where);
  const mlir::Value value = tracer.value_of(x);
  if (oct::shape_of(value) == oct::Extents(shape)) return tracer.wrap(value);
  if (std::ssize(shape) != oct::rank_of(value))
    fail(x.where, "resize: {} and {} differ in rank; reshape the tile first", oct::describe(oct::shape_of(value)),
         oct::describe(shape));
  trace::check_shape(shape, x.where);
  Operand scalar = fill;
  scalar.where = x.where; // A defaulted fill has no line of the user's.
  const mlir::Value padding = tracer.unwrap(full({}, scalar, oct::dtype_of(value)), x.where);

  // One op's layout must cover both its shapes, so cutting one axis and extending another takes two.
  Shape kept;
  for (const auto [from, to] : llvm::zip(oct::shape_of(value), shape)) kept.push_back(std::min(from, to));
  mlir::Value result = value;
  for (const Shape& to : {kept, shape})
    if (oct::shape_of(result) != oct::Extents(to))
      result = tracer.create<oct::ResizeOp>(x.where, oct::value_type(to, padding.getType()), result, padding);
  return tracer.wrap(result);
}

Tile sum(const Operand& x, int axis, Keep keep) { return reduce("sum", oct::Combine::add, x, axis, keep); }
Tile max(const Operand& x, int axis, Keep keep) { return reduce("max", oct::Combine::max, x, axis, keep); }
Tile min(const Operand& x, int axis, Keep keep) { return reduce("min", oct::Combine::min, x, axis, keep); }
Tile mean(const Operand& x, int axis, Keep keep) { return reduce("mean", std::nullopt, x, axis, keep); }

Tile amax(const Operand& x, int axis, Keep keep) {
  const Where where = x.where;
  const Operand wide(cast(x, f32), where);
  // Nothing fixes the sign of the NaN that a maximum gives.
  if (Tracer::current(where).target.has(Feature::nan_max)) return abs({max({abs(wide), where}, axis, keep), where});
  // Magnitudes are ordered as their bits are, with NaN above infinity.
  const Tile magnitudes = Operand(bitcast(wide, i32), where) & Operand(INT32_MAX, where);
  return bitcast({max({magnitudes, where}, axis, keep), where}, f32);
}

} // namespace octile
