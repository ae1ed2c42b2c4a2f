#include "runtime/refusals.h"

#include <algorithm>
#include <limits>
#include <string>

#include <fmt/format.h>

#include "octile/error.h"

namespace octile::runtime {
namespace {

template <class... Args>
[[noreturn]] void refuse(std::string_view kernel, fmt::format_string<Args...> format, Args&&... args) {
  throw UsageError(fmt::format("{}: {}", kernel, fmt::format(format, std::forward<Args>(args)...)));
}

bool in_workspace(const Call& call, size_t position) {
  return position < call.slots.size() && call.slots[position].in_workspace;
}

std::string tensor_name(std::span<const TensorUse> uses, const Call& call, size_t position) {
  if (in_workspace(call, position)) return "workspace";
  if (position < call.slots.size() && !call.slots[position].name.empty()) return std::string(call.slots[position].name);
  if (position < uses.size() && !uses[position].name.empty()) return uses[position].name;
  return fmt::format("tensor {}", position);
}

std::string scalar_name(const Artifact& artifact, size_t position) {
  if (position < artifact.scalars.size() && !artifact.scalars[position].name.empty())
    return artifact.scalars[position].name;
  return fmt::format("scalar {}", position);
}

std::string quantity_name(const Artifact& artifact, const Call& call, Quantity quantity) {
  if (quantity.kind == Quantity::Kind::zero) return "zero";
  if (quantity.kind == Quantity::Kind::scalar) return scalar_name(artifact, quantity.index);
  return fmt::format("the {} of axis {} of {}", quantity.kind == Quantity::Kind::extent ? "extent" : "stride",
                     quantity.axis, tensor_name(artifact.tensors, call, quantity.index));
}

std::string placement(const Call& call, size_t position) {
  const Tensor& tensor = call.tensors[position];
  if (in_workspace(call, position)) return fmt::format("its part at {}", tensor.data);
  return fmt::format("{} at {} with strides [{}]", tensor.describe(), tensor.data,
                     fmt::join(std::span(tensor.strides).first(tensor.rank), ", "));
}

std::string allowed_values(const Guard& guard) {
  if (guard.min == guard.max) return std::to_string(guard.min);
  if (guard.max == std::numeric_limits<int64_t>::max()) return fmt::format("at least {}", guard.min);
  if (guard.min == std::numeric_limits<int64_t>::min()) return fmt::format("at most {}", guard.max);
  return fmt::format("from {} to {}", guard.min, guard.max);
}

} // namespace

void refuse_counts(std::string_view kernel, const Call& call) {
  const auto check = [&](size_t count, size_t limit, std::string_view kind) {
    if (count > limit) refuse(kernel, "the call has {} {}, but at most {} are allowed; pass fewer", count, kind, limit);
  };
  check(call.tensors.size(), max_tensors, "tensors");
  check(call.scalars.size(), max_scalars, "scalars");
  check(call.constants.size(), max_constants, "constants");
  refuse(kernel, "the call has {} tensors but {} slots; pass one slot a tensor, or none", call.tensors.size(),
         call.slots.size());
}

void refuse_tensor(std::string_view kernel, const Call& call, size_t position) {
  const Tensor& tensor = call.tensors[position];
  const std::string name = tensor_name({}, call, position);
  if (tensor.rank > max_rank)
    refuse(kernel, "{} has {} axes, but at most {} are allowed; merge some of them", name, tensor.rank, max_rank);
  if (tensor.dtype == fp8) {
    refuse(kernel,
           "{} has the type fp8, which is an option's value and not a format; use Target::resolve(fp8), or name "
           "e4m3fn or e4m3fnuz",
           name);
  }
  if (tensor.dtype > fp8)
    refuse(kernel, "{} has the unknown type number {}; pass a DType", name, static_cast<int>(tensor.dtype));
  if (std::ranges::any_of(std::span(tensor.shape).first(tensor.rank), [](int64_t extent) { return extent < 0; }))
    refuse(kernel, "{} is {}, with a negative extent; pass extents of 0 or more", name, tensor.describe());
  refuse(kernel, "{} ({}) spans more memory than any device has; check its shape and strides", name,
         placement(call, position));
}

void refuse_address(const Artifact& artifact, const Call& call, size_t position) {
  const Tensor& tensor = call.tensors[position];
  const std::string name = tensor_name(artifact.tensors, call, position);
  if (tensor.data == nullptr && in_workspace(call, position))
    refuse(artifact.key.kernel, "the pointer of workspace is null; pass device memory");
  if (tensor.data == nullptr)
    refuse(artifact.key.kernel, "{} is {}, but its pointer is null; pass device memory", name, tensor.describe());
  refuse(artifact.key.kernel, "{} is at {}, but {} elements lie at multiples of {} bytes; pass an aligned pointer",
         name, tensor.data, name_of(tensor.dtype), size_of(tensor.dtype));
}

void refuse_overlap(const Artifact& artifact, const Call& call, size_t written, size_t other, Overlap overlap) {
  const std::string name = tensor_name(artifact.tensors, call, written);
  const std::string_view verb =
      overlap == Overlap::yes ? "overlaps" : "has strides too irregular to show that it misses";
  if (written == other) {
    refuse(artifact.key.kernel, "{} ({}) is written, and {} itself; give each of its elements memory of its own", name,
           placement(call, written), verb);
  }
  refuse(artifact.key.kernel, "{} ({}) is written, and {} {} ({}); give {} memory of its own", name,
         placement(call, written), verb, tensor_name(artifact.tensors, call, other), placement(call, other), name);
}

void refuse_in_place(const Artifact& artifact, const Call& call, size_t written, size_t other) {
  if (in_workspace(call, written)) refuse_overlap(artifact, call, written, other, Overlap::yes);
  const std::string name = tensor_name(artifact.tensors, call, written);
  const std::string other_name = tensor_name(artifact.tensors, call, other);
  refuse(artifact.key.kernel,
         "{0} overlaps {1}: both are {2}, and {0} cannot be written in place of {1}; give {0} "
         "memory of its own",
         name, other_name, placement(call, written));
}

void refuse_guard(const Artifact& artifact, const Call& call, const Guard& guard, int64_t value, int64_t minus) {
  const std::string name = quantity_name(artifact, call, guard.value);
  constexpr std::string_view remedy = "pass arguments that fit the kernel's declaration";
  if (guard.minus.kind == Quantity::Kind::zero)
    refuse(artifact.key.kernel, "{} is {}, but must be {}; {}", name, value, allowed_values(guard), remedy);
  const bool equal = guard.min == 0 && guard.max == 0;
  refuse(artifact.key.kernel, "{} is {} and {} is {}, but {}; {}", name, value,
         quantity_name(artifact, call, guard.minus), minus,
         equal ? "they must be equal" : "their difference must be " + allowed_values(guard), remedy);
}

void refuse_narrowing(const Artifact& artifact, const Call& call, Quantity quantity, int64_t value) {
  refuse(artifact.key.kernel, "{} is {}, which does not fit the kernel's i32; pass a smaller value, or declare it i64",
         quantity_name(artifact, call, quantity), value);
}

void refuse_columns(const Artifact& artifact, const Call& call, Quantity extent, int64_t value) {
  refuse(artifact.key.kernel, "{} is {}, but the copy engine reaches only {} columns; pass the tensor in slices",
         quantity_name(artifact, call, extent), value, INT32_MAX);
}

void refuse_real_scalar(const Artifact& artifact, const Call& call, size_t position) {
  refuse(artifact.key.kernel, "{} is an integer, but the floating-point value {} was given; pass an integer",
         scalar_name(artifact, position), call.scalars[position].real);
}

void refuse_grid_overflow(const Artifact& artifact, size_t axis) {
  refuse(artifact.key.kernel, "axis {} of the grid overflows 64 bits; check the extents and scalars that it is made of",
         axis);
}

void refuse_grid(const Artifact& artifact, const std::array<int64_t, 3>& grid, const std::array<uint32_t, 3>& limit) {
  refuse(artifact.key.kernel, "the grid [{}] is too large to run in pieces of [{}] blocks; give each block more work",
         fmt::join(grid, ", "), fmt::join(limit, ", "));
}

} // namespace octile::runtime
