#include <algorithm>
#include <bit>

#include <doctest/doctest.h>

#include "tests/layout/placement.h"

namespace octile::layout::test {
namespace {

using enum Level;

/// The lanes of each warp, one after another, must make a single stretch until they have passed the end of the row.
bool is_contiguous(const Layout& layout, const Shape& shape, int axis, int64_t width) {
  const Placement placement = place(layout, shape);
  const int64_t lanes = layout.count(lane);
  for (const std::vector<int64_t>& vector : layout.vectors(axis, width, static_cast<int>(shape.size()))) {
    for (int64_t first = 0; first < std::ssize(placement); first += lanes) {
      Coordinates expected = placement[first][vector[0]];
      for (int64_t thread = first; thread < first + lanes && expected[axis] < shape[axis]; ++thread) {
        for (const int64_t index : vector) {
          if (placement[thread][index] != expected) return false;
          ++expected[axis];
        }
      }
    }
  }
  return true;
}

void check_coalesced(const Shape& shape, int axis, int64_t vector, Block block, int64_t run) {
  const Layout layout = coalesced(shape, axis, vector, block, run);
  INFO(describe(layout, shape), " axis ", axis, ", vector ", vector, ", run ", run);
  REQUIRE(layout.is_valid_for(shape));
  REQUIRE(layout.count(lane) == block.lanes);
  REQUIRE(layout.count(warp) == block.warps);
  REQUIRE(holds_evenly(place(layout, shape), shape));

  const auto width = std::min<int64_t>(vector, std::bit_ceil(static_cast<uint64_t>(shape[axis])));
  REQUIRE(layout.run_length(axis) >= width);
  REQUIRE(is_contiguous(layout, shape, axis, width));

  // Reshapes and reductions take it that an axis of extent 1 has no digit.
  for (int other = 0; other < std::ssize(shape); ++other)
    if (shape[other] == 1) REQUIRE(layout.cover(other) == 1);
}

TEST_CASE("a coalesced row is whole and contiguous at any width") {
  Shape widths{769, 1536, 2880, 5120, 7168};
  for (int64_t width = 1; width <= 130; ++width) widths.push_back(width);
  for (const int64_t width : widths)
    for (const int64_t lanes : {32, 64})
      for (const int64_t warps : {1, 2, 3, 4, 7, 12, 16})
        for (const int64_t vector : {1, 4, 16})
          for (const int64_t run : {1, 2}) check_coalesced({width}, 0, vector, {lanes, warps}, run);
}

TEST_CASE("a coalesced tile is whole and contiguous along any axis") {
  std::vector<Shape> shapes{{2, 3, 5}, {7, 1, 40}, {1, 9, 1}, {4, 4, 4, 4}, {56, 128}, {3, 769}};
  for (const int64_t rows : {1, 2, 3, 8, 33})
    for (const int64_t columns : {1, 2, 5, 32, 100}) shapes.push_back({rows, columns});
  for (const Shape& shape : shapes)
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      for (const int64_t lanes : {32, 64})
        for (const int64_t warps : {1, 3, 4, 6})
          for (const int64_t vector : {1, 8})
            for (const int64_t run : {1, 2}) check_coalesced(shape, axis, vector, {lanes, warps}, run);
}

TEST_CASE("a row is padded by less than one vector a thread") {
  for (int64_t width = 1; width <= 9000; ++width)
    for (const int64_t warps : {1, 3, 4, 8})
      REQUIRE(coalesced(Shape{width}, 0, 8, {32, warps}).cover(0) < width + (warps * 32 * 8));
}

TEST_CASE("7168 columns on four warps get the layout of the header's example") {
  const std::vector<Digit> digits{{reg, 8, 0, 1}, {lane, 32, 0, 8}, {warp, 4, 0, 256}, {reg, 7, 0, 1024}};
  CHECK(coalesced(Shape{7168}, 0, 8, {32, 4}) == Layout(digits));
}

TEST_CASE("a row stays within a warp when the warps divide the rows") {
  for (const int64_t warps : {2, 3, 4, 6}) {
    const Layout layout = coalesced(Shape{12, 1024}, 1, 8, {32, warps});
    CHECK(layout.has_digit(warp, 0));
    CHECK_FALSE(layout.has_digit(warp, 1));
  }
}

TEST_CASE("a longer run keeps a longer stretch within a warp") {
  for (const int64_t run : {1, 2, 4}) {
    const int64_t stretch = run * 32 * 4;
    const Placement placement = place(coalesced(Shape{2560}, 0, 4, {32, 4}, run), {2560});
    std::vector<size_t> owner(2560);
    for (size_t thread = 0; thread < placement.size(); ++thread)
      for (const Coordinates& at : placement[thread])
        if (at[0] < 2560) owner[at[0]] = thread / 32;
    for (int64_t column = 0; column < 2560; ++column) REQUIRE(owner[column] == owner[column / stretch * stretch]);
  }
}

} // namespace
} // namespace octile::layout::test
