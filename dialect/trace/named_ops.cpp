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

mlir::Value scalar_in_f32(Tracer& tracer, std::string_view function, std::string_view name, const Operand& scalar,
                          Where where) {
  const mlir::Value value = tracer.cast(tracer.value_of(scalar, f32), f32, where);
  if (oct::is_tile(value))
    fail(where, "{}: {} has the shape {}; pass a scalar", function, name, oct::describe(oct::shape_of(value)));
  return value;
}

enum class Stats : uint8_t { no, yes };

Normalized norm(std::string_view function, Centre centre, Stats stats, const Operand& x, const Tile& weight,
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

  const bool centred = centre == Centre::yes;
  const mlir::Value eps =
      scalar_in_f32(tracer, function, "eps", options.eps.value_or(Operand(centred ? 1e-5 : 1e-6, where)), where);

  Shape column = oct::shape_of(rows);
  column.back() = 1;
  const size_t count = stats == Stats::no ? 0 : centred ? 2 : 1;
  const llvm::SmallVector<mlir::Type> stat_types(count, oct::value_type(column, tracer.type(f32)));
  auto op = tracer.create<oct::NormOp>(where, rows.getType(), mlir::TypeRange(stat_types),
                                       centred ? oct::NormKind::layer : oct::NormKind::rms, rows, eps, scale, shift,
                                       options.fast_math);
  const auto statistic = [&](size_t index) { return index < count ? tracer.wrap(op.getStats()[index]) : Tile(); };
  return {.values = tracer.wrap(op.getResult()), .mean = statistic(1), .rstd = statistic(0)};
}

void check_groups(const QuantizeOptions& options, oct::Extents shape, Where where) {
  if (options.group_size < 1) fail(where, "quantize: group_size is {}; pass 1 or more", options.group_size);
  if (options.group_rows < 1) fail(where, "quantize: group_rows is {}; pass 1 or more", options.group_rows);
  if (options.group_rows > 1 && shape.size() < 2)
    fail(where, "quantize: group_rows is {}, but x has the shape {}; pass a tile with two axes or more",
         options.group_rows, oct::describe(shape));
}

} // namespace

Tile rms_norm(const Operand& x, const Tile& weight, const NormOptions& options) {
  return norm("rms_norm", Centre::no, Stats::no, x, weight, options).values;
}

Tile layer_norm(const Operand& x, const Tile& weight, const NormOptions& options) {
  return norm("layer_norm", Centre::yes, Stats::no, x, weight, options).values;
}

Normalized normalize(const Operand& x, Centre centre, const Tile& weight, const NormOptions& options) {
  return norm("normalize", centre, Stats::yes, x, weight, options);
}

Quantized quantize(const Operand& x, const QuantizeOptions& options) {
  const Where where = x.where;
  Tracer& tracer = Tracer::current(where);
  if (!is_fp8(options.format))
    fail(where, "quantize: the format is {}; pass fp8, e4m3fn, e5m2, e4m3fnuz or e5m2fnuz", name_of(options.format));
  if (options.amax.present() && options.scale.present())
    fail(where, "quantize: both amax and scale are given; pass one of them");
  const mlir::Value rows = rows_in_f32(tracer, "quantize", x);
  const oct::Extents shape = oct::shape_of(rows);

  const auto given = [&](std::string_view name, const Tile& tile) -> mlir::Value {
    if (!tile.present()) return {};
    const mlir::Value value = tracer.unwrap(tile, where);
    if (!oct::broadcasts(oct::shape_of(value), shape))
      fail(where,
           "quantize: {} has the shape {}, which does not broadcast to the {} of x; counting from the last axis, each "
           "extent must be equal or 1",
           name, oct::describe(oct::shape_of(value)), oct::describe(shape));
    return tracer.cast(value, f32, where);
  };
  const mlir::Value largest = given("amax", options.amax);
  const mlir::Value scale = given("scale", options.scale);
  const auto bound = [&](std::string_view name, const std::optional<Operand>& scalar) {
    return scalar && !scale ? scalar_in_f32(tracer, "quantize", name, *scalar, where) : mlir::Value();
  };
  const mlir::Value lowest = bound("amax_floor", options.amax_floor);
  const mlir::Value highest = bound("fp8_max", options.fp8_max);

  llvm::SmallVector<int64_t> scales;
  mlir::IntegerAttr group_size;
  mlir::IntegerAttr group_rows;
  if (largest || scale) {
    llvm::append_range(scales, oct::shape_of(largest ? largest : scale));
  } else {
    check_groups(options, shape, where);
    scales = oct::group_counts(shape, options.group_rows, options.group_size);
    group_size = tracer.builder.getI64IntegerAttr(options.group_size);
    if (options.group_rows > 1) group_rows = tracer.builder.getI64IntegerAttr(options.group_rows);
  }
  auto op = tracer.create<oct::QuantizeOp>(
      where, oct::value_type(shape, tracer.type(options.format)), oct::value_type(scales, tracer.type(f32)), rows,
      group_size, group_rows, largest, scale, lowest, highest, options.scale_rounding == ScaleRounding::pow2,
      options.scale_apply == ScaleApply::divide, options.overflow == Overflow::nosat);
  return {.codes = tracer.wrap(op.getCodes()), .scales = tracer.wrap(op.getScales())};
}

} // namespace octile
