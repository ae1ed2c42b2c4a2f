#pragma once

// Grows a Script a step at a time. It knows each value's type and shape, so every script is a legal program, and it
// stores each value that nothing else reads, so no step is dead code.
//
// No expression draws twice from the random engine where C++ leaves the order open, or seeds would vary by compiler.

#include <random>

#include "tests/language/random/script.h"

namespace octile::test {

struct Place;
struct Offset;

class Generator {
public:
  explicit Generator(uint64_t seed) : random_(seed) {}
  Script run();

private:
  struct Value {
    DType dtype;
    Shape shape;
    bool read = false;
  };

  /// What a region can see, and the steps that it has so far.
  struct Scope {
    std::vector<int> values;
    std::vector<int> indices; ///< Integer scalars that are small enough to be offsets.
    std::vector<int> variables;
    std::vector<Step> steps;
    int depth = 0;
  };

  using Traced = std::function<Tile(Tracing&)>;
  using Evaluated = std::function<Plain(Evaluation&)>;

  // generator.cpp: choices, bookkeeping and regions.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool one_in(int64_t n) { return between(1, n) == 1; }
  template <class List> auto pick(const List& list) { return std::data(list)[between(0, std::ssize(list) - 1)]; }
  int64_t pick(std::initializer_list<int64_t> list) { return pick<>(list); }
  std::vector<int> permutation(size_t size);
  DType any_type();
  Shape any_shape(int64_t rank);
  int add_value(DType dtype, const Shape& shape);
  int define(DType dtype, const Shape& shape, const std::string& text, const Traced& traced,
             const Evaluated& evaluated);
  int use(int value);
  int any_value();
  int any_tile();
  int partner(const Shape& shape, bool within);
  void step();
  Step region(int64_t steps, int index = -1);
  void control_flow();
  Step loop();
  Step branch();
  void assign(int variable);
  int copy(int value, bool of_variable);

  // tile_steps.cpp
  int cast_to(int x, DType to, Overflow overflow = Overflow::saturate);
  int arithmetic(int x);
  int apply(const Function& function, int a, int b);
  int apply(std::string_view name, int a, int64_t literal);
  int condition(int x);
  int reshape_to(int x, const Shape& shape);
  int reduce(int x, Reduction reduction, int axis, Keep keep);
  int scalar_of(int x);
  int counting(int64_t size);
  void elementwise();
  void choose();
  void multiply_add();
  void reinterpret();
  void rearrange();
  void reduction();

  // memory_steps.cpp
  int add_buffer(Buffer::Role role, DType dtype, Shape shape);
  Offset any_offset(int64_t slack);
  Place place(Buffer::Role role, DType dtype, const Shape& shape, bool distinct);
  Place place_in(int buffer, const Shape& shape, bool distinct);
  Place whole(DType dtype, const Shape& shape);
  int positions(int64_t count, int64_t extent, bool distinct);
  int load_from(const Place& from);
  int load_new(const Shape& shape);
  void store_to(const Place& to, int x, bool masked);
  void keep(int x);
  void revisit();
  void atomic();

  std::mt19937_64 random_;
  Script script_;
  Scope scope_;
  std::vector<Value> values_;
  int64_t largest_tile_ = 0;
  bool aligned_ = false; ///< Extents, offsets and addresses are mostly round, so that accesses are wide.
};

} // namespace octile::test
