// Each operation on layouts, against the table of what every thread holds.

#include <algorithm>
#include <numeric>
#include <set>

#include <doctest/doctest.h>

#include "tests/layout/placement.h"

namespace octile::layout::test {
namespace {

using enum Level;

Layout layout_of(const std::vector<Digit>& digits) { return Layout(digits); }

const Layout row_of_7168 = layout_of({{reg, 8, 0, 1}, {lane, 32, 0, 8}, {warp, 4, 0, 256}, {reg, 7, 0, 1024}});

template <class Check> void for_each_sample(Check check) {
  for (const Sample& sample : samples()) {
    INFO(describe(sample.layout(), sample.shape));
    check(sample, sample.layout());
  }
}

template <class Change> Placement changed(Placement placement, Change change) {
  for (auto& thread : placement) std::ranges::for_each(thread, change);
  return placement;
}

std::vector<std::set<Coordinates>> without_register_numbers(const Placement& placement) {
  std::vector<std::set<Coordinates>> sets;
  for (const auto& thread : placement) sets.emplace_back(thread.begin(), thread.end());
  return sets;
}

std::vector<int64_t> numbers(const Layout& layout, const Shape& shape) {
  std::vector<int64_t> all;
  for (const auto& thread : place(layout, shape))
    for (const Coordinates& at : thread) all.push_back(number_of(at, shape));
  return all;
}

/// Every shape of one to three axes with as many elements.
std::vector<Shape> reshapes_of(const Shape& shape) {
  const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  std::vector<Shape> all{{count}};
  for (int64_t first = 1; first <= count; ++first) {
    if (count % first != 0) continue;
    const int64_t rest = count / first;
    all.push_back({first, rest});
    for (int64_t second = 1; second <= rest; ++second)
      if (rest % second == 0) all.push_back({first, second, rest / second});
  }
  return all;
}

TEST_CASE("a row of 7168 on four warps has no padding") {
  CHECK(row_of_7168.is_valid_for(Shape{7168}));
  CHECK(row_of_7168.cover(0) == 7168);
  CHECK(row_of_7168.count(reg) == 56);
  CHECK(row_of_7168.run_length(0) == 8);
  CHECK(row_of_7168.max_base(0) == 1016);
  CHECK(place(row_of_7168, {7168})[(2 * 32) + 5][(3 * 8) + 1] == Coordinates{1 + (5 * 8) + (2 * 256) + (3 * 1024)});
}

TEST_CASE("a row of 7168 seen as 56 x 128 splits its lanes into 16 and 2") {
  const Layout groups = layout_of({{reg, 8, 1, 1}, {lane, 16, 1, 8}, {lane, 2, 0, 1}, {warp, 4, 0, 2}, {reg, 7, 0, 8}});
  CHECK(row_of_7168.reshaped(Shape{7168}, Shape{56, 128}) == groups);
  CHECK(groups.reshaped(Shape{56, 128}, Shape{7168}) == row_of_7168);
}

TEST_CASE("a reshape that would move elements has no layout") {
  CHECK_FALSE(row_of_7168.reshaped(Shape{7168}, Shape{1024, 7}));
  const Layout padded_rows = layout_of({{lane, 4, 1, 1}, {reg, 2, 0, 1}});
  CHECK_FALSE(padded_rows.reshaped(Shape{2, 3}, Shape{6}));
}

TEST_CASE("digits that miscount a shape are not valid") {
  const auto valid = [](const std::vector<Digit>& digits) { return Layout(digits).is_valid_for(Shape{12}); };
  CHECK(valid({{lane, 4, 0, 1}, {reg, 3, 0, 4}}));
  CHECK(valid({{lane, 4, 0, 1}, {reg, 4, 0, 4}}));
  CHECK_FALSE_MESSAGE(valid({{lane, 4, 0, 1}, {reg, 2, 0, 4}}), "too few");
  CHECK_FALSE_MESSAGE(valid({{lane, 4, 0, 1}, {reg, 3, 0, 5}}), "a gap");
  CHECK_FALSE_MESSAGE(valid({{lane, 4, 0, 1}, {reg, 3, 0, 2}}), "an overlap");
  CHECK_FALSE_MESSAGE(valid({{reg, 4, 0, 1}, {lane, 3, 0, 4}}), "three lanes");
  CHECK_FALSE_MESSAGE(valid({{reg, 12, 0, 1}, {lane, 2, 1, 1}}), "a second axis");
  CHECK_FALSE_MESSAGE(valid({{reg, 12, 0, 1}, {warp, 0}}), "no warps");
}

TEST_CASE("a valid layout holds every element, and tidying its digits moves none") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    REQUIRE(layout.is_valid_for(sample.shape));
    REQUIRE(holds_evenly(place(layout, sample.shape), sample.shape));
    REQUIRE(place(layout, sample.shape) == place(sample.digits, sample.rank()));
  });
}

TEST_CASE("a digit cut in two gives an equal layout") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    std::vector<Digit> halves;
    for (const Digit& digit : sample.digits) {
      const int64_t low = digit.size % 2 == 0 ? 2 : 1;
      halves.push_back({digit.level, low, digit.axis, digit.stride});
      halves.push_back({digit.level, digit.size / low, digit.axis, digit.stride * low});
    }
    REQUIRE(Layout(halves) == layout);
  });
}

TEST_CASE("a coordinate is the sum of its three offsets") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    const int64_t lanes = layout.count(lane);
    Placement summed(lanes * layout.count(warp));
    for (int64_t thread = 0; thread < std::ssize(summed); ++thread) {
      for (int64_t index = 0; index < layout.count(reg); ++index) {
        Coordinates& at = summed[thread].emplace_back(layout.offset(reg, index, sample.rank()));
        for (const auto& [level, number] : {std::pair(lane, thread % lanes), std::pair(warp, thread / lanes)})
          std::ranges::transform(at, layout.offset(level, number, sample.rank()), at.begin(), std::plus());
      }
    }
    REQUIRE(summed == place(layout, sample.shape));
  });
}

