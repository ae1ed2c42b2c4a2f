#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "octile/dtype.h"

namespace octile {

inline constexpr int max_rank = 8;

/// Describes device memory that someone else owns. Strides count elements, and may be zero or negative.
/// A default-constructed Tensor is absent: it stands for an optional argument that is left out.
struct OCTILE_API Tensor {
  void* data = nullptr;
  DType dtype = f32;
  int32_t rank = -1;
  std::array<int64_t, max_rank> shape{};
  std::array<int64_t, max_rank> strides{};

  Tensor() = default;

  /// Without `strides` the tensor is dense and row-major. Throws UsageError for a rank above max_rank, a negative
  /// extent, or a count of strides that differs from the rank.
  Tensor(void* data, DType dtype, std::span<const int64_t> shape, std::span<const int64_t> strides = {});
  Tensor(void* data, DType dtype, std::initializer_list<int64_t> shape, std::initializer_list<int64_t> strides = {})
      : Tensor(data, dtype, std::span(shape), std::span(strides)) {}

  explicit operator bool() const { return rank >= 0; }

  int64_t elements() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }

  /// The elements from `begin` up to `end` along `axis`. A negative axis counts from the last.
  Tensor slice(int axis, int64_t begin, int64_t end) const;

  /// The same memory with two axes exchanged.
  Tensor transposed(int axis_a = -2, int axis_b = -1) const;

  /// "bf16[128, 7168]", for messages.
  std::string describe() const;
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a / b) + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0); }

} // namespace octile
