#include "codegen/passes/cast_recipes.h"

#include <bit>
#include <cmath>

namespace octile::codegen {
namespace {

constexpr int f32_mantissa = 23;
constexpr int f32_bias = 127;
constexpr int32_t f32_infinity = 0x7f800000;

struct Format {
  int mantissa;
  int bias;
  int max_code;
  bool unsigned_zero; ///< 0x80 is the only NaN, and there is no -0.
  bool has_infinity;

  int dropped_bits() const { return f32_mantissa - mantissa; }
  int nan_code() const { return unsigned_zero ? 0x80 : 0x7f; }
};

Format format_of(DType dtype) {
  switch (dtype) {
  case e4m3fn:
    return {.mantissa = 3, .bias = 7, .max_code = 0x7e, .unsigned_zero = false, .has_infinity = false};
  case e5m2:
    return {.mantissa = 2, .bias = 15, .max_code = 0x7b, .unsigned_zero = false, .has_infinity = true};
  case e4m3fnuz:
    return {.mantissa = 3, .bias = 8, .max_code = 0x7f, .unsigned_zero = true, .has_infinity = false};
  default:
    return {.mantissa = 2, .bias = 16, .max_code = 0x7f, .unsigned_zero = true, .has_infinity = false};
  }
}

/// Halfway from the maximum to the next value. The tie goes to the even code.
float overflow_threshold(DType dtype) {
  return fp8_max(dtype) + std::ldexp(1.0F, std::ilogb(fp8_max(dtype)) - format_of(dtype).mantissa - 1);
}

/// Both of these are false for NaN. `x` is f32.
Tile overflows(const Tile& x, DType dtype) {
  return format_of(dtype).max_code % 2 == 0 ? abs(x) > overflow_threshold(dtype) : abs(x) >= overflow_threshold(dtype);
}

Tile fits(const Tile& x, DType dtype) {
  return format_of(dtype).max_code % 2 == 0 ? abs(x) <= overflow_threshold(dtype) : abs(x) < overflow_threshold(dtype);
}

Tile native_cast(trace::Tracer& tracer, const Tile& x, DType to) {
  const Where here = Where::current();
  return tracer.wrap(
      tracer.create<oct::NativeCastOp>(here, oct::value_type(x.shape(), tracer.type(to)), tracer.unwrap(x, here)));
}

/// This pair becomes one median-of-three instruction, which turns NaN into a number.
Tile clamp_losing_nan(trace::Tracer& tracer, const Tile& x, float limit) {
  const Where here = Where::current();
  const auto bound = [&](float value) { return tracer.unwrap(full(x.shape(), value, f32), here); };
  const mlir::Value raised = tracer.create<mlir::arith::MaxNumFOp>(here, tracer.unwrap(x, here), bound(-limit));
  return tracer.wrap(tracer.create<mlir::arith::MinNumFOp>(here, raised, bound(limit)));
}

Tile clamp_keeping_nan(trace::Tracer& tracer, const Tile& x, float limit) {
  if (tracer.target.has(Feature::nan_max)) return clamp(x, -limit, limit);
  const Tile median = clamp_losing_nan(tracer, x, limit);
  return select(is_nan(x), x, median);
}

/// A cast that does not saturate, from an instruction that does. Mending a code means taking its word apart, which
/// costs over twice as much as mending the input; but no input gives infinity.
Tile undo_saturation(trace::Tracer& tracer, const Tile& x, DType dtype) {
  const Format format = format_of(dtype);
  const Tile wide = cast(x, f32);
  const Tile over = overflows(wide, dtype);
  if (!format.has_infinity) return native_cast(tracer, select(over, NAN, wide), dtype);
  const Tile codes = bitcast(native_cast(tracer, x, dtype), i8);
  return bitcast(select(over, codes ^ (format.max_code ^ (format.max_code + 1)), codes), dtype);
}

Tile encode_with_integers(const Tile& x, DType dtype, Overflow overflow) {
  const Format format = format_of(dtype);
  const int dropped = format.dropped_bits();
  const Tile bits = bitcast(x, i32);
  const Tile magnitude = bits & 0x7fffffff;

  // Adding just under half a step, and one more if the kept part is odd, rounds to nearest even.
  const Tile odd = (magnitude >> dropped) & 1;
  const Tile rounded = (magnitude + ((1 << (dropped - 1)) - 1) + odd) >> dropped;
  const Tile normal = rounded - ((f32_bias - format.bias) << format.mantissa);

  // Subnormal codes are evenly spaced. Beside a number whose last place is that spacing, the adder does the rounding.
  const float anchor = std::ldexp(1.0F, 1 - format.bias + dropped);
  const Tile subnormal = bitcast(abs(x) + anchor, i32) - std::bit_cast<int32_t>(anchor);
  Tile code = select(abs(x) < std::ldexp(1.0F, 1 - format.bias), subnormal, normal);

  // In every format the code after the maximum is what an overflow should give.
  code = minimum(code, format.max_code + (overflow == Overflow::nosat ? 1 : 0));
  const Tile sign = (bits >> 24) & 0x80;
  code = format.unsigned_zero ? select(code == 0, code, code | sign) : code | sign;
  return bitcast(cast(select(is_nan(x), format.nan_code(), code), i8), dtype);
}

Tile decode_with_integers(const Tile& codes) {
  const Format format = format_of(codes.dtype());
  const Tile code = cast(bitcast(codes, i8), i32);
  const Tile magnitude = code & 0x7f;

  // With its fields moved into an f32, a code is off only by the difference of the biases, subnormal or not.
  const Tile fields = magnitude << format.dropped_bits();
  Tile bits = bitcast(bitcast(fields, f32) * std::ldexp(1.0F, f32_bias - format.bias), i32);
  const Tile special = format.unsigned_zero ? code == -0x80 : magnitude > format.max_code;
  bits = select(special, format.has_infinity ? fields | f32_infinity : full({}, 0x7fc00000, i32), bits);
  return bitcast(bits | (code & INT32_MIN), f32);
}

} // namespace

bool has_native_cast(const Target& target, DType format) {
  return target.has(format_of(format).unsigned_zero ? Feature::fp8_fnuz : Feature::fp8_ocp);
}

Tile encode_fp8(trace::Tracer& tracer, const Tile& x, DType format, Overflow overflow) {
  if (!has_native_cast(tracer.target, format)) return encode_with_integers(x, format, overflow);

  if (tracer.target.has(Feature::fp8_saturates))
    return overflow == Overflow::saturate ? native_cast(tracer, x, format) : undo_saturation(tracer, x, format);

  // Just past the maximum the instruction's result is not documented, so it is given the maximum or an infinity.
  if (overflow == Overflow::saturate) return native_cast(tracer, clamp_keeping_nan(tracer, x, fp8_max(format)), format);
  const Tile median = clamp_losing_nan(tracer, x, fp8_max(format));
  const Tile in_range = fits(x, format);
  return native_cast(tracer, select(in_range, median, x * INFINITY), format);
}

Tile decode_fp8(trace::Tracer& tracer, const Tile& codes) {
  if (!has_native_cast(tracer.target, codes.dtype())) return decode_with_integers(codes);
  return native_cast(tracer, codes, tracer.target.has(Feature::fp8_from_f16) ? f16 : f32);
}

} // namespace octile::codegen
