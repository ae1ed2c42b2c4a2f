#include "ops/kernels/source.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace octile::ops {
namespace {

constexpr int64_t chunk_of_a_block = 8192;
constexpr int64_t chunk_sums = 256;

/// The sum of `term` over a row, which is the tile language's own tree for up to chunk_sums chunks: each chunk is
/// one of its branches. Only -0 leaves every sum as it is.
Tile sum_in_chunks(const Window& row, int64_t width, int64_t chunk, DType type,
                   const std::function<Tile(const Window&)>& term) {
  Var sums = full({1, chunk_sums}, -0.0F, type);
  for_range(0, width, chunk, [&](Tile column) {
    const Window part = row.part(column, chunk);
    const Tile total = sum(part.masked_columns(term(part), -0.0F), -1, Keep::dims);
    sums += select(iota(chunk_sums) == cast(column / chunk % chunk_sums, i32), reshape(total, {}), -0.0F);
  });
  return reshape(sum(sums), {1, 1});
}

/// The last step of octile::normalize, to the bit.
Tile normalized_by(const Statistics& known, const Tile& h, int64_t width) {
  const Tile centred = known.mean.present() ? h - known.mean : h;
  if (!known.mean.present() || std::has_single_bit(static_cast<uint64_t>(width))) return centred * known.rstd;
  return fma(centred, known.rstd, fma(known.mean, width, -known.total) * (1 / static_cast<double>(width)) * known.rstd);
}

} // namespace

int64_t chunk_width(const Target& target, int64_t width) {
  return chunk_of_a_block * (width > widest_row_of_a_block * target.max_cluster ? target.max_cluster : 1);
}

int64_t rows_at_a_time(int64_t rows, int64_t width) {
  const auto fitting = static_cast<uint64_t>(widest_row_of_a_block / std::max<int64_t>(width, 1));
  return std::clamp<int64_t>(static_cast<int64_t>(std::bit_floor(fitting)), 1, rows);
}

void Source::prefetch(const Window& window) const {
  window.prefetch({x, second_half, residual});
  if (!weight.present() && !bias.present()) return;
  // If every block asked for the same lines, the cache would serve them one at a time.
  when(window.row() == 0, [&] {
    for (const View& vector : {weight, bias})
      if (vector.present()) octile::prefetch(window.columns_of(vector));
  });
}

Source::Loaded Source::read(const Window& window, bool with_weights) const {
  Loaded loaded{.window = window, .h = cast(load(window.of(x)), f32)};
  if (second_half.present()) loaded.h = silu(loaded.h) * load(window.of(second_half));
  if (residual.present()) loaded.h = loaded.h + load(window.of(residual));
  if (d.round_residual) loaded.h = cast(cast(loaded.h, x.dtype()), f32);
  if (with_weights) read_weights(loaded);
  return loaded;
}

void Source::read_weights(Loaded& loaded) const {
  if (weight.present() && !loaded.weight.present()) loaded.weight = load(loaded.window.columns_of(weight));
  if (bias.present() && !loaded.bias.present()) loaded.bias = load(loaded.window.columns_of(bias));
}

Normalized Source::normalized(const Tile& h) const {
  return normalize(h, d.formula == Formula::layer_norm ? Centre::yes : Centre::no, {},
                   {.eps = eps, .fast_math = d.fast_math});
}

Source::Values Source::compute(Loaded loaded, const Statistics& known) const {
  const auto rounded = [&](const Tile& tile, bool wanted) { return wanted ? cast(cast(tile, x.dtype()), f32) : tile; };
  Values values{.window = loaded.window, .h = loaded.h, .y = loaded.h, .statistics = known};
  if (is_norm()) {
    Tile z;
    if (known.rstd.present()) {
      z = normalized_by(known, loaded.h, std::max<int64_t>(width, 1));
    } else {
      const Normalized whole = normalized(loaded.h);
      values.statistics = {whole.mean, whole.rstd};
      z = whole.values;
    }
    z = rounded(z, d.round_before_weight);

    read_weights(loaded);
    Tile factor = loaded.weight.present() ? cast(loaded.weight, f32) : Tile();
    if (d.has_weight_offset) factor = (factor.present() ? Operand(factor) : 1) + weight_offset;
    if (factor.present() && loaded.bias.present())
      z = fma(z, factor, loaded.bias);
    else if (factor.present() || loaded.bias.present())
      z = factor.present() ? z * factor : z + loaded.bias;
    values.y = d.gate == Gate::none ? z : (d.gate == Gate::swish ? loaded.h : z) * sigmoid(z);
  }
  values.y = rounded(values.y, d.round_before_quantize);
  return values;
}

Statistics Source::measure_in_chunks(const Window& row) const {
  Statistics result;
  const auto h = [&](const Window& part) { return read(part, false).h; };
  if (d.formula == Formula::layer_norm) {
    result.total = sum_in_chunks(row, width, chunk, f32, h);
    result.mean = result.total / width;
  }

  const auto count = static_cast<double>(width);
  const Tile squares = sum_in_chunks(row, width, chunk, d.fast_math ? f16 : f32, [&](const Window& part) {
    Tile t = result.mean.present() ? h(part) - result.mean : h(part);
    if (d.fast_math) t = cast(t * static_cast<float>(1 / std::sqrt(count)), f16);
    return t * t;
  });
  result.rstd = rsqrt(d.fast_math ? cast(squares, f32) + eps : fma(squares, 1 / count, eps));
  return result;
}

Statistics Source::measure(const Window& rows) const {
  const auto at_once = [&](const Window& some) {
    if (width > widest_row_of_a_block) return measure_in_chunks(some);
    const Tile h = read(some, false).h;
    const Normalized whole = normalized(h);
    return Statistics{whole.mean, whole.rstd, whole.mean.present() ? sum(h, -1, Keep::dims) : Tile()};
  };
  const int64_t step = rows_at_a_time(rows.rows(), width);
  if (step == rows.rows()) return at_once(rows);

  const int64_t turns = rows.rows() / step;
  Var totals = zeros({turns, step});
  Var rstds = zeros({turns, step});
  for_range(0, ceil_div(rows.rows_inside(), step), 1, [&](Tile turn) {
    const Statistics some = at_once(rows.moved(turn * step, step));
    const Tile here = reshape(iota(turns), {turns, 1}) == cast(turn, i32);
    if (some.total.present()) totals = select(here, reshape(some.total, {1, step}), totals);
    rstds = select(here, reshape(some.rstd, {1, step}), rstds);
  });
  if (d.formula != Formula::layer_norm) return {.rstd = reshape(rstds, {-1, 1})};
  const Tile total = reshape(totals, {-1, 1});
  return {.mean = total / std::max<int64_t>(width, 1), .rstd = reshape(rstds, {-1, 1}), .total = total};
}

} // namespace octile::ops
