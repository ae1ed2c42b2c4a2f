// A kernel's declarations, its variants, and Programs.

#include <fmt/format.h>

#include "tests/language/support.h"
#include "tests/ops/process.h"

namespace octile::test {
namespace {

/// How many variants `action` compiles or reads from disk.
uint64_t variants_of(const std::function<void()>& action) {
  const CacheCounters before = cache_counters();
  action();
  const CacheCounters now = cache_counters();
  return now.compiles + now.disk_hits - before.compiles - before.disk_hits;
}

void double_rows(Builder& k) {
  const Dim rows = k.dim("rows");
  const int64_t n = k.static_dim("n");
  const View x = k.input("x", {rows, n});
  const View y = k.output("y", {rows, n});
  const auto [r] = k.grid(rows);
  store(y[r], load(x[r]) * 2);
}

void check_doubles(const Kernel& kernel, Device device, const Shape& shape, DType dtype = f32) {
  const Array y(device, dtype, shape);
  kernel(device.stream(), upload(device, ramp(dtype, shape)), y);
  CHECK_SAME(download(y), ramp(dtype, shape, 0, 2));
}

TEST_CASE("a static dim or a type makes a variant, and a Dim does not") {
  const Kernel kernel("variants", double_rows);
  for_each_device([&](Device device) {
    CHECK(variants_of([&] { check_doubles(kernel, device, {3, 40}); }) == 1);
    CHECK(variants_of([&] { check_doubles(kernel, device, {17, 40}); }) == 0);
    CHECK(variants_of([&] { check_doubles(kernel, device, {3, 44}); }) == 1);
    CHECK(variants_of([&] { check_doubles(kernel, device, {3, 40}, i32); }) == 1);
    CHECK(variants_of([&] { check_doubles(kernel, device, {2, 40}); }) == 0);
    check_doubles(kernel, device, {0, 40});
  });
}

TEST_CASE("static dims are learnt from several tensors, and require sees their true values") {
  const Kernel outer("outer", [](Builder& k) {
    const int64_t m = k.static_dim("m");
    const int64_t n = k.static_dim("n");
    k.require(m < 10, "m must be below 10");
    const View y = k.output("y", {m * n});
    const View a = k.input("a", {m});
    const View b = k.input("b", {n});
    store(y, reshape(expand_dims(load(a), 1) * load(b), {-1}));
  });
  for_each_main_device([&](Device device) {
    const Array y(device, f32, {6});
    outer(device.stream(), y, upload(device, ramp(f32, {2}, 1)), upload(device, ramp(f32, {3}, 1)));
    CHECK_SAME(download(y), Plain::of(f32, {1, 2, 3, 2, 4, 6}));
  });
}

TEST_CASE("at_most picks a variant by size") {
  const Kernel sized("sized", [](Builder& k) {
    const Dim n = k.dim("n");
    const View y = k.output("y", {n});
    store(y[0], k.at_most(n, 4) ? 1 : (k.at_most(n, 9) ? 2 : 3));
  });
  for_each_main_device([&](Device device) {
    const auto sweep = [&] {
      for (const auto& [n, answer] : {std::pair{5, 2}, {4, 1}, {10, 3}, {9, 2}, {2, 1}, {500, 3}}) {
        const Array y(device, i32, {n});
        sized(device.stream(), y);
        CHECK(download(y).elements[0] == answer);
      }
    };
    CHECK(variants_of(sweep) == 3);
  });
}

TEST_CASE("a Constant makes a variant, and a number does not") {
  const Kernel numbers("numbers", [](Builder& k) {
    const View y = k.output("y", {4});
    store(y[0], k.constant("c"));
    store(y[1], cast(k.scalar("real") * 4, i64));
    store(y[2], k.scalar("narrow", i32));
    store(y[3], k.scalar("wide", i64));
  });
  for_each_device([&](Device device) {
    const Array y(device, i64, {4});
    CHECK(variants_of([&] { numbers(device.stream(), 0.5, y, -3, Constant{7}, int64_t{1} << 40); }) == 1);
    CHECK_SAME(download(y), Plain::of(i64, {7, 2, -3, 0x1p40}));
    CHECK(variants_of([&] { numbers(device.stream(), y, Constant{7}, 2.0, 4, 5); }) == 0);
    CHECK_SAME(download(y), Plain::of(i64, {7, 8, 4, 5}));
    CHECK(variants_of([&] { numbers(device.stream(), y, Constant{8}, 2, 4, 5); }) == 1);
    CHECK_SAME(download(y), Plain::of(i64, {8, 8, 4, 5}));
  });
}

TEST_CASE("other strides make a variant only if they are fixed") {
  for (const Strides strides : {Strides::dynamic, Strides::fixed}) {
    const Kernel copy("strides", [&](Builder& k) {
      const View x = k.input("x", {2, 4}, strides);
      store(k.output("y", {2, 4}), load(x));
    });
    for_each_main_device([&](Device device) {
      const Array x = upload(device, ramp(f32, {32}));
      const Array y(device, f32, {2, 4});
      const auto run = [&](int64_t pitch) {
        copy(device.stream(), Tensor(x.tensor().data, f32, {2, 4}, {pitch, 1}), y);
        CHECK_SAME(download(y),
                   Plain::make(f32, {2, 4}, [&](const Shape& at) { return encode((at[0] * pitch) + at[1], f32); }));
      };
      CHECK(variants_of([&] { run(8); }) == 1);
      CHECK(variants_of([&] { run(12); }) == (strides == Strides::fixed ? 1 : 0));
      CHECK(variants_of([&] { run(8); }) == 0);
    });
  }
}

TEST_CASE("an extent may be arithmetic on Dims, and a wrong one is refused on a warm launch too") {
  const Kernel thirds("thirds", [](Builder& k) {
    const Dim n = k.dim("n");
    const View x = k.input("x", {n});
    const View y = k.output("y", {ceil_div(n, 3)});
    const auto [i] = k.grid(y.extent(0));
    store(y[i], sum(load(x.slice(0, i * 3, 3))));
  });
  for_each_main_device([&](Device device) {
    const Array x = upload(device, ramp(f32, {7}));
    const Array y(device, f32, {3});
    const Array wrong = upload(device, ramp(f32, {2}));
    CHECK(contains(message_of([&] { thirds(device.stream(), x, wrong); }), "pass a tensor of shape [3]"));
    thirds(device.stream(), x, y);
    CHECK_SAME(download(y), Plain::of(f32, {3, 12, 6}));
    CHECK(contains(message_of([&] { thirds(device.stream(), x, wrong); }), "pass a tensor of shape [3]"));
    CHECK_SAME(download(wrong), ramp(f32, {2}));
    CHECK(variants_of([&] { thirds(device.stream(), x.tensor().slice(0, 0, 5), wrong); }) == 0);
    CHECK_SAME(download(wrong), Plain::of(f32, {3, 7}));
  });
}

TEST_CASE("a call may be in place, but not partly") {
  const Kernel flip("flip", [](Builder& k) {
    const View x = k.input("x", {64, 64});
    const View y = k.output("y", {64, 64});
    store(y[63 - iota(64)], load(x));
  });
  const Plain expected = Plain::make(i32, {64, 64}, [](const Shape& at) { return ((63 - at[0]) * 64) + at[1]; });
  for_each_device([&](Device device) {
    const Array x = upload(device, ramp(i32, {64, 64}));
    const Array y(device, i32, {64, 64});
    flip(device.stream(), x, y);
    flip(device.stream(), x, x);
    CHECK_SAME(download(y), expected);
    CHECK_SAME(download(x), expected);
    CHECK(contains(message_of([&] { flip(device.stream(), x, x.tensor().transposed()); }), "overlaps"));
  });
}

TEST_CASE("a grid may pass 65535 on any axis") {
  const Kernel number("number", [](Builder& k) {
    const View y = k.output("y", {k.dim("a"), k.dim("b"), k.dim("c")});
    const auto [a, b, c] = k.grid(y.extent(0), y.extent(1), y.extent(2));
    store(y.at({a, b, c}), (((a * y.extent(1)) + b) * y.extent(2)) + c);
  });
  for_each_main_device([&](Device device) {
    for (const Shape& shape : {Shape{2, 3, 4}, Shape{1, 65540, 2}, Shape{1, 1, 65540}}) {
      const Array y(device, i32, shape);
      number(device.stream(), y);
      CHECK_SAME(download(y), ramp(i32, shape));
    }
  });
}

TEST_CASE("a grid may depend on a number, and a negative extent runs no block") {
  const Kernel count("count", [](Builder& k) {
    const View y = k.inout("y", {});
    k.grid(k.scalar("n", i64) - 1, 2);
    atomic_add(y, 1);
  });
  for_each_main_device([&](Device device) {
    const Array y = upload(device, ramp(i32, {}));
    for (const int n : {4, 1, -5}) count(device.stream(), y, n);
    CHECK(download(y).elements[0] == 6);
  });
}

TEST_CASE("the host computes a grid as the device would") {
  for (const std::string_view name : {"+", "-", "*", "/", "%", "ceil_div", "minimum", "maximum"}) {
    const Function& function = *std::ranges::find(functions(), name, &Function::name);
    const Kernel count("count", [&](Builder& k) {
      const View y = k.inout("y", {});
      const Tile a = k.scalar("a", i64);
      k.grid(function.traced(a, k.scalar("b", i64)) + 30);
      atomic_add(y, 1);
    });
    for_each_main_device([&](Device device) {
      for (const auto& [a, b] : {std::pair<Bits, Bits>{7, 2}, {-7, 2}, {7, -2}, {-7, -2}, {7, 0}}) {
        INFO(a, " ", name, " ", b);
        const Array y = upload(device, ramp(i64, {}, -30));
        count(device.stream(), y, a, b);
        CHECK_SAME(download(y), plain::apply(function, {i64, {}, {a}}, {i64, {}, {b}}));
      }
    });
  }
}

TEST_CASE("threads are rounded up to whole warps") {
  for (const Target& target : Target::all()) {
    const auto body = [&](Builder& k) {
      CHECK(k.target().name == target.name);
      k.threads(65);
    };
    CHECK(Program::trace("idle", body, target, {}).compile(target).launches[0].threads ==
          (target.wave_size == 32 ? 96 : 128));
  }
}

TEST_CASE("prepare leaves nothing for the launch, and a second Kernel comes from the disk") {
  for_each_device([](Device device) {
    const Kernel first("cached", double_rows);
    const Array y = upload(device, ramp(f32, {2, 8}));
    const CacheCounters start = cache_counters();
    first.prepare(device, Array(device, f32, {2, 8}), y);
    CHECK_SAME(download(y), ramp(f32, {2, 8}));
    CHECK(variants_of([&] { check_doubles(first, device, {2, 8}); }) == 0);
    check_doubles(Kernel("cached", double_rows), device, {5, 8});
    CHECK(cache_counters().compiles == start.compiles + 1);
    CHECK(cache_counters().disk_hits == start.disk_hits + 1);
  });
}

TEST_CASE("two bodies with one name do not share an entry on the disk") {
  for_each_main_device([](Device device) {
    const Array y(device, i32, {});
    for (const int value : {1, 2}) {
      Kernel("namesake", [&](Builder& k) { store(k.output("y", {}), value); })(device.stream(), y);
      CHECK(download(y).elements[0] == value);
    }
  });
}

TEST_CASE("a Program's text reads back as a kernel that runs and checks its calls") {
  for_each_device([](Device device) {
    const Array x(device, f32, {3, 8});
    const Program traced = Kernel("parsed", double_rows).trace(device.target(), x, Array(device, f32, {3, 8}));
    const Program parsed = Program::parse(traced.text(), "parsed.mlir");
    CHECK(parsed.name() == "parsed");
    CHECK(parsed.text() == traced.text());
    CHECK(parsed.fingerprint(device.target()) == traced.fingerprint(device.target()));

    const Kernel kernel(parsed);
    check_doubles(kernel, device, {5, 8});
    CHECK(contains(message_of([&] { check_doubles(kernel, device, {5, 8}, f16); }), "pass a tensor of f32[?, 8]"));
    CHECK(contains(message_of([&] { check_doubles(kernel, device, {5, 12}); }), "must be 8"));
    CHECK(contains(message_of([&] { kernel(device.stream(), x); }), "y is missing"));
    CHECK(contains(message_of([&] { kernel(device.stream(), x, x); }), "same_as"));
  });
}

TEST_CASE("a parsed kernel refuses a tensor of another class, with a remedy that can be followed") {
  const Device device = Device::open("sim:sm_90a");
  const Array memory(device, f32, {64});
  const auto launch = [&](std::string_view declared, const Shape& shape, const Shape& strides, int offset = 0) {
    const Kernel kernel(Program::parse(fmt::format(R"(oct.kernel @classes {{
      %m = oct.dim "m"
      %n = oct.dim "n"
      %x = oct.tensor input "x" at 0 (%m, %n) {} : !oct.view<?x?xf32>
    }})",
                                                   declared),
                                       "classes.mlir"));
    const Tensor x(static_cast<float*>(memory.tensor().data) + offset, f32, shape, strides);
    return message_of([&] { kernel(device.stream(), x); });
  };
  const std::string runs = "nothing was thrown";
  CHECK(launch("strides [?, 1] align 16", {3, 8}, {8, 1}) == runs);
  CHECK(contains(launch("strides [?, 1] align 16", {3, 8}, {1, 4}), "pass a tensor with the strides [?, 1]"));
  CHECK(contains(launch("strides [?, 1] align 16", {3, 8}, {8, 1}, 1), "is aligned to 4 bytes"));
  CHECK(contains(launch("strides [?, 1] align 16", {3, 6}, {6, 1}), "is aligned to 8 bytes"));
  CHECK(contains(launch("strides [6, 1] align 16", {3, 6}, {6, 1}), "declare align 8"));
  CHECK(launch("strides [6, 1] align 8", {3, 6}, {6, 1}) == runs);
  CHECK(contains(launch("strides [1, ?] align 4", {8, 1}, {1, 8}), "on axis 0; declare that stride as ?"));
  CHECK(launch("strides [?, ?] align 4", {8, 1}, {1, 8}) == runs);
}

