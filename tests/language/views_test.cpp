// Views, and the accesses to them.

#include <cmath>

#include "tests/language/support.h"
#include "tests/ops/process.h"

namespace octile::test {
namespace {

using Body = std::function<void(View x, View y)>;

/// Runs `body` in one block, and returns what it leaves in `y`.
Plain after(Device device, const Plain& x, const Plain& y, const Body& body) {
  const Array out = upload(device, y);
  Kernel("views", [&](Builder& k) {
    const View input = k.input("x", {x.shape.begin(), x.shape.end()});
    k.threads(128);
    body(input, k.inout("y", {y.shape.begin(), y.shape.end()}));
  })(device.stream(), upload(device, x), out);
  return download(out);
}

Plain filled(DType dtype, const Shape& shape, double value) { return ramp(dtype, shape, value, 0); }

TEST_CASE("what lies outside a view reads as the fill") {
  for_each_device([](Device device) {
    const Plain result = after(device, ramp(i32, {2, 3}, 1), filled(i32, {6, 4}, 99), [](View x, View y) {
      store(y[0], load(x[1].slice(0, 1, 4)));
      store(y[1], load(x[1].slice(0, -2, 4), -1));
      store(y[2], load(x[2].slice(0, 0, 4), load(x[0][1])));
      store(y[3], load(x[-1].slice(0, 0, 4), 7));
      store(y[4], load(x[0].slice(0, 1, 1).slice(0, -1, 4), 8));
      store(y[5], load(x[0].slice(0, 0, load(x[0][1])).slice(0, 0, 4), 9));
    });
    CHECK_SAME(result,
               Plain::of(i32, {5, 6, 0, 0, -1, -1, 4, 5, 2, 2, 2, 2, 7, 7, 7, 7, 8, 2, 8, 8, 1, 2, 9, 9}, {6, 4}));
  });
}

TEST_CASE("offsets far outside a view reach nothing") {
  const Kernel far("far", [](Builder& k) {
    const View x = k.inout("x", {8, 8});
    const View y = k.output("y", {8, 8});
    const Tile offset = k.scalar("offset", i64);
    store(y, load(x.slice(1, offset, 8), 1) + load(x[offset], 2) + load(x.slice(0, offset, 8).slice(0, offset, 8), 4));
    store(x.slice(0, offset, 8), 0);
  });
  for_each_device([&](Device device) {
    const Array x = upload(device, filled(f32, {8, 8}, 100));
    const Array y(device, f32, {8, 8});
    for (const int64_t offset : {int64_t{1} << 32, -(int64_t{1} << 32), int64_t{1} << 62, INT64_MAX, INT64_MIN}) {
      far(device.stream(), x, y, offset);
      CHECK_SAME(download(y), filled(f32, {8, 8}, 7));
      CHECK_SAME(download(x), filled(f32, {8, 8}, 100));
    }
  });
}

TEST_CASE("a store is broadcast, cast, masked and cut to its view") {
  for_each_device([](Device device) {
    const Plain result = after(device, ramp(f32, {3}, 1), filled(f16, {4, 3}, 9), [](View x, View y) {
      store(y.window({-1, 1}, {3, 3}), load(x));
      store(y[2], load(x), iota(3) != 1);
      store(y[3].slice(0, 1, 1).slice(0, -1, 3), 0.5);
      store(y[4], 0);
    });
    CHECK_SAME(result, Plain::of(f16, {9, 1, 2, 9, 1, 2, 1, 9, 3, 9, 0.5, 9}, {4, 3}));
  });
}

TEST_CASE("tiles of indices gather and scatter") {
  for_each_device([](Device device) {
    const Plain result = after(device, ramp(i32, {3, 3}, 1), filled(i32, {5, 3}, 0), [](View x, View y) {
      store(y.slice(0, 0, 2), load(x[2 - (iota(2) * 3)], -1));
      store(y[2], load(x.at({iota(3), 2 - iota(3)})));
      store(y[3], load(x.at({1, cast(iota(3) / 2, i8)})));
      store(y[4][iota(3) + 1], load(x[0]));
    });
    CHECK_SAME(result, Plain::of(i32, {7, 8, 9, -1, -1, -1, 3, 5, 7, 4, 4, 5, 0, 1, 2}, {5, 3}));
  });
}

TEST_CASE("a view knows its type, rank and extents") {
  const Kernel extents("extents", [](Builder& k) {
    const Dim rows = k.dim("rows");
    const View x = k.input("x", {rows, 5, k.dim("n")});
    const View y = k.output("y", {7});
    CHECK(x.dtype() == bf16);
    CHECK(x[0].rank() == 2);
    CHECK(x.at({iota(4), iota(4)}).rank() == 2);
    CHECK(x.present());
    CHECK_FALSE(View().present());
    int position = 0;
    for (const Tile& extent : {x.extent(0), x.extent(1), x[0].extent(-1), x[iota(9)].extent(0), x[iota(9)].extent(2),
                               x.slice(1, 0, rows + 10).extent(1), x.slice(1, 0, -rows).extent(1)})
      store(y[position++], extent);
  });
  for_each_main_device([&](Device device) {
    const Array y(device, i64, {7});
    extents(device.stream(), Array(device, bf16, {3, 5, 4}), y);
    CHECK_SAME(download(y), Plain::of(i64, {3, 5, 4, 9, 4, 13, 0}));
  });
}

TEST_CASE("accesses to a tensor take effect in program order") {
  constexpr int64_t n = 1000;
  const Plain x = noise(i32, {n});
  for_each_device([&](Device device) {
    const Plain result = after(device, x, filled(i32, {n}, 0), [&](View in, View y) {
      store(y, load(in));
      store(y, load(y[n - 1 - iota(n)]));
      for_range(0, 3, 1, [&](Tile) { store(y, load(y.slice(0, 100, n))); });
      atomic_add(y[n - 1], load(y[0]));
      store(y[0], load(y[n - 1]) + 1);
    });
    Plain expected = Plain::make(i32, {n}, [&](const Shape& at) { return at[0] < 700 ? x.elements[699 - at[0]] : 0; });
    expected.elements[n - 1] = expected.elements[0]++;
    CHECK_SAME(result, expected);
  });
}

TEST_CASE("a loop updates windows that are apart, touch or overlap") {
  constexpr int64_t n = 1500;
  constexpr int64_t length = 512;
  for (const int64_t step : {length + 4, length, length - 4, length / 2}) {
    Plain expected = ramp(i32, {n});
    for (int64_t start = 0; start < n; start += step)
      for (int64_t i = start; i < std::min(start + length, n); ++i) expected.elements[i] *= 3;
    for_each_main_device([&](Device device) {
      const Plain result = after(device, filled(i32, {}, 3), ramp(i32, {n}), [&](View x, View y) {
        for_range(0, n, step, [&](Tile i) { store(y.slice(0, i, length), load(y.slice(0, i, length)) * load(x)); });
      });
      CHECK_SAME(result, expected);
    });
  }
}

TEST_CASE("atomics combine the values of all blocks") {
  const Kernel histogram("histogram", [](Builder& k) {
    const Dim n = k.dim("n");
    const View x = k.input("x", {n});
    const View counts = k.inout("counts", {7});
    const View top = k.inout("top", {7});
    const View blocks = k.inout("blocks", {});
    const Tile values = load(x.slice(0, k.grid(ceil_div(n, 100))[0] * 100, 100), -1);
    atomic_add(counts[values % 7], 1);
    atomic_max(top[values % 7], cast(values - 697, top.dtype()));
    atomic_add(blocks, 1);
  });
  for_each_device([&](Device device) {
    for (const DType type : {f32, i32, i64}) {
      const Array counts = upload(device, filled(type, {7}, 5));
      const Array top = upload(device, filled(type, {7}, -1000));
      const Array blocks = upload(device, filled(type, {}, 0));
      histogram(device.stream(), upload(device, ramp(i32, {702})), counts, top, blocks);
      CHECK_SAME(download(counts), Plain::of(type, {106, 106, 105, 105, 105, 105, 105}));
      CHECK_SAME(download(top), Plain::of(type, {3, 4, -2, -1, 0, 1, 2}));
      CHECK_SAME(download(blocks), filled(type, {}, 8));
    }
  });
}

TEST_CASE("atomic_max keeps NaN of either sign, and puts -0 below +0") {
  std::vector<Bits> values = Plain::of(f32, {-INFINITY, -2, -0.0, 0, 1e-40, 3, INFINITY}).elements;
  values.insert(values.end(), {0x7fc00000, 0xffc00000});
  const Shape square{std::ssize(values), std::ssize(values)};
  const Plain x = Plain::make(f32, square, [&](const Shape& at) { return values[at[0]]; });
  const Plain y = plain::transpose(x, {1, 0});
  const Plain expected = Plain::make(
      f32, square, [&](const Shape& at) { return plain::combine(Reduction::max, x.at(at), y.at(at), f32); });
  for_each_device([&](Device device) {
    CHECK_SAME(after(device, x, y, [](View in, View out) { atomic_max(out, load(in)); }), expected);
  });
}

TEST_CASE("a prefetch changes no result, and is emitted only with dependent launch") {
  const Kernel copy("copy", [](Builder& k) {
    const View x = k.input("x", {3, 64});
    prefetch(x);
    prefetch(x.window({-1, 32}, {5, 64}));
    store(k.output("y", {3, 64}), load(x));
  });
  for_each_device([&](Device device) {
    const Array x = upload(device, ramp(f32, {3, 64}));
    const Array y(device, f32, {3, 64});
    copy(device.stream(), x, y);
    CHECK_SAME(download(y), download(x));
    CHECK(contains(copy.trace(device.target(), x, y).emit(Stage::llvm, device.target()), "prefetch") ==
          device.target().has(Feature::dependent_launch));
  });
}

} // namespace
} // namespace octile::test
