// The tile language's functions that record a named op.

#include "dialect/trace/tracer.h"

namespace octile {
namespace {

using trace::fail;
using trace::Tracer;

mlir::Value rows_in_f32(Tracer& tracer, std::string_view function, const Operand& x) {
  const mlir::Value value = tracer.value_of(x);
  if (!oct::is_tile(value)) fail(x.where, "{}: x is a scalar; pass a tile, whose last axis is the row", function);
  return tracer.cast(value, f32, x.where);
}

Tile norm(std::string_view function, oct::NormKind kind, double default_eps, const Operand& x, const Tile& weight,
          const NormOptions& options) {
  const Where where = x.where;
  Tracer& tracer = Tracer::current(where);
  const mlir::Value rows = rows_in_f32(tracer, function, x);
  const int64_t width = oct::shape_of(rows).back();

  const auto row = [&](std::string_view name, const Tile& tile) -> mlir::Value {
    if (!tile.present()) return {};
    const mlir::Value value = tracer.unwrap(tile, where);
    if (oct::shape_of(value) != oct::Extents(width))
      fail(where, "{0}: {1} has the shape {2}, but the rows of x have {3} elements; pass a {1} of shape [{3}]",
           function, name, oct::describe(oct::shape_of(value)), width);
    return tracer.cast(value, f32, where);
  };
  const mlir::Value scale = row("weight", weight);
  const mlir::Value shift = row("bias", options.bias);

  const mlir::Value eps =
      tracer.cast(tracer.value_of(options.eps.value_or(Operand(default_eps, where)), f32), f32, where);
  if (oct::is_tile(eps))
    fail(where, "{}: eps has the shape {}; pass a scalar", function, oct::describe(oct::shape_of(eps)));
  return tracer.wrap(tracer.create<oct::NormOp>(where, rows.getType(), kind, rows, eps, scale, shift));
}

} // namespace

Tile rms_norm(const Operand& x, const Tile& weight, const NormOptions& options) {
  return norm("rms_norm", oct::NormKind::rms, 1e-6, x, weight, options);
}

Tile layer_norm(const Operand& x, const Tile& weight, const NormOptions& options) {
  return norm("layer_norm", oct::NormKind::layer, 1e-5, x, weight, options);
}

Quantized quantize(const Operand& x, const QuantizeOptions& options) {
  const Where where = x.where;
  Tracer& tracer = Tracer::current(where);
  if (!is_fp8(options.format))
    fail(where, "quantize: the format is {}; pass fp8, e4m3fn, e5m2, e4m3fnuz or e5m2fnuz", name_of(options.format));
  if (options.group_size < 1) fail(where, "quantize: group_size is {}; pass 1 or more", options.group_size);

  const mlir::Value rows = rows_in_f32(tracer, "quantize", x);
  Shape groups = oct::shape_of(rows);
  groups.back() = ceil_div(groups.back(), options.group_size);
  auto op = tracer.create<oct::QuantizeOp>(where, oct::value_type(oct::shape_of(rows), tracer.type(options.format)),
                                           oct::value_type(groups, tracer.type(f32)), rows, options.group_size);
  return {.codes = tracer.wrap(op.getCodes()), .scales = tracer.wrap(op.getScales())};
}

} // namespace octile
