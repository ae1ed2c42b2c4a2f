// The random steps that compute on tiles.

#include <algorithm>

#include <fmt/ranges.h>

#include "tests/language/random/generator.h"

namespace octile::test {
namespace {

const Function& function_named(std::string_view name) { return *std::ranges::find(functions(), name, &Function::name); }

} // namespace

int Generator::cast_to(int x, DType to, Overflow overflow) {
  if (values_[x].dtype == to) return x;
  return define(
      to, Shape(values_[use(x)].shape), fmt::format("cast(v{}{})", x, overflow == Overflow::nosat ? ", nosat" : ""),
      [=](Tracing& t) { return cast(t.values[x], to, overflow); },
      [=](Evaluation& e) { return plain::cast(e.values[x], to, overflow); });
}

/// `x` in a type that has arithmetic.
int Generator::arithmetic(int x) { return is_fp8(values_[x].dtype) ? cast_to(x, pick(real_types)) : x; }

int Generator::apply(const Function& function, int a, int b) {
  const DType type = plain::operand_type(function, values_[use(a)].dtype, values_[use(b)].dtype);
  return define(
      function.compares ? boolean : type, *plain::common_shape(values_[a].shape, values_[b].shape),
      fmt::format("{}(v{}, v{})", function.name, a, b),
      [=](Tracing& t) { return function.traced(t.values[a], t.values[b]); },
      [=](Evaluation& e) { return plain::apply(function, e.values[a], e.values[b]); });
}

int Generator::apply(std::string_view name, int a, int64_t literal) {
  const Function& function = function_named(name);
  const DType own = values_[use(a)].dtype == boolean ? i32 : values_[a].dtype;
  return define(
      function.compares ? boolean : plain::operand_type(function, own, own), Shape(values_[a].shape),
      fmt::format("{}(v{}, {})", name, a, literal), [=](Tracing& t) { return function.traced(t.values[a], literal); },
      [=](Evaluation& e) { return plain::apply(function, e.values[a], {own, {}, {convert(literal, i64, own)}}); });
}

int Generator::condition(int x) { return values_[x].dtype == boolean ? use(x) : use(apply(">", arithmetic(x), 0)); }

int Generator::counting(int64_t size) {
  return define(
      i32, {size}, "iota", [=](Tracing&) { return iota(size); }, [=](Evaluation&) { return ramp(i32, {size}); });
}

void Generator::elementwise() {
  const Function& function = functions()[one_in(3) ? between(0, 2) : between(0, std::ssize(functions()) - 1)];
  const auto admit = [&](int x) {
    return function.on_reals == nullptr && is_float(values_[x].dtype) ? cast_to(x, pick(integer_types)) : arithmetic(x);
  };
  const int a = admit(any_value());
  const Shape shape = values_[a].shape;
  if (function.arity == 1) {
    apply(function, a, a);
  } else if (one_in(4)) {
    apply(function.name, a, pick({0, 1, -1, 2, between(-128, 127), between(-128, 127)}));
  } else {
    const int b = admit(!shape.empty() && one_in(6) ? counting(shape.back()) : partner(shape, false));
    one_in(2) ? apply(function, a, b) : apply(function, b, a);
  }
}

void Generator::choose() {
  const int a = any_value();
  const Shape shape = values_[a].shape;
  int b = partner(shape, true);
  if (is_fp8(values_[a].dtype) || is_fp8(values_[b].dtype)) b = use(cast_to(b, values_[a].dtype));
  const int test = condition(partner(shape, true));
  define(
      plain::promote(values_[a].dtype, values_[b].dtype), shape, fmt::format("select(v{}, v{}, v{})", test, a, b),
      [=](Tracing& t) { return select(t.values[test], t.values[a], t.values[b]); },
      [=](Evaluation& e) { return plain::select(e.values[test], e.values[a], e.values[b]); });
}

void Generator::multiply_add() {
  const DType own = pick(real_types);
  const int a = use(cast_to(any_value(), own));
  const Shape shape = values_[a].shape;
  const int b = use(arithmetic(partner(shape, true)));
  const int c = use(arithmetic(partner(shape, true)));
  define(
      plain::promote(plain::promote(own, values_[b].dtype), values_[c].dtype), shape,
      fmt::format("fma(v{}, v{}, v{})", a, b, c),
      [=](Tracing& t) { return fma(t.values[a], t.values[b], t.values[c]); },
      [=](Evaluation& e) { return plain::fma(e.values[a], e.values[b], e.values[c]); });
}

/// The bits of a NaN are free, so a NaN is made zero first.
void Generator::reinterpret() {
  const int x = any_value();
  const Value from = values_[x];
  std::vector<DType> types;
  for (const DType type : all_types)
    if (size_of(type) == size_of(from.dtype) && type != boolean) types.push_back(type);
  if (from.dtype == boolean) return void(cast_to(x, pick(types)));
  const DType to = pick(types);
  define(
      to, from.shape, fmt::format("bitcast(v{})", x),
      [=](Tracing& t) { return bitcast(select(is_nan(cast(t.values[x], f32)), 0, t.values[x]), to); },
      [=](Evaluation& e) {
        return Plain::make(to, from.shape, [&](const Shape& at) {
          const Bits bits = e.values[x].at(at);
          return std::isnan(decode(bits, from.dtype)) ? 0 : wrap(bits, to);
        });
      });
}

int Generator::reshape_to(int x, const Shape& shape) {
  return define(
      values_[use(x)].dtype, shape, fmt::format("reshape(v{})", x),
      [=](Tracing& t) { return reshape(t.values[x], shape); },
      [=](Evaluation& e) { return Plain{e.values[x].dtype, shape, e.values[x].elements}; });
}

void Generator::rearrange() {
  int x = any_tile();
  const DType dtype = values_[x].dtype;
  Shape shape = values_[x].shape;
  const int64_t kind = between(0, 3);
  if (kind == 0 && shape.size() > 1) {
    const std::vector<int> order = permutation(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = values_[x].shape[order[axis]];
    define(
        dtype, shape, fmt::format("transpose(v{}, {})", x, order),
        [=](Tracing& t) { return transpose(t.values[x], order); },
        [=](Evaluation& e) { return plain::transpose(e.values[x], order); });
  } else if (kind == 1) {
    for (int64_t& extent : shape) {
      const int64_t room = std::max(extent, largest_tile_ * extent / count_of(shape));
      extent = std::min(room, pick({extent, between(1, extent), between(extent, 2 * extent), ceil_div(extent, 8) * 8}));
    }
    const int64_t fill = between(-2, 2);
    define(
        dtype, shape, fmt::format("resize(v{}, fill {})", x, fill),
        [=](Tracing& t) { return resize(t.values[x], shape, fill); },
        [=](Evaluation& e) { return plain::resize(e.values[x], shape, convert(fill, i64, dtype)); });
  } else if (kind == 2 && 2 * count_of(shape) <= largest_tile_) {
    if (shape.size() < 3) {
      shape.insert(shape.begin() + between(0, std::ssize(shape)), 1);
      x = use(reshape_to(x, shape));
    }
    for (int64_t& extent : shape)
      if (extent == 1) extent = between(1, largest_tile_ / count_of(shape));
    define(
        dtype, shape, fmt::format("broadcast(v{})", x), [=](Tracing& t) { return broadcast(t.values[x], shape); },
        [=](Evaluation& e) { return plain::broadcast(e.values[x], shape); });
  } else {
    Shape to(between(1, 3), 1);
    int64_t left = count_of(shape);
    for (int64_t factor = 2; left > 1; ++factor)
      for (; left % factor == 0; left /= factor) to[between(0, std::ssize(to) - 1)] *= factor;
    reshape_to(x, to);
  }
}

int Generator::reduce(int x, Reduction reduction, int axis, Keep keep) {
  x = use(arithmetic(x));
  Shape shape = values_[x].shape;
  shape[axis] = 1;
  if (keep == Keep::no) shape.erase(shape.begin() + axis);
  const auto kind = static_cast<size_t>(reduction);
  const auto traced = std::array{&octile::sum, &octile::max, &octile::min}[kind];
  return define(
      values_[x].dtype == boolean && reduction == Reduction::sum ? i32 : values_[x].dtype, shape,
      fmt::format("{}(v{}, {})", std::array{"sum", "max", "min"}[kind], x, axis),
      [=](Tracing& t) { return traced(t.values[x], axis, keep); },
      [=](Evaluation& e) { return plain::reduce(reduction, e.values[x], axis, keep); });
}

int Generator::scalar_of(int x) {
  while (!values_[x].shape.empty()) x = reduce(x, Reduction::sum, 0, Keep::no);
  return x;
}

void Generator::reduction() {
  const int x = any_tile();
  const auto axis = static_cast<int>(between(0, std::ssize(values_[x].shape) - 1));
  const auto kind = static_cast<Reduction>(pick({0, 0, 0, 1, 2}));
  const Keep keep = one_in(2) ? Keep::dims : Keep::no;
  const int total = reduce(x, kind, axis, keep);
  if (keep == Keep::dims && one_in(2)) apply(function_named("-"), arithmetic(x), total);
}

} // namespace octile::test
