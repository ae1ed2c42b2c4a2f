#include "tests/language/random/generator.h"

#include <algorithm>
#include <list>
#include <numeric>

#include <fmt/ranges.h>

namespace octile::test {

Script random_script(uint64_t seed) {
  // A script with more tensors than a call can take is drawn again.
  for (std::mt19937_64 seeds(seed);;)
    if (Script script = Generator(seeds()).run(); script.buffers.size() <= max_tensors) return script;
}

Script Generator::run() {
  script_.threads = static_cast<int>(pick({0, 0, 1, 32, 64, 96, 128, 160, 192, 256, 320, 448, between(1, 1024)}));
  script_.blocks = between(1, 3);
  script_.scalars = {between(-3, 6), between(0, 4), static_cast<double>(between(-40, 40)) / 7};
  // Compile time goes by the elements on a thread.
  largest_tile_ = std::clamp(script_.threads, 64, 512) * pick({2, 4, 8, 8, 16});
  aligned_ = one_in(3);
  for (const DType dtype : {i64, i64, i32, f32}) use(add_value(dtype, {}));
  scope_.indices = {0, 1, 2};
  script_.body = region(between(3, 12));
  if (script_.threads <= 256 && one_in(2)) script_.cluster = static_cast<int>(between(2, 8));
  return std::move(script_);
}

std::vector<int> Generator::permutation(size_t size) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 1; i < size; ++i) std::swap(order[i], order[between(0, static_cast<int64_t>(i))]);
  return order;
}

DType Generator::any_type() { return one_in(2) ? pick(real_types) : pick(all_types); }

Shape Generator::any_shape(int64_t rank) {
  Shape shape(rank);
  int64_t room = largest_tile_;
  for (const int axis : permutation(rank)) {
    const int64_t extent = pick({between(1, 9), between(1, 70), between(1, room), int64_t{1} << between(0, 9),
                                 8 * between(1, 24), 32 * between(1, 7)});
    shape[axis] = extent <= room ? extent : between(1, room);
    if (aligned_ && shape[axis] > 8) shape[axis] -= shape[axis] % pick({4, 8, 8, 8});
    room /= shape[axis];
  }
  return shape;
}

int Generator::add_value(DType dtype, const Shape& shape) {
  values_.push_back({dtype, shape});
  scope_.values.push_back(static_cast<int>(values_.size()) - 1);
  return scope_.values.back();
}

int Generator::define(DType dtype, const Shape& shape, const std::string& text, const Traced& traced,
                      const Evaluated& evaluated) {
  const int id = add_value(dtype, shape);
  scope_.steps.push_back({fmt::format("v{}: {}{} = {}", id, name_of(dtype), shape, text),
                          [=](Tracing& tracing) {
                            const Tile tile = tracing.values[id] = traced(tracing);
                            if (tile.dtype() != dtype || tile.shape() != shape)
                              throw std::logic_error(
                                  fmt::format("v{} is {}{}", id, name_of(tile.dtype()), tile.shape()));
                          },
                          [=](Evaluation& evaluation) { evaluation.values[id] = evaluated(evaluation); }});
  return id;
}

int Generator::use(int value) {
  values_[value].read = true;
  return value;
}

/// Recent values are favoured, which makes long chains.
int Generator::any_value() {
  if (scope_.values.size() <= 4) return use(load_new(any_shape(between(1, 3))));
  const int64_t last = std::ssize(scope_.values) - 1;
  return use(scope_.values[one_in(3) ? between(0, last) : last - pick({0, 0, 0, 1, 2})]);
}

int Generator::any_tile() {
  const int x = any_value();
  return values_[x].shape.empty() ? use(load_new(any_shape(between(1, 3)))) : x;
}

/// A value that broadcasts with `shape` or, if `within`, to it.
int Generator::partner(const Shape& shape, bool within) {
  std::vector<int> fitting;
  for (const int value : scope_.values) {
    const std::optional<Shape> both = plain::common_shape(shape, values_[value].shape);
    if (both && (within ? *both == shape : count_of(*both) <= largest_tile_) &&
        (!values_[value].shape.empty() || one_in(4)))
      fitting.push_back(value);
  }
  if (!fitting.empty() && !one_in(3)) return use(pick(fitting));
  Shape own(shape.begin() + (one_in(4) ? between(0, std::ssize(shape)) : 0), shape.end());
  for (int64_t& extent : own) extent = one_in(5) ? 1 : extent;
  return use(load_new(own));
}

void Generator::step() {
  switch (between(0, 19)) {
  case 0:
    load_new(any_shape(between(1, 3)));
    break;
  case 1:
  case 2:
  case 3:
    elementwise();
    break;
  case 4:
    choose();
    break;
  case 5:
    one_in(2) ? multiply_add() : reinterpret();
    break;
  case 6: {
    const int x = any_value();
    const DType to = pick(all_types);
    cast_to(x, to, one_in(2) ? Overflow::nosat : Overflow::saturate);
    break;
  }
  case 7:
  case 8:
  case 9:
  case 10:
    rearrange();
    break;
  case 11:
  case 12:
  case 13:
    reduction();
    break;
  case 14:
  case 15:
    revisit();
    break;
  case 16:
    atomic();
    break;
  case 17:
    if (scope_.variables.empty())
      scope_.indices.push_back(apply("%", cast_to(scalar_of(any_value()), i32), 4));
    else
      one_in(2) ? assign(pick(scope_.variables)) : void(copy(pick(scope_.variables), true));
    break;
  default:
    scope_.depth <= 2 ? control_flow() : reduction();
  }
}

