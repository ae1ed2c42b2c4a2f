#pragma once

// The options and outputs that fused_rms_fp8_group_quant has.

#include <array>
#include <bit>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ops/host/check.h"

namespace octile::ops::group_only {

inline constexpr std::array formats{fp8, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};
inline constexpr std::array<std::string_view, formats.size()> format_names{"fp8", "e4m3fn", "e5m2", "e4m3fnuz",
                                                                           "e5m2fnuz"};
inline constexpr std::array<std::string_view, 5> group_sizes{"16", "32", "64", "128", "256"};

inline constexpr OptionSpec format_option{.name = "format",
                                          .type = OptionType::choice,
                                          .default_value = "fp8",
                                          .choices = format_names,
                                          .help = "The type of q; fp8 is e4m3fnuz on gfx942 and e4m3fn elsewhere"};

inline constexpr OptionSpec group_size_option{.name = "group_size",
                                              .type = OptionType::integer,
                                              .default_value = "128",
                                              .choices = group_sizes,
                                              .help = "Columns that share a scale"};

struct Quantiser {
  DType format;
  int64_t group_size;

  void check_options(const Checker& check) const {
    if (!is_fp8(format)) [[unlikely]]
      check.fail(fmt::format("format is {}; use one of {}", name_of(format), fmt::join(format_names, ", ")));
    if (group_size < 16 || group_size > 256 || !std::has_single_bit(static_cast<uint64_t>(group_size))) [[unlikely]]
      check.fail(fmt::format("group_size is {}; use one of {}", group_size, fmt::join(group_sizes, ", ")));
  }

  /// A shift, since a 64-bit division would be the slowest of a launch's checks.
  int64_t groups(int64_t width) const {
    const auto size = static_cast<uint64_t>(group_size);
    return static_cast<int64_t>((static_cast<uint64_t>(width) + size - 1) >> std::countr_zero(size));
  }

  /// The tensors at `q` and `scale` fit the one at `input`, which has `rows` rows.
  void check_outputs(const Checker& check, const Target& target, int input, int64_t rows, int q, int scale) const {
    check.shape_of(q, input);
    if (check[q].dtype != target.resolve(format)) [[unlikely]]
      fail_codes(check, target, q);
    const Tensor& scales = check.required(scale);
    const int64_t count = groups(width_of(check[input]));
    if (scales.dtype != f32 || scales.rank != 2 || scales.shape[0] != rows || scales.shape[1] != count) [[unlikely]]
      check.fail(fmt::format("{0} is {1}, but {2} is {3} and group_size is {4}; pass {0} as f32[{5}, {6}]",
                             check.name(scale), scales.describe(), check.name(input), check[input].describe(),
                             group_size, rows, count));
  }

private:
  [[noreturn, gnu::cold]] void fail_codes(const Checker& check, const Target& target, int q) const {
    const DType given = check[q].dtype;
    const std::string_view wanted = name_of(target.resolve(format));
    check.fail(fmt::format("{0} is {1}, but format is {2}{3}; pass {0} as {4}{5}", check.name(q), name_of(given),
                           name_of(format),
                           format == fp8 ? fmt::format(", which is {} on {}", wanted, target.name) : "", wanted,
                           is_fp8(given) && given != fp8 ? fmt::format(", or set format to {}", name_of(given)) : ""));
  }
};

} // namespace octile::ops::group_only
