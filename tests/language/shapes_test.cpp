// Making tiles, changing their shape, and reducing them.

#include <cmath>

#include "tests/language/support.h"

namespace octile::test {
namespace {

TEST_CASE("full, zeros and iota make tiles") {
  for_each_device([](Device device) {
    const auto out = compute(device, {}, [](const Tiles&) -> Tiles {
      return {full({2, 3}, iota(3), f16), zeros({5}), iota(1000), full({}, -2.5, bf16)};
    });
    CHECK_SAME(out[0], Plain::of(f16, {0, 1, 2, 0, 1, 2}, {2, 3}));
    CHECK_SAME(out[1], ramp(f32, {5}, 0, 0));
    CHECK_SAME(out[2], ramp(i32, {1000}));
    CHECK_SAME(out[3], ramp(bf16, {}, -2.5));
  });
}

TEST_CASE("shape functions move elements as documented") {
  for_each_device([](Device device) {
    const auto out = compute(device, {ramp(i32, {2, 3})}, [](const Tiles& in) -> Tiles {
      const Tile x = in[0];
      return {reshape(x, {-1, 2}),
              expand_dims(x, -1),
              transpose(x),
              transpose(expand_dims(x, 1), {-1, 0, 1}),
              resize(x, {3, 2}, 9),
              resize(x, {1, 4}),
              broadcast(x, {2, 2, 3}),
              reshape(resize(x + 7, {1, 1}), {})};
    });
    CHECK_SAME(out[0], ramp(i32, {3, 2}));
    CHECK_SAME(out[1], ramp(i32, {2, 3, 1}));
    CHECK_SAME(out[2], Plain::of(i32, {0, 3, 1, 4, 2, 5}, {3, 2}));
    CHECK_SAME(out[3], Plain::of(i32, {0, 3, 1, 4, 2, 5}, {3, 2, 1}));
    CHECK_SAME(out[4], Plain::of(i32, {0, 1, 3, 4, 9, 9}, {3, 2}));
    CHECK_SAME(out[5], Plain::of(i32, {0, 1, 2, 0}, {1, 4}));
    CHECK_SAME(out[6], Plain::of(i32, {0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5}, {2, 2, 3}));
    CHECK_SAME(out[7], ramp(i32, {}, 7));
  });
}

TEST_CASE("resize may cut one long axis and extend another") {
  const Plain x = noise(f32, {2, 2048});
  for_each_main_device([&](Device device) {
    const auto out = compute(device, {x}, [](const Tiles& in) -> Tiles { return {resize(in[0], {2048, 2})}; });
    CHECK_SAME(out[0], plain::resize(x, {2048, 2}, 0));
  });
}

TEST_CASE("tiles that are made from one another need not share a layout") {
  const Plain row = noise(i32, {2048});
  const Plain few = plain::resize(row, {3}, 0);
  for_each_main_device([&](Device device) {
    const auto out = compute(device, {row}, [](const Tiles& in) -> Tiles {
      const Tile cut = resize(in[0], {3});
      return {expand_dims(in[0], 1) * cut, sum(broadcast(cut, {2048, 3}), 0)};
    });
    CHECK_SAME(out[0], plain::apply(functions()[2], {i32, {2048, 1}, row.elements}, few));
    CHECK_SAME(out[1], plain::reduce(Reduction::sum, plain::broadcast(few, {2048, 3}), 0));
  });
}

TEST_CASE("a large tile is reduced along either axis within any chip's shared memory") {
  for (const Shape& shape : {Shape{64, 1024}, Shape{1024, 64}, Shape{96, 768}, Shape{7, 7168}}) {
    const Plain x = noise(f32, shape);
    for_each_main_device([&](Device device) {
      INFO(shape[0], " rows");
      const auto out = compute(device, {x}, [](const Tiles& in) -> Tiles { return {sum(in[0], 0), sum(in[0], 1)}; });
      CHECK_SAME(out[0], plain::reduce(Reduction::sum, x, 0));
      CHECK_SAME(out[1], plain::reduce(Reduction::sum, x, 1));
    });
  }
}

TEST_CASE("large transposes are right in each element size") {
  for (const DType type : {i8, f16, f32, i64}) {
    const Plain x = noise(type, {64, 128});
    for_each_main_device([&](Device device) {
      const auto out = compute(device, {x}, [](const Tiles& in) -> Tiles { return {transpose(in[0])}; });
      CHECK_SAME(out[0], plain::transpose(x, {1, 0}));
    });
  }
}

TEST_CASE("a tile may have eight axes") {
  const Plain x = noise(f32, {2, 3, 1, 2, 2, 3, 2, 5});
  const std::vector<int> order{7, 1, 0, 2, 6, 4, 5, 3};
  for_each_main_device([&](Device device) {
    const auto out = compute(device, {x}, [&](const Tiles& in) -> Tiles { return {sum(transpose(in[0], order), 1)}; });
    CHECK_SAME(out[0], plain::reduce(Reduction::sum, plain::transpose(x, order), 1));
  });
}

TEST_CASE("a sum adds neighbours first") {
  // 2^24 + 1 rounds down, so from the left the sums would be 4 and 0; exactly, they are 6 and 3.
  for_each_device([](Device device) {
    const auto out =
        compute(device, {Plain::of(f32, {0x1p24, 1, 1, -0x1p24, 4}), Plain::of(f32, {0x1p24, 1, 1, 1, -0x1p24})},
                [](const Tiles& in) -> Tiles { return {sum(in[0]), sum(in[1])}; });
    CHECK_SAME(out[0], ramp(f32, {}, 5));
    CHECK_SAME(out[1], ramp(f32, {}, 2));
  });
}

TEST_CASE("a sum has the same bits for any block size") {
  for (const int64_t n : {127, 769, 2880, 7168}) {
    const Plain x = noise(f32, {n});
    const Plain expected = plain::reduce(Reduction::sum, x, 0);
    for_each_main_device([&](Device device) {
      for (const int threads : {64, 96, 224, 448, 1024}) {
        INFO(n, " elements on ", threads, " threads");
        CHECK_SAME(compute(device, {x}, [](const Tiles& in) -> Tiles { return {sum(in[0])}; }, threads)[0], expected);
      }
    });
  }
}

TEST_CASE("reductions work on any axis and type") {
  for (const DType type : {f32, f16, bf16, i32, i64, i16, i8, boolean}) {
    const Plain x = noise(type, {5, 7, 37});
    for_each_device([&](Device device) {
      const auto out = compute(
          device, {x},
          [](const Tiles& in) -> Tiles {
            return {sum(in[0], 0), sum(in[0], -2, Keep::dims), sum(in[0]), max(in[0], 1), min(in[0], 2, Keep::dims)};
          },
          256);
      CHECK_SAME(out[0], plain::reduce(Reduction::sum, x, 0));
      CHECK_SAME(out[1], plain::reduce(Reduction::sum, x, 1, Keep::dims));
      CHECK_SAME(out[2], plain::reduce(Reduction::sum, x, 2));
      CHECK_SAME(out[3], plain::reduce(Reduction::max, x, 1));
      CHECK_SAME(out[4], plain::reduce(Reduction::min, x, 2, Keep::dims));
    });
  }
}

TEST_CASE("reductions keep NaN and the sign of zero, whatever the padding") {
  const Plain x = Plain::of(f32, {1, NAN, 3, -0.0, -0.0, -0.0, -4, -INFINITY, -2, 0, -0.0, 0}, {4, 3});
  for_each_device([&](Device device) {
    const auto out =
        compute(device, {x}, [](const Tiles& in) -> Tiles { return {sum(in[0]), max(in[0]), min(in[0])}; });
    CHECK_SAME(out[0], Plain::of(f32, {NAN, -0.0, -INFINITY, 0}));
    CHECK_SAME(out[1], Plain::of(f32, {NAN, -0.0, -2, 0}));
    CHECK_SAME(out[2], Plain::of(f32, {NAN, -0.0, -INFINITY, -0.0}));
  });
}

TEST_CASE("mean is right where the sum would overflow the tile's type") {
  for_each_main_device([](Device device) {
    const auto out = compute(device, {ramp(f16, {4096}, 100, 0), ramp(i8, {8}, 100), ramp(i32, {4}, 0x1p30, 0)},
                             [](const Tiles& in) -> Tiles { return {mean(in[0]), mean(in[1]), mean(in[2])}; });
    CHECK_SAME(out[0], ramp(f16, {}, 100));
    CHECK_SAME(out[1], ramp(f32, {}, 103.5));
    CHECK_SAME(out[2], ramp(f32, {}, 0x1p30));
  });
}

TEST_CASE("mean divides the sum in f32") {
  // A bf16 cannot hold 257.
  Plain one_hot = ramp(bf16, {257}, 0, 0);
  one_hot.elements[100] = encode(256, bf16);
  for_each_device([&](Device device) {
    const auto out = compute(device, {one_hot, ramp(i32, {2, 2})},
                             [](const Tiles& in) -> Tiles { return {mean(in[0]), mean(in[1], 1, Keep::dims)}; });
    CHECK_SAME(out[0], ramp(bf16, {}, 256.0 / 257));
    CHECK_SAME(out[1], Plain::of(f32, {0.5, 2.5}, {2, 1}));
  });
}

} // namespace
} // namespace octile::test
