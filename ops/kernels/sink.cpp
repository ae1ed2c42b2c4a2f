#include "ops/kernels/sink.h"

#include <bit>

namespace octile::ops {

using enum Granularity;

Tile amax_of(const Source& source, const Source::Values& values) {
  const Window& window = values.window;
  // Outside the tensor, all but a norm give zero.
  const Tile y = source.is_norm() ? window.masked_rows(window.masked_columns(values.y)) : values.y;
  // A layout has no padding at such a width, so the rows can be joined in place.
  const bool joins = std::has_single_bit(static_cast<uint64_t>(window.columns()));
  return amax(joins ? reshape(y, {-1}) : amax(y));
}

Quantiser::Quantiser(const Arguments& arguments, const Rows& rows)
    : d_(arguments.description()), rows_(rows.count()), q_(arguments.output("q", rows.shape(d_.width))),
      q_t_(arguments.output("q_t", {d_.width, rows_})), static_scale_(arguments.input("static_scale", {1})),
      scales_(arguments, "scale", true, rows_, d_.width), scales_t_(arguments, "scale_t", true, d_.width, rows_),
      amax_floor_(arguments.builder().scalar("amax_floor")), fp8_max_(arguments.builder().scalar("fp8_max")) {
  if (d_.unusual_limits) return;
  // These change nothing, and show the compiler the range.
  amax_floor_ = maximum(amax_floor_, least_usual_amax_floor);
  fp8_max_ = clamp(fp8_max_, least_usual_fp8_max, greatest_usual_fp8_max);
}

Tile Quantiser::height() const {
  Tile result = rows_;
  for (const Operand& padded : {scales_.height_with_padding(), scales_t_.width_with_padding()})
    if (padded.kind == Operand::Kind::tile) result = maximum(result, padded);
  return scales_.present() && d_.granularity >= tensor ? maximum(result, 1) : result;
}

int64_t Quantiser::width() const {
  return std::max(
      {d_.width, scales_.width_with_padding().integer, scales_t_.height_with_padding().integer, int64_t{1}});
}

Quantized Quantiser::quantized(const Tile& y, const Tile& amax) const {
  return quantize(y, {.format = q_.dtype(),
                      .group_size = d_.granularity == row ? y.shape().back() : d_.group_size,
                      .group_rows = d_.granularity == block ? d_.group_size : 1,
                      .amax_floor = amax_floor_,
                      .fp8_max = fp8_max_,
                      .scale_rounding = d_.scale_rounding,
                      .scale_apply = d_.scale_apply,
                      .overflow = d_.overflow,
                      .amax = amax,
                      .scale = d_.granularity == static_scale ? load(static_scale_[0]) : Tile()});
}

void Quantiser::store_transposed(const Window& window, const Tile& codes) const {
  store(q_t_.window({window.column(), window.row()}, {window.columns(), window.rows()}), codes);
}

void Quantiser::write(const Window& window, const Tile& y, const Tile& amax) const {
  const auto [codes, scales] = quantized(y, amax);
  store(window.of(q_), codes);
  if (d_.granularity < tensor && !amax.present())
    scales_.store(window.row(), window.column(), scales, window.is_whole());
  if (!transposes() || d_.granularity == row) return;

  const Quantized turned = d_.granularity == group
                               ? quantized(transpose(y), {})
                               : Quantized{transpose(codes), d_.granularity == block ? transpose(scales) : Tile()};
  store_transposed(window, turned.codes);
  if (scales_t_.present()) scales_t_.store(window.column(), window.row(), turned.scales, false);
}

bool Quantiser::pads_blocks() const {
  return d_.granularity == block && scales_.height_with_padding().kind == Operand::Kind::tile;
}

void Quantiser::write_block_padding(const Window& window) const {
  const Tile scales = zeros({window.rows() / d_.group_size, ceil_div(window.columns(), d_.group_size)});
  scales_.store(window.row(), window.column(), scales, window.is_whole());
  if (scales_t_.present()) scales_t_.store(window.column(), window.row(), transpose(scales), false);
}

void Quantiser::write_row_scales(const Window& rows, const Tile& amax) const {
  scales_.store(rows.row(), rows.column(), quantized(amax, amax).scales, true);
}

void Quantiser::write_single_scale(const Tile& amax) const {
  if (scales_.present()) scales_.store_single(quantized(zeros({1}), amax).scales);
}

void Quantiser::write_transposed(const Window& window, const Tile& y, const Tile& amax) const {
  store_transposed(window, transpose(quantized(y, amax).codes));
}

void Quantiser::write_column_scales(const Tile& column, const Tile& amax) const {
  scales_t_.store(column, zeros({}, i64), transpose(quantized(amax, amax).scales), true);
}

void Sink::write_residual(const Source::Loaded& loaded) const {
  if (residual_out.present()) store(loaded.window.of(residual_out), loaded.h);
}

void Sink::write_statistics(const Window& rows, const Statistics& statistics) const {
  if (rstd.present()) store(rows.rows_of(rstd), reshape(statistics.rstd, {-1}));
  if (mean.present()) store(rows.rows_of(mean), reshape(statistics.mean, {-1}));
}

void Sink::write(const Source& source, const Source::Values& values) const {
  if (y.present()) store(values.window.of(y), values.y);
  if (amax.present()) atomic_max(amax[0], bitcast(amax_of(source, values), i32));
}

} // namespace octile::ops
