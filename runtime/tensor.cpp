#include "octile/tensor.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "octile/error.h"

namespace octile {
namespace {

int checked_axis(const Tensor& tensor, int axis) {
  if (tensor.rank < 1 || tensor.rank > max_rank)
    throw UsageError(fmt::format("{} has no axes; pass a tensor of rank 1 to {}", tensor.describe(), max_rank));
  if (axis < -tensor.rank || axis >= tensor.rank) {
    throw UsageError(fmt::format("{} has no axis {}; use one from {} to {}", tensor.describe(), axis, -tensor.rank,
                                 tensor.rank - 1));
  }
  return axis < 0 ? axis + tensor.rank : axis;
}

} // namespace

Tensor::Tensor(void* data, DType dtype, std::span<const int64_t> shape, std::span<const int64_t> strides)
    : data(data), dtype(dtype), rank(static_cast<int32_t>(shape.size())) {
  if (shape.size() > max_rank) {
    throw UsageError(
        fmt::format("a tensor has at most {} axes, but this one has {}; merge some of them", max_rank, shape.size()));
  }
  if (!strides.empty() && strides.size() != shape.size()) {
    throw UsageError(
        fmt::format("the shape [{}] has {} axes, but there are {} strides; pass one for each axis, or none",
                    fmt::join(shape, ", "), shape.size(), strides.size()));
  }
  int64_t dense = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (shape[axis] < 0) {
      throw UsageError(
          fmt::format("the shape [{}] has a negative extent; pass extents of 0 or more", fmt::join(shape, ", ")));
    }
    this->shape[axis] = shape[axis];
    this->strides[axis] = strides.empty() ? dense : strides[axis];
    if (__builtin_mul_overflow(dense, std::max<int64_t>(shape[axis], 1), &dense)) {
      throw UsageError(
          fmt::format("the shape [{}] has 2^63 elements or more; check its extents", fmt::join(shape, ", ")));
    }
  }
}

Tensor Tensor::slice(int axis, int64_t begin, int64_t end) const {
  axis = checked_axis(*this, axis);
  if (begin < 0 || begin > end || end > shape[axis]) {
    throw UsageError(fmt::format("cannot take {} to {} of axis {} of {}; keep 0 <= begin <= end <= {}", begin, end,
                                 axis, describe(), shape[axis]));
  }
  Tensor part = *this;
  part.shape[axis] = end - begin;
  if (data != nullptr) {
    // Unsigned, so that an absurd stride wraps here and is refused at the launch.
    const uint64_t offset = static_cast<uint64_t>(begin) * static_cast<uint64_t>(strides[axis]) * size_of(dtype);
    part.data = static_cast<std::byte*>(data) + static_cast<int64_t>(offset);
  }
  return part;
}

Tensor Tensor::transposed(int axis_a, int axis_b) const {
  axis_a = checked_axis(*this, axis_a);
  axis_b = checked_axis(*this, axis_b);
  Tensor result = *this;
  std::swap(result.shape[axis_a], result.shape[axis_b]);
  std::swap(result.strides[axis_a], result.strides[axis_b]);
  return result;
}

std::string Tensor::describe() const {
  if (rank < 0) return "an absent tensor";
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(std::span(shape).first(std::min(rank, max_rank)), ", "));
}

} // namespace octile
