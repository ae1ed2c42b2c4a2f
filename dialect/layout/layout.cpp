#include "dialect/layout/layout.h"

#include <algorithm>
#include <bit>
#include <map>

namespace octile::layout {
namespace {

int64_t lowest_bit(int64_t value) { return value & -value; }

/// The axes of extent above 1, in runs whose elements correspond between two shapes: [6, 1, 4] and [2, 3, 4] give
/// {0} with {0, 1}, then {2} with {2}.
struct AxisGroup {
  std::vector<int> from, to;
};

std::vector<AxisGroup> match_axes(Extents from, Extents to) {
  std::vector<AxisGroup> groups;
  size_t next_from = 0;
  size_t next_to = 0;
  int64_t from_count = 1;
  int64_t to_count = 1;
  while (next_from < from.size() || next_to < to.size()) {
    const bool take_from = next_from < from.size() && (from_count <= to_count || next_to == to.size());
    const size_t axis = take_from ? next_from++ : next_to++;
    const int64_t extent = take_from ? from[axis] : to[axis];
    if (extent == 1) continue;
    if (from_count == to_count) groups.emplace_back();
    (take_from ? groups.back().from : groups.back().to).push_back(static_cast<int>(axis));
    (take_from ? from_count : to_count) *= extent;
  }
  return groups;
}

/// Cuts a digit, whose stride counts a group's elements, where the group's new axes meet. The outermost axis takes all
/// that is left, padding included.
bool split_over(Digit digit, const std::vector<int>& axes, Extents shape, std::vector<Digit>& out) {
  int64_t below = 1;
  for (size_t i = axes.size(); i-- > 0 && digit.size > 1;) {
    const int64_t above = below * shape[axes[i]];
    if (i == 0 || digit.stride < above) {
      const bool straddles = i != 0 && digit.stride * digit.size > above;
      const int64_t size = straddles ? above / digit.stride : digit.size;
      if (digit.stride % below != 0) return false;
      if (straddles && (above % digit.stride != 0 || digit.size % size != 0)) return false;
      out.push_back({digit.level, size, axes[i], digit.stride / below});
      digit.size /= size;
      digit.stride *= size;
    }
    below = above;
  }
  return true;
}

} // namespace

Layout::Layout(std::span<const Digit> digits) {
  for (const Level level : {Level::reg, Level::lane, Level::warp}) {
    for (Digit digit : digits) {
      if (digit.level != level || digit.size == 1 || (level == Level::reg && digit.axis == replicated)) continue;
      if (digit.axis == replicated) digit.stride = 0;
      Digit* last = digits_.empty() ? nullptr : &digits_.back();
      if (last != nullptr && last->level == level && last->axis == digit.axis &&
          last->stride * last->size == digit.stride) {
        last->size *= digit.size;
      } else {
        digits_.push_back(digit);
      }
    }
  }
}

int64_t Layout::count(Level level) const {
  int64_t product = 1;
  for (const Digit& digit : digits_) product *= digit.level == level ? digit.size : 1;
  return product;
}

int64_t Layout::cover(int axis) const {
  int64_t product = 1;
  for (const Digit& digit : digits_) product *= digit.axis == axis ? digit.size : 1;
  return product;
}

bool Layout::covers(Extents shape) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if (cover(axis) < shape[axis]) return false;
  return true;
}

bool Layout::is_valid_for(Extents shape) const {
  std::vector<Digit> by_stride = digits_;
  std::ranges::sort(by_stride, {}, &Digit::stride);
  Coordinates counted(shape.size(), 1);
  for (const Digit& digit : by_stride) {
    if (digit.size < 1 || digit.axis < replicated || digit.axis >= std::ssize(shape)) return false;
    if (digit.level == Level::lane && !std::has_single_bit(static_cast<uint64_t>(digit.size))) return false;
    if (digit.axis == replicated) continue;
    if (digit.stride != counted[digit.axis]) return false;
    counted[digit.axis] *= digit.size;
  }
  return covers(shape);
}

Coordinates Layout::offset(Level level, int64_t index, int rank) const {
  Coordinates result(rank, 0);
  for (const Digit& digit : digits_) {
    if (digit.level != level) continue;
    if (digit.axis != replicated) result[digit.axis] += index % digit.size * digit.stride;
    index /= digit.size;
  }
  return result;
}

int64_t Layout::max_base(int axis) const {
  int64_t total = 0;
  for (const Digit& digit : digits_)
    if (digit.level != Level::reg && digit.axis == axis) total += (digit.size - 1) * digit.stride;
  return total;
}

