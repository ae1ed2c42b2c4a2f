#pragma once

// How the host half lays out a Call for the kernel half. Kernels find their tensors by the names of the Call's slots,
// so an op may have its slots in any order, and leaves out those that it never has.
//
// An op with several launches makes a Call for each `Stage`. They differ in that constant alone.
//
// Row tensors are [L..., width], and share the leading axes L. The host merges those as far as all their strides allow:
// there is at least one, and nearly always just one. Their product is M. M or a width may be 0, since a Call is made
// whenever any output has an element.
//
// Bundles hold kernels that take these Calls, so the layout may only be added to (docs/formats.md).

#include <array>
#include <cstdint>
#include <span>

#include "octile/ops_options.h"

namespace octile::ops {

enum class Stage : uint8_t {
  main,
  survey, ///< Before `main`: the amax of a whole tensor, or the row sums of a backward pass over wide rows.
  finish, ///< After `main`: a transposed copy with a scale a row, or the sums of the weights' gradients.
};

/// What a row op computes for each element, before it is stored or quantised.
enum class Formula : uint8_t { identity, rms_norm, layer_norm, silu_mul };

/// All that is compiled in, apart from the tensors' classes. Fields that an op lacks, or that have no effect with its
/// other arguments, keep these defaults, so that equal kernels have equal keys.
struct Description {
  int64_t width = 0;  ///< N; for silu_mul, H.
  int64_t width2 = 0; ///< Of x2.
  int64_t group_size = 128;

  Stage stage = Stage::main;
  Formula formula = Formula::identity;
  Gate gate = Gate::none;
  Granularity granularity = Granularity::group;
  ScaleLayout scale_layout = ScaleLayout::row_major;
  ScaleRounding scale_rounding = ScaleRounding::none; ///< pow2 wherever the layout implies it.
  ScaleApply scale_apply = ScaleApply::reciprocal;
  Overflow overflow = Overflow::saturate;
  bool round_residual = false;
  bool round_before_weight = false;
  bool round_before_quantize = false;
  bool fast_math = false;         ///< Only if x is f16.
  bool has_weight_offset = false; ///< It is not 0.
  bool unusual_limits = false;    ///< amax_floor or fp8_max fails `are_usual`.

  using Constants = std::array<int64_t, 4>;

  constexpr Constants constants() const {
    int64_t packed = 0;
    for_each_small(*this, [&, shift = 0](auto field) mutable {
      packed |= static_cast<int64_t>(field) << shift;
      shift += 4;
    });
    return {width, width2, group_size, packed};
  }

  static constexpr Description of(std::span<const int64_t> constants) {
    Description result{.width = constants[0], .width2 = constants[1], .group_size = constants[2]};
    for_each_small(result, [packed = constants[3]]<class Field>(Field& field) mutable {
      field = static_cast<Field>(packed & 15);
      packed >>= 4;
    });
    return result;
  }

private:
  template <class Self, class Visit> static constexpr void for_each_small(Self& d, Visit visit) {
    [&](auto&... fields) { (visit(fields), ...); }(d.stage, d.formula, d.gate, d.granularity, d.scale_layout,
                                                   d.scale_rounding, d.scale_apply, d.overflow, d.round_residual,
                                                   d.round_before_weight, d.round_before_quantize, d.fast_math,
                                                   d.has_weight_offset, d.unusual_limits);
  }
};

/// Within these limits a scale's divisions cannot overflow or underflow, and so are quicker.
inline constexpr float least_usual_amax_floor = 0x1p-100F;
inline constexpr float least_usual_fp8_max = 8;
inline constexpr float greatest_usual_fp8_max = 0x1p20F;

constexpr bool are_usual(float amax_floor, float fp8_max) {
  return amax_floor >= least_usual_amax_floor && fp8_max >= least_usual_fp8_max && fp8_max <= greatest_usual_fp8_max;
}

// A scale tensor has its rows flat, and includes its padding. With R rows and G groups, where both are 1 for a single
// scale, and A4 rounding up to a multiple of 4:
//
//   row_major, column_major   f32[R, G]
//   column_major_tma          f32[A4(R), G]
//   e8m0                      i8[R, G]
//   ue8m0_packed              i8[A4(R), A4(G) / 4, 4]
//   mx_swizzled               i8[ceil(R / 128), 4, 32, A4(G) / 4, 4], by row / 128, row % 128 / 32, row % 32, group / 4
//                             and group % 4

/// quantize, silu_mul, the four norms and fused_rms_fp8_group_quant. Any tensor but x may be absent.
///
///   x, residual, q, residual_out, y   Row tensors of `width`. For silu_mul, x is the first half of the op's x,
///   x_second_half                     and this is the second.
///   x2, y2                            Row tensors of `width2`.
///   weight, bias, weight2             [width], [width2]
///   static_scale                      f32[1]
///   scale, scale_t                    As above. With Granularity::static_scale, `scale` may be absent.
///   q_t                               [width, M]
///   rstd, mean                        f32[M]
///   amax                              The f32[1], passed as i32[1]: magnitudes are ordered as their bits are.
///   workspace                         f32[tensor_amax_parts], with Granularity::tensor.
///
/// Granularity::tensor has a `survey`. Granularity::row with q_t has a `finish`.
namespace forward {
enum ScalarPosition : uint8_t { eps, eps2, weight_offset, amax_floor, fp8_max, scalar_count };
inline constexpr int64_t tensor_amax_parts = 512;
} // namespace forward

/// rms_norm_backward and layer_norm_backward. The one scalar is weight_offset.
///
///   x, dy, dresidual, dx              Row tensors; dresidual may be absent.
///   weight, bias, dweight, dbias      [width]; any may be absent.
///   rstd, mean                        f32[M]; mean only for the layer norm.
///   dweight_parts, dbias_parts        f32[gradient_parts(width), width], with dweight and dbias. From the workspace,
///   row_sums                          as is this f32[M, 2], if the rows are wider than widest_row.
///
/// With row_sums there is a `survey`, and with dweight or dbias a `finish`. The width is at least 1.
namespace backward {
inline constexpr int64_t widest_row = 16384;

constexpr int64_t gradient_parts(int64_t width) {
  const int64_t parts = (int64_t{9} << 18) / width;
  return parts < 1 ? 1 : (parts > 1056 ? 1056 : parts);
}
} // namespace backward

// dequantize has the row tensors q and y, and `scale` as above. It has no scalars, and neither M nor the width is 0.
//
// cast has x and y, of one shape with at least one axis and no extent of 0. The host orders the axes by the strides of
// y, largest first, and merges all that it can. It has no scalars, and its Description has only `overflow`.
//
// update_scale has history and history_out, f32[L] with L at least 1, and static_scale and scale, f32[1]. Its scalars
// are 2^margin and fp8_max, and its Description is the default.

} // namespace octile::ops
