// Roles, the pipes between them, turns, and grids of one block a processor.

#include <fmt/ranges.h>

#include "tests/language/products.h"

namespace octile::test {
namespace {

/// What a window of a matrix reads.
Plain window_of(const Plain& x, int64_t top, int64_t left, const Shape& shape) {
  return Plain::make(x.dtype, shape, [&](const Shape& at) {
    const Shape from{top + at[0], left + at[1]};
    return from[0] >= 0 && from[0] < x.shape[0] && from[1] >= 0 && from[1] < x.shape[1] ? x.at(from) : 0;
  });
}

/// One role pushes `count` views of x, and another stores what arrives.
struct Relay {
  Shape tile;
  std::function<View(const View&, const Tile&)> view_of;
  int64_t count = 5;
  int slots = 2;
  int pushers = 1, readers = 4;
  bool from_registers = false;

  Plain run(Device device, const Tensor& source) const {
    const Kernel kernel("relay", [&](Builder& k) {
      std::vector<Operand> extents;
      for (int axis = 0; axis < source.rank; ++axis) extents.emplace_back(k.dim(fmt::format("n{}", axis)));
      const View x = k.input("x", extents);
      const View y = k.output("y", {count * tile[0], tile[1]});
      const Pipe pipe(tile, x.dtype(), slots);
      const auto push = [&](const Tile& i) {
        from_registers ? pipe.push(load(view_of(x, i))) : pipe.push(view_of(x, i));
      };
      const auto take = [&](const Tile& i) {
        store(y.slice(0, i * tile[0], tile[0]), load(pipe.front()));
        pipe.pop();
      };
      roles({{.warps = readers, .body = [&] { for_range(0, count, 1, take); }},
             {.warps = pushers, .body = [&] { for_range(0, count, 1, push); }}});
    });
    const Array y(device, source.dtype, {count * tile[0], tile[1]});
    kernel(device.stream(), source, y);
    return download(y);
  }
};

/// The tiles go down x from (top, left).
void check_relay(Device device, Relay relay, const Plain& x, int64_t top = 0, int64_t left = 0) {
  INFO(fmt::format("{}{} in tiles of {} from ({}, {}), {} slots, {} warps to {}", name_of(x.dtype), x.shape, relay.tile,
                   top, left, relay.slots, relay.pushers, relay.readers));
  const Shape tile = relay.tile;
  relay.view_of = [&](const View& all, const Tile& i) { return all.window({(i * tile[0]) + top, left}, tile); };
  CHECK_SAME(relay.run(device, upload(device, x)), window_of(x, top, left, {relay.count * tile[0], tile[1]}));
}

TEST_CASE("a pipe between roles carries tiles of any type and shape, aligned or not, with zeros past the edges") {
  for_each_hopper([](Device device) {
    for (const DType type : {f16, f32, e4m3fn, i64}) {
      for (const Shape& tile : {Shape{16, 64}, {8, 48}, {5, 16}, {1, 32}, {3, 7}}) {
        check_relay(device, {.tile = tile}, noise(type, {(4 * tile[0]) + 1, 48}));
        check_relay(device, {.tile = tile, .pushers = 2}, noise(type, {(4 * tile[0]) - 1, 45}));
      }
    }
    check_relay(device, {.tile = {264, 16}, .count = 3, .pushers = 4}, noise(f16, {600, 16}));
    check_relay(device, {.tile = {4, 320}}, noise(f16, {17, 312}));
    check_relay(device, {.tile = {8, 320}}, noise(f16, {33, 312}));
    check_relay(device, {.tile = {8, 32}}, noise(boolean, {33, 32}));
  });
}

TEST_CASE("a pipe between roles has any number of slots, and any number of warps at each end") {
  for_each_hopper([](Device device) {
    for (const auto [slots, pushers, readers] : {std::tuple(1, 1, 1), {3, 4, 8}, {5, 3, 6}, {16, 8, 2}}) {
      const Relay relay{.tile = {16, 32}, .count = 18, .slots = slots, .pushers = pushers, .readers = readers};
      for (const int64_t columns : {32, 30, 31}) check_relay(device, relay, noise(bf16, {280, columns}));
      Relay stored = relay;
      stored.from_registers = true;
      check_relay(device, stored, noise(bf16, {280, 32}));
    }
  });
}

TEST_CASE("each of several readers sees every tile of a pipe") {
  const Kernel kernel("readers", [](Builder& k) {
    const View x = k.input("x", {k.dim("rows"), k.dim("columns")});
    const std::array ys{k.output("y0", {160, 32}), k.output("y1", {160, 32}), k.output("y2", {160, 32})};
    const Pipe pipe({16, 32}, bf16, static_cast<int>(k.constant("slots")));
    const auto each_tile = [](const std::function<void(Tile)>& body) { return [=] { for_range(0, 160, 16, body); }; };
    std::vector<Role> all{{.warps = 1, .body = each_tile([&](Tile at) { pipe.push(x.window({at, 0}, {16, 32})); })}};
    for (size_t reader = 0; reader < ys.size(); ++reader)
      all.push_back({.warps = std::array{8, 1, 3}[reader], .body = each_tile([&, reader](Tile at) {
                                                             store(ys[reader].slice(0, at, 16), load(pipe.front()));
                                                             pipe.pop();
                                                           })});
    roles(all);
  });
  for_each_hopper([&](Device device) {
    for (const auto& [slots, columns] : {std::pair(1, 32), {3, 32}, {2, 31}}) {
      INFO(slots, " slots, ", columns, " columns");
      const Plain x = noise(bf16, {160, columns});
      const Array first(device, bf16, {160, 32});
      const Array second(device, bf16, {160, 32});
      const Array third(device, bf16, {160, 32});
      kernel(device.stream(), upload(device, x), first, second, third, Constant{slots});
      for (const Array* y : {&first, &second, &third}) CHECK_SAME(download(*y), window_of(x, 0, 0, {160, 32}));
    }
  });
}

TEST_CASE("a view that is pushed to another role may begin anywhere") {
  for_each_hopper([](Device device) {
    constexpr int64_t far = int64_t{1} << 32;
    for (const auto [top, left] : std::to_array<std::pair<int64_t, int64_t>>(
             {{3, 8}, {-5, 0}, {0, -16}, {0, 3}, {0, 64}, {0, far}, {0, -far}, {far, 0}}))
      check_relay(device, {.tile = {8, 32}}, noise(f16, {30, 48}), top, left);
    check_relay(device, {.tile = {8, 32}}, noise(f16, {1, 32}));
    check_relay(device, {.tile = {8, 32}}, noise(f16, {0, 32}));
  });
}

TEST_CASE("a push to another role reads only within the slices that its view was cut from") {
  for_each_hopper([](Device device) {
    const Plain x = noise(f16, {40, 64});
    const Array array = upload(device, x);
    const auto check = [&](const Plain& part, const Tensor& source, const std::function<View(const View&)>& cut) {
      const Relay relay{{8, 32}, [&](const View& all, const Tile& i) { return cut(all).window({i * 8, 0}, {8, 32}); }};
      CHECK_SAME(relay.run(device, source), window_of(part, 0, 0, {40, 32}));
    };
    check(window_of(x, 3, 0, {21, 64}), array, [](const View& all) { return all.slice(0, 3, 21); });
    check(window_of(x, 7, 0, {9, 64}), array, [](const View& all) { return all.slice(0, 3, 13).slice(0, 4, 30); });
    check(window_of(x, 0, 8, {40, 24}), array, [](const View& all) { return all.slice(1, 8, 24); });
    check(window_of(x, 2, 16, {30, 20}), array.tensor().slice(0, 2, 32).slice(1, 16, 36), std::identity());
    check(plain::transpose(x, {1, 0}), array.tensor().transposed(), std::identity());

    // The second matrix of two, the second of two interleaved ones, and one that is not there.
    const Tensor stack(array.tensor().data, f16, {2, 20, 64});
    check(window_of(x, 20, 0, {20, 64}), stack, [](const View& all) { return all[1]; });
    const Tensor interleaved(array.tensor().data, f16, {2, 40, 32}, {32, 64, 1});
    check(window_of(x, 0, 32, {40, 32}), interleaved, [](const View& all) { return all[1]; });
    check(window_of(x, 0, 0, {0, 0}), stack, [](const View& all) { return all[2]; });

    const Relay gather{{8, 64}, [](const View& all, const Tile& i) { return all[iota(8) + (i * 8)].slice(1, 0, 64); }};
    CHECK_SAME(gather.run(device, array), x);
  });
}

TEST_CASE("one to four roles pass tiles along, each with its own registers, shared tiles and reductions") {
  const Kernel kernel("chain", [](Builder& k) {
    const View x = k.input("x", {96, 32});
    const View y = k.output("y", {96, 32});
    const int64_t count = k.constant("roles");
    std::vector<Pipe> pipes;
    std::vector<Role> all;
    for (int64_t role = 0; role < count; ++role) {
      if (role > 0) pipes.emplace_back(Shape{32, 32}, f32, 2);
      const auto step = [&, role](const Tile& at) {
        const Tile in = role == 0 ? load(x.slice(0, at, 32)) : load(pipes[role - 1].front());
        if (role > 0) pipes[role - 1].pop();
        const Shared own({32, 32}, f32);
        store(own, in + max(in, 0));
        const Tile out = load(transpose(own));
        role + 1 == count ? store(y.slice(0, at, 32), out) : pipes[role].push(out);
      };
      all.push_back({.warps = std::array{4, 8, 2, 3}[role],
                     .registers = std::array{104, 56, 128, 120}[role],
                     .body = [step] { for_range(0, 96, 32, step); }});
    }
    roles(all);
  });
  for_each_hopper([&](Device device) {
    const Plain x = small_integers(f32, {96, 32}, 1);
    for (int64_t count = 1; count <= 4; ++count) {
      INFO(count, " roles");
      const Array y(device, f32, {96, 32});
      kernel(device.stream(), upload(device, x), y, Constant{count});
      const Plain got = download(y);
      for (const int64_t top : {0, 32, 64}) {
        Plain tile = window_of(x, top, 0, {32, 32});
        for (int64_t role = 0; role < count; ++role)
          tile = plain::transpose(plus(tile, plain::reduce(Reduction::max, tile, 0)), {1, 0});
        CHECK_SAME(window_of(got, top, 0, {32, 32}), tile);
      }
    }
  });
}

TEST_CASE("a role multiplies what another loads, however its pipes are filled") {
  const Kernel kernel("product", [](Builder& k) {
    const Dim depth = k.dim("depth");
    const View a = k.input("a", {128, depth});
    const View b = k.input("b", {80, depth});
    const View c = k.output("c", {128, 80});
    const Pipe as({128, 32}, a.dtype(), 3);
    const Pipe bs({80, 32}, a.dtype(), 2);
    const bool from_registers = k.constant("from_registers") != 0;
    const auto multiply = [&] {
      Var total(zeros({128, 80}));
      for_range(0, depth, 32, [&](const Tile&) {
        const Shared left = as.front();
        const Shared right = bs.front();
        Pending running;
        turn([&] { running = dot_async(left, transpose(right), total); });
        total = await(running);
        as.pop();
        bs.pop();
      });
      copy_out(c, total);
    };
    const auto feed = [&](const Tile& at) {
      prefetch(a.slice(1, at + 32, 32));
      as.push(a.slice(1, at, 32));
      from_registers ? bs.push(load(b.slice(1, at, 32))) : bs.push(b.slice(1, at, 32));
    };
    roles({{.warps = 4, .registers = 120, .body = [&] { for_range(0, depth, 32, feed); }},
           {.warps = 8, .registers = 192, .body = multiply}});
  });
  for_each_hopper([&](Device device) {
    for (const DType type : {bf16, e4m3fn}) {
      for (const auto [depth, from_registers] : {std::pair(144, 0), {144, 1}, {140, 0}, {139, 0}, {0, 0}}) {
        INFO(name_of(type), ", depth ", depth, ", from registers ", from_registers);
        const Plain a = small_integers(type, {128, depth}, 1);
        const Plain b = small_integers(type, {80, depth}, 2);
        const Array c(device, f32, {128, 80});
        kernel(device.stream(), upload(device, a), upload(device, b), c, Constant{from_registers});
        CHECK_SAME(download(c), product(a, plain::transpose(b, {1, 0})));
      }
    }
  });
}

/// The reader adds up every tile but the second, which it pops unseen.
Plain count_with(Device device, int64_t columns, int64_t pushes, int64_t pops) {
  static const Kernel kernel("counts", [](Builder& k) {
    const View x = k.input("x", {8, k.dim("columns")});
    const View y = k.output("y", {8, 32});
    const Tile pushed = k.scalar("pushes", i64);
    const Tile popped = k.scalar("pops", i64);
    const Pipe pipe({8, 32}, f32, 2);
    const auto add_up = [&] {
      Var total(zeros({8, 32}));
      for_range(0, popped, 1, [&](const Tile& i) {
        when(i != 1, [&] { total += load(pipe.front()); });
        pipe.pop();
      });
      store(y, total);
    };
    const auto push = [&](const Tile&) { pipe.push(x.slice(1, 0, 32)); };
    roles({{.body = add_up}, {.warps = 1, .body = [&] { for_range(0, pushed, 1, push); }}});
  });
  const Array y(device, f32, {8, 32});
  kernel(device.stream(), upload(device, ramp(f32, {8, columns}, 1, 0)), y, pushes, pops);
  return download(y);
}

TEST_CASE("a role may pop a tile unseen, and leave tiles in the slots") {
  for_each_hopper([](Device device) {
    for (const int64_t columns : {32, 33}) {
      CHECK_SAME(count_with(device, columns, 5, 5), ramp(f32, {8, 32}, 4, 0));
      CHECK_SAME(count_with(device, columns, 5, 3), ramp(f32, {8, 32}, 2, 0));
      CHECK_SAME(count_with(device, columns, 1, 0), ramp(f32, {8, 32}, 0, 0));
    }
  });
}

TEST_CASE("the simulator reports roles whose counts of pushes and pops disagree") {
  const Device device = Device::open("sim:sm_90a");
  for (const int64_t columns : {32, 33}) {
    for (const auto [pushes, pops] : {std::pair(3, 4), {0, 1}, {1, 2}, {6, 3}, {3, 0}}) {
      const std::string report = message_of<DeviceError>([&] { count_with(device, columns, pushes, pops); });
      INFO(pushes, " pushes and ", pops, " pops: ", report);
      CHECK(report.find("deadlock") != std::string::npos);
      CHECK(report.find("match the pops to the pushes") != std::string::npos);
      CHECK(report.find("roles_test.cpp:") != std::string::npos);
    }
  }
}

TEST_CASE("turns change no result, for any number of warpgroups and on any chip") {
  for_each_device([](Device device) {
    const Plain x = small_integers(f32, {48, 32}, 1);
    const Formula formula = [](const Tiles& in) {
      Var total(in[0]);
      turn([&] { total += in[0]; });
      for_range(0, 3, 1, [&](const Tile& i) {
        const Tile top = max(total, 0);
        when(i != 1, [&] { turn([&] { total += top; }); });
        turn([&] { total += in[0]; });
      });
      return Tiles{total};
    };
    Plain expected = plus(x, x);
    for (const int i : {0, 1, 2})
      expected = plus(i != 1 ? plus(expected, plain::reduce(Reduction::max, expected, 0)) : expected, x);
    for (const int threads : {128, 192, 256, 384, 512})
      if (threads == 256 || is_main_device(device)) CHECK_SAME(compute(device, {x}, formula, threads)[0], expected);
  });
}

TEST_CASE("turns keep the order of accesses to a shared tile and to a tensor") {
  const Kernel kernel("ordered", [](Builder& k) {
    const View x = k.inout("x", {64, 64});
    k.threads(static_cast<int>(k.constant("threads")));
    const Shared tile({64, 64}, f32);
    Var value(load(x));
    for_range(0, 3, 1, [&](const Tile&) {
      turn([&] { store(tile, value + 1); });
      turn([&] { value = load(transpose(tile)); });
    });
    turn([&] { store(x, value); });
    Tile rolled;
    turn([&] { rolled = load(x[(iota(64) + 33) % 64]); });
    store(x, rolled);
  });
  for_each_main_device([&](Device device) {
    const Plain x = ramp(f32, {64, 64});
    const Plain expected =
        Plain::make(f32, x.shape, [](const Shape& at) { return encode((at[1] * 64) + ((at[0] + 33) % 64) + 3, f32); });
    for (const int64_t threads : {256, 512}) {
      const Array array = upload(device, x);
      kernel(device.stream(), array, Constant{threads});
      CHECK_SAME(download(array), expected);
    }
  });
}

TEST_CASE("a grid of one block a processor takes turns at the work") {
  const Kernel kernel("persistent", [](Builder& k) {
    const Dim rows = k.dim("rows");
    const View y = k.inout("y", {rows, 8});
    const View count = k.output("count", {1});
    const auto [block] = k.grid(minimum(k.processors(), rows));
    for_range(block, rows, k.processors(), [&](const Tile& row) { store(y[row], load(y[row]) + 1); });
    when(block == 0, [&] { store(count, k.processors()); });
  });
  for_each_device([&](Device device) {
    for (const int64_t rows : {2, 500}) {
      const Array y = upload(device, ramp(f32, {rows, 8}));
      const Array count(device, i64, {1});
      kernel(device.stream(), y, count);
      CHECK_SAME(download(y), ramp(f32, {rows, 8}, 1));
      const Bits processors = download(count).elements[0];
      CHECK((is_gpu(device) ? processors > 0 : processors == 3));
    }
  });
}

} // namespace
} // namespace octile::test
