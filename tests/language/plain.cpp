#include "tests/language/plain.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace octile::test {
namespace {

double larger(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

double smaller(double a, double b) { return -larger(-a, -b); }

uint64_t raw(Bits x) { return static_cast<uint64_t>(x); }

uint64_t quotient(Bits a, Bits b) {
  if (b == 0) return 0;
  return b == -1 ? -raw(a) : raw(a / b);
}

Bits rest(Bits a, Bits b) { return b == 0 || b == -1 ? 0 : a % b; }

uint64_t quotient_up(Bits a, Bits b) { return quotient(a, b) + (rest(a, b) != 0 && (a < 0) == (b < 0) ? 1 : 0); }

} // namespace

// A double has more than twice the digits of an f32, so rounding its + - * / and root again is rounding once.
std::span<const Function> functions() {
#define TRACED(formula) [](const Operand& a, [[maybe_unused]] const Operand& b) { return formula; }
#define REALS(formula) [](double a, [[maybe_unused]] double b) -> double { return formula; }
#define INTEGERS(formula)                                                                                              \
  [](Bits a, [[maybe_unused]] Bits b, [[maybe_unused]] int width) -> uint64_t { return formula; }
  static const Function table[] = {
      {"+", 2, false, TRACED(a + b), REALS(a + b), INTEGERS(raw(a) + raw(b))},
      {"-", 2, false, TRACED(a - b), REALS(a - b), INTEGERS(raw(a) - raw(b))},
      {"*", 2, false, TRACED((a * b)), REALS((a * b)), INTEGERS(raw(a) * raw(b))},
      {"/", 2, false, TRACED(a / b), REALS(a / b), INTEGERS(quotient(a, b))},
      {"maximum", 2, false, TRACED(maximum(a, b)), REALS(larger(a, b)), INTEGERS(std::max(a, b))},
      {"minimum", 2, false, TRACED(minimum(a, b)), REALS(smaller(a, b)), INTEGERS(std::min(a, b))},
      {"%", 2, false, TRACED(a % b), nullptr, INTEGERS(rest(a, b))},
      {"ceil_div", 2, false, TRACED(ceil_div(a, b)), nullptr, INTEGERS(quotient_up(a, b))},
      {"<<", 2, false, TRACED(a << b), nullptr, INTEGERS(raw(a) << (raw(b) % width))},
      {">>", 2, false, TRACED(a >> b), nullptr, INTEGERS(a >> (raw(b) % width))},
      {"&", 2, false, TRACED((a & b)), nullptr, INTEGERS((a & b))},
      {"|", 2, false, TRACED(a | b), nullptr, INTEGERS(a | b)},
      {"^", 2, false, TRACED(a ^ b), nullptr, INTEGERS(a ^ b)},
      {"==", 2, true, TRACED(a == b), REALS(a == b), INTEGERS(a == b)},
      {"!=", 2, true, TRACED(a != b), REALS(a != b), INTEGERS(a != b)},
      {"<", 2, true, TRACED(a < b), REALS(a < b), INTEGERS(a < b)},
      {"<=", 2, true, TRACED(a <= b), REALS(a <= b), INTEGERS(a <= b)},
      {">", 2, true, TRACED(a > b), REALS(a > b), INTEGERS(a > b)},
      {">=", 2, true, TRACED(a >= b), REALS(a >= b), INTEGERS(a >= b)},
      {"negate", 1, false, TRACED(-a), REALS(-a), INTEGERS(-raw(a))},
      {"abs", 1, false, TRACED(abs(a)), REALS(std::fabs(a)), INTEGERS(a < 0 ? -raw(a) : raw(a))},
      {"~", 1, false, TRACED(~a), nullptr, INTEGERS(~a)},
      {"!", 1, true, TRACED(!a), REALS(a == 0), INTEGERS(a == 0)},
      {"is_nan", 1, true, TRACED(is_nan(a)), REALS(std::isnan(a)), INTEGERS(std::isnan(a))},
      {"floor", 1, false, TRACED(floor(a)), REALS(std::floor(a)), nullptr},
      {"ceil", 1, false, TRACED(ceil(a)), REALS(std::ceil(a)), nullptr},
      {"round_even", 1, false, TRACED(round_even(a)), REALS(std::nearbyint(a)), nullptr},
      {"sqrt", 1, false, TRACED(sqrt(a)), REALS(std::sqrt(a)), nullptr},
  };
#undef TRACED
#undef REALS
#undef INTEGERS
  return table;
}

int64_t count_of(const Shape& shape) { return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

void for_each_coordinate(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape coordinate(shape.size(), 0);
  for (int64_t left = count_of(shape); left > 0; --left) {
    visit(coordinate);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++coordinate[axis] < shape[axis]) break;
      coordinate[axis] = 0;
    }
  }
}

Plain Plain::make(DType dtype, const Shape& shape, const std::function<Bits(const Shape&)>& element) {
  Plain result{dtype, shape, {}};
  for_each_coordinate(shape, [&](const Shape& coordinate) { result.elements.push_back(element(coordinate)); });
  return result;
}

Plain Plain::of(DType dtype, const std::vector<double>& values, const Shape& shape) {
  Plain result{dtype, shape.empty() ? Shape{std::ssize(values)} : shape, {}};
  for (const double value : values)
    result.elements.push_back(is_float(dtype) ? encode(value, dtype) : convert(std::llround(value), i64, dtype));
  return result;
}

