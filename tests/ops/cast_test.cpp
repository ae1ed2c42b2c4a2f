// cast, bit for bit: every code, every 16-bit input, every rounding boundary of f32, and on a GPU every f32.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "octile/kernel.h"
#include "tests/devices.h"
#include "tests/ops/cases.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

using Bits = std::vector<uint32_t>;

constexpr std::array float_types{f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};
constexpr std::array overflow_modes{"saturate", "nosat"};
constexpr uint32_t sign_bit = 1U << 31;

OpCase cast_case(const Elements& x, DType to, const std::string& overflow = "saturate") {
  return {.op = "cast",
          .options = {{"to", type_name(to)}, {"overflow", overflow}},
          .inputs = {{"x", {.shape = {std::ssize(x.bits)}, .elements = x}}}};
}

void check_cast(Device device, const Elements& x, DType to) {
  for (const char* overflow : overflow_modes)
    if (is_fp8(to) || overflow == overflow_modes[0]) check_op(device, cast_case(x, to, overflow));
}

Elements every_code(DType type) {
  Elements all{type, Bits(size_t{1} << (8 * bytes_of(type)))};
  std::iota(all.bits.begin(), all.bits.end(), 0);
  return all;
}

/// The f32 values at and beside each value of `type`, each tie between two, and the tie past the last; and f32's own
/// extremes and kinds of NaN. All with both signs.
Elements rounding_boundaries(DType type) {
  Bits bits{0, 1, 0x007FFFFF, 0x00800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FA00000, 0x7FC00000, 0x7FFFFFFF};
  const uint32_t last = encode(type, largest_finite(type));
  for (uint32_t code = 0; code <= last; ++code) {
    const double value = decode(type, code);
    const double step = code < last ? decode(type, code + 1) - value : value - decode(type, code - 1);
    for (const double point : {value, value + (step / 2)}) {
      const uint32_t middle = encode(f32, point);
      bits.insert(bits.end(), {std::max(middle, 1U) - 1, middle, middle + 1});
    }
  }
  const size_t count = bits.size();
  for (size_t index = 0; index < count; ++index) bits.push_back(bits[index] | sign_bit);
  return {f32, bits};
}

// The sweep of all f32 inputs stays on the device. A cast is monotonic, so the magnitudes of one sign that give one
// code are a range of bit patterns. The host finds each range by bisection, and the device only compares integers.

constexpr int64_t sweep_tile = 4096;

const Kernel count_up("count_up", [](Builder& b) {
  const Dim count = b.dim("count");
  const View x = b.output("x", {count});
  const Tile first = b.scalar("first", i64);
  const Tile start = b.grid(ceil_div(count, sweep_tile))[0] * sweep_tile;
  store(x.slice(0, start, sweep_tile), cast(first + start, i32) + iota(sweep_tile));
});

const Kernel count_in_range("count_in_range", [](Builder& b) {
  const Dim count = b.dim("count");
  const View codes = b.input("codes", {count});
  const View lowest = b.input("lowest", {512});
  const View highest = b.input("highest", {512});
  const View total = b.inout("total", {1});
  const Tile first = b.scalar("first", i64);
  const Tile start = b.grid(ceil_div(count, sweep_tile))[0] * sweep_tile;
  const Tile bits = cast(first + start, i32) + iota(sweep_tile);
  const Tile magnitude = bits & 0x7FFFFFFF;
  const Tile entry = (cast(load(codes.slice(0, start, sweep_tile)), i32) & 255) | ((bits >> 23) & 256);
  const Tile right = (load(lowest[entry]) <= magnitude) & (magnitude <= load(highest[entry]));
  atomic_add(total, cast(sum(cast(right, i32), 0, Keep::dims), i64));
});

