// The random steps that touch memory, and the tensors that they make for it.

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "tests/language/random/generator.h"

namespace octile::test {

using Role = Buffer::Role;

/// value * scale + constant, or the constant alone if there is no value.
struct Offset {
  int value = -1;
  int64_t scale = 1;
  int64_t constant = 0;

  std::string text() const {
    return value < 0 ? std::to_string(constant) : fmt::format("v{}*{}{:+}", value, scale, constant);
  }

  Operand trace(Tracing& t) const {
    if (value < 0) return constant;
    return scale == 1 && constant == 0 ? t.values[value] : (t.values[value] * scale) + constant;
  }

  /// A value of rank 1 is a gather's positions, and `row` picks one.
  int64_t evaluate(Evaluation& e, int64_t row = 0) const {
    return value < 0 ? constant : (e.values[value].at({row}) * scale) + constant;
  }
};

/// A view: a buffer with slices on any axes, and indices on the leading ones.
struct Place {
  struct Slice {
    int axis;
    Offset offset;
    Offset length;
  };
  int buffer;
  Shape shape;
  std::vector<Slice> slices;
  std::vector<Offset> indices;
  bool gathers = false;

  std::string text() const {
    std::string result = fmt::format("t{}", buffer);
    for (const Slice& slice : slices)
      result += fmt::format(".slice({}, {}, {})", slice.axis, slice.offset.text(), slice.length.text());
    for (const Offset& index : indices) result += fmt::format("[{}]", index.text());
    return result;
  }

  View trace(Tracing& t) const {
    View view = t.views[buffer];
    for (const Slice& slice : slices) view = view.slice(slice.axis, slice.offset.trace(t), slice.length.trace(t));
    std::vector<Operand> operands;
    operands.reserve(indices.size());
    for (const Offset& index : indices) operands.push_back(index.trace(t));
    return view.at(operands);
  }

  /// The cell at a coordinate of the tile, or null if it lies outside.
  Bits* cell(Evaluation& e, const Shape& at) const {
    Buffer& memory = e.buffers[buffer];
    Shape position;
    for (const Offset& index : indices) position.push_back(index.evaluate(e, gathers ? at[0] : 0));
    position.insert(position.end(), at.begin() + (gathers ? 1 : 0), at.end());
    for (auto slice = slices.rbegin(); slice != slices.rend(); ++slice) {
      if (position[slice->axis] < 0 || position[slice->axis] >= slice->length.evaluate(e)) return nullptr;
      position[slice->axis] += slice->offset.evaluate(e);
    }
    int64_t index = memory.origin;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      if (position[axis] < 0 || position[axis] >= memory.shape[axis]) return nullptr;
      index += position[axis] * memory.strides[axis];
    }
    return &memory.cells.elements[index];
  }
};

int Generator::add_buffer(Role role, DType dtype, Shape shape) {
  if (role == Role::own) shape.insert(shape.begin(), script_.blocks);
  Buffer buffer{
      .role = role, .shape = shape, .strides = shape, .origin = one_in(aligned_ ? 20 : 4) ? between(1, 9) : 16};
  buffer.compiled = one_in(3) ? Strides::fixed : Strides::dynamic;

  std::vector<int> order = permutation(shape.size());
  if (!one_in(4)) std::ranges::sort(order, std::greater());
  int64_t span = one_in(10) ? 2 : 1;
  for (const int axis : order) {
    buffer.dynamic.push_back(one_in(3));
    buffer.strides[axis] = span;
    if (one_in(16)) {
      buffer.origin += span * (shape[axis] - 1);
      buffer.strides[axis] = -span;
    } else if (role == Role::input && one_in(24)) {
      buffer.strides[axis] = 0;
    }
    span *= shape[axis];
    span = aligned_ ? ceil_div(span, 16) * 16 : pick({span, span + between(0, 3), ceil_div(span, 16) * 16});
  }

  // Special values are kept to a few tensors, or most sums would be NaN.
  buffer.cells = noise(dtype, {span + 32}, random_());
  if (is_float(dtype) && one_in(5))
    for (Bits& cell : buffer.cells.elements)
      if (one_in(12))
        cell = one_in(2) ? wrap(random_(), dtype)
                         : encode(pick(std::array<double, 6>{0.0, -0.0, INFINITY, -INFINITY, NAN, 1}), dtype,
                                  Overflow::nosat);
  script_.buffers.push_back(std::move(buffer));
  return static_cast<int>(script_.buffers.size()) - 1;
}

