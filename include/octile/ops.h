#pragma once

// The library's ops as typed calls. Each takes one struct, meant for designated initialisers:
//
//   octile::ops::rms_norm(stream, {.x = x, .weight = w, .q = q, .scale = scale, .eps = 1e-5F, .format = fp8});
//
// A tensor that is left out is absent, and passing an optional output implies the option that asks for it. A row tensor
// is [..., N], with M rows on any number of leading axes. Any strides and alignment will do. A wide float is f32, f16
// or bf16. A wrong argument throws UsageError before anything is launched.

#include <cstddef>
#include <cstdint>
#include <optional>

#include "octile/device.h"
#include "octile/ops_options.h"
#include "octile/tensor.h"

namespace octile::ops {

/// The quantiser's options, which follow `format` in each op that ends in it. With a = max |y| over a group,
///
///   scale = max(max(a, amax_floor) / fp8_max, 2^-126)       q = y * (1 / scale)
///
/// group_size is 16, 32, 64, 128 or 256, and fp8_max is the format's maximum unless it is set. They are not a base
/// class, since designated initialisers cannot name the members of one.
#define OCTILE_QUANTISER_OPTIONS                                                                                       \
  int64_t group_size = 128;                                                                                            \
  Granularity granularity = Granularity::group;                                                                        \
  ScaleLayout scale_layout = ScaleLayout::row_major;                                                                   \
  float amax_floor = 1e-10F;                                                                                           \
  std::optional<float> fp8_max;                                                                                        \
  ScaleRounding scale_rounding = ScaleRounding::none;                                                                  \
  ScaleApply scale_apply = ScaleApply::reciprocal;                                                                     \
  Overflow overflow = Overflow::saturate

/// The options that decide the shape of a scale tensor.
struct ScaleOptions {
  int64_t group_size = 128;
  Granularity granularity = Granularity::group;
  ScaleLayout scale_layout = ScaleLayout::row_major;
};

/// A scale tensor, with null data. Ops write its padding too, so allocate `stored` and pass `at(memory)`.
struct ScaleTensor {
  Tensor tensor; ///< As an op takes it, with its true strides.
  Tensor stored; ///< As it lies in memory: dense, with its padding.

  Tensor at(void* data) const {
    Tensor placed = tensor;
    placed.data = data;
    return placed;
  }
};

/// The scales that go with the codes of `rows` x `width` values.
OCTILE_API ScaleTensor scales_for(int64_t rows, int64_t width, const ScaleOptions& options = {});

/// y = x, rounded once to the type of y.
struct Cast {
  Tensor x; ///< Any shape and float type.
  Tensor y; ///< The shape of x, in any float type.

  Overflow overflow = Overflow::saturate; ///< For an FP8 result.
};

/// FP8 codes and their scales: x ~ q * scale.
struct Quantize {
  Tensor x;            ///< [..., N], a wide float.
  Tensor static_scale; ///< With Granularity::static_scale; f32[1].

  Tensor q;         ///< The shape of x, in `format`.
  Tensor scale;     ///< As scales_for(M, N). Optional with a static scale.
  Tensor q_t;       ///< Optional; [N, M], the codes of the transposed matrix.
  Tensor scale_t;   ///< With q_t, unless there is a single scale; as scales_for(N, M).
  Tensor amax;      ///< Optional; f32[1]. It becomes the larger of itself and max |x|.
  Tensor workspace; ///< With Granularity::tensor; i8[workspace_size].

  bool transpose = false; ///< Asks for q_t.
  DType format = fp8;     ///< `fp8` is the device's own e4m3.
  OCTILE_QUANTISER_OPTIONS;
};

/// y = q * scale
struct Dequantize {
  Tensor q;            ///< [..., N], in any FP8 format.
  Tensor scale;        ///< As scales_for(M, N).
  Tensor static_scale; ///< With Granularity::static_scale, this f32[1] is read if there is no `scale`.

  Tensor y; ///< The shape of q, a wide float.

  int64_t group_size = 128;
  Granularity granularity = Granularity::group;
  ScaleLayout scale_layout = ScaleLayout::row_major;
};

/// The step of delayed scaling. With A = max(history), scale = max(A * 2^margin / fp8_max, 2^-126), or static_scale if
/// A is zero or not finite. The history rotates by one, slot 0 going last, and the new slot 0 is zeroed.
struct UpdateScale {
  Tensor history;      ///< f32[L]; slot 0 holds the newest amax.
  Tensor static_scale; ///< f32[1]

  Tensor history_out; ///< f32[L]
  Tensor scale;       ///< f32[1]

