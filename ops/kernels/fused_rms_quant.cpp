// fused_rms_fp8_group_quant:
//
//     h = x + residual      y = rms_norm(h) * weight      q, scale = quantize(y)      y2 = rms_norm(x2) * weight2

#include "ops/kernels/fused_rms_quant.h"

#include "ops/kernels/row_block.h"

namespace octile::ops::fused_rms_quant {
namespace {

/// One of the two norms. The second has only x, weight and y.
struct Norm {
  View x, weight, residual, q, scale, residual_out, y;
  Tile eps;
  int64_t width = 0;
  int64_t group_size = 1;

  bool resident() const { return width <= widest_resident_row; }

  Norm rows(const RowBlock& block) const {
    Norm part = *this;
    for (View* view : {&part.x, &part.residual, &part.q, &part.scale, &part.residual_out, &part.y})
      *view = block.of(*view);
    return part;
  }

  Norm chunk(const Tile& column) const {
    Norm part = *this;
    for (View* view : {&part.x, &part.weight, &part.residual, &part.q, &part.residual_out, &part.y})
      if (view->present()) *view = view->slice(-1, column, chunk_width);
    if (scale.present()) part.scale = scale.slice(-1, column / group_size, chunk_width / group_size);
    return part;
  }

  void prefetch_inputs() const {
    for (const View& view : {x, residual, weight})
      if (view.present() && resident()) prefetch(view);
  }

  Tile read() const {
    const Tile h = cast(load(x), f32);
    return residual.present() ? h + load(residual) : h;
  }

  Tile read_weight() const { return weight.present() ? load(weight) : Tile(); }

  void write_residual(const Tile& h) const {
    if (residual_out.present()) store(residual_out, h);
  }

  void write(const Tile& normed) const {
    if (y.present()) store(y, normed);
    if (!q.present()) return;
    const auto [codes, scales] = quantize(normed, {.format = q.dtype(), .group_size = group_size});
    store(q, codes);
    store(scale, scales);
  }
};

Tile weighted(const Tile& normed, const Tile& weight) { return weight.present() ? normed * weight : normed; }

void run_in_chunks(const Norm& norm) {
  Var squares = zeros({chunk_width});
  for_range(0, norm.width, chunk_width, [&](Tile column) {
    const Tile h = norm.chunk(column).read();
    squares += h * h;
  });
  const Tile rstd = rsqrt((sum(squares) / norm.width) + norm.eps);

  for_range(0, norm.width, chunk_width, [&](Tile column) {
    const Norm part = norm.chunk(column);
    const Tile h = part.read();
    const Tile weight = part.read_weight();
    part.write_residual(h);
    part.write(weighted(h * rstd, weight));
  });
}

/// Every load of a resident row is issued before the first store, which the loads could not otherwise pass.
void run(const std::vector<Norm>& all, const RowBlock& block, const Schedule& schedule) {
  std::vector<Norm> norms;
  for (const Norm& norm : all) norms.push_back(norm.rows(block));
  if (schedule.prefetch && !block.gathers())
    for (const Norm& norm : norms) norm.prefetch_inputs();

  std::vector<Tile> rows(norms.size());
  std::vector<Tile> weights(norms.size());
  for (size_t i = 0; i < norms.size(); ++i) {
    if (!norms[i].resident()) continue;
    rows[i] = norms[i].read();
    if (schedule.early_weights) weights[i] = norms[i].read_weight();
  }
  for (size_t i = 0; i < norms.size(); ++i) {
    if (!norms[i].resident()) continue;
    norms[i].write_residual(rows[i]);
    const Tile normed = rms_norm(rows[i], {}, {.eps = norms[i].eps});
    norms[i].write(weighted(normed, schedule.early_weights ? weights[i] : norms[i].read_weight()));
  }
  for (const Norm& norm : norms)
    if (!norm.resident()) run_in_chunks(norm);
}

} // namespace

void kernel(Builder& k, const Call& call, const Schedule& schedule) {
  const int64_t n = k.constant("width");
  const int64_t n2 = k.constant("width2");
  const int64_t group = k.constant("group_size");
  const Rows rows(k, call.tensors[x].rank - 1);
  const auto in = [&](TensorPosition position, const std::vector<Operand>& shape) {
    return call.tensors[position] ? k.input(call.slots[position].name, shape) : View();
  };
  const auto out = [&](TensorPosition position, int64_t width) {
    return call.tensors[position] ? k.output(call.slots[position].name, rows.shape(width)) : View();
  };

  const Norm first{.x = in(x, rows.shape(n)),
                   .weight = in(weight, {n}),
                   .residual = in(residual, rows.shape(n)),
                   .q = out(q, n),
                   .scale = out(scale, ceil_div(n, group)),
                   .residual_out = out(residual_out, n),
                   .y = out(y, n),
                   .eps = k.scalar("eps"),
                   .width = n,
                   .group_size = group};
  const Norm second{
      .x = in(x2, rows.shape(n2)), .weight = in(weight2, {n2}), .y = out(y2, n2), .eps = k.scalar("eps2"), .width = n2};
  rows.require_count(k, schedule.min_rows, schedule.max_rows);
  k.threads(schedule.threads);
  k.cluster(schedule.cluster);
  if (schedule.occupancy > 0) k.occupancy(schedule.occupancy);

  const Tile blocks = ceil_div(rows.count(), schedule.rows_per_block);
  if (second.x.present() && schedule.second_apart) {
    const auto [block, side] = k.grid(blocks, 2);
    const RowBlock mine(rows, block, schedule.rows_per_block);
    when(side == 0, [&] { run({first}, mine, schedule); }, [&] { run({second}, mine, schedule); });
  } else {
    const auto [block] = k.grid(blocks);
    run(second.x.present() ? std::vector{first, second} : std::vector{first},
        RowBlock(rows, block, schedule.rows_per_block), schedule);
  }
}

} // namespace octile::ops::fused_rms_quant