TEST_CASE("cover and max_base bound the coordinates tightly") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    const Placement placement = place(layout, sample.shape);
    for (int axis = 0; axis < sample.rank(); ++axis) {
      int64_t base = 0;
      int64_t last = 0;
      for (const auto& thread : placement) {
        base = std::max(base, thread[0][axis]);
        for (const Coordinates& at : thread) last = std::max(last, at[axis]);
      }
      REQUIRE(layout.max_base(axis) == base);
      REQUIRE(layout.cover(axis) == last + 1);
    }
  });
}

TEST_CASE("vectors share out the registers in aligned runs") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    const Placement placement = place(layout, sample.shape);
    for (int axis = 0; axis < sample.rank(); ++axis) {
      for (int64_t width = 1; width <= layout.run_length(axis); width *= 2) {
        std::vector<int> uses(layout.count(reg), 0);
        bool in_runs = true;
        for (const std::vector<int64_t>& vector : layout.vectors(axis, width, sample.rank())) {
          REQUIRE(std::ssize(vector) == width);
          for (const int64_t index : vector) ++uses.at(index);
          for (const auto& thread : placement) {
            Coordinates expected = thread[vector[0]];
            expected[axis] -= expected[axis] % width;
            for (const int64_t index : vector) {
              in_runs &= thread[index] == expected;
              ++expected[axis];
            }
          }
        }
        REQUIRE(in_runs);
        REQUIRE(uses == std::vector(uses.size(), 1));
      }
    }
  });
}

TEST_CASE("a transpose keeps each element in its thread and register") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    Shape order(sample.rank());
    std::iota(order.begin(), order.end(), 0);
    const auto permute = [&](Coordinates& at) {
      const Coordinates before = at;
      for (int axis = 0; axis < sample.rank(); ++axis) at[axis] = before[order[axis]];
    };
    do {
      REQUIRE(place(layout.transposed(order), sample.shape) == changed(place(layout, sample.shape), permute));
    } while (std::ranges::next_permutation(order).found);
  });
}

TEST_CASE("a reshape keeps each element, and all padding, in its thread and register") {
  int found = 0;
  for_each_sample([&](const Sample& sample, const Layout& layout) {
    const std::vector<int64_t> before = numbers(layout, sample.shape);
    for (const Shape& shape : reshapes_of(sample.shape)) {
      const std::optional<Layout> result = layout.reshaped(sample.shape, shape);
      if (!result) continue;
      ++found;
      INFO(describe(*result, shape));
      REQUIRE(result->is_valid_for(shape));
      REQUIRE(numbers(*result, shape) == before);
    }
  });
  CHECK(found > 10000);
}

TEST_CASE("a tile without padding can be flattened, and restored") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    Shape whole;
    for (int axis = 0; axis < sample.rank(); ++axis) whole.push_back(layout.cover(axis));
    const Shape flat = reshapes_of(whole).front();
    const std::optional<Layout> flattened = layout.reshaped(whole, flat);
    REQUIRE(flattened);
    REQUIRE(flattened->reshaped(flat, whole) == layout);
  });
}

TEST_CASE("a collapsed layout gives each thread the rows that it had a part of, and a broadcast finds them") {
  for_each_sample([](const Sample& sample, const Layout& layout) {
    for (int axis = 0; axis < sample.rank(); ++axis) {
      Shape narrow = sample.shape;
      narrow[axis] = 1;
      const Layout collapsed = layout.collapsed(axis);
      REQUIRE(collapsed.is_valid_for(narrow));
      if (std::ranges::count(narrow, 1) == 1) REQUIRE(layout.collapsed_to(narrow) == collapsed);

      const Placement rows = changed(place(layout, sample.shape), [&](Coordinates& at) { at[axis] = 0; });
      const Placement held = place(collapsed, narrow);
      REQUIRE(holds_evenly(held, narrow));
      REQUIRE(without_register_numbers(held) == without_register_numbers(rows));

      const std::vector<int64_t> sources = register_sources(collapsed, layout, sample.rank());
      Placement broadcast(held.size());
      for (size_t thread = 0; thread < held.size(); ++thread)
        for (const int64_t source : sources) broadcast[thread].push_back(held[thread].at(source));
      REQUIRE(broadcast == rows);
    }
  });
}

TEST_CASE("same_threads is true just when each thread holds the same elements") {
  int renumbered = 0;
  int moved = 0;
  for_each_sample([&](const Sample& sample, const Layout& layout) {
    const Placement placement = place(layout, sample.shape);
    for (size_t i = 1; i < sample.digits.size(); ++i) {
      std::vector<Digit> digits = sample.digits;
      std::swap(digits[0], digits[i]);
      const Layout other(digits);
      INFO(describe(other, sample.shape));
      const Placement others = place(other, sample.shape);
      const bool same = without_register_numbers(placement) == without_register_numbers(others);
      REQUIRE(same_threads(layout, other) == same);
      moved += same ? 0 : 1;
      if (!same || layout == other) continue;

      ++renumbered;
      const std::vector<int64_t> sources = register_sources(layout, other, sample.rank());
      for (size_t index = 0; index < sources.size(); ++index)
        REQUIRE(placement.back().at(sources[index]) == others.back()[index]);
    }
  });
  CHECK(renumbered > 100);
  CHECK(moved > 100);
}

} // namespace
} // namespace octile::layout::test
