#include "ops/host/rows.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

namespace octile::ops {
namespace {

/// Where axes begin, in rows and in rising order. The first is 1, and each divides the next.
class Cuts {
public:
  int count() const { return count_; }
  int64_t operator[](int index) const { return cuts_[index].rows; }

  void add(const Checker& check, int64_t rows, int position) {
    int index = 0;
    for (; index < count_ && cuts_[index].rows <= rows; ++index)
      if (cuts_[index].rows == rows) return;
    if (rows % cuts_[index - 1].rows != 0) fail(check, cuts_[index - 1].position, position);
    if (index < count_ && cuts_[index].rows % rows != 0) fail(check, cuts_[index].position, position);
    if (count_ == static_cast<int>(cuts_.size()))
      check.fail(fmt::format("the strides of {} and the other tensors need more than {} leading axes between them; "
                             "make one of them contiguous",
                             check.name(position), cuts_.size()));
    std::move_backward(cuts_.begin() + index, cuts_.begin() + count_, cuts_.begin() + count_ + 1);
    cuts_[index] = {.rows = rows, .position = position};
    ++count_;
  }

private:
  struct Cut {
    int64_t rows = 1;
    int position = 0; ///< Of the tensor that needs it.
  };

  [[noreturn]] static void fail(const Checker& check, int first, int second) {
    check.fail(fmt::format("{} is {} and {} is {}, and their strides let neither take the other's leading axes; give "
                           "them the same leading axes, or make one of them contiguous",
                           check.name(first), check[first].describe(), check.name(second), check[second].describe()));
  }

  std::array<Cut, max_rank - 1> cuts_;
  int count_ = 1;
};

void add_cuts(const Checker& check, const Tensor& tensor, int position, Cuts& cuts) {
  int64_t inner_rows = 1;
  uint64_t even_stride = 0; // Unsigned, since it may wrap where no element lies.
  for (int axis = tensor.rank - 2; axis >= 0; --axis) {
    if (tensor.shape[axis] == 1) continue;
    const auto stride = static_cast<uint64_t>(tensor.strides[axis]);
    if (inner_rows > 1 && stride != even_stride) cuts.add(check, inner_rows, position);
    inner_rows *= tensor.shape[axis];
    even_stride = stride * static_cast<uint64_t>(tensor.shape[axis]);
  }
}

/// In elements. It is 0 for row 1 of a tensor that has only row 0.
int64_t offset_of_row(const Tensor& tensor, int64_t row) {
  uint64_t offset = 0;
  for (int axis = tensor.rank - 2; axis >= 0 && row != 0; --axis) {
    const int64_t extent = tensor.shape[axis];
    offset += static_cast<uint64_t>(row < extent ? row : row % extent) * static_cast<uint64_t>(tensor.strides[axis]);
    row = row < extent ? 0 : row / extent;
  }
  return static_cast<int64_t>(offset);
}

void reshape(Tensor& tensor, const Cuts& cuts, int64_t rows) {
  const int leading = cuts.count();
  Tensor result;
  result.data = tensor.data;
  result.dtype = tensor.dtype;
  result.rank = leading + 1;
  result.shape[leading] = width_of(tensor);
  result.strides[leading] = tensor.strides[tensor.rank - 1];
  for (int index = 0; index < leading; ++index) {
    const int64_t end = index + 1 < leading ? cuts[index + 1] : rows;
    result.shape[leading - 1 - index] = index == 0 ? end : end / cuts[index];
    result.strides[leading - 1 - index] = offset_of_row(tensor, cuts[index]);
  }
  tensor = result;
}

} // namespace

void share_leading_axes(const Checker& check, std::span<Tensor> tensors, std::span<const int> positions, int64_t rows) {
  Cuts cuts;
  const auto present = [&](int position) { return position >= 0 && tensors[position]; };
  const auto empty = [&](int position) { return rows == 0 || width_of(tensors[position]) == 0; };
  for (const int position : positions)
    if (present(position) && !empty(position)) add_cuts(check, tensors[position], position, cuts);
  for (const int position : positions) {
    if (!present(position)) continue;
    Tensor& tensor = tensors[position];
    // The strides of an empty tensor mean nothing, and must not make a variant.
    if (empty(position)) tensor = Tensor(tensor.data, tensor.dtype, {rows, width_of(tensor)});
    if (rows > 0) reshape(tensor, cuts, rows);
  }
}

} // namespace octile::ops