/// For each sign of the input and each code, the least and the greatest magnitude that give it.
std::array<std::vector<int32_t>, 2> code_ranges(DType format, bool nosat) {
  std::vector<int32_t> lowest(512, 1), highest(512, 0);
  for (const uint32_t sign : {0U, 1U}) {
    const auto code_of = [&](int64_t magnitude) {
      const double value = decode(f32, static_cast<uint32_t>(magnitude) | (sign * sign_bit));
      return nosat ? encode_nosat(format, value) : encode(format, value);
    };
    for (int64_t begin = 0, end = 0; begin < sign_bit; begin = end) {
      const uint32_t code = code_of(begin);
      end = sign_bit;
      for (int64_t inside = begin; inside + 1 < end;) {
        const int64_t middle = std::midpoint(inside, end);
        (code_of(middle) == code ? inside : end) = middle;
      }
      for (uint32_t other = 0; other < 256; ++other)
        if (other == code || (std::isnan(decode(format, other)) && std::isnan(decode(format, code)))) {
          lowest[(256 * sign) + other] = static_cast<int32_t>(begin);
          highest[(256 * sign) + other] = static_cast<int32_t>(end - 1);
        }
    }
  }
  return {lowest, highest};
}

/// Consecutive f32 bit patterns on a device, a whole number of tiles of them.
class Sweep {
public:
  Sweep(Device device, int64_t count) : device_(device), x_(device, i32, {count}), codes_(device, i8, {count}) {}

  void start_at(int64_t first) {
    first_ = first;
    count_up(device_.stream(), x_, first);
  }

  void cast_to(DType format, const std::string& overflow) const {
    ops::Request request("cast");
    request.set_option("to", type_name(format));
    request.set_option("overflow", overflow);
    request.set_tensor("x", Tensor(x_.tensor().data, f32, {x_.tensor().elements()}));
    request.set_tensor("y", Tensor(codes_.tensor().data, format, {x_.tensor().elements()}));
    request.launch(device_.stream());
  }

  /// How many of the codes are those of this cast.
  int64_t count_right(DType format, const std::string& overflow) const {
    const auto [least, greatest] = code_ranges(format, overflow == "nosat");
    Array lowest(device_, i32, {512}), highest(device_, i32, {512}), total(device_, i64, {1});
    std::array<int64_t, 1> right{};
    lowest.write_bytes(std::as_bytes(std::span(least)));
    highest.write_bytes(std::as_bytes(std::span(greatest)));
    total.write_bytes(std::as_bytes(std::span(right)));
    count_in_range(device_.stream(), codes_, lowest, highest, total, first_);
    std::ranges::copy(total.read_bytes(), std::as_writable_bytes(std::span(right)).begin());
    return right[0];
  }

private:
  Device device_;
  Array x_, codes_;
  int64_t first_ = 0;
};

} // namespace

TEST_CASE("cast: every FP8 code to every wider type") {
  for_each_device([](Device device) {
    for (const DType from : fp8_formats)
      for (const DType to : {f32, f16, bf16}) check_cast(device, every_code(from), to);
  });
}

TEST_CASE("cast: every FP8 code to every format") {
  for_each_device([](Device device) {
    for (const DType from : fp8_formats)
      for (const DType to : fp8_formats) check_cast(device, every_code(from), to);
  });
}

TEST_CASE("cast: every f16 and bf16 to every type") {
  for_each_device([](Device device) {
    for (const DType from : {f16, bf16})
      for (const DType to : float_types) check_cast(device, every_code(from), to);
  });
}

TEST_CASE("cast: both sides of every rounding boundary of f32") {
  for_each_device([](Device device) {
    for (const DType to : {f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz})
      check_cast(device, rounding_boundaries(to), to);
    check_cast(device, rounding_boundaries(e5m2), f32);
  });
}

TEST_CASE("cast: the boundaries again, one element at a time") {
  for_each_device([](Device device) {
    Picker pick(device, 1);
    for (const DType to : fp8_formats)
      for (const char* overflow : overflow_modes) {
        const Elements x = Elements::rounded(pick.among({f32, f32, f16, bf16}), rounding_boundaries(to).values());
        const OpRun run(device, cast_case(x, to, overflow));
        run.buffer("x").place({3});
        run.buffer("y").place({-2}, 1);
        run.check();
      }
  });
}

