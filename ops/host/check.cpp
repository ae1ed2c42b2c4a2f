#include "ops/host/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/error.h"

namespace octile::ops {

void Checker::fail(std::string_view message) const { throw UsageError(fmt::format("{}: {}", op_.name, message)); }

void Checker::workspace(int position, size_t bytes) const {
  const Tensor& tensor = tensors_[position];
  if (!tensor) fail(fmt::format("workspace is missing; pass {0} bytes of device memory as i8[{0}]", bytes));
  if (tensor.dtype != i8 || tensor.rank != 1 || std::cmp_less(tensor.shape[0], bytes))
    fail(fmt::format("workspace is {0}, but this call needs {1} bytes; pass it as i8[{1}], or longer",
                     tensor.describe(), bytes));
  if (tensor.strides[0] != 1)
    fail(fmt::format("workspace has a stride of {}; pass it with a stride of 1", tensor.strides[0]));
  if (reinterpret_cast<uintptr_t>(tensor.data) % sizeof(float) != 0)
    fail(fmt::format("workspace is at {}; pass an address that is a multiple of 4", tensor.data));
}

void Checker::fail_unwanted(int position, std::string_view reason, std::string_view remedy) const {
  fail(fmt::format("{0} is given, but {1}; {2}, or leave {0} out", name(position), reason, remedy));
}

void Checker::fail_inexact(int position, const Tensor& wanted, int cause) const {
  const std::string because = cause < 0 ? "" : fmt::format(", but {} is {}", name(cause), tensors_[cause].describe());
  fail(fmt::format("{0} is {1}{2}; pass {0} as {3}", name(position), tensors_[position].describe(), because,
                   wanted.describe()));
}

void Checker::fail_choice(std::string_view option, int value, std::span<const std::string_view> names) const {
  fail(fmt::format("{} is {}; use one of {}", option, value, fmt::join(names, ", ")));
}

void Checker::fail_missing(int position) const {
  fail(fmt::format("{0} is missing; pass {0} with the shape {1}", name(position), op_.tensors[position].shape));
}

void Checker::fail_unpaired(int position, int leader) const {
  const bool led = static_cast<bool>(tensors_[leader]);
  fail(fmt::format("{} is given, but {} is missing; pass both or neither", name(led ? leader : position),
                   name(led ? position : leader)));
}

void Checker::fail_not_wide_float(int position) const {
  fail(fmt::format("{} is {}; pass it as f32, f16 or bf16", name(position), name_of(tensors_[position].dtype)));
}

void Checker::fail_type(int position, int model) const {
  fail(fmt::format("{0} is {1}, but {2} is {3}; pass {0} as {3}", name(position), name_of(tensors_[position].dtype),
                   name(model), name_of(tensors_[model].dtype)));
}

void Checker::fail_shape(int position, int model) const {
  const Tensor& other = tensors_[model];
  fail(fmt::format("{0} is {1}, but {2} is {3}; pass {0} with the shape [{4}]", name(position),
                   tensors_[position].describe(), name(model), other.describe(),
                   fmt::join(std::span(other.shape).first(other.rank), ", ")));
}

void Checker::fail_not_rows(int position) const {
  const Tensor& tensor = tensors_[position];
  if (tensor.rank < 1 || tensor.rank > max_rank)
    fail(fmt::format("{} has {} axes; pass a tensor with 1 to {}, whose last axis is the row", name(position),
                     tensor.rank, max_rank));
  fail(fmt::format("{} is {}; pass extents that are not negative, and at most 2^52 elements", name(position),
                   tensor.describe()));
}

void Checker::fail_weight(int position, int matrix) const {
  fail(fmt::format("{0} is {1}, but the rows of {2} have {3} elements; pass {0} with the shape [{3}]", name(position),
                   tensors_[position].describe(), name(matrix), width_of(tensors_[matrix])));
}

void Checker::fail_negative(std::string_view option, float value) const {
  fail(fmt::format("{} is {}; use a finite number that is at least 0", option, value));
}

} // namespace octile::ops
