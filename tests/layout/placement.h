#pragma once

// A layout written out as a table, so that a property can be checked on every register of every thread.

#include <string>
#include <vector>

#include "dialect/layout/layout.h"

namespace octile::layout::test {

using Shape = std::vector<int64_t>;

/// Padding, in place of an element's number.
inline constexpr int64_t padding = -1;

/// For each thread and each of its registers, the coordinates held there.
using Placement = std::vector<std::vector<Coordinates>>;

/// Counts through the digits as an odometer does, and so shares no arithmetic with Layout.
Placement place(std::span<const Digit> digits, int rank);
inline Placement place(const Layout& layout, const Shape& shape) {
  return place(layout.digits(), static_cast<int>(shape.size()));
}

/// The row-major number of an element, or `padding`.
int64_t number_of(const Coordinates& at, const Shape& shape);

/// Whether every element is held, each by as many threads as any other, and by none of them twice.
bool holds_evenly(const Placement& placement, const Shape& shape);

/// Digits in no special order, some of size 1 and some replicated, and a shape that they cover.
struct Sample {
  std::vector<Digit> digits;
  Shape shape;

  Layout layout() const { return Layout(digits); }
  int rank() const { return static_cast<int>(shape.size()); }
};

/// The same on every run. About a third of the axes are padded.
const std::vector<Sample>& samples();

std::string describe(const Layout& layout, const Shape& shape);

} // namespace octile::layout::test
