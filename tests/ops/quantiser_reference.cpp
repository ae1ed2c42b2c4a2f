#include "tests/ops/quantiser_reference.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace octile::test {
namespace {

int64_t pieces(int64_t count, int64_t size) { return (count + size - 1) / size; }
int64_t padded_to_4(int64_t count) { return 4 * pieces(count, 4); }

float power_of_two_from(float value) {
  if (!std::isfinite(value)) return value;
  const float below = std::ldexp(1.0F, std::ilogb(value));
  return below == value ? value : 2 * below;
}

} // namespace

double max_keeping_nan(double a, double b) { return std::isnan(a) || a > b ? a : b; }

Quantiser::Quantiser(const OpCase& call, const std::string& target, int64_t rows, int64_t width)
    : rows_(rows), width_(width),
      format_(call.has("q") ? call.inputs.at("q").type() : type_named(call.option("format", "fp8"), target)),
      granularity_(call.option("granularity", "group")), layout_(call.option("scale_layout", "row_major")),
      amax_floor_(call.number("amax_floor", 1e-10F)),
      fp8_max_(call.number("fp8_max", static_cast<float>(largest_finite(format_)))),
      pow2_(call.option("scale_rounding", "none") == "pow2" || holds_exponents()),
      divide_(call.option("scale_apply", "reciprocal") == "divide"),
      nosat_(call.option("overflow", "saturate") == "nosat") {
  if (call.has("static_scale")) static_scale_ = static_cast<float>(call.inputs.at("static_scale").values().at(0));
  const int64_t group_size = std::stoi(call.option("group_size", "128"));
  const bool grouped = granularity_ == "group" || granularity_ == "block";
  tile_width_ = grouped ? group_size : std::max<int64_t>(width, 1);
  if (granularity_ == "block") tile_rows_ = group_size;
  if (grouped) groups_ = pieces(width, group_size);
  if (has_one_scale())
    tile_rows_ = std::max<int64_t>(rows, 1);
  else
    scale_rows_ = pieces(rows, tile_rows_);
}

/// Calls `visit(row, index of the element, index of its scale)`. Both indices are row-major.
template <class Visit> void Quantiser::for_each_element(const Visit& visit) const {
  for (int64_t row = 0; row < rows_; ++row)
    for (int64_t group = 0; group < groups_; ++group) {
      const int64_t scale = (row / tile_rows_ * groups_) + group;
      const int64_t end = std::min(width_, (group + 1) * tile_width_);
      for (int64_t column = group * tile_width_; column < end; ++column) visit(row, (row * width_) + column, scale);
    }
}

bool Quantiser::holds_exponents() const {
  return layout_ == "ue8m0_packed" || layout_ == "e8m0" || layout_ == "mx_swizzled";
}

HostTensor Quantiser::blank_scales() const {
  const auto memory = [](DType type, const Shape& shape, const Shape& strides, int64_t count) {
    return HostTensor{shape, {type, std::vector<uint32_t>(count)}, strides};
  };
  const int64_t pitch = padded_to_4(scale_rows_);
  const int64_t words = pieces(groups_, 4);
  if (layout_ == "column_major_tma") return memory(f32, {scale_rows_, groups_}, {1, pitch}, groups_ * pitch);
  if (layout_ == "ue8m0_packed") return memory(i32, {scale_rows_, words}, {1, pitch}, words * pitch);
  if (layout_ == "mx_swizzled") {
    const int64_t bytes = 512 * pieces(scale_rows_, 128) * words;
    return memory(i8, {bytes}, {1}, bytes);
  }
  const DType type = layout_ == "e8m0" ? i8 : f32;
  if (has_one_scale()) return memory(type, {1}, {1}, 1);
  return memory(type, {scale_rows_, groups_}, layout_ == "column_major" ? Shape{1, scale_rows_} : Shape{groups_, 1},
                scale_rows_ * groups_);
}

/// In elements of the scale tensor.
int64_t Quantiser::offset(int64_t index) const {
  const int64_t m = index / groups_;
  const int64_t c = index % groups_;
  if (layout_ == "column_major") return (c * scale_rows_) + m;
  if (layout_ == "column_major_tma") return (c * padded_to_4(scale_rows_)) + m;
  if (layout_ == "ue8m0_packed") return (c / 4 * padded_to_4(scale_rows_)) + m;
  if (layout_ == "mx_swizzled")
    return (512 * ((m / 128 * pieces(groups_, 4)) + (c / 4))) + (16 * (m % 32)) + (4 * (m % 128 / 32)) + (c % 4);
  return index;
}

HostTensor Quantiser::pack(const std::vector<float>& scales) const {
  HostTensor packed = blank_scales();
  const bool exponents = holds_exponents();
  for (int64_t index = 0; index < scale_rows_ * groups_; ++index) {
    const float scale = scales[index];
    uint32_t bits = encode(f32, scale);
    if (exponents) bits = std::isfinite(scale) ? std::ilogb(scale) + 127 : 255;
    packed.elements.bits.at(offset(index)) |= packed.type() == i32 ? bits << (8 * (index % groups_ % 4)) : bits;
  }
  return packed;
}

