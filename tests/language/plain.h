#pragma once

// The tile language on the host, an element at a time, as the comments of octile/tile.h define it.

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "tests/language/numbers.h"

namespace octile::test {

int64_t count_of(const Shape& shape);

/// Visits every coordinate in row-major order.
void for_each_coordinate(const Shape& shape, const std::function<void(const Shape&)>& visit);

/// A tile's elements in row-major order.
struct Plain {
  DType dtype = f32;
  Shape shape;
  std::vector<Bits> elements;

  static Plain make(DType dtype, const Shape& shape, const std::function<Bits(const Shape&)>& element);

  /// Numbers that are cast to `dtype`. With no shape, they make a row.
  static Plain of(DType dtype, const std::vector<double>& values, const Shape& shape = {});

  /// Broadcasts: leading coordinates, and those on axes of extent 1, are ignored.
  Bits at(const Shape& coordinate) const;
};

/// An exact elementwise function, in the tile language and on the host. A unary one ignores its second operand.
struct Function {
  std::string_view name;
  int arity;
  bool compares;
  Tile (*traced)(const Operand&, const Operand&);
  double (*on_reals)(double, double);       ///< Null if it takes only integers.
  uint64_t (*on_integers)(Bits, Bits, int); ///< Also given the type's width. Null if integers count as f32.
};

std::span<const Function> functions();

enum class Reduction : uint8_t { sum, max, min };

namespace plain {

DType promote(DType a, DType b);

/// The type that `function` computes in.
DType operand_type(const Function& function, DType a, DType b);

/// The shape that both broadcast to, if there is one.
std::optional<Shape> common_shape(const Shape& a, const Shape& b);

Plain apply(const Function& function, const Plain& a, const Plain& b);
Plain fma(const Plain& a, const Plain& b, const Plain& c);
Plain select(const Plain& condition, const Plain& if_true, const Plain& if_false);
Plain cast(const Plain& x, DType to, Overflow overflow = Overflow::saturate);
Plain broadcast(const Plain& x, const Shape& shape);
Plain transpose(const Plain& x, const std::vector<int>& order);
Plain resize(const Plain& x, const Shape& shape, Bits fill);
Plain reduce(Reduction reduction, const Plain& x, int axis, Keep keep = Keep::no);
Bits combine(Reduction reduction, Bits a, Bits b, DType dtype);

} // namespace plain
} // namespace octile::test
