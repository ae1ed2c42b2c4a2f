#pragma once

// Moving Plain tiles to and from a device, and the kernels that many cases need.

#include <functional>
#include <string>
#include <vector>

#include "octile/octile.h"
#include "tests/devices.h"
#include "tests/language/plain.h"

namespace octile::test {

Array upload(Device device, const Plain& values);
Plain download(const Array& array);

/// Empty if the two agree in type, shape and every bit, with NaN as a class. Otherwise it names the first difference.
std::string difference(const Plain& actual, const Plain& expected);

/// As a macro, so that a failure has the caller's line.
#define CHECK_SAME(...) CHECK_EQ(::octile::test::difference(__VA_ARGS__), std::string())

/// Element i is first + i * step.
Plain ramp(DType dtype, const Shape& shape, double first = 0, double step = 1);

/// Seeded values. Floats are finite and of mixed size, so that the order of a sum shows in its bits.
Plain noise(DType dtype, const Shape& shape, uint64_t seed = 1);

using Tiles = std::vector<Tile>;
using Formula = std::function<Tiles(const Tiles&)>;

/// Loads the inputs whole in one block, and returns the tiles that `formula` makes of them.
std::vector<Plain> compute(Device device, const std::vector<Plain>& inputs, const Formula& formula, int threads = 0);

/// The same at a precision other than Precision::as_written, which is what the plain evaluation follows.
std::vector<Plain> compute(Device device, Precision precision, const std::vector<Plain>& inputs,
                           const Formula& formula);

/// The same for an elementwise formula on rows of one length, however long, in many blocks.
std::vector<Plain> map_rows(Device device, const std::vector<Plain>& inputs, const Formula& formula);

/// What `action` throws, or "nothing was thrown".
template <class Thrown = UsageError> std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "nothing was thrown";
}

} // namespace octile::test