std::vector<float> Quantiser::unpack(const Elements& memory) const {
  std::vector<float> scales(scale_rows_ * groups_);
  for (int64_t index = 0; index < scale_rows_ * groups_; ++index) {
    const uint32_t bits = memory.bits.at(offset(index));
    const auto byte = static_cast<int>(memory.type == i32 ? (bits >> (8 * (index % groups_ % 4))) & 255 : bits);
    if (memory.type == f32)
      scales[index] = static_cast<float>(decode(f32, bits));
    else
      scales[index] = byte == 255 ? NAN : std::ldexp(1.0F, byte - 127);
  }
  return scales;
}

float Quantiser::scale_for(float amax) const {
  float scale = static_scale_;
  if (granularity_ != "static")
    scale = std::isnan(amax) ? amax : std::max(std::max(amax, amax_floor_) / fp8_max_, 0x1p-126F);
  return pow2_ ? power_of_two_from(scale) : scale;
}

uint32_t Quantiser::code_for(double scaled) const {
  return nosat_ ? encode_nosat(format_, scaled) : encode(format_, scaled);
}

Quantiser::Result Quantiser::quantise(const Reals& values) const {
  std::vector<float> scales(scale_rows_ * groups_);
  for_each_element([&](int64_t, int64_t index, int64_t scale) {
    scales[scale] = static_cast<float>(max_keeping_nan(scales[scale], std::abs(values[index])));
  });
  for (float& scale : scales) scale = scale_for(scale);

  Elements codes{format_, std::vector<uint32_t>(values.size())};
  for_each_element([&](int64_t, int64_t index, int64_t scale) {
    const auto value = static_cast<float>(values[index]);
    codes.bits[index] = code_for(divide_ ? value / scales[scale] : value * (1 / scales[scale]));
  });
  return {std::move(codes), pack(scales)};
}

Reals Quantiser::dequantise(const Elements& codes, const Elements& scales) const {
  const std::vector<float> factors = unpack(scales);
  Reals values = codes.values();
  for_each_element([&](int64_t, int64_t index, int64_t scale) {
    values[index] = static_cast<float>(values[index]) * factors[scale];
  });
  return values;
}

bool Quantiser::is_code_between(uint32_t code, double low, double high) const {
  if (code == code_for(low)) return true;
  const double value = decode(format_, code);
  const double ends[] = {decode(format_, code_for(low)), decode(format_, code_for(high))};
  if (std::isnan(value)) return std::isnan(ends[0]) || std::isnan(ends[1]);
  if (std::isinf(value)) return value == ends[0] || value == ends[1];
  if (!std::isfinite(ends[0]) && !std::isfinite(ends[1])) return false;
  if (code == 0x80 && low > 0) return false;
  return decode(format_, encode(format_, low)) <= value && value <= decode(format_, encode(format_, high));
}

std::string Quantiser::error(const Elements& codes, const Elements& scales, const Bounds& exact) const {
  const auto margin = [&](int64_t row, double value) {
    return std::isfinite(value) ? std::max(1e-5 * std::abs(value), exact.slack[row]) : 0;
  };
  Reals least(scale_rows_ * groups_);
  Reals most(least.size());
  for_each_element([&](int64_t row, int64_t index, int64_t scale) {
    const double low = exact.low[index] - margin(row, exact.low[index]);
    const double high = exact.high[index] + margin(row, exact.high[index]);
    least[scale] = max_keeping_nan(least[scale], std::max(low, -high));
    most[scale] = max_keeping_nan(most[scale], std::max(high, -low));
  });

  std::vector<float> got = unpack(scales);
  if (const std::string stray = bits_error(scales, pack(got).elements); !stray.empty()) return "padding: " + stray;
  for (size_t index = 0; index < got.size(); ++index) {
    const float low = scale_for(static_cast<float>(least[index]));
    const float high = scale_for(static_cast<float>(most[index]));
    if (holds_exponents() && std::isnan(got[index]) && std::isinf(high)) got[index] = high;
    const bool rounded = !pow2_ || got[index] == power_of_two_from(got[index]);
    if (std::isnan(high) ? !std::isnan(got[index]) : !(low <= got[index] && got[index] <= high && rounded))
      return fmt::format("scale {} of row {} is {}, not {} to {}", index % groups_, index / groups_, got[index], low,
                         high);
  }

  std::string first;
  for_each_element([&](int64_t row, int64_t index, int64_t scale) {
    const double low = (exact.low[index] - margin(row, exact.low[index])) / got[scale];
    const double high = (exact.high[index] + margin(row, exact.high[index])) / got[scale];
    if (first.empty() && !is_code_between(codes.bits.at(index), low, high))
      first = fmt::format("the code of row {}, column {} is {:#04x}, for {} to {}", row, index % width_,
                          codes.bits[index], low, high);
  });
  return first;
}

} // namespace octile::test
