#pragma once

// A call of a library op as plain data on the host: what the references read, and what an OpRun launches.

#include <map>
#include <string>

#include "tests/ops/reference.h"

namespace octile::test {

struct HostTensor {
  Shape shape;
  Elements elements;

  /// Empty if `elements` are the tensor's own, in row-major order. Otherwise they are memory, padding included, that
  /// the tensor views with these strides.
  Shape strides;

  static HostTensor of(DType type, const Shape& shape, const Reals& values);

  /// A type and a shape, with no elements.
  static HostTensor blank(DType type, const Shape& shape) { return {.shape = shape, .elements = {.type = type}}; }

  DType type() const { return elements.type; }
  Reals values() const { return elements.values(); }
  int64_t width() const { return shape.back(); }
  int64_t rows() const;
};

using Tensors = std::map<std::string, HostTensor>;
using Options = std::map<std::string, std::string>;

struct OpCase {
  std::string op;
  Options options;
  Tensors inputs; ///< `amax` among them is what that output holds beforehand; without it, zero.

  bool has(const std::string& input) const { return inputs.contains(input); }
  std::string option(const std::string& name, const std::string& otherwise) const;
  bool flag(const std::string& name) const { return option(name, "false") == "true"; }
  float number(const std::string& name, float otherwise) const;

  /// A copy with these options added or replaced.
  OpCase with(const Options& changes) const;

  /// A copy with `rows` rows, which cycle through those of this case.
  OpCase with_rows(int64_t rows) const;

  std::string describe() const;
};

/// The type of this name on a target, where "fp8" is its own e4m3.
DType type_named(const std::string& name, const std::string& target);
std::string type_name(DType type);

/// `elements` over and over, to `count` of them.
Elements cycled(const Elements& elements, size_t count);

/// Normal values around half their deviation. Rows, and each 16 columns of a row, get different magnitudes, so that
/// taking another's statistic or scale is far from right.
HostTensor varied_tensor(DType type, const Shape& shape, uint64_t seed);

} // namespace octile::test