TEST_CASE("a chain of index arithmetic may be nearly as long as the limit") {
  constexpr int links = 4'000;
  const auto out = compute(Device::open("sim:sm_90a"), {}, [](const Tiles&) -> Tiles {
    const Tile step = iota(32);
    Tile total = step;
    for (int link = 1; link < links; ++link) total = total + step;
    return {total};
  });
  CHECK_SAME(out[0], ramp(i32, {32}, 0, links));
}

TEST_CASE("source lines count in a fingerprint only for the simulator") {
  const Target real = Target::named("sm_90a");
  const Program here = Program::trace("lines", [](Builder& k) { k.grid(2); }, real, {});
  const Program there = Program::trace("lines", [](Builder& k) { k.grid(2); }, real, {});
  CHECK(here.fingerprint(real) == there.fingerprint(real));
  CHECK(here.fingerprint(Target::named("sim:sm_90a")) != there.fingerprint(Target::named("sim:sm_90a")));
}

TEST_CASE("each stage has its own text, and another vendor's is refused") {
  const Target nvidia = Target::named("sm_90a");
  const Target amd = Target::named("gfx942");
  const Program program = Program::trace("stages", [](Builder&) {}, nvidia, {});
  CHECK(contains(program.emit(Stage::mlir, nvidia), "oct.kernel @stages"));
  CHECK(contains(program.emit(Stage::llvm, amd), "amdgpu_kernel"));
  CHECK(contains(program.emit(Stage::ptx, nvidia), ".target sm_90a"));
  CHECK(contains(program.emit(Stage::amdgcn, amd), "s_endpgm"));
  CHECK(message_of([&] { program.emit(Stage::ptx, amd); }) == "gfx942 has no PTX; ask for amdgcn");
}

TEST_CASE("a simulator report names the line of the access") {
  Where line;
  const Kernel overrun("overrun", [&](Builder& k) {
    const View x = k.input("x", {4096});
    const View y = k.output("y", {4096});
    line = Where::current();
    store(y, load(x, line) + 1);
  });
  for_each_device_if([](Device device) { return !is_gpu(device); },
                     [&](Device device) {
                       // y comes first in the one allocation, so that the overlong x cannot reach it.
                       const Array both(device, f32, {4096 + 1024});
                       auto* start = static_cast<float*>(both.tensor().data);
                       const std::string report = message_of<DeviceError>([&] {
                         overrun(device.stream(), Tensor(start + 4096, f32, {4096}), Tensor(start, f32, {4096}));
                       });
                       INFO(report);
                       CHECK(report.starts_with(fmt::format("{}:{}: overrun: ", line.file_name(), line.line())));
                       CHECK(contains(report, "out-of-range load"));
                     });
}

} // namespace
} // namespace octile::test
