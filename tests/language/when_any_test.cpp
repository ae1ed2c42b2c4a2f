// Rare work on some rows. Whichever warps skip it, the result is that of running it everywhere.

#include "tests/language/products.h"

namespace octile::test {
namespace {

/// From -3 to 3, but for one 100 in each of these rows.
Plain with_peaks(const Shape& shape, const std::vector<int64_t>& rows, DType dtype = f32) {
  Plain x = small_integers(dtype, shape, 1);
  for (const int64_t row : rows) x.elements[(row * shape[1]) + (row * 7 % shape[1])] = encode(100, dtype);
  return x;
}

/// `formula` is given when_any, and then a function that always runs the body.
using Rarely = std::function<void(const Tile&, const std::function<void()>&)>;

void check_rare(Device device, const std::vector<Plain>& inputs,
                const std::function<Tiles(const Tiles&, const Rarely&)>& formula, int threads = 256) {
  const auto run = [&](const Rarely& rarely) {
    return compute(device, inputs, [&](const Tiles& in) { return formula(in, rarely); }, threads);
  };
  const std::vector<Plain> got = run([](const Tile& condition, const auto& body) { when_any(condition, body); });
  const std::vector<Plain> always = run([](const Tile&, const auto& body) { body(); });
  const std::vector<Plain> never = run([](const Tile&, const auto&) {});
  for (size_t i = 0; i < got.size(); ++i) {
    CHECK_SAME(got[i], always[i]);
    CHECK_FALSE(difference(always[i], never[i]).empty());
  }
}

TEST_CASE("when_any changes the rows that ask for it, on every target") {
  for_each_device([](Device device) {
    for (const DType type : {f32, f16}) {
      check_rare(device, {with_peaks({64, 32}, {0, 37, 63}, type)}, [](const Tiles& in, const Rarely& rarely) {
        Var x(in[0]);
        Var tops(zeros({64, 1}, in[0].dtype()));
        const Tile large = x > 50;
        rarely(large, [&] {
          const Tile moves = max(large, 1, Keep::dims);
          tops = select(moves, max(x, 1, Keep::dims), tops);
          x = select(moves, x - tops, x);
        });
        return Tiles{x, tops};
      });
    }
  });
}

TEST_CASE("when_any may hold another") {
  for_each_device([](Device device) {
    for (const Shape& shape : {Shape{64, 32}, Shape{4, 2048}}) {
      check_rare(device, {with_peaks(shape, {0, 3})}, [](const Tiles& in, const Rarely& rarely) {
        Var x(in[0]);
        rarely(x > 50, [&] {
          x = select(x > 50, x + expand_dims(iota(in[0].shape()[0]), 1), x);
          rarely(x > 101, [&] { x = select(max(x, 1, Keep::dims) > 101, -x, x); });
        });
        return Tiles{x};
      });
    }
  });
}

TEST_CASE("when_any's body may reduce across warps") {
  for_each_device([](Device device) {
    check_rare(device, {with_peaks({2, 2048}, {1})}, [](const Tiles& in, const Rarely& rarely) {
      Var x(in[0]);
      rarely(x > 50, [&] { x = select(max(x, 1, Keep::dims) > 50, x - sum(x, 1, Keep::dims), x); });
      return Tiles{x};
    });
  });
}

TEST_CASE("when_any reaches the whole of a row that several warps share") {
  for_each_main_device([](Device device) {
    check_rare(device, {with_peaks({2, 2048}, {1})}, [](const Tiles& in, const Rarely& rarely) {
      Var x(in[0]);
      const Tile factor = select(max(x, 1, Keep::dims) > 50, 0.5, 1.0);
      rarely(x > 50, [&] { x *= factor; });
      return Tiles{x};
    });
  });
}

TEST_CASE("when_any's condition may lie in other warps than the rows that it changes") {
  for_each_main_device([](Device device) {
    const std::vector<Plain> inputs{small_integers(f16, {128, 16}, 1), small_integers(f16, {16, 16}, 2)};
    for (const Shape& shape : {Shape{128}, {128, 1}}) {
      check_rare(device, inputs, [&](const Tiles& in, const Rarely& rarely) {
        Var x(dot(in[0], in[1], {}, {.warp_columns = 1}));
        const Tile chosen = iota(128) == 85;
        rarely(reshape(chosen, shape), [&] { x = select(expand_dims(chosen, 1), x + 1, x); });
        return Tiles{x};
      });
    }
  });
}

TEST_CASE("when_any stands in a loop, and takes tiles of any shape") {
  for_each_main_device([](Device device) {
    for (const Shape& shape : {Shape{1000}, {37, 5}, {3, 8, 40}}) {
      check_rare(device, {ramp(f32, shape)}, [](const Tiles& in, const Rarely& rarely) {
        Var x(in[0]);
        for_range(0, 4, 1, [&](const Tile& i) {
          const Tile hit = x == cast(i, f32) * 60;
          rarely(hit, [&] { x = select(hit, -1 - x, x); });
        });
        return Tiles{x};
      });
    }
  });
}

} // namespace
} // namespace octile::test
