// What roles, votes and work in the background become on the real chips.

#include "tests/language/support.h"
#include "tests/ops/assembly.h"

namespace octile::test {
namespace {

const Target hopper = Target::named("sm_90a");

/// Tracing does not touch the memory.
Tensor tensor(int position, DType dtype, const Shape& shape) {
  return {reinterpret_cast<void*>(uintptr_t{1} << (40 + position)), dtype, shape};
}

/// c = a times the transpose of b. One warp loads, and `groups` warpgroups take turns to multiply 64 rows each.
struct Multiply {
  DType type = bf16;
  int groups = 2;
  int64_t n = 256;
  int registers = 240;
  bool adds = false;

  std::string ptx() const {
    const int64_t m = 64 * groups;
    const int64_t step = 128 / size_of(type);
    const Kernel kernel("product", [&](Builder& k) {
      const Dim depth = k.dim("depth");
      const View a = k.input("a", {m, depth});
      const View b = k.input("b", {n, depth});
      const View c = k.inout("c", {m, n});
      const Pipe as({m, step}, type, 2);
      const Pipe bs({n, step}, type, 2);
      const auto multiply = [&] {
        Var total(zeros({m, n}));
        for_range(0, depth, step, [&](const Tile&) {
          const Shared left = as.front();
          const Shared right = bs.front();
          Pending running;
          turn([&] { running = dot_async(left, transpose(right), total); });
          total = await(running);
          as.pop();
          bs.pop();
        });
        (adds ? add_out : copy_out)(c, total);
      };
      const auto feed = [&](const Tile& at) {
        prefetch(b.slice(1, at + step, step));
        as.push(a.slice(1, at, step));
        bs.push(b.slice(1, at, step));
      };
      roles({{4 * groups, registers, multiply}, {1, 24, [&] { for_range(0, depth, step, feed); }}});
    });
    return kernel
        .trace(hopper, tensor(0, type, {m, 512}), tensor(1, type, {n, 512}), tensor(2, adds ? f32 : f16, {m, n}))
        .compile(hopper)
        .code;
  }
};

TEST_CASE("a product by roles has wgmma, tensor copies and setmaxnreg, and does not spill") {
  for (const auto& [type, form] : {std::pair(f16, "m64n256k16.f32.f16.f16"),
                                   {bf16, "m64n256k16.f32.bf16.bf16"},
                                   {e4m3fn, "m64n256k32.f32.e4m3.e4m3"}}) {
    INFO(name_of(type));
    const bool adds = type == f16;
    const std::string ptx = Multiply{.type = type, .adds = adds}.ptx();
    CHECK(count_lines(ptx, std::string("wgmma.mma_async.sync.aligned.") + form) == 4);
    CHECK(count_lines(ptx, "cp.async.bulk.tensor.4d.shared") == 2);
    CHECK(count_lines(ptx, "cp.async.bulk.prefetch.tensor") == 1);
    CHECK(count_lines(ptx, adds ? "cp.reduce.async.bulk.tensor" : "cp.async.bulk.tensor.4d.global") > 0);
    CHECK(count_lines(ptx, "setmaxnreg.inc", {"240"}) == 1);
    CHECK(count_lines(ptx, "setmaxnreg.dec", {"24"}) == 1);
    CHECK(count_lines(ptx, ".arrive", {"bar.", "barrier.cta", "\tbarrier."}) > 0);
    for (const char* slow : {"ld.global", "st.global", "red.global", "mma.sync", "ldmatrix"})
      CHECK_MESSAGE(count_lines(ptx, slow) == 0, slow);
    check_with_ptxas(ptx, hopper);
  }
}

TEST_CASE("a loop of products has no barrier for a factor stored before it, and no moves to restart a sum") {
  const Kernel kernel("restarts", [](Builder& k) {
    const View a = k.input("a", {128, 16});
    const View out = k.output("out", {128, 16});
    const Dim turns = k.dim("turns");
    k.input("steps", {turns});
    k.threads(256);
    k.grid(1);
    const Shared left({128, 16}, f16);
    const Shared right({16, 16}, f16);
    store(left, load(a));
    store(right, load(a.slice(0, 0, 16)));
    Var sum = zeros({128, 16});
    for_range(0, turns, 1, [&](Tile turn) { sum = await(dot_async(left, right, select(turn == 5, 0, sum))); });
    store(out, sum);
  });
  const std::array tensors{Tensor(nullptr, f16, {128, 16}), Tensor(nullptr, f32, {128, 16}), Tensor(nullptr, f32, {9})};
  const std::string ptx = kernel.trace(hopper, Call{.tensors = tensors}).compile(hopper).code;
  const size_t product = ptx.find("wgmma.mma_async");
  const size_t start = ptx.rfind("\n$L__", product);
  REQUIRE(start != std::string::npos);
  const std::string loop = ptx.substr(start, ptx.find("wgmma.wait_group", product) - start);
  for (const char* slow : {"bar.", "barrier.", "selp"}) CHECK_MESSAGE(count_lines(loop, slow) == 0, slow);
  check_with_ptxas(ptx, hopper);
}

TEST_CASE("a wgmma is split if its operands exceed the registers that its kernel starts with") {
  // Four warpgroups start with 128 registers each, and five with 96.
  for (const auto& [multiply, form, count] : {std::tuple(Multiply{.groups = 3, .n = 192, .registers = 160}, "n192k", 4),
                                              {{.groups = 3, .n = 224, .registers = 160}, "n96k", 4},
                                              {{.groups = 4, .n = 144, .registers = 112}, "n128k", 4}}) {
    INFO(multiply.groups, " warpgroups, ", multiply.n, " columns");
    const std::string ptx = multiply.ptx();
    CHECK(count_lines(ptx, "wgmma.mma_async", {form}) == count);
    check_with_ptxas(ptx, hopper);
  }
}

TEST_CASE("a wgmma is split to fit the registers that the block's size and occupancy leave") {
  const std::optional<std::string> ptxas = find_ptxas();
  for (const auto& [threads, blocks, form] : {std::tuple(128, 4, "n128k"), {512, 2, "n64k"}, {128, 40, "n16k"}}) {
    INFO(threads, " threads, ", blocks, " blocks");
    const int64_t m = threads / 2;
    const Kernel kernel("crowded", [&](Builder& k) {
      const View a = k.input("a", {m, 16});
      const View b = k.input("b", {16, 256});
      const View c = k.output("c", {m, 256});
      k.threads(threads);
      k.occupancy(blocks);
      const Shared right({16, 256}, f16);
      copy(right, b);
      store(c, await(dot_async(load(a), right)));
    });
    const std::string ptx =
        kernel.trace(hopper, tensor(0, f16, {m, 16}), tensor(1, f16, {16, 256}), tensor(2, f32, {m, 256}))
            .compile(hopper)
            .code;
    CHECK(count_lines(ptx, "wgmma.mma_async", {form}) > 1);
    // The result itself is too large for them, so it spills. But it assembles.
    const Scratch scratch;
    if (ptxas) output_of({*ptxas, "-arch=sm_90a", "-o", scratch.path("k.cubin"), scratch.write("k.ptx", ptx)});
  }
}

TEST_CASE("each turn of a loop gets a copy of a factor that stays in registers, and of no other") {
  for (const bool lasts : {true, false}) {
    const Kernel kernel("lasting", [&](Builder& k) {
      const Dim n = k.dim("n");
      const View a = k.input("a", {n, 64, 64});
      const View b = k.input("b", {n, 64, 64});
      const View c = k.output("c", {64, 64});
      const Tile first = load(a[0]);
      Var total(zeros({64, 64}));
      for_range(0, n, 1, [&](const Tile& i) {
        const Shared right({64, 64}, f16);
        copy(right, b[i]);
        const Tile scores = await(dot_async(lasts ? first : load(a[i]), right));
        total = await(dot_async(cast(scores, f16), right, total));
      });
      store(c, total);
    });
    const std::string ptx =
        kernel.trace(hopper, tensor(0, f16, {9, 64, 64}), tensor(1, f16, {9, 64, 64}), tensor(2, f32, {64, 64}))
            .compile(hopper)
            .code;
    CHECK(count_lines(ptx, "%clock64") == (lasts ? 1 : 0));
    if (lasts) CHECK(count_lines(ptx.substr(ptx.find("%clock64")), "xor.b32") >= 16);
    check_with_ptxas(ptx, hopper);
  }
}

TEST_CASE("when_any is a warp's vote on every chip") {
  const Kernel kernel("rare", [](Builder& k) {
    const View x = k.inout("x", {64, 32});
    Var tile(load(x));
    const Tile large = tile > 50;
    when_any(large, [&] { tile = select(large, log(tile), tile); });
    store(x, tile);
  });
  for (const Target& target : Target::all()) {
    INFO(target.name);
    const std::string code = kernel.trace(target, tensor(0, f32, {64, 32})).compile(target).code;
    if (target.vendor == Vendor::nvidia) {
      CHECK(count_lines(code, "vote.sync.any") == 1);
      check_with_ptxas(code, target);
    } else {
      CHECK(count_lines(checked_disassembly(code, target), "s_cbranch_", {"vcc", "scc"}) > 0);
    }
  }
}

TEST_CASE("on other chips, work in the background is ordinary work") {
  const Kernel kernel("portable", [](Builder& k) {
    const View a = k.input("a", {128, 32});
    const View c = k.output("c", {128, 128});
    k.threads(256);
    const Shared tile({128, 32}, f16);
    copy(tile, a);
    Pending running;
    turn([&] { running = dot_async(tile, transpose(tile)); });
    copy_out(c, await(running));
  });
  for (const Target& target : Target::all()) {
    INFO(target.name);
    const std::string code =
        kernel.trace(target, tensor(0, f16, {128, 32}), tensor(1, f32, {128, 128})).compile(target).code;
    if (target.vendor == Vendor::amd) {
      CHECK(count_lines(checked_disassembly(code, target), "_f32_16x16x") > 0);
      continue;
    }
    for (const char* own : {"wgmma", "cp.async.bulk"}) CHECK(contains(code, own) == target.has(Feature::warpgroups));
    check_with_ptxas(code, target);
  }
}

} // namespace
} // namespace octile::test
