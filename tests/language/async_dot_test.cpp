// Products in the background. Sums of small integers are exact on every chip, so they are compared bit for bit.

#include <fmt/format.h>

#include "tests/language/products.h"

namespace octile::test {
namespace {

using enum From;

struct Case {
  int64_t m = 64, n = 32, k = 32;
  DType a = f16, b = f16;
  From a_from = shared, b_from = transposed;
  int threads = 128;
  int warp_columns = 0;

  void check(Device device) const {
    INFO(fmt::format("{}[{}, {}] from {} by {}[{}, {}] from {}, on {} threads with warp_columns {}", name_of(a), m, k,
                     static_cast<int>(a_from), name_of(b), k, n, static_cast<int>(b_from), threads, warp_columns));
    const Plain left = small_integers(a, {m, k}, 1);
    const Plain right = small_integers(b, {k, n}, 2);
    const Formula formula = [&](const Tiles& in) {
      return Tiles{await(dot_async(factor(in[0], a_from), factor(in[1], b_from), {}, {.warp_columns = warp_columns}))};
    };
    CHECK_SAME(compute(device, {left, right}, formula, threads)[0], product(left, right));
  }
};

TEST_CASE("dot_async takes each factor from registers, from a shared tile or from its transpose") {
  for_each_hopper([](Device device) {
    for (const DType type : {f16, bf16, e4m3fn})
      for (const From a : {registers, shared, transposed})
        for (const From b : {registers, shared, transposed})
          Case{.n = 64, .k = 64, .a = type, .b = type, .a_from = a, .b_from = b}.check(device);
  });
}

TEST_CASE("dot_async takes every pair of FP8 formats, at any depth") {
  for_each_hopper([](Device device) {
    for (const DType a : fp8_types)
      for (const DType b : fp8_types) Case{.a = a, .b = b, .a_from = a == b ? shared : registers}.check(device);
    for (const int64_t k : {16, 48, 96, 256}) Case{.n = 16, .k = k, .a = e5m2, .b = e4m3fn}.check(device);
  });
}

TEST_CASE("dot_async serves any multiples of 16") {
  for_each_hopper([](Device device) {
    for (const From b : {shared, transposed}) {
      for (const int64_t n : {16, 48, 80, 96, 176, 256, 272}) {
        Case{.n = n, .k = 16, .a_from = registers, .b_from = b}.check(device);
        Case{.n = n, .k = 48, .b_from = b}.check(device);
      }
      for (const int64_t m : {16, 96, 128, 192})
        for (const From a : {registers, shared, transposed})
          Case{.m = m, .k = 80, .a_from = a, .b_from = b}.check(device);
    }
  });
}

TEST_CASE("neither the block's size nor warp_columns changes the result of dot_async") {
  for_each_hopper([](Device device) {
    for (const int threads : {192, 256, 384, 512}) {
      for (const int warp_columns : {0, 2, 3}) {
        for (const auto [m, n] : {std::pair(64, 16), {64, 96}, {128, 160}, {192, 64}}) {
          const From from = (m + n + warp_columns) % 3 == 0 ? transposed : shared;
          Case{m, n, 32, bf16, bf16, from, shared, threads, warp_columns}.check(device);
          Case{m, n, 32, bf16, bf16, registers, transposed, threads, warp_columns}.check(device);
        }
      }
    }
  });
}

TEST_CASE("dot_async is right where a row of its result is too wide for one instruction's registers") {
  for_each_hopper([](Device device) {
    for (const From b : {shared, transposed}) {
      Case{.m = 256, .n = 256, .k = 16, .b_from = b, .threads = 512}.check(device);
      Case{.m = 512, .n = 80, .k = 32, .a_from = registers, .b_from = b, .threads = 1024}.check(device);
    }
  });
}

TEST_CASE("dot_async gives the same on every target") {
  for_each_device([](Device device) {
    const DType own = device.target().resolve(fp8);
    Case{}.check(device);
    Case{.n = 48, .a = bf16, .b = bf16, .a_from = registers, .b_from = shared, .threads = 256}.check(device);
    Case{.a = own, .b = own}.check(device);
  });
}

TEST_CASE("dot_async's addend may be chosen between a sum and zero, turn by turn") {
  for_each_main_device([](Device device) {
    const Plain a = small_integers(f16, {64, 32}, 1);
    const Plain b = small_integers(f16, {32, 48}, 2);
    const Formula formula = [](const Tiles& in) {
      const Factor right = factor(in[1], shared);
      Var from_third = full({64, 48}, NAN, f32);
      Var from_last = from_third;
      for_range(0, 4, 1, [&](Tile turn) {
        from_third = await(dot_async(in[0], right, select(turn == 2, 0, from_third)));
        from_last = await(dot_async(in[0], right, select(turn < 3, from_last, 0)));
      });
      return Tiles{from_third * 0.5, from_last};
    };
    for (const Plain& result : compute(device, {a, b}, formula, 128)) CHECK_SAME(result, product(a, b));
  });
}

TEST_CASE("dot_async's addend may be zero, broadcast, used again, or another product") {
  for_each_main_device([](Device device) {
    const Plain a = small_integers(f16, {64, 32}, 1);
    const Plain b = small_integers(f16, {32, 48}, 2);
    const Plain row = small_integers(f32, {48}, 3);
    const Plain whole = small_integers(f32, {64, 48}, 4);
    const Formula formula = [](const Tiles& in) {
      const Factor right = factor(in[1], shared);
      const auto with = [&](const Tile& addend) { return dot_async(in[0], right, addend); };
      const Pending running = with(in[3]);
      const Tile meanwhile = in[3] + in[2];
      const Tile first = await(running);
      return Tiles{await(with(zeros({64, 48}))),
                   await(with(in[2])),
                   await(with(full({}, 2.0, f32))),
                   first,
                   meanwhile,
                   await(with(first))};
    };
    const std::vector<Plain> got = compute(device, {a, b, row, whole}, formula, 128);
    const Plain ab = product(a, b);
    CHECK_SAME(got[0], ab);
    CHECK_SAME(got[1], plus(ab, row));
    CHECK_SAME(got[2], plus(ab, Plain::of(f32, {2})));
    CHECK_SAME(got[3], plus(ab, whole));
    CHECK_SAME(got[4], plus(whole, row));
    CHECK_SAME(got[5], plus(ab, plus(ab, whole)));
  });
}

TEST_CASE("several products run at once, and are awaited in any order") {
  for_each_main_device([](Device device) {
    const std::vector<Plain> in{small_integers(f16, {64, 32}, 1), small_integers(f16, {32, 32}, 2),
                                small_integers(f16, {32, 16}, 3), small_integers(f16, {32, 48}, 4)};
    std::array order{0, 1, 2};
    do {
      const Formula formula = [&](const Tiles& x) {
        const std::array factors{factor(x[1], shared), factor(x[2], registers), factor(x[3], transposed)};
        std::vector<Pending> running;
        for (const Factor& right : factors) running.push_back(dot_async(x[0], right));
        Tiles results(3);
        for (const int i : order) results[i] = await(running[i]) + 1;
        return results;
      };
      const std::vector<Plain> got = compute(device, in, formula, 128);
      for (const int i : order) CHECK_SAME(got[i], plus(product(in[0], in[i + 1]), Plain::of(f32, {1})));
    } while (std::ranges::next_permutation(order).found);
  });
}

TEST_CASE("a product may run through a loop, a branch and a reduction, and feed the next") {
  for_each_main_device([](Device device) {
    const Plain a = small_integers(f16, {128, 16}, 1);
    const Plain b = small_integers(f16, {16, 16}, 2);
    const Formula formula = [](const Tiles& in) {
      const Factor right = factor(in[1], shared);
      const Pending running = dot_async(in[0], right);
      Var total(zeros({128, 16}));
      for_range(0, 3, 1, [&](const Tile& i) { when(i != 1, [&] { total = await(dot_async(in[0], right, total)); }); });
      const Tile largest = max(total, 0);
      const Tile first = await(running);
      return Tiles{first, total, largest, await(dot_async(cast(first, f16), right))};
    };
    const std::vector<Plain> got = compute(device, {a, b}, formula, 256);
    const Plain ab = product(a, b);
    CHECK_SAME(got[0], ab);
    CHECK_SAME(got[1], plus(ab, ab));
    CHECK_SAME(got[2], plain::reduce(Reduction::max, plus(ab, ab), 0));
    CHECK_SAME(got[3], product(ab, b));
  });
}

TEST_CASE("dot_async carries a sum over a pipe in one block, whether copies or stores fill it") {
  const Kernel kernel("product", [](Builder& k) {
    const Dim depth = k.dim("depth");
    const View a = k.input("a", {128, depth});
    const View b = k.input("b", {depth, 48});
    const View c = k.output("c", {128, 48});
    const bool in_turns = k.constant("in_turns") != 0;
    k.threads(256);
    const Pipe as({128, 32}, f16, 3);
    const Pipe bs({32, 48}, f16, 3);
    const auto push = [&](const Operand& at) {
      as.push(a.slice(1, at, 32));
      bs.push(load(b.slice(0, at, 32)));
    };
    push(0);
    push(32);
    Var total(zeros({128, 48}));
    for_range(0, depth, 32, [&](const Tile& at) {
      Pending running;
      const auto start = [&] {
        const Shared left = as.front();
        running = dot_async(left, bs.front(), total);
      };
      in_turns ? turn(start) : start();
      push(at + 64);
      total = await(running);
      as.pop();
      bs.pop();
    });
    store(c, total);
  });
  for_each_main_device([&](Device device) {
    for (const int64_t depth : {200, 131}) {
      for (const int64_t in_turns : {0, 1}) {
        INFO("depth ", depth, ", in turns ", in_turns);
        const Plain a = small_integers(f16, {128, depth}, 1);
        const Plain b = small_integers(f16, {depth, 48}, 2);
        const Array c(device, f32, {128, 48});
        const Array left = upload(device, a);
        const Array right = upload(device, b);
        kernel(device.stream(), left, right, c, Constant{in_turns});
        CHECK_SAME(download(c), product(a, b));
      }
    }
  });
}

} // namespace
} // namespace octile::test