/// Mostly from 0 to `slack`, so that most of a tile is inside its tensor.
Offset Generator::any_offset(int64_t slack) {
  int64_t constant = pick({0, 0, between(-3, 3), between(std::min<int64_t>(slack, 0), std::max<int64_t>(slack, 0))});
  if (aligned_) constant = constant / 2 * 8;
  if (one_in(2)) return {.constant = constant};
  return {use(pick(scope_.indices)), slack < 8 && !aligned_ ? pick({1, 1, -1}) : pick({1, 2, 4, 8, 16, -8}),
          one_in(2) ? 0 : constant};
}

/// A tile of positions on an axis, some outside it. Stores need distinct ones, or threads would race.
int Generator::positions(int64_t count, int64_t extent, bool distinct) {
  if (distinct) return use(apply("^", counting(count), between(0, 7)));
  const int any = cast_to(load_from(place(Role::input, i16, {count}, true)), one_in(2) ? i32 : i64);
  return use(apply("-", apply("%", apply("&", any, 0x7fff), extent + 2), 1));
}

Place Generator::place_in(int buffer, const Shape& shape, bool distinct) {
  const Shape extents = script_.buffers[buffer].shape;
  const std::vector<bool> dynamic = script_.buffers[buffer].dynamic;
  const size_t own = script_.buffers[buffer].role == Role::own ? 1 : 0;
  Place place{.buffer = buffer, .shape = shape, .gathers = !shape.empty() && one_in(distinct ? 10 : 5)};
  const size_t indexed = extents.size() - shape.size() + (place.gathers ? 1 : 0);
  if (own == 1) place.indices.push_back({.value = block_value});

  for (size_t axis = own; axis < extents.size(); ++axis) {
    const auto cut = [&](const Offset& offset, const Offset& length) {
      place.slices.push_back({static_cast<int>(axis), offset, length});
    };
    const bool narrowed = one_in(8);
    if (narrowed) cut({.constant = between(-1, 2)}, {one_in(3) ? -1 : use(pick(scope_.indices)), -1, extents[axis]});
    if (axis >= indexed) {
      const int64_t length = shape[axis + shape.size() - extents.size()];
      if (narrowed || dynamic[axis] || length != extents[axis] || one_in(6))
        cut(one_in(2) ? Offset() : any_offset(extents[axis] - length), {.constant = length});
    } else if (place.gathers && (axis + 1 == indexed || one_in(2))) {
      place.indices.push_back({.value = positions(shape[0], extents[axis], distinct)});
    } else {
      place.indices.push_back(one_in(3) ? Offset{use(pick(scope_.indices))}
                                        : Offset{.constant = between(0, extents[axis] - 1)});
    }
  }
  return place;
}

/// A view of a new tensor, which is about the tile's size.
Place Generator::place(Role role, DType dtype, const Shape& shape, bool distinct) {
  Shape extents = shape;
  for (int64_t& extent : extents)
    if (one_in(3)) extent = std::max<int64_t>(1, extent + pick({between(-3, 3), between(1, 40), 8, -8}));
  if (one_in(5)) extents.insert(extents.begin(), between(1, 4));
  return place_in(add_buffer(role, dtype, extents), shape, distinct);
}

/// A new tensor of just the tile's shape, where every element shows.
Place Generator::whole(DType dtype, const Shape& shape) {
  Place place{.buffer = add_buffer(Role::own, dtype, shape), .shape = shape, .indices = {{.value = block_value}}};
  for (int axis = 1; axis <= std::ssize(shape); ++axis)
    if (script_.buffers[place.buffer].dynamic[axis]) place.slices.push_back({axis, {}, {.constant = shape[axis - 1]}});
  return place;
}

