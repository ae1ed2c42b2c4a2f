// Clusters, occupancy and dependent launch, which change where and when a kernel runs, and none of its results.

#include "tests/language/support.h"
#include "tests/ops/process.h"

namespace octile::test {
namespace {

/// Gives each row its sum, and then its maximum added once for each of `passes` trips round a loop.
Kernel row_statistics(int threads, int cluster) {
  return {"statistics", [=](Builder& k) {
            const Dim rows = k.dim("rows");
            const View x = k.input("x", {rows, k.static_dim("n")});
            const View y = k.output("y", {rows});
            const Tile passes = k.scalar("passes", i64);
            const auto [r] = k.grid(rows);
            k.threads(threads);
            k.cluster(cluster);
            const Tile row = load(x[r]);
            Var total = sum(row);
            for_range(0, passes, 1, [&](Tile i) { total += max(row + cast(i * 0, f32)); });
            store(y[r], total);
          }};
}

TEST_CASE("a row has the same sum in a cluster of any size") {
  for (const int64_t n : {5, 1000, 7168}) {
    const Plain x = noise(f32, {3, n});
    Plain expected = plain::reduce(Reduction::sum, x, 1);
    const Plain largest = plain::reduce(Reduction::max, x, 1);
    for (int pass = 0; pass < 2; ++pass)
      for (size_t r = 0; r < 3; ++r)
        expected.elements[r] = plain::combine(Reduction::sum, expected.elements[r], largest.elements[r], f32);

    for_each_device([&](Device device) {
      for (const auto [threads, cluster] : {std::pair(32, 2), {96, 3}, {224, 4}, {128, 7}, {64, 100}}) {
        if (cluster != 4 && !is_main_device(device)) continue;
        INFO(n, " columns on ", cluster, " blocks of ", threads);
        const Array y(device, f32, {3});
        row_statistics(threads, cluster)(device.stream(), upload(device, x), y, 2);
        CHECK_SAME(download(y), expected);
      }
    });
  }
}

TEST_CASE("a cluster's accesses to a tensor keep their order") {
  const Kernel transpose_in_place("transpose_in_place", [](Builder& k) {
    const View x = k.inout("x", {64, 64});
    k.threads(64);
    k.cluster(4);
    store(x, transpose(load(x)));
    store(x.slice(0, 0, 63), load(x.slice(0, 1, 63)));
  });
  const Plain x = noise(f16, {64, 64});
  const Plain expected =
      Plain::make(f16, {64, 64}, [&](const Shape& at) { return x.at({at[1], std::min<int64_t>(at[0] + 1, 63)}); });
  for_each_main_device([&](Device device) {
    const Array array = upload(device, x);
    transpose_in_place(device.stream(), array);
    CHECK_SAME(download(array), expected);
  });
}

TEST_CASE("a cluster is as large as the chip allows") {
  const auto blocks = [](std::string_view name, int wanted) {
    const Target target = Target::named(name);
    const auto body = [&](Builder& k) { k.cluster(wanted); };
    return Program::trace("idle", body, target, {}).compile(target).launches[0].cluster;
  };
  CHECK(blocks("sm_90a", 7) == 7);
  CHECK(blocks("sm_90a", 9) == 8);
  CHECK(blocks("sm_89", 7) == 1);
  CHECK(blocks("gfx942", 7) == 1);
  CHECK(contains(message_of([&] { blocks("sm_90a", 0); }), "a cluster cannot have 0 blocks; pass 1 or more"));
}

TEST_CASE("occupancy reaches the assembler, within what a processor holds") {
  const auto code = [](std::string_view name, Stage stage, int blocks) {
    const Target target = Target::named(name);
    const auto body = [&](Builder& k) {
      k.threads(256);
      k.occupancy(blocks);
    };
    return Program::trace("idle", body, target, {}).emit(stage, target);
  };
  CHECK(contains(code("sm_90a", Stage::ptx, 2), ".minnctapersm 2"));
  CHECK(contains(code("sm_90a", Stage::ptx, 1000), ".minnctapersm 6"));
  CHECK(contains(code("gfx942", Stage::llvm, 3), R"("amdgpu-waves-per-eu"="3")"));
  CHECK(contains(message_of([&] { code("sm_90a", Stage::ptx, 0); }), "the occupancy cannot be 0 blocks"));
}

TEST_CASE("the next kernel is released after the wait, or else where the kernel says") {
  const Target target = Target::named("sm_90a");
  for (const bool early : {false, true}) {
    const Kernel kernel("release", [&](Builder& k) {
      const View y = k.output("y", {});
      if (early) k.release();
      store(y, 1);
    });
    const std::string ptx = kernel.trace(target, Tensor(nullptr, f32, {})).emit(Stage::ptx, target);
    REQUIRE(contains(ptx, "launch_dependents"));
    CHECK((ptx.rfind("launch_dependents") < ptx.find("griddepcontrol.wait")) == early);
  }
}

const Kernel scale_rows("scale_rows", [](Builder& k) {
  const Dim rows = k.dim("rows");
  const View x = k.input("x", {rows, 256});
  const View y = k.output("y", {rows, 256});
  const Tile factor = k.scalar("factor");
  when(rows <= 2, [&] { k.release(); });
  const auto [row] = k.grid(rows);
  store(y[row], load(x[row]) * (factor + 1));
});

TEST_CASE("a load that is needed only after a barrier is issued with the first ones") {
  const Target target = Target::named("sm_90a");
  for (const int64_t width : {256, 4096}) {
    const Kernel weigh("weigh", [&](Builder& k) {
      const View x = k.input("x", {width});
      const View weight = k.input("weight", {width});
      const View y = k.output("y", {width});
      k.threads(static_cast<int>(width / 8));
      const Tile values = load(x);
      const Tile squares = values * values;
      const Tile weights = load(weight);
      store(y, sum(squares) * weights);
    });
    const Tensor vector(nullptr, f32, {width});
    const std::string ptx = weigh.trace(target, vector, vector, vector).emit(Stage::ptx, target);
    const size_t seal = ptx.find("@never trap");
    REQUIRE((seal != std::string::npos) == (width == 4096));
    if (width == 256) continue;
    CHECK(ptx.rfind("ld.global") < seal);
    CHECK(ptx.find("mul.rn.f32") > seal);
  }
}

TEST_CASE("a kernel that may release early has its addresses ready before its wait") {
  const Target target = Target::named("sm_90a");
  const Tensor matrix(nullptr, f32, {2, 256});
  const std::string ptx = scale_rows.trace(target, matrix, matrix, 1.0F).emit(Stage::ptx, target);
  const size_t wait = ptx.find("griddepcontrol.wait");
  CHECK(ptx.find("launch_dependents") < wait);
  CHECK(ptx.rfind("launch_dependents") > wait);
  for (const char* early : {"ld.param", "mul.lo.s64", "add.s64", "add.rn.f32"}) CHECK(ptx.rfind(early) < wait);

  for_each_device([&](Device device) {
    for (const int64_t rows : {2, 3}) {
      const Array x(device, f32, {rows, 256}, std::vector<float>(rows * 256, 3));
      const Array y(device, f32, {rows, 256});
      scale_rows(device.stream(), x, y, 1.0F);
      CHECK(y.read() == std::vector<float>(rows * 256, 6));
    }
  });
}

} // namespace
} // namespace octile::test
