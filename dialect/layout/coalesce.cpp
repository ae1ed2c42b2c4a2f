#include <algorithm>
#include <bit>
#include <numeric>

#include "dialect/layout/layout.h"
#include "octile/tensor.h"

namespace octile::layout {
namespace {

int64_t power_of_two_from(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

/// Shares the warps among the axes, of which `left` remains to cover: evenly from the outside in, and what does not
/// divide goes, with padding, to the axis with the most left. Any beyond that will hold copies.
Coordinates share_warps(Coordinates left, const std::vector<int>& inner_first, int64_t warps) {
  Coordinates share(left.size(), 1);
  for (size_t i = inner_first.size(); i-- > 0;) {
    const int axis = inner_first[i];
    share[axis] = std::gcd(warps, left[axis]);
    left[axis] /= share[axis];
    warps /= share[axis];
  }
  const auto widest = std::ranges::max_element(left);
  int64_t more = std::min(warps, *widest);
  while (warps % more != 0) ++more;
  share[widest - left.begin()] *= more;
  return share;
}

} // namespace

Layout coalesced(Extents shape, int axis, int64_t vector, Block block, int64_t run) {
  std::vector<int> inner_first{axis};
  for (int other = static_cast<int>(shape.size()); other-- > 0;)
    if (other != axis) inner_first.push_back(other);

  std::vector<Digit> digits;
  Coordinates left(shape.begin(), shape.end());
  Coordinates covered(shape.size(), 1);
  const auto add = [&](Level level, int64_t size, int on) {
    digits.push_back({level, size, on, covered[on]});
    covered[on] *= size;
    left[on] = ceil_div(left[on], size);
  };

  add(Level::reg, std::min(vector, power_of_two_from(shape[axis])), axis);
  int64_t lanes = block.lanes;
  for (const int on : inner_first) {
    const int64_t size = std::min(lanes, power_of_two_from(left[on]));
    add(Level::lane, size, on);
    lanes /= size;
  }
  digits.push_back({Level::lane, lanes});

  const Coordinates share = share_warps(left, inner_first, block.warps);
  int64_t warps = block.warps;
  for (const int on : inner_first) {
    int64_t registers = ceil_div(left[on], share[on]);
    if (on == axis && shape[axis] > 1) registers = ceil_div(registers, run) * run;
    // Sums are binary trees, so an odd factor is cheapest as the most significant digit.
    const bool even_warps = std::has_single_bit(static_cast<uint64_t>(share[on]));
    const int64_t within_warp = even_warps ? registers & -registers : registers;
    add(Level::reg, within_warp, on);
    add(Level::warp, share[on], on);
    add(Level::reg, registers / within_warp, on);
    warps /= share[on];
  }
  digits.push_back({Level::warp, warps});
  return Layout(digits);
}

} // namespace octile::layout