int Generator::load_from(const Place& from) {
  const DType dtype = script_.buffers[from.buffer].cells.dtype;
  const int64_t fill = pick({0, 1, -3});
  return define(
      dtype, from.shape, fmt::format("load({}, {})", from.text(), fill),
      [=](Tracing& t) { return fill == 0 ? load(from.trace(t)) : load(from.trace(t), fill); },
      [=](Evaluation& e) {
        return Plain::make(dtype, from.shape, [&](const Shape& at) {
          const Bits* cell = from.cell(e, at);
          return cell != nullptr ? *cell : convert(fill, i64, dtype);
        });
      });
}

int Generator::load_new(const Shape& shape) { return load_from(place(Role::input, any_type(), shape, false)); }

void Generator::store_to(const Place& to, int x, bool masked) {
  const DType dtype = script_.buffers[to.buffer].cells.dtype;
  if (is_float(dtype) != is_float(values_[x].dtype) || dtype == boolean) x = cast_to(x, dtype);
  const int mask = masked ? condition(partner(to.shape, true)) : -1;
  scope_.steps.push_back(
      {fmt::format("store({}, v{}{})", to.text(), use(x), masked ? fmt::format(", v{}", mask) : ""),
       [=](Tracing& t) { masked ? store(to.trace(t), t.values[x], t.values[mask]) : store(to.trace(t), t.values[x]); },
       [=](Evaluation& e) {
         for_each_coordinate(to.shape, [&](const Shape& at) {
           Bits* cell = to.cell(e, at);
           if (cell != nullptr && (!masked || e.values[mask].at(at) != 0))
             *cell = convert(e.values[x].at(at), e.values[x].dtype, dtype);
         });
       }});
}

void Generator::keep(int x) {
  const Value value = values_[x];
  store_to(one_in(4) ? place(Role::own, value.dtype, value.shape, true) : whole(value.dtype, value.shape), x,
           one_in(16));
}

/// Reads and writes one tensor through views that are the same or overlap, which needs the barriers to be right.
void Generator::revisit() {
  const int x = any_value();
  const Value value = values_[x];
  std::vector<int> written;
  for (int i = 0; i < std::ssize(script_.buffers); ++i)
    if (script_.buffers[i].role == Role::own && script_.buffers[i].shape.size() > value.shape.size())
      written.push_back(i);
  const Place first = written.empty() || one_in(2) ? place(Role::own, value.dtype, value.shape, true)
                                                   : place_in(pick(written), value.shape, true);
  const auto again = [&](bool distinct) { return one_in(2) ? first : place_in(first.buffer, value.shape, distinct); };
  if (one_in(2)) {
    store_to(first, x, one_in(5));
    if (one_in(4)) {
      const int other = partner(value.shape, true);
      store_to(again(true), other, false);
    }
    load_from(again(false));
  } else {
    const int old = arithmetic(load_from(first));
    const int sum = apply(functions()[0], old, arithmetic(x));
    store_to(again(true), sum, false);
  }
}

void Generator::atomic() {
  int x = any_value();
  const Shape shape = values_[x].shape;
  const Reduction kind = one_in(2) ? Reduction::sum : Reduction::max;
  const DType dtype = pick(std::array{f32, i32, i64});
  const Role role = one_in(2) ? Role::own : Role::tally;
  const Place to = place(role, dtype, shape, false);
  if (dtype == f32 && kind == Reduction::sum) {
    // Sums of small integers are the same in any order. No other step may then write the tensor.
    Buffer& buffer = script_.buffers[to.buffer];
    buffer.cells = plain::cast(noise(i8, buffer.cells.shape, random_()), f32);
    buffer.role = Role::tally;
    x = cast_to(x, i8);
  }
  x = use(cast_to(x, dtype));
  scope_.steps.push_back(
      {fmt::format("atomic_{}({}, v{})", kind == Reduction::sum ? "add" : "max", to.text(), x),
       [=](Tracing& t) { (kind == Reduction::sum ? atomic_add : atomic_max)(to.trace(t), t.values[x]); },
       [=](Evaluation& e) {
         for_each_coordinate(shape, [&](const Shape& at) {
           if (Bits* cell = to.cell(e, at)) *cell = plain::combine(kind, *cell, e.values[x].at(at), dtype);
         });
       }});
  if (role == Role::own && one_in(2)) load_from(to);
}

} // namespace octile::test
