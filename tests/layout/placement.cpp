#include "tests/layout/placement.h"

#include <algorithm>
#include <array>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace octile::layout::test {
namespace {

/// What each number at one level adds to the coordinates.
std::vector<Coordinates> count_through(std::span<const Digit> digits, Level level, int rank) {
  std::vector<Coordinates> all{Coordinates(rank, 0)};
  for (const Digit& digit : digits) {
    if (digit.level != level) continue;
    const size_t period = all.size();
    for (size_t i = 0; i < period * (digit.size - 1); ++i) {
      Coordinates next = all[i];
      if (digit.axis != replicated) next[digit.axis] += digit.stride;
      all.push_back(std::move(next));
    }
  }
  return all;
}

Sample draw(std::mt19937& random) {
  const auto below = [&](size_t bound) { return static_cast<int>(random() % bound); };
  Sample sample{.shape = Shape(1 + below(3), 1)};
  for (int left = 1 + below(6); left > 0; --left) {
    Digit digit{.level = static_cast<Level>(below(3))};
    digit.size = digit.level == Level::lane ? 1 << below(3) : 1 + below(4);
    if (digit.level == Level::reg || below(5) != 0) {
      digit.axis = below(sample.shape.size());
      digit.stride = sample.shape[digit.axis];
      sample.shape[digit.axis] *= digit.size;
    }
    sample.digits.insert(sample.digits.begin() + below(sample.digits.size() + 1), digit);
  }
  for (int64_t& extent : sample.shape)
    if (below(3) == 0) extent -= below(extent);
  return sample;
}

} // namespace

Placement place(std::span<const Digit> digits, int rank) {
  const std::vector<Coordinates> registers = count_through(digits, Level::reg, rank);
  const std::vector<Coordinates> lanes = count_through(digits, Level::lane, rank);
  Placement placement;
  for (const Coordinates& warp : count_through(digits, Level::warp, rank)) {
    for (const Coordinates& lane : lanes) {
      for (Coordinates& at : placement.emplace_back(registers))
        for (int axis = 0; axis < rank; ++axis) at[axis] += lane[axis] + warp[axis];
    }
  }
  return placement;
}

int64_t number_of(const Coordinates& at, const Shape& shape) {
  int64_t number = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (at[axis] >= shape[axis]) return padding;
    number = (number * shape[axis]) + at[axis];
  }
  return number;
}

bool holds_evenly(const Placement& placement, const Shape& shape) {
  int64_t elements = 1;
  for (const int64_t extent : shape) elements *= extent;
  std::vector<int> copies(elements, 0);
  std::vector<const void*> last_holder(elements, nullptr);
  for (const auto& thread : placement) {
    for (const Coordinates& at : thread) {
      const int64_t number = number_of(at, shape);
      if (number == padding) continue;
      if (last_holder[number] == &thread) return false;
      last_holder[number] = &thread;
      ++copies[number];
    }
  }
  return copies[0] > 0 && std::ranges::count(copies, copies[0]) == elements;
}

const std::vector<Sample>& samples() {
  static const std::vector<Sample> all = [] {
    std::mt19937 random(1);
    std::vector<Sample> drawn(2000);
    std::ranges::generate(drawn, [&] { return draw(random); });
    return drawn;
  }();
  return all;
}

std::string describe(const Layout& layout, const Shape& shape) {
  constexpr std::array levels{"reg", "lane", "warp"};
  std::string text = fmt::format("[{}]:", fmt::join(shape, ", "));
  for (const Digit& digit : layout.digits())
    text += fmt::format(" {} {} axis {} by {};", levels[static_cast<int>(digit.level)], digit.size, digit.axis,
                        digit.stride);
  return text;
}

} // namespace octile::layout::test
