// The reference judges everything else, so it is pinned to known values, and shown to reject wrong results.

#include <bit>
#include <cmath>

#include <doctest/doctest.h>

#include "tests/ops/contract.h"
#include "tests/ops/norm_reference.h"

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

TEST_CASE("reference: without saturation, only what rounds past the maximum overflows") {
  CHECK(encode_nosat(e4m3fn, 464) == 0x7E);
  CHECK(encode_nosat(e4m3fn, 464.001) == 0x7F);
  CHECK(encode_nosat(e4m3fnuz, -247.999) == 0xFF);
  CHECK(encode_nosat(e4m3fnuz, 248) == 0x80);
  CHECK(encode_nosat(e5m2, 61439) == 0x7B);
  CHECK(encode_nosat(e5m2, -61440) == 0xFC);
  CHECK(encode_nosat(e5m2fnuz, 61440) == 0x80);
}

TEST_CASE("reference: each layout puts a known scale in a known place") {
  // Of 130 rows by 5 groups, the last scale is 4 and the others are 1.
  Reals values(130 * 80, 448);
  values.back() = 448 * 3;
  const auto memory = [&](const char* layout) {
    const OpCase call{.options = {{"group_size", "16"}, {"scale_layout", layout}, {"scale_rounding", "pow2"}}};
    return Quantiser(call, "sm_90a", 130, 80).quantise(values).scales.elements.bits;
  };
  CHECK(memory("row_major").at(649) == encode(f32, 4));
  CHECK(memory("column_major").at(649) == encode(f32, 4));
  CHECK(memory("column_major_tma").at(657) == encode(f32, 4));
  CHECK(memory("column_major_tma").at(659) == 0);
  CHECK(memory("ue8m0_packed").at(129) == 0x7F7F7F7F);
  CHECK(memory("ue8m0_packed").at(261) == 129);
  CHECK(memory("e8m0").at(649) == 129);
  CHECK(memory("mx_swizzled").size() == 2048);
  CHECK(memory("mx_swizzled").at(1552) == 129);
}

TEST_CASE("reference: a norm's quantised outputs are rejected if a code, a scale or the padding is off") {
  const OpCase call{"layer_norm",
                    {{"format", "fp8"}, {"scale_layout", "column_major_tma"}},
                    {{"x", varied_tensor(bf16, {3, 200}, 1)}}};
  const auto [codes, scales] = Quantiser(call, "sm_90a", 3, 200).quantise(row_op_result(call).low);
  const auto accepted = [&](const char* name, size_t index, uint32_t change) {
    Tensors outputs{{"q", {.shape = {3, 200}, .elements = codes}}, {"scale", scales}};
    outputs[name].elements.bits.at(index) += change;
    return broken_promises(call, "sm_90a", outputs).empty();
  };
  CHECK(accepted("scale", 1, 8));
  CHECK_FALSE(accepted("scale", 1, 200));
  CHECK_FALSE(accepted("scale", 3, 1));

  // Only a value within the promised error of a tie may have the code beyond that tie.
  const Bounds exact = row_op_result(call);
  const Reals unit =
      Quantiser(call, "sm_90a", 3, 200).dequantise(Elements::rounded(e4m3fn, Reals(600, 1)), scales.elements);
  for (size_t index = 0; index < 600; ++index) {
    const double tie = (decode(e4m3fn, codes.bits[index]) + decode(e4m3fn, codes.bits[index] + 1)) / 2 * unit[index];
    const double error = std::max(1e-5 * std::abs(tie), exact.slack[index / 200]);
    CHECK(accepted("q", index, 1) == (std::abs(exact.low[index] - tie) <= error));
  }
}

TEST_CASE("reference: the gradients equal finite differences") {
  for (const bool centred : {false, true})
    for (const char* gate : {"none", "swish", "silu"}) {
      Norm norm{3, 5, centred, gate, 0.1, random_normal(5, 1, 1), random_normal(5, 2)};
      Reals h = random_normal(15, 3, 0.5);
      const Reals dy = random_normal(15, 4);
      const auto check = [&](Reals& variables, const Reals& gradient) {
        for (size_t index = 0; index < variables.size(); ++index) {
          const double centre = variables[index];
          double difference = 0;
          for (const double step : {1e-5, -1e-5}) {
            variables[index] = centre + step;
            const Reals y = norm.forward(h);
            for (size_t element = 0; element < y.size(); ++element) difference += y[element] * dy[element] / (2 * step);
          }
          variables[index] = centre;
          CHECK(std::abs(difference - gradient.at(index)) < 1e-8);
        }
      };
      const Norm::Gradients gradients = norm.backward(h, norm.statistics(h), dy);
      check(h, gradients.dx);
      check(norm.weight, gradients.dweight);
      check(norm.bias, gradients.dbias);
    }
}

} // namespace octile::test
