// The reference judges everything else, so it is pinned to known values, and shown to reject wrong results.

#include <bit>
#include <cmath>

#include <doctest/doctest.h>

#include "tests/ops/reference.h"

namespace octile::test {

TEST_CASE("reference: known encodings") {
  CHECK(largest_finite(e4m3fn) == 448);
  CHECK(largest_finite(e4m3fnuz) == 240);
  CHECK(largest_finite(e5m2) == 57344);
  CHECK(largest_finite(e5m2fnuz) == 57344);
  CHECK(largest_finite(f16) == 65504);

  using Bits = std::vector<uint32_t>;
  CHECK(Elements::rounded(e4m3fn, {-0.0, -1e-4, 1, 500}).bits == Bits{0x80, 0x80, 0x38, 0x7E});
  CHECK(Elements::rounded(e4m3fnuz, {-0.0, -1e-4, 1, 500}).bits == Bits{0x00, 0x00, 0x40, 0x7F});
  CHECK(Elements::rounded(e4m3fn, {1.0625, 1.0625 + 0x1p-20, 1.1875}).bits == Bits{0x38, 0x39, 0x3A});
  CHECK(Elements::rounded(e4m3fn, {0x1p-10, 0x1p-10 + 0x1p-30, 0x3p-10}).bits == Bits{0, 1, 2});
  CHECK(Elements::rounded(e5m2, {INFINITY, -INFINITY}).bits == Bits{0x7B, 0xFB});
  CHECK(Elements::rounded(f16, {1, 65519, 65520, 0x1p-24}).bits == Bits{0x3C00, 0x7BFF, 0x7C00, 1});
  CHECK(Elements::rounded(bf16, {1, -2.5}).bits == Bits{0x3F80, 0xC020});
  for (const double value : random_normal(100, 1))
    CHECK(encode(f32, value) == std::bit_cast<uint32_t>(static_cast<float>(value)));
}

TEST_CASE("reference: every finite code survives a round trip") {
  for (const DType type : {f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz}) {
    int changed = 0;
    for (uint32_t code = 0; code < 1U << (8 * bytes_of(type)); ++code)
      if (std::isfinite(decode(type, code)) && encode(type, decode(type, code)) != code) ++changed;
    CHECK(changed == 0);
    CHECK(std::isnan(decode(type, nan_bits(type))));
  }
}

TEST_CASE("reference: a result just outside the promised accuracy is rejected") {
  const Reals exact{1, -3.5, 0.25, 7};
  Elements y = Elements::rounded(bf16, exact);
  y.bits[1] += 1;
  CHECK(float_error(y, exact, 4).empty());
  y.bits[1] += 1;
  CHECK_FALSE(float_error(y, exact, 4).empty());
  CHECK_FALSE(float_error(Elements::rounded(bf16, {1, NAN, 0.25, 7}), exact, 4).empty());

  const Elements scale = Elements::rounded(f32, {7.0 / 448});
  Elements q = Elements::rounded(e4m3fn, {64, -224, 16, 448});
  CHECK(quantiser_error(q, scale, exact, 4, 16).empty());
  CHECK_FALSE(quantiser_error(q, Elements::rounded(f32, {7.0001 / 448}), exact, 4, 16).empty());
  q.bits[2] += 1;
  CHECK_FALSE(quantiser_error(q, scale, exact, 4, 16).empty());
}

} // namespace octile::test
