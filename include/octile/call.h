#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <string_view>

#include "octile/tensor.h"

namespace octile {

inline constexpr int max_tensors = 32;
inline constexpr int max_scalars = 32;
inline constexpr int max_constants = 32;

/// A number that is passed at launch. It never causes a compile.
struct Scalar {
  double real = 0;
  int64_t integer = 0;
  bool is_integer = true;

  Scalar() = default;
  template <std::integral T> Scalar(T value) : real(static_cast<double>(value)), integer(static_cast<int64_t>(value)) {}
  template <std::floating_point T> Scalar(T value) : real(static_cast<double>(value)), is_integer(false) {}
};

/// What a library op says of one tensor position before any kernel is traced.
struct TensorSlot {
  std::string_view name;
  int in_place_of = -1;      ///< The position of the one input that this output may be identical to.
  bool by_element = false;   ///< The kernel gains nothing from its alignment, so its class has that of one element.
  bool in_workspace = false; ///< The op cut it from the workspace, which is the only name that its caller knows.
};

/// The arguments of one launch. Each kind has its own positions, from 0. A Call owns nothing.
struct Call {
  std::span<const Tensor> tensors;
  std::span<const Scalar> scalars;
  std::span<const int64_t> constants; ///< Known while tracing, and so part of the key.

  /// Empty, or one slot a tensor. With slots, a kernel finds its tensors by name, some may be absent, and only the
  /// stated pairs may be in place. Without, it takes them in order, and any output may be identical to an input.
  std::span<const TensorSlot> slots;
};

/// An argument that a kernel's body reads with Builder::constant.
struct Constant {
  int64_t value;
};

/// Sorts a launch's arguments by kind, on the stack.
template <class... Args> class CallArguments {
public:
  explicit CallArguments(const Args&... args) {
    [[maybe_unused]] Counts counts;
    (add(args, counts), ...);
  }
  Call call() const { return {.tensors = tensors_, .scalars = scalars_, .constants = constants_, .slots = {}}; }

private:
  struct Counts {
    size_t tensors = 0, scalars = 0, constants = 0;
  };
  template <class T> static constexpr size_t count = (size_t{0} + ... + size_t{std::convertible_to<Args, T>});

  void add(const Tensor& tensor, Counts& counts) { tensors_[counts.tensors++] = tensor; }
  void add(Scalar scalar, Counts& counts) { scalars_[counts.scalars++] = scalar; }
  void add(Constant constant, Counts& counts) { constants_[counts.constants++] = constant.value; }

  std::array<Tensor, count<const Tensor&>> tensors_;
  std::array<Scalar, count<Scalar>> scalars_;
  std::array<int64_t, count<Constant>> constants_{};
};

/// All that a kernel may assume of a tensor without a guard. Axes of extent 1 have no say in it.
struct TensorClass {
  DType dtype = f32;
  int8_t rank = -1;      ///< -1 if the tensor is absent.
  int8_t unit_axis = -1; ///< The last axis with a stride of 1, or -1. The last axis counts if its extent is 1.
  uint8_t alignment = 1; ///< A power of two up to 16 that divides the address and every other stride, in bytes.
  int8_t same_as = -1;   ///< The position of the first earlier tensor that is identical to this one, or -1.

  bool operator==(const TensorClass&) const = default;
};

/// The class of the tensor at `position` in `tensors`.
OCTILE_API TensorClass classify(std::span<const Tensor> tensors, int position);

/// The same, with regard to the call's slots.
OCTILE_API TensorClass classify(const Call& call, int position);

} // namespace octile
