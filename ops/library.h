#pragma once

// Where the library's two halves meet. The host half (ops/host) checks arguments and builds a Call; the kernel half
// (ops/kernels) is reached only when a call misses the memory cache.

#include <string_view>

#include "octile/dispatcher.h"

namespace octile::ops {

/// The compiler for the op of this name.
RecipeSource library_source(std::string_view op);

/// How the host half lays out a Call of fused_rms_fp8_group_quant. The Call has slots with the contract's names.
///
/// x, residual, q, residual_out and y have one shape, [L..., N]; x2 and y2 are [L..., N2], and scale is [L..., G].
/// They share the leading axes L, which the host merges as far as all their strides allow: there is at least one, and
/// nearly always just one. Neither M nor N is 0, and x2 is absent if N2 is. q has the resolved format as its type.
namespace fused_rms_quant {
enum TensorPosition : uint8_t { x, weight, residual, x2, weight2, q, scale, residual_out, y, y2, tensor_count };
enum ScalarPosition : uint8_t { eps, eps2, scalar_count };
enum ConstantPosition : uint8_t { width, width2, group_size, constant_count }; ///< width2 is 0 without x2.
} // namespace fused_rms_quant

} // namespace octile::ops