  float margin = 0;
  DType format = fp8;
  std::optional<float> fp8_max; ///< The format's maximum unless it is set.
};

/// y = u * sigmoid(u) * v, with u the first half of each row of x, and v the second.
struct SiluMul {
  Tensor x;            ///< [..., 2H], a wide float.
  Tensor static_scale; ///< With Granularity::static_scale; f32[1].

  Tensor q;         ///< With a format; [..., H].
  Tensor scale;     ///< With q; as scales_for(M, H). Optional with a static scale.
  Tensor y;         ///< [..., H], in the type of x. Optional with a format.
  Tensor amax;      ///< Optional; f32[1]. It becomes the larger of itself and max |y|.
  Tensor workspace; ///< With Granularity::tensor; i8[workspace_size].

  bool round_before_quantize = false; ///< Rounds y to the type of x first.
  bool keep_unquantized = false;      ///< Asks for y along with q.
  std::optional<DType> format;        ///< Asks for q and scale. Unset, it is the type of q, if there is one.
  OCTILE_QUANTISER_OPTIONS;
};

/// The four norms, which differ in whether they subtract the row's mean from h, and in their defaults.
///
///   h = x + residual                                residual_out = h
///   n = h * rsqrt(mean(h^2) + eps)                  z = n * (weight + weight_offset) + bias
///   y = z, h * sigmoid(z) or z * sigmoid(z)         for Gate::none, swish or silu
template <bool centred, Gate default_gate> struct NormArguments {
  Tensor x;            ///< [..., N], a wide float, as the next three are.
  Tensor weight;       ///< Optional; [N].
  Tensor bias;         ///< Optional; [N].
  Tensor residual;     ///< Optional; the shape of x.
  Tensor static_scale; ///< With Granularity::static_scale; f32[1].

  Tensor q;            ///< With a format; the shape of x.
  Tensor scale;        ///< With q; as scales_for(M, N). Optional with a static scale.
  Tensor residual_out; ///< With a residual; the shape and type of x. It may be `residual` itself.
  Tensor y;            ///< The shape and type of x. It may be `x` itself. Optional with a format.
  Tensor amax;         ///< Optional; f32[1]. It becomes the larger of itself and max |y|.
  Tensor workspace;    ///< With Granularity::tensor; i8[workspace_size].
  Tensor rstd;         ///< Optional; f32[M].
  Tensor mean;         ///< With rstd, and only in the layer norms; f32[M].

  float eps = centred ? 1e-5F : 1e-6F;
  float weight_offset = 0;
  Gate gate = default_gate;
  bool round_residual = false;        ///< Rounds h to the type of x.
  bool round_before_weight = false;   ///< Likewise n.
  bool round_before_quantize = false; ///< Likewise y.
  bool stats = false;                 ///< Asks for rstd and mean.
  bool fast_math = false;             ///< Lets the squares of an f16 row stay in f16.
  bool keep_unquantized = false;      ///< Asks for y along with q.
  std::optional<DType> format;        ///< Asks for q and scale. Unset, it is the type of q, if there is one.
  OCTILE_QUANTISER_OPTIONS;
};

using RmsNorm = NormArguments<false, Gate::none>;
using LayerNorm = NormArguments<true, Gate::none>;
using SwishRmsNorm = NormArguments<false, Gate::swish>;
using SwishLayerNorm = NormArguments<true, Gate::swish>;

/// The gradients of rms_norm and swish_rms_norm.
struct RmsNormBackward {
  Tensor x;         ///< [..., N]: the norm's h, which is its residual_out if it had a residual.
  Tensor weight;    ///< If the norm had one.
  Tensor bias;      ///< If the norm had one.
  Tensor dy;        ///< The shape of x.
  Tensor dresidual; ///< Optional; the shape of x. It is added into dx.
  Tensor rstd;      ///< f32[M], from the norm.

  Tensor dx;        ///< The shape and type of x. It may be `dy` itself.
  Tensor dweight;   ///< Optional; [N], any wide float.
  Tensor dbias;     ///< Likewise.
  Tensor workspace; ///< i8[workspace_size], unless that is 0.

  float weight_offset = 0;
  Gate gate = Gate::none;
};

/// The gradients of layer_norm and swish_layer_norm. It has the fields of RmsNormBackward, and `mean`.
struct LayerNormBackward {
  Tensor x;
  Tensor weight;
  Tensor bias;
  Tensor dy;
  Tensor dresidual;
  Tensor rstd;
  Tensor mean; ///< f32[M], from the norm.

  Tensor dx;
  Tensor dweight;
  Tensor dbias;
  Tensor workspace;