TEST_CASE("cast: the values that libraries get wrong") {
  for_each_device([](Device device) {
    const auto check = [&](DType from, const Reals& values, DType to, const char* overflow, const Bits& codes) {
      const OpCase call = cast_case(Elements::rounded(from, values), to, overflow);
      CHECK(bits_error(check_op(device, call).at("y").elements, {to, codes}) == "");
    };
    check(f32, {448, 500, -1e6, NAN}, e4m3fn, "saturate", {0x7E, 0x7E, 0xFE, 0x7F});
    check(f32, {448, 500, -1e6, NAN}, e4m3fn, "nosat", {0x7E, 0x7F, 0x7F, 0x7F});
    check(f16, {INFINITY, -INFINITY}, e5m2, "saturate", {0x7B, 0xFB});
    check(f16, {INFINITY, -INFINITY}, e5m2, "nosat", {0x7C, 0xFC});
    check(f32, {1.0625 + 0x1p-20, 0x1p-10, 0x1p-10 + 0x1p-30, 0x3p-10}, e4m3fn, "saturate", {0x39, 0, 1, 2});
    check(f32, {-0.0, -1e-4, 1, 500}, e4m3fnuz, "saturate", {0x00, 0x00, 0x40, 0x7F});
    check(f32, {-0.0, -1e-4, 1, 500}, e4m3fn, "saturate", {0x80, 0x80, 0x38, 0x7E});
  });
}

TEST_CASE("cast: fp8 is the device's own e4m3") {
  for_each_device([](Device device) {
    const Tensors got = check_op(device, cast_case(Elements::rounded(f32, {1}), e5m2).with({{"to", "fp8"}}));
    CHECK(got.at("y").elements.bits[0] == (device.target().name == "gfx942" ? 0x40 : 0x38));
  });
}

TEST_CASE("cast: random shapes, strides and alignments") {
  for_each_device([](Device device) {
    Picker pick(device, 2);
    for (int index = 0; index < case_count(device, 6); ++index) {
      const auto shape = pick.among<Shape>({{1}, {8191}, {33, 1}, {5, 129}, {70, 256}, {3, 5, 48}, {2, 3, 2, 7}});
      const DType from = pick.among(float_types);
      OpRun run(device, unary_case("cast", from, shape).with({{"to", type_name(pick.among(float_types))}}));
      run.scatter(pick.next());
      run.check();
    }
  });
}

TEST_CASE("cast: the sweep counts exactly the codes that are right") {
  for_each_main_device([](Device device) {
    // 464 is the tie past e4m3fn's maximum, and the last value that both modes agree on.
    Sweep sweep(device, 2 * sweep_tile);
    for (const double tie : {464, -464}) {
      sweep.start_at(int64_t{encode(f32, tie)} - 99);
      sweep.cast_to(e4m3fn, "nosat");
      CHECK(sweep.count_right(e4m3fn, "nosat") == 2 * sweep_tile);
      CHECK(sweep.count_right(e4m3fn, "saturate") == 100);
      CHECK(sweep.count_right(e5m2, "nosat") == 0);
    }
  });
}

TEST_CASE("cast: all 2^32 values of f32, more than 2^31 in a call") {
  for_each_gpu([](Device device) {
    constexpr int64_t count = int64_t{sign_bit} + (16 * sweep_tile);
    Sweep sweep(device, count);
    for (const uint32_t first : {0U, sign_bit}) {
      sweep.start_at(first);
      for (const char* overflow : overflow_modes)
        for (const DType format : fp8_formats) {
          INFO(type_name(format), " ", std::string(overflow), " from ", first);
          sweep.cast_to(format, overflow);
          CHECK(sweep.count_right(format, overflow) == count);
        }
    }
  });
}

} // namespace octile::test
