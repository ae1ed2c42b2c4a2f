// A division whose operands are known to be in range takes a shorter way on some chips, to the same bits.

#include "tests/language/support.h"
#include "tests/ops/process.h"

namespace octile::test {
namespace {

constexpr int64_t per_block = 4096;

using Operands = std::function<std::pair<Tile, Tile>(const Tile& x)>;

/// Counts the x, among every `step`th f32, where the quotient changes once the compiler cannot see its operands'
/// ranges.
Kernel comparison(const Operands& operands) {
  return {"compare", [operands](Builder& k) {
            const View differences = k.inout("differences", {});
            const Tile step = k.scalar("step", i64);
            const Tile zero = k.scalar("zero", i32);
            const auto [block] = k.grid(ceil_div(int64_t{1} << 32, step * per_block));
            const auto [above, below] =
                operands(bitcast(cast(((block * per_block) + iota(per_block)) * step, i32), f32));
            const auto hidden = [&](const Tile& value) { return bitcast(bitcast(value, i32) + zero, f32); };
            const Tile quick = above / below;
            const Tile slow = hidden(above) / hidden(below);
            const Tile same = (bitcast(quick, i32) == bitcast(slow, i32)) | (is_nan(quick) & is_nan(slow));
            atomic_add(differences, sum(!same));
          }};
}

bool has_general_division(const Operands& operands) {
  const auto body = [&](Builder& k) {
    const View x = k.inout("x", {32});
    const auto [above, below] = operands(load(x));
    store(x, above / below);
  };
  const Tensor x(nullptr, f32, {32});
  const Target target = Target::named("sm_90a");
  const std::string ptx = Kernel("divide", body).trace(target, x).emit(Stage::ptx, target);
  return contains(ptx, "div.rn") || contains(ptx, "rcp.rn");
}

/// Another f32, with no relation to the first.
Tile scrambled(const Tile& x) { return bitcast(bitcast(x, i32) * 0x2545f491, f32); }

Tile number(float value) { return full({}, value, f32); }

TEST_CASE("a division in a known range is exact, and has no slow path") {
  const std::vector<Operands> cases{
      [](const Tile& x) { return std::pair(maximum(x, 1e-10F), number(448)); },
      [](const Tile& x) { return std::pair(maximum(x, 0x1p-100F), number(240)); },
      [](const Tile& x) { return std::pair(maximum(x, 1e-4F), number(57344)); },
      [](const Tile& x) { return std::pair(number(1), clamp(x, 0x1p-126F, 0x1.fffffep125F)); },
      [](const Tile& x) { return std::pair(number(1), maximum(maximum(x, 0) / 8, 0x1p-126F)); },
      [](const Tile& x) {
        const Tile mantissa = bitcast((bitcast(scrambled(x), i32) & 0x7ffffff) + 0x41000000, f32);
        return std::pair(maximum(x, 0x1p-100F), clamp(mantissa, 8, 0x1p20F));
      }};
  for (size_t i = 0; i < cases.size(); ++i) {
    INFO("case ", i);
    CHECK(!has_general_division(cases[i]));
    const Kernel kernel = comparison(cases[i]);
    for_each_main_device([&](Device device) {
      // The second step meets the infinities and the powers of two.
      for (const int64_t step : {is_gpu(device) ? 1 : 20011, 1 << 18}) {
        const Array differences = upload(device, {i32, {}, {0}});
        kernel(device.stream(), differences, step, 0);
        CHECK(download(differences).elements[0] == 0);
      }
    });
  }
}

TEST_CASE("a division that might overflow or underflow on the way keeps the general form") {
  CHECK(has_general_division([](const Tile& x) { return std::pair(x, number(448)); }));
  CHECK(has_general_division([](const Tile& x) { return std::pair(maximum(x, 0x1p-110F), number(448)); }));
  CHECK(has_general_division([](const Tile& x) { return std::pair(maximum(x, 1), number(0.3F)); }));
  CHECK(has_general_division([](const Tile& x) { return std::pair(number(1), maximum(x, 1)); }));
  CHECK(has_general_division([](const Tile& x) { return std::pair(number(1), clamp(x, 0x1p-130F, 1)); }));
  CHECK(has_general_division([](const Tile& x) { return std::pair(number(3), maximum(x, 1) / 448); }));
}

} // namespace
} // namespace octile::test
