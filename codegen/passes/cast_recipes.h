#pragma once

// Conversions to and from FP8. Every target gives the same bits, by one of three recipes:
//
//     the instruction saturates (NVIDIA)    that instruction; without saturation, a fix-up before or after it
//     the instruction does not (AMD)        a clamp that keeps NaN, then the instruction
//     no instruction for the format         branch-free integer arithmetic

#include "dialect/trace/tracer.h"

namespace octile::codegen {

/// Whether the target has an instruction between `format` and f32.
bool has_native_cast(const Target& target, DType format);

/// `x` is f32, or f16 where the target converts from that.
Tile encode_fp8(trace::Tracer& tracer, const Tile& x, DType format, Overflow overflow);

/// Gives f32, or f16 where that is what the instruction gives. Both hold every FP8 value.
Tile decode_fp8(trace::Tracer& tracer, const Tile& codes);

} // namespace octile::codegen
