#include "ops/host/scales.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace octile::ops {
namespace {

using enum ScaleLayout;

/// mx_swizzled is made of tiles of 128 rows by 4 groups.
constexpr int64_t tile_rows = 128;
constexpr int64_t tile_bytes = 512;

constexpr int64_t quads(int64_t count) { return (count + 3) / 4; }
constexpr int64_t padded(int64_t count) { return 4 * quads(count); }

std::string in_words(const ScaleOptions& options) {
  std::vector<std::string> parts;
  if (options.granularity != Granularity::group)
    parts.push_back(fmt::format("granularity is {}", granularity_names[static_cast<size_t>(options.granularity)]));
  if (has_groups(options.granularity)) parts.push_back(fmt::format("group_size is {}", options.group_size));
  if (options.scale_layout != row_major)
    parts.push_back(fmt::format("scale_layout is {}", scale_layout_names[static_cast<size_t>(options.scale_layout)]));
  return fmt::to_string(fmt::join(parts, " and "));
}

} // namespace

void check_scale_options(const Checker& check, const ScaleOptions& options) {
  const int64_t size = options.group_size;
  if (size < 16 || size > 256 || !std::has_single_bit(static_cast<uint64_t>(size))) [[unlikely]]
    check.fail(fmt::format("group_size is {}; use one of {}", size, fmt::join(group_sizes, ", ")));
  check.choice("granularity", options.granularity, granularity_names);
  check.choice("scale_layout", options.scale_layout, scale_layout_names);
}

Tensor ScaleGrid::as_taken() const {
  const ScaleLayout layout = options_.scale_layout;
  if (layout == column_major_tma) return {nullptr, f32, {rows_, groups_}, {1, padded(rows_)}};
  if (layout == ue8m0_packed) return {nullptr, i32, {rows_, quads(groups_)}, {1, padded(rows_)}};
  if (layout == mx_swizzled) return {nullptr, i8, {tile_bytes * ceil_div(rows_, tile_rows) * quads(groups_)}};
  const DType type = layout == e8m0 ? i8 : f32;
  if (is_single(options_.granularity)) return {nullptr, type, {1}};
  if (layout == column_major) return {nullptr, type, {rows_, groups_}, {1, rows_}};
  return {nullptr, type, {rows_, groups_}};
}

ScaleTensor ScaleGrid::describe() const {
  const Tensor taken = as_taken();
  const bool by_columns = taken.rank == 2 && options_.scale_layout != row_major && options_.scale_layout != e8m0;
  return {taken, by_columns ? Tensor(nullptr, taken.dtype, {taken.shape[1], taken.strides[1]}) : taken};
}

void ScaleGrid::check_any(const Checker& check, int position, int matrix) const {
  const Tensor& given = check[position];
  const Tensor wanted = as_taken();
  const auto axes = [&](const std::array<int64_t, max_rank>& values) { return std::span(values).first(wanted.rank); };
  if (given.dtype != wanted.dtype || given.rank != wanted.rank ||
      !std::ranges::equal(axes(given.shape), axes(wanted.shape)))
    check.fail(fmt::format("{0} is {1}, but {2} is {3} and {4}; pass {0} as {5}", check.name(position),
                           given.describe(), check.name(matrix), check[matrix].describe(), in_words(options_),
                           wanted.describe()));

  const ScaleLayout layout = options_.scale_layout;
  if (layout == row_major || layout == e8m0 || wanted.elements() == 0) return;
  for (int axis = 0; axis < wanted.rank; ++axis)
    if (wanted.shape[axis] != 1 && given.strides[axis] != wanted.strides[axis])
      check.fail(fmt::format("{0} is {1} with the strides [{2}], but scale_layout is {3}; pass {0} with the strides "
                             "[{4}], in {5} bytes of memory",
                             check.name(position), given.describe(), fmt::join(axes(given.strides), ", "),
                             scale_layout_names[static_cast<size_t>(layout)], fmt::join(axes(wanted.strides), ", "),
                             NamedTensor{.tensor = wanted}.bytes()));
}

Tensor ScaleGrid::for_kernel(const Tensor& given) const {
  switch (options_.scale_layout) {
  case column_major_tma:
    return {given.data, f32, {padded(rows_), groups_}, {1, padded(rows_)}};
  case ue8m0_packed:
    return {given.data, i8, {padded(rows_), quads(groups_), 4}, {4, 4 * padded(rows_), 1}};
  case mx_swizzled:
    return {given.data,
            i8,
            {ceil_div(rows_, tile_rows), 4, 32, quads(groups_), 4},
            {tile_bytes * quads(groups_), 4, 16, tile_bytes, 1}};
  default:
    return is_single(options_.granularity) ? Tensor(given.data, given.dtype, {1, 1}) : given;
  }
}

ScaleTensor scales_for(int64_t rows, int64_t width, const ScaleOptions& options) {
  static constexpr std::array matrix_spec{TensorSpec{.name = "the matrix"}};
  static constexpr OpSpec spec{.name = "scales_for", .tensors = matrix_spec};
  const Tensor matrix(nullptr, f32, {rows, width});
  const Checker check(spec, {&matrix, 1});
  check.rows(0);
  check_scale_options(check, options);
  return ScaleGrid(rows, width, options).describe();
}

} // namespace octile::ops
