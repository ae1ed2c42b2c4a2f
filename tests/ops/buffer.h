#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "octile/device.h"
#include "tests/ops/reference.h"

namespace octile::test {

/// A tensor in device memory with any strides. All the memory between and around its elements holds NaN, as do the
/// elements until they are set. So a stray read spoils the result, and a stray or missing write is seen.
class Buffer {
public:
  Buffer(Device device, DType type, Shape shape);

  size_t size() const { return initial_.bits.size(); }
  const Shape& shape() const { return shape_; }

  /// What `upload` writes.
  const Elements& initial() const { return initial_; }
  void set(const Reals& values);
  void set(const Elements& elements);
  void set(size_t index, double value) { initial_.bits.at(index) = encode(initial_.type, value); }

  /// Moves the tensor to new memory. Empty strides are dense; `shift` is in elements, from a 256-byte boundary.
  void place(Shape strides, int64_t shift = 0);
  Tensor tensor() const;

  void upload();

  struct Snapshot {
    Elements elements;
    bool surroundings_intact = false;
  };
  Snapshot download() const;

private:
  template <class Visit> void for_each_element(const Visit& visit) const;

  Device device_;
  Shape shape_;
  Shape strides_;
  Elements initial_;
  int64_t origin_ = 0; ///< Of element 0 in `memory_`, in elements.
  std::optional<Array> memory_;
};

} // namespace octile::test