Bits Plain::at(const Shape& coordinate) const {
  int64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] > 1) index = (index * shape[axis]) + coordinate[coordinate.size() - shape.size() + axis];
  return elements[index];
}

namespace plain {

DType promote(DType a, DType b) {
  if (is_float(a) && is_float(b) && a != b) return f32;
  const auto standing = [](DType type) { return std::tuple(is_float(type), type != boolean, size_of(type)); };
  return standing(a) > standing(b) ? a : b;
}

DType operand_type(const Function& function, DType a, DType b) {
  const DType type = promote(a, b);
  if (function.on_integers == nullptr && !is_float(type)) return f32;
  const bool logical =
      function.name.size() == 1 && std::string_view("&|^~").find(function.name) != std::string_view::npos;
  return type == boolean && !logical ? i32 : type;
}

std::optional<Shape> common_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return common_shape(b, a);
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& extent = shape[a.size() - b.size() + axis];
    if (extent == 1)
      extent = b[axis];
    else if (b[axis] != 1 && b[axis] != extent)
      return std::nullopt;
  }
  return shape;
}

Plain apply(const Function& function, const Plain& a, const Plain& b) {
  const DType type = operand_type(function, a.dtype, b.dtype);
  return Plain::make(function.compares ? boolean : type, *common_shape(a.shape, b.shape), [&](const Shape& at) -> Bits {
    const Bits x = convert(a.at(at), a.dtype, type);
    const Bits y = convert(b.at(at), b.dtype, type);
    if (!is_float(type)) {
      const uint64_t result = function.on_integers(x, y, 8 * size_of(type));
      return wrap(type == boolean ? result % 2 : result, type);
    }
    const double result = function.on_reals(decode(x, type), decode(y, type));
    return function.compares ? static_cast<Bits>(result) : encode(result, type);
  });
}

Plain fma(const Plain& a, const Plain& b, const Plain& c) {
  DType type = promote(promote(a.dtype, b.dtype), c.dtype);
  if (!is_float(type)) type = f32;
  return Plain::make(type, *common_shape(*common_shape(a.shape, b.shape), c.shape), [&](const Shape& at) {
    const auto of = [&](const Plain& x) { return static_cast<float>(decode(convert(x.at(at), x.dtype, type), type)); };
    return encode(std::fmaf(of(a), of(b), of(c)), type);
  });
}

Plain select(const Plain& condition, const Plain& if_true, const Plain& if_false) {
  const DType type = promote(if_true.dtype, if_false.dtype);
  const Shape shape = *common_shape(*common_shape(if_true.shape, if_false.shape), condition.shape);
  return Plain::make(type, shape, [&](const Shape& at) {
    const Plain& chosen = condition.at(at) != 0 ? if_true : if_false;
    return convert(chosen.at(at), chosen.dtype, type);
  });
}

Plain cast(const Plain& x, DType to, Overflow overflow) {
  Plain result{to, x.shape, x.elements};
  for (Bits& element : result.elements) element = convert(element, x.dtype, to, overflow);
  return result;
}

Plain broadcast(const Plain& x, const Shape& shape) {
  return Plain::make(x.dtype, shape, [&](const Shape& at) { return x.at(at); });
}

Plain transpose(const Plain& x, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(x.shape[axis]);
  Shape source(shape.size());
  return Plain::make(x.dtype, shape, [&](const Shape& at) {
    for (size_t axis = 0; axis < at.size(); ++axis) source[order[axis]] = at[axis];
    return x.at(source);
  });
}

Plain resize(const Plain& x, const Shape& shape, Bits fill) {
  return Plain::make(x.dtype, shape,
                     [&](const Shape& at) { return std::ranges::equal(at, x.shape, std::less()) ? x.at(at) : fill; });
}

Bits combine(Reduction reduction, Bits a, Bits b, DType dtype) {
  if (!is_float(dtype)) {
    if (reduction == Reduction::sum) return wrap(raw(a) + raw(b), dtype);
    return reduction == Reduction::max ? std::max(a, b) : std::min(a, b);
  }
  const double x = decode(a, dtype);
  const double y = decode(b, dtype);
  if (reduction == Reduction::sum) return encode(x + y, dtype);
  return encode(reduction == Reduction::max ? larger(x, y) : smaller(x, y), dtype);
}

Plain reduce(Reduction reduction, const Plain& x, int axis, Keep keep) {
  const DType type = x.dtype == boolean && reduction == Reduction::sum ? i32 : x.dtype;
  Shape shape = x.shape;
  shape[axis] = 1;
  Plain result = Plain::make(type, shape, [&](Shape at) {
    std::vector<Bits> level;
    for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) level.push_back(x.at(at));
    while (level.size() > 1) {
      for (size_t i = 0; i < level.size(); i += 2)
        level[i / 2] = i + 1 < level.size() ? combine(reduction, level[i], level[i + 1], type) : level[i];
      level.resize((level.size() + 1) / 2);
    }
    return level[0];
  });
  if (keep == Keep::no) result.shape.erase(result.shape.begin() + axis);
  return result;
}

} // namespace plain
} // namespace octile::test