Step Generator::region(int64_t steps, int index) {
  Scope outer = scope_;
  scope_.steps.clear();
  ++scope_.depth;
  if (index >= 0) scope_.indices.insert(scope_.indices.end(), 3, index);
  if (!scope_.variables.empty()) copy(scope_.variables.back(), true);
  while (steps-- > 0) step();
  for (const int variable : outer.variables)
    if (!one_in(3)) assign(variable);
  for (size_t i = outer.values.size(); i < scope_.values.size(); ++i)
    if (!values_[scope_.values[i]].read) keep(scope_.values[i]);
  std::swap(outer, scope_);
  return sequence(std::move(outer.steps));
}

int Generator::copy(int value, bool of_variable) {
  const Value type = values_[value];
  return define(
      type.dtype, type.shape, fmt::format("v{}", value),
      [=](Tracing& t) { return of_variable ? static_cast<Tile&>(*t.variables[value]) : t.values[value]; },
      [=](Evaluation& e) { return e.values[value]; });
}

void Generator::assign(int variable) {
  const Value type = values_[variable];
  int x = partner(type.shape, true);
  if (one_in(2)) {
    x = arithmetic(x);
    x = apply(functions()[between(0, 1)], arithmetic(copy(variable, true)), x);
  }
  x = use(cast_to(x, type.dtype));
  scope_.steps.push_back({fmt::format("v{} = v{}", variable, x),
                          [=](Tracing& t) { *t.variables[variable] = t.values[x]; },
                          [=](Evaluation& e) { e.values[variable] = plain::broadcast(e.values[x], type.shape); }});
}

Step Generator::loop() {
  const int64_t unit = one_in(3) ? pick({4, 8, 16, 64}) : 1;
  const int64_t begin = unit * between(-1, 1);
  const int64_t end = unit * between(1, 4);
  const int64_t stride = unit * pick({1, 1, 2, 3});
  // A bound is a literal, or an index.
  const int end_value = unit == 1 && scope_.depth == 1 && one_in(2) ? pick(scope_.indices) : -1;
  const int stride_value = unit == 1 && one_in(6) ? pick(scope_.indices) : -1;
  const int index = use(add_value(i64, {}));
  const Step body = region(between(1, 3), index);
  std::erase(scope_.values, index);

  const auto name = [](int value, int64_t literal) {
    return value < 0 ? std::to_string(literal) : fmt::format("v{}", value);
  };
  return {fmt::format("for v{} from {} below {} by {}\n{}", index, begin, name(end_value, end),
                      name(stride_value, stride), body.text),
          [=](Tracing& t) {
            const auto bound = [&](int value, int64_t literal) {
              return value < 0 ? Operand(literal) : t.values[value];
            };
            for_range(begin, bound(end_value, end), bound(stride_value, stride), [&](Tile i) {
              t.values[index] = i;
              body.trace(t);
            });
          },
          [=](Evaluation& e) {
            const auto bound = [&](int value, int64_t literal) {
              return value < 0 ? literal : e.values[value].elements[0];
            };
            const int64_t by = bound(stride_value, stride);
            for (int64_t i = begin; by > 0 && i < bound(end_value, end); i += by) {
              e.values[index] = {i64, {}, {i}};
              body.evaluate(e);
            }
          }};
}

Step Generator::branch() {
  const int decider = one_in(3) ? scalar_of(any_value()) : pick(scope_.indices);
  const int test = use(apply(one_in(2) ? ">" : "!=", arithmetic(decider), 0));
  const Step then = region(between(1, 2));
  const Step otherwise = one_in(2) ? region(between(0, 2)) : sequence({});
  return {fmt::format("when v{}\n{}otherwise\n{}", test, then.text, otherwise.text),
          [=](Tracing& t) { when(t.values[test], [&] { then.trace(t); }, [&] { otherwise.trace(t); }); },
          [=](Evaluation& e) { (e.values[test].elements[0] != 0 ? then : otherwise).evaluate(e); }};
}

/// Declares variables, runs a loop or a branch, and leaves what the variables then hold as ordinary values.
void Generator::control_flow() {
  std::vector<int> declared;
  for (int64_t left = between(0, 2); left > 0; --left) {
    declared.push_back(use(copy(any_value(), false)));
    scope_.values.pop_back();
  }
  scope_.variables.insert(scope_.variables.end(), declared.begin(), declared.end());
  const Step inner = one_in(3) ? branch() : loop();
  scope_.variables.resize(scope_.variables.size() - declared.size());
  scope_.steps.push_back({fmt::format("with the Vars {}, {}", declared, inner.text),
                          [=](Tracing& t) {
                            std::list<Var> variables;
                            for (const int id : declared) t.variables[id] = &variables.emplace_back(t.values[id]);
                            inner.trace(t);
                            for (const int id : declared) t.values[id] = static_cast<Tile&>(*t.variables[id]);
                          },
                          inner.evaluate});
  for (const int id : declared) copy(id, false);
}

} // namespace octile::test
