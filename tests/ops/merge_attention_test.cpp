// merge_attention against its formula in f64.

#include <cmath>
#include <random>

#include <doctest/doctest.h>

#include "octile/octile.h"
#include "tests/devices.h"

namespace octile::test {
namespace {

struct Sizes {
  int64_t batch, queries, heads, width;
};

/// Every few rows are empty, with either infinity for an lse and NaN for a result.
struct Part {
  Part(Device device, DType dtype, Sizes s, int64_t padding, int empty_every, uint32_t seed)
      : out(device, dtype, {0}), lse(device, f32, {0}) {
    std::mt19937 generator(seed);
    std::normal_distribution<float> normal;
    std::vector<float> results;
    std::vector<float> stored(s.batch * s.heads * (s.queries + padding), NAN);
    for (int64_t row = 0; row < s.batch * s.queries * s.heads; ++row) {
      const bool empty = row % empty_every == 0;
      const float infinity = generator() % 2 == 0 ? INFINITY : -INFINITY;
      const float log = empty ? infinity : (row % 7 == 1 ? 200.0F : 3.0F) * normal(generator);
      const int64_t head = (row / s.heads / s.queries * s.heads) + (row % s.heads);
      stored[(head * (s.queries + padding)) + (row / s.heads % s.queries)] = log;
      logs.push_back(empty ? -HUGE_VAL : log);
      for (int64_t column = 0; column < s.width; ++column) results.push_back(empty ? NAN : normal(generator));
    }
    out = Array(device, dtype, {s.batch, s.queries, s.heads, s.width}, results);
    lse = Array(device, f32, {s.batch, s.heads, s.queries + padding}, stored);
    values = out.read();
  }

  Array out, lse;
  std::vector<float> values;
  std::vector<double> logs; ///< By row of `out`.
};

void check_merged(Sizes s, const Part& a, const Part& b, LseBase base, const Array& out, const Array& lse) {
  const double unit = base == LseBase::e ? 1 : std::log(2.0);
  const DType dtype = out.tensor().dtype;
  const double rounding = dtype == f32 ? 0 : std::ldexp(1, dtype == f16 ? -11 : -8);
  const std::vector<float> values = out.read();
  const std::vector<float> logs = lse.read();
  int64_t wrong = 0;
  for (int64_t row = 0; row < s.batch * s.queries * s.heads; ++row) {
    const int64_t head = (row / s.heads / s.queries * s.heads) + (row % s.heads);
    const double log = logs[(head * s.queries) + (row / s.heads % s.queries)];
    const double largest = std::max(a.logs[row], b.logs[row]);
    const auto weight = [&](const Part& part) {
      return std::isinf(part.logs[row]) ? 0 : std::exp((part.logs[row] - largest) * unit);
    };
    const double total = weight(a) + weight(b);
    const bool right = total == 0 ? log == -INFINITY : std::abs(log - largest - (std::log(total) / unit)) <= 1e-4;
    wrong += right ? 0 : 1;
    for (int64_t at = row * s.width; at < (row + 1) * s.width; ++at) {
      double expected = 0;
      for (const Part* part : {&a, &b})
        if (weight(*part) > 0) expected += part->values[at] * weight(*part) / total;
      wrong += std::abs(values[at] - expected) <= (rounding * std::abs(expected)) + (total == 0 ? 0 : 1e-5) ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}

Array poisoned(Device device, DType dtype, const std::vector<int64_t>& shape) {
  return {device, dtype, shape, std::vector<float>(Tensor(nullptr, dtype, shape).elements(), NAN)};
}

Tensor packed(const Tensor& tensor) {
  return {tensor.data, tensor.dtype, std::span(tensor.shape).subspan(1, tensor.rank - 1)};
}

} // namespace

TEST_CASE("merge_attention weighs two parts, and ignores an empty one") {
  struct Case {
    Sizes sizes;
    DType a, b, out;
    LseBase base;
  };
  for_each_main_device([](Device device) {
    for (const auto [s, type_a, type_b, type, base] :
         {Case{{3, 7, 5, 128}, bf16, bf16, bf16, LseBase::e}, Case{{70, 1, 3, 40}, f32, f16, f16, LseBase::two},
          Case{{2, 3, 41, 256}, f32, f32, f32, LseBase::e}, Case{{2, 300, 1, 8}, f16, f16, f32, LseBase::two}}) {
      CAPTURE(s.width);
      const Part a(device, type_a, s, 0, 3, 1);
      const Part b(device, type_b, s, 5, 4, 2);
      const Array out = poisoned(device, type, {s.batch, s.queries, s.heads, s.width});
      const Array lse = poisoned(device, f32, {s.batch, s.heads, s.queries});
      ops::merge_attention(device.stream(), {a.out, a.lse, b.out, b.lse, out, lse, base});
      check_merged(s, a, b, base, out, lse);
    }
  });
}

TEST_CASE("merge_attention works in place, on packed tensors, and with no lse") {
  for_each_device([](Device device) {
    const Sizes s{1, 23, 3, 72};
    const Part a(device, f16, s, 0, 3, 3);
    const Part b(device, f16, s, 0, 4, 4);
    ops::MergeAttention args{packed(a.out), packed(a.lse), packed(b.out), packed(b.lse)};
    const Array apart = poisoned(device, f16, {1, 23, 3, 72});
    args.out = packed(apart);
    ops::merge_attention(device.stream(), args);

    args.out = args.out_a;
    args.lse = args.lse_a;
    ops::merge_attention(device.stream(), args);
    check_merged(s, a, b, LseBase::e, a.out, a.lse);
    CHECK((apart.read_bytes() == a.out.read_bytes()));
  });
}

TEST_CASE("merge_attention works in place on a padded lse, and leaves the padding") {
  for_each_main_device([](Device device) {
    const Sizes s{2, 23, 3, 72};
    constexpr int64_t padding = 9;
    const Part a(device, f16, s, padding, 3, 3);
    const Part b(device, f16, s, 0, 4, 4);
    ops::merge_attention(device.stream(), {a.out, a.lse, b.out, b.lse, a.out, a.lse});

    std::vector<float> logs;
    int64_t written_padding = 0;
    for (int64_t at = 0; const float log : a.lse.read()) {
      if (at++ % (s.queries + padding) < s.queries)
        logs.push_back(log);
      else if (!std::isnan(log))
        ++written_padding;
    }
    CHECK(written_padding == 0);
    check_merged(s, a, b, LseBase::e, a.out, Array(device, f32, {s.batch, s.heads, s.queries}, logs));
  });
}

} // namespace octile::test