int64_t Layout::weight(size_t position) const {
  int64_t product = 1;
  for (size_t i = 0; i < position; ++i) product *= digits_[i].level == digits_[position].level ? digits_[i].size : 1;
  return product;
}

int64_t Layout::run_length(int axis) const {
  for (const Digit& digit : digits_)
    if (digit.level == Level::reg && digit.axis == axis && digit.stride == 1) return lowest_bit(digit.size);
  return 1;
}

std::vector<std::vector<int64_t>> Layout::vectors(int axis, int64_t width, int rank) const {
  int64_t step = 1;
  for (size_t i = 0; i < digits_.size(); ++i)
    if (digits_[i].level == Level::reg && digits_[i].axis == axis && digits_[i].stride == 1) step = weight(i);

  std::vector<std::vector<int64_t>> groups;
  for (int64_t first = 0; first < count(Level::reg); ++first) {
    if (width > 1 && offset(Level::reg, first, rank)[axis] % width != 0) continue;
    std::vector<int64_t>& group = groups.emplace_back();
    for (int64_t i = 0; i < width; ++i) group.push_back(first + (i * step));
  }
  return groups;
}

bool Layout::has_digit(Level level, int axis) const {
  return std::ranges::any_of(digits_, [&](const Digit& digit) { return digit.level == level && digit.axis == axis; });
}

Layout Layout::collapsed(int axis) const {
  std::vector<Digit> digits = digits_;
  for (Digit& digit : digits)
    if (digit.axis == axis) digit.axis = replicated;
  return Layout(digits);
}

Layout Layout::collapsed_to(Extents narrow) const {
  Layout result = *this;
  for (int axis = 0; axis < std::ssize(narrow); ++axis)
    if (narrow[axis] == 1) result = result.collapsed(axis);
  return result;
}

Layout Layout::transposed(Extents order) const {
  std::vector<Digit> digits = digits_;
  for (Digit& digit : digits)
    if (digit.axis != replicated) digit.axis = static_cast<int>(std::ranges::find(order, digit.axis) - order.begin());
  return Layout(digits);
}

std::optional<Layout> Layout::reshaped(Extents from, Extents to) const {
  const std::vector<AxisGroup> groups = match_axes(from, to);
  std::vector<const AxisGroup*> group_of(from.size(), nullptr);
  Coordinates scale(from.size(), 1);
  for (const AxisGroup& group : groups) {
    int64_t below = 1;
    for (size_t i = group.from.size(); i-- > 0;) {
      const int axis = group.from[i];
      if (i != 0 && cover(axis) != from[axis]) return std::nullopt; // Padding would fall between elements.
      group_of[axis] = &group;
      scale[axis] = below;
      below *= from[axis];
    }
  }

  std::vector<Digit> digits;
  for (Digit digit : digits_) {
    if (digit.axis == replicated) {
      digits.push_back(digit);
      continue;
    }
    const AxisGroup* group = group_of[digit.axis];
    digit.stride *= scale[digit.axis];
    if (group == nullptr || !split_over(digit, group->to, to, digits)) return std::nullopt;
  }
  Layout result(digits);
  if (!result.is_valid_for(to)) return std::nullopt;
  return result;
}

std::vector<int64_t> register_sources(const Layout& from, const Layout& to, int rank) {
  std::map<Coordinates, int64_t> by_offset;
  for (int64_t reg = 0; reg < from.count(Level::reg); ++reg) by_offset[from.offset(Level::reg, reg, rank)] = reg;

  std::vector<int64_t> sources;
  for (int64_t reg = 0; reg < to.count(Level::reg); ++reg) {
    Coordinates offset = to.offset(Level::reg, reg, rank);
    for (int axis = 0; axis < rank; ++axis)
      if (from.cover(axis) == 1) offset[axis] = 0;
    sources.push_back(by_offset.at(offset));
  }
  return sources;
}

bool same_threads(const Layout& a, const Layout& b) {
  const auto in_order = [](const Layout& layout) {
    std::vector<Digit> digits(layout.digits().begin(), layout.digits().end());
    const auto threads = std::ranges::find_if(digits, [](const Digit& digit) { return digit.level != Level::reg; });
    std::ranges::sort(digits.begin(), threads, {}, [](const Digit& d) { return std::pair(d.axis, d.stride); });
    return Layout(digits);
  };
  return in_order(a) == in_order(b);
}

} // namespace octile::layout
