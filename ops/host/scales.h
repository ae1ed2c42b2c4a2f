#pragma once

// The three views of a scale tensor. For 6 rows of 5 groups in ue8m0_packed:
//
//   as an op takes it    i32[6, 2], strides (1, 8)
//   as it is stored      i32[2, 8], dense
//   as a kernel has it   i8[8, 2, 4], strides (4, 32, 1), which reaches the padding too

#include <array>
#include <bit>

#include "ops/calls.h"
#include "ops/host/check.h"
#include "ops/host/definition.h"

namespace octile::ops {

inline constexpr std::array<std::string_view, 5> group_sizes{"16", "32", "64", "128", "256"};
inline constexpr std::array<std::string_view, 5> granularity_names{"group", "row", "block", "tensor", "static"};
inline constexpr std::array<std::string_view, 6> scale_layout_names{"row_major",    "column_major", "column_major_tma",
                                                                    "ue8m0_packed", "e8m0",         "mx_swizzled"};

inline constexpr std::array scale_option_specs{
    OptionSpec{.name = "group_size",
               .type = OptionType::integer,
               .default_value = "128",
               .choices = group_sizes,
               .help = "The columns of a group, and the side of a block"},
    choice_option("granularity", granularity_names, "Which elements share a scale"),
    choice_option("scale_layout", scale_layout_names, "How scales lie in memory; the last three imply pow2"),
};

/// `values` are those of scale_option_specs.
inline ScaleOptions read_scale_options(std::span<const Scalar, scale_option_specs.size()> values) {
  return {.group_size = values[0].integer,
          .granularity = choice_of<Granularity>(values[1]),
          .scale_layout = choice_of<ScaleLayout>(values[2])};
}

template <class Arguments> ScaleOptions scale_options_of(const Arguments& args) {
  return {.group_size = args.group_size, .granularity = args.granularity, .scale_layout = args.scale_layout};
}

void check_scale_options(const Checker& check, const ScaleOptions& options);

constexpr bool is_single(Granularity granularity) { return granularity >= Granularity::tensor; }
constexpr bool has_groups(Granularity granularity) {
  return granularity == Granularity::group || granularity == Granularity::block;
}
constexpr bool holds_exponents(ScaleLayout layout) { return layout >= ScaleLayout::ue8m0_packed; }

/// The scales of a matrix, for options that have been checked.
class ScaleGrid {
public:
  ScaleGrid(int64_t rows, int64_t width, const ScaleOptions& options) : options_(options) {
    // A shift, since a 64-bit division would be the slowest of a launch's checks.
    const auto groups_in = [&](int64_t count) {
      return (count + options.group_size - 1) >> std::countr_zero(static_cast<uint64_t>(options.group_size));
    };
    if (is_single(options.granularity)) return;
    rows_ = options.granularity == Granularity::block ? groups_in(rows) : rows;
    groups_ = has_groups(options.granularity) ? groups_in(width) : 1;
  }

  ScaleTensor describe() const;

  /// The tensor at `position` is these scales, which belong to the one at `matrix`.
  void check(const Checker& check, int position, int matrix) const {
    const Tensor& given = check.required(position);
    const bool plain = options_.scale_layout == ScaleLayout::row_major && !is_single(options_.granularity);
    if (!plain || given.dtype != f32 || given.rank != 2 || given.shape[0] != rows_ || given.shape[1] != groups_)
      check_any(check, position, matrix);
  }

  /// Whether a kernel takes the tensor just as the op does.
  bool passes_as_given() const {
    return !is_single(options_.granularity) &&
           (options_.scale_layout <= ScaleLayout::column_major || options_.scale_layout == ScaleLayout::e8m0);
  }

  /// The view in ops/calls.h of a tensor that has been checked.
  Tensor for_kernel(const Tensor& given) const;

private:
  Tensor as_taken() const;
  void check_any(const Checker& check, int position, int matrix) const;

  ScaleOptions options_;
  int64_t rows_ = 1;
  int64_t groups_ = 1;
};

/// Sets the fields that these options decide.
inline void describe_scales(const ScaleOptions& options, Description& description) {
  if (has_groups(options.granularity)) description.group_size = options.group_size;
  description.granularity = options.granularity;
  description.scale_layout = options.scale_layout;
}

} // namespace octile::ops
