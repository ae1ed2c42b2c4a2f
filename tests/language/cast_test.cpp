// Casts between all types, on every target, since each has its own FP8 recipe.

#include <cmath>

#include "tests/language/support.h"

namespace octile::test {
namespace {

Plain row_of(DType type, std::vector<Bits> elements) { return {type, {std::ssize(elements)}, std::move(elements)}; }

Plain every_code(DType type) {
  const int64_t count = type == boolean ? 2 : int64_t{1} << (8 * size_of(type));
  return Plain::make(type, {count}, [&](const Shape& at) { return wrap(at[0], type); });
}

/// Each value of the narrower floats, each midpoint of two, and the f32 on either side of those.
Plain f32_boundaries() {
  std::vector<Bits> elements;
  const auto around = [&](double value) {
    for (const double sign : {1, -1})
      for (const Bits step : {-1, 0, 1}) elements.push_back(wrap(encode(sign * value, f32) + step, f32));
  };
  for (const DType type : {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, f16, bf16}) {
    double gap = 0;
    for (Bits code = 0; code < (is_fp8(type) ? 0x80 : 0x8000) && std::isfinite(decode(code, type)); ++code) {
      const double value = decode(code, type);
      if (const double next = decode(code + 1, type); std::isfinite(next)) gap = next - value;
      if (!is_fp8(type) && (code + 2) % 128 > 3) continue;
      around(value);
      around(value + (gap / 2));
    }
  }
  for (const double value : {0.5, 127.0, 128.0, 129.0, 32767.0, 32768.0, 32769.0, 0x1p31, 0x1p63, 1e38}) around(value);
  around(INFINITY);
  return row_of(f32, elements);
}

/// Around each power of two, and around the ties of each float type above it.
Plain integer_boundaries(DType type) {
  std::vector<Bits> elements;
  for (int top = 0; top < 8 * size_of(type); ++top)
    for (const int digits : {3, 4, 8, 11, 24, 64})
      for (const uint64_t halves : {1, 3})
        for (const Bits step : {-1, 0, 1}) {
          const uint64_t value = (uint64_t{1} << top) + (top >= digits ? halves << (top - digits) : 0) + step;
          elements.insert(elements.end(), {wrap(value, type), wrap(-value, type)});
        }
  return row_of(type, elements);
}

void check_casts(const Plain& input) {
  std::vector<std::pair<DType, Overflow>> kinds;
  for (const DType to : all_types) kinds.emplace_back(to, Overflow::saturate);
  for (const DType to : fp8_types) kinds.emplace_back(to, Overflow::nosat);
  std::vector<Plain> expected;
  expected.reserve(kinds.size());
  for (const auto& [to, overflow] : kinds) expected.push_back(plain::cast(input, to, overflow));

  for_each_device([&](Device device) {
    const std::vector<Plain> results = map_rows(device, {input}, [&](const Tiles& in) {
      Tiles out;
      for (const auto& [to, overflow] : kinds) out.push_back(cast(in[0], to, overflow));
      return out;
    });
    for (size_t i = 0; i < kinds.size(); ++i) {
      INFO(name_of(input.dtype), " to ", name_of(kinds[i].first), ", nosat: ", kinds[i].second == Overflow::nosat);
      CHECK_SAME(results[i], expected[i]);
    }
  });
}

TEST_CASE("the host's casts give the formats' known codes") {
  CHECK(encode(1, f32) == 0x3f800000);
  CHECK(encode(65520, f16) == 0x7c00);
  CHECK(encode(-1, bf16) == 0xbf80);
  CHECK(encode(0x1p-9, e4m3fn) == 0x01);
  CHECK(encode(464, e4m3fn, Overflow::nosat) == 0x7e);
  CHECK(encode(465, e4m3fn, Overflow::nosat) == 0x7f);
  CHECK(encode(-61440, e5m2, Overflow::nosat) == 0xfc);
  CHECK(encode(-INFINITY, e5m2) == 0xfb);
  CHECK(encode(248, e4m3fnuz, Overflow::nosat) == 0x80);
  CHECK(encode(-1e-9, e4m3fn) == 0x80);
  CHECK(encode(-1e-9, e5m2fnuz) == 0x00);
  CHECK(decode(0x7f, e4m3fnuz) == 240);
  CHECK(decode(0x7f, e5m2fnuz) == 57344);
}

TEST_CASE("every FP8 code casts to every type") {
  for (const DType from : fp8_types) check_casts(every_code(from));
}

TEST_CASE("every f16 and bf16 casts to every type") {
  for (const DType from : {f16, bf16}) check_casts(every_code(from));
}

TEST_CASE("f32 casts to every type on both sides of each rounding boundary") { check_casts(f32_boundaries()); }

TEST_CASE("integers and booleans cast to every type, rounding once") {
  for (const DType from : {boolean, i8}) check_casts(every_code(from));
  for (const DType from : {i16, i32, i64}) check_casts(integer_boundaries(from));
}

// NVIDIA's assembler makes one instruction of the maximum and the cast.
TEST_CASE("a maximum with 0 casts to i8") {
  const Plain x = f32_boundaries();
  Plain expected = plain::cast(x, i8);
  for (Bits& element : expected.elements) element = decode(element, i8) < 0 ? 0 : element;
  for_each_device([&](Device device) {
    const auto out = map_rows(device, {x}, [](const Tiles& in) -> Tiles { return {cast(maximum(in[0], 0), i8)}; });
    CHECK_SAME(out[0], expected);
  });
}

TEST_CASE("a narrowing cast is not undone by a widening one") {
  const Plain x = noise(f32, {100});
  for_each_device([&](Device device) {
    const std::vector<DType> narrow{f16, bf16, e4m3fn, e5m2fnuz, i8};
    const auto out = compute(device, {x}, [&](const Tiles& in) {
      Tiles tiles;
      for (const DType type : narrow) tiles.push_back(cast(cast(in[0], type), f32));
      return tiles;
    });
    for (size_t i = 0; i < narrow.size(); ++i) CHECK_SAME(out[i], plain::cast(plain::cast(x, narrow[i]), f32));
  });
}

TEST_CASE("moves keep every bit, even those of a NaN") {
  const Plain codes = every_code(i16);
  for_each_device([&](Device device) {
    const auto out =
        map_rows(device, {codes}, [](const Tiles& in) -> Tiles { return {bitcast(in[0], f16), bitcast(in[0], bf16)}; });
    CHECK(out[0].elements == every_code(f16).elements);
    CHECK(out[1].elements == every_code(bf16).elements);
  });
}

} // namespace
} // namespace octile::test