  float weight_offset = 0;
  Gate gate = Gate::none;
};

/// RMSNorm and FP8 group quantisation, with an optional residual and an optional second norm, in one launch.
///
///   h = x + residual                              residual_out = h
///   y = h * rsqrt(mean(h^2) + eps) * weight       y2 = x2 * rsqrt(mean(x2^2) + eps2) * weight2
///   q, scale = quantize(y)
struct FusedRmsFp8GroupQuant {
  Tensor x;            ///< [..., N], a wide float, as the next four are.
  Tensor weight;       ///< [N]
  Tensor residual;     ///< Optional; the shape of x.
  Tensor x2;           ///< Optional; [..., N2], with M rows.
  Tensor weight2;      ///< With x2; [N2].
  Tensor static_scale; ///< With Granularity::static_scale; f32[1].

  Tensor q;            ///< The shape of x, in `format`.
  Tensor scale;        ///< As scales_for(M, N). Optional with a static scale.
  Tensor residual_out; ///< With a residual; the shape and type of x. It may be `residual` itself.
  Tensor y;            ///< Optional; the shape and type of x. It may be `x` itself.
  Tensor y2;           ///< With x2; the shape and type of x2.
  Tensor amax;         ///< Optional; f32[1]. It becomes the larger of itself and max |y|.
  Tensor workspace;    ///< With Granularity::tensor; i8[workspace_size].

  float eps = 1e-6F;
  float eps2 = 1e-6F;
  bool keep_unquantized = false; ///< Asks for y.
  DType format = fp8;            ///< `fp8` is the device's own e4m3.
  OCTILE_QUANTISER_OPTIONS;
};

#undef OCTILE_QUANTISER_OPTIONS

// The first call of each kind compiles, or reads the disk cache. A later one never allocates, compiles or synchronises.

OCTILE_API void cast(const Stream& stream, const Cast& args);
OCTILE_API void quantize(const Stream& stream, const Quantize& args);
OCTILE_API void dequantize(const Stream& stream, const Dequantize& args);
OCTILE_API void update_scale(const Stream& stream, const UpdateScale& args);
OCTILE_API void silu_mul(const Stream& stream, const SiluMul& args);
OCTILE_API void rms_norm(const Stream& stream, const RmsNorm& args);
OCTILE_API void layer_norm(const Stream& stream, const LayerNorm& args);
OCTILE_API void swish_rms_norm(const Stream& stream, const SwishRmsNorm& args);
OCTILE_API void swish_layer_norm(const Stream& stream, const SwishLayerNorm& args);
OCTILE_API void rms_norm_backward(const Stream& stream, const RmsNormBackward& args);
OCTILE_API void layer_norm_backward(const Stream& stream, const LayerNormBackward& args);
OCTILE_API void fused_rms_fp8_group_quant(const Stream& stream, const FusedRmsFp8GroupQuant& args);

// Compiles and loads what a launch with such arguments needs, ahead of time. The tensors' memory is not touched.

OCTILE_API void prepare(Device device, const Cast& args);
OCTILE_API void prepare(Device device, const Quantize& args);
OCTILE_API void prepare(Device device, const Dequantize& args);
OCTILE_API void prepare(Device device, const UpdateScale& args);
OCTILE_API void prepare(Device device, const SiluMul& args);
OCTILE_API void prepare(Device device, const RmsNorm& args);
OCTILE_API void prepare(Device device, const LayerNorm& args);
OCTILE_API void prepare(Device device, const SwishRmsNorm& args);
OCTILE_API void prepare(Device device, const SwishLayerNorm& args);
OCTILE_API void prepare(Device device, const RmsNormBackward& args);
OCTILE_API void prepare(Device device, const LayerNormBackward& args);
OCTILE_API void prepare(Device device, const FusedRmsFp8GroupQuant& args);

// The bytes of scratch memory that a launch with such inputs and options needs; often 0. A workspace needs no initial
// value, is aligned to 4 bytes, may be larger than this, and serves one stream at a time.

OCTILE_API size_t workspace_size(Device device, const Quantize& args);
OCTILE_API size_t workspace_size(Device device, const SiluMul& args);
OCTILE_API size_t workspace_size(Device device, const RmsNorm& args);
OCTILE_API size_t workspace_size(Device device, const LayerNorm& args);
OCTILE_API size_t workspace_size(Device device, const SwishRmsNorm& args);
OCTILE_API size_t workspace_size(Device device, const SwishLayerNorm& args);
OCTILE_API size_t workspace_size(Device device, const RmsNormBackward& args);
OCTILE_API size_t workspace_size(Device device, const LayerNormBackward& args);
OCTILE_API size_t workspace_size(Device device, const FusedRmsFp8GroupQuant& args);

} // namespace octile::ops
