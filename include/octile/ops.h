#pragma once

// The library's ops as typed calls. Each takes one struct, meant for designated initialisers:
//
//   octile::ops::fused_rms_fp8_group_quant(stream, {.x = x, .weight = w, .q = q, .scale = scale, .eps = 1e-5F});
//
// A tensor that is left out is absent. A wrong argument throws UsageError before anything is launched. The first call
// of each kind compiles, or reads the disk cache; `prepare` does that ahead of time, and a later launch of that kind
// never allocates, compiles or synchronises.

#include <cstdint>

#include "octile/device.h"
#include "octile/tensor.h"

namespace octile::ops {

/// RMSNorm and FP8 group quantisation, with an optional residual and an optional second norm, in one launch.
///
///   h = x + residual                              residual_out = h
///   y = h * rsqrt(mean(h^2) + eps) * weight       y2 = x2 * rsqrt(mean(x2^2) + eps2) * weight2
///   scale = max(amax of y's group, 1e-10) / the format's maximum       q = y * (1 / scale)
///
/// x has M rows, on any number of leading axes. Inputs are f32, f16 or bf16, with any strides and alignment.
struct FusedRmsFp8GroupQuant {
  Tensor x;        ///< [..., N]
  Tensor weight;   ///< [N]
  Tensor residual; ///< Optional; the shape of x.
  Tensor x2;       ///< Optional; [..., N2], with M rows.
  Tensor weight2;  ///< With x2; [N2].

  Tensor q;            ///< The shape of x, in `format`.
  Tensor scale;        ///< f32 [M, ceil(N / group_size)]
  Tensor residual_out; ///< With a residual; the shape and type of x. It may be `residual` itself.
  Tensor y;            ///< Optional; the shape and type of x. It may be `x` itself.
  Tensor y2;           ///< With x2; the shape and type of x2.

  float eps = 1e-6F;
  float eps2 = 1e-6F;
  bool keep_unquantized = false; ///< Asks for y. Passing y implies it.
  DType format = fp8;            ///< `fp8` is the device's own e4m3.
  int64_t group_size = 128;      ///< 16, 32, 64, 128 or 256.
};

OCTILE_API void fused_rms_fp8_group_quant(const Stream& stream, const FusedRmsFp8GroupQuant& args);

/// Compiles and loads what a launch with such arguments needs. The tensors' memory is not touched.
OCTILE_API void prepare(Device device, const FusedRmsFp8GroupQuant& args);

} // namespace octile::ops
