// The one kernel of quantize, silu_mul, the norms and fused_rms_fp8_group_quant. A Source gives the values and a Sink
// and a Quantiser take them; this file decides which windows a block goes through:
//
//     whole rows        if they fit the schedule's columns
//     one tile          if nothing depends on the rest of the row
//     a loop of tiles   otherwise, after a pass for the statistics and one for a row's amax

#include "ops/kernels/forward.h"

#include "ops/kernels/sink.h"

namespace octile::ops {
namespace {

using Values = Source::Values;

class Forward {
public:
  Forward(Builder& k, const Call& call, const Schedule& schedule)
      : k_(k), schedule_(schedule), arguments_(k, call), d_(arguments_.description()),
        rows_(k, arguments_.rank("x") - 1), first_(first_source()), second_(second_source()),
        quantiser_(with_weight_offset(), rows_) {
    sink_ = {.residual_out = arguments_.output("residual_out", rows_.shape(d_.width)),
             .y = arguments_.output("y", rows_.shape(d_.width)),
             .rstd = arguments_.output("rstd", {rows_.count()}),
             .mean = arguments_.output("mean", {rows_.count()}),
             .amax = arguments_.inout("amax", {1})};
    second_sink_.y = arguments_.output("y2", rows_.shape(d_.width2));
    amax_parts_ = arguments_.inout("workspace", {forward::tensor_amax_parts});
    schedule.apply(k, rows_.axes()[0]);
  }

  void run() {
    if (d_.stage == Stage::survey) return survey();
    if (d_.stage == Stage::finish) return transpose_by_column();
    const Tile down = ceil_div(quantiser_.height(), schedule_.rows);
    if (second_.x.present() && schedule_.second_apart) {
      const auto [block, side] = k_.grid(down, 2);
      when(side == 0, [&] { write(block, true, false); }, [&] { write(block, false, true); });
    } else {
      write(k_.grid(down * across())[0], true, second_.x.present());
    }
  }

private:
  Source first_source() const {
    const std::vector<Operand> shape = rows_.shape(d_.width);
    return {.d = d_,
            .width = d_.width,
            .chunk = chunk_width(k_.target(), d_.width),
            .x = arguments_.input("x", shape),
            .second_half = arguments_.input("x_second_half", shape),
            .residual = arguments_.input("residual", shape),
            .weight = arguments_.input("weight", {d_.width}),
            .bias = arguments_.input("bias", {d_.width}),
            .eps = k_.scalar("eps")};
  }

  Source second_source() const {
    return {.d = {.formula = Formula::rms_norm},
            .width = d_.width2,
            .chunk = chunk_width(k_.target(), d_.width2),
            .x = arguments_.input("x2", rows_.shape(d_.width2)),
            .weight = arguments_.input("weight2", {d_.width2}),
            .eps = k_.scalar("eps2")};
  }

  /// Scalars are declared in the order of the call, where this one comes before the quantiser's.
  const Arguments& with_weight_offset() {
    first_.weight_offset = k_.scalar("weight_offset");
    return arguments_;
  }

  /// Padding a row for its sums may take it through shared memory, where the 256 rows of the largest block do not fit.
  bool holds(int64_t width) const {
    return width <= schedule_.columns && (d_.granularity != Granularity::block || d_.group_size <= 128);
  }

  bool whole() const { return holds(d_.width) && !quantiser_.transposes(); }
  bool loops() const { return needs_whole_rows(d_) && !holds(d_.width); }
  int64_t across() const {
    return whole() || needs_whole_rows(d_) ? 1 : ceil_div(quantiser_.width(), schedule_.columns);
  }

  /// The rows of a block that loops, and otherwise all of its work.
  Window window_of(const Tile& block) const {
    const Window rows(rows_, block / across() * schedule_.rows, schedule_.rows, d_.width);
    return whole() || needs_whole_rows(d_) ? rows : rows.part(block % across() * schedule_.columns, schedule_.columns);
  }

  void for_each_part(const Window& rows, const std::function<void(const Window&)>& visit) const {
    for_range(0, quantiser_.width(), schedule_.columns,
              [&](Tile column) { visit(rows.part(column, schedule_.columns)); });
  }

  Statistics statistics_of(const Window& rows) const { return first_.is_norm() ? first_.measure(rows) : Statistics(); }

  /// Each of a fixed number of blocks leaves the amax of its share, so that nothing need be zeroed first.
  void survey() const {
    const auto [part] = k_.grid(forward::tensor_amax_parts);
    Var largest = zeros({});
    for_range(part, ceil_div(rows_.count(), schedule_.rows) * across(), forward::tensor_amax_parts, [&](Tile block) {
      const Window window = window_of(block);
      const Statistics known = loops() ? statistics_of(window) : Statistics();
      const auto add = [&](const Window& some) {
        largest = maximum(largest, amax_of(first_, first_.compute(first_.read(some), known)));
      };
      if (loops())
        for_each_part(window, add);
      else
        add(window);
    });
    store(amax_parts_[part], largest);
  }

  void write(const Tile& block, bool with_first, bool with_second) const {
    const Window window = window_of(block);
    if (!with_first || !quantiser_.pads_blocks()) return write(block, window, with_first, with_second);
    const auto pad = [&](const Window& part) { quantiser_.write_block_padding(part); };
    when((window.row() < rows_.count()) & (window.column() < std::max<int64_t>(d_.width, 1)),
         [&] { write(block, window, with_first, with_second); },
         [&] { loops() ? for_each_part(window, pad) : pad(window); });
  }

  void write(const Tile& block, const Window& window, bool with_first, bool with_second) const {
    const Window window2(rows_, window.row(), schedule_.rows, d_.width2);
    const bool holds_first = with_first && !loops();
    const bool holds_second = with_second && holds(d_.width2);
    if (schedule_.prefetch > 0) {
      if (holds_first) first_.prefetch(window);
      if (holds_second) second_.prefetch(window2);
    }

    std::optional<Source::Loaded> loaded;
    std::optional<Source::Loaded> loaded2;
    if (holds_first) loaded = first_.read(window, schedule_.early_weights);
    if (holds_second) loaded2 = second_.read(window2, schedule_.early_weights);

    if (with_first) {
      const bool single = quantiser_.present() && d_.granularity >= Granularity::tensor;
      const Tile amax = single && amax_parts_.present() ? max(load(amax_parts_)) : Tile();
      if (loaded)
        sink_.write_statistics(window, write_window(*loaded, {}, amax));
      else
        write_in_parts(window, amax);
      if (single) when(block == 0, [&] { quantiser_.write_single_scale(amax); });
    }
    if (loaded2)
      second_sink_.write(second_, second_.compute(*loaded2));
    else if (with_second)
      write_second_in_parts(window2);
  }

  /// Only a norm has values outside the tensor, and they matter only where they would share a scale.
  Tile quantised_part(const Values& values) const {
    if (!first_.is_norm()) return values.y;
    const Tile y = values.window.masked_columns(values.y);
    return d_.granularity == Granularity::block ? values.window.masked_rows(y) : y;
  }

  Statistics write_window(const Source::Loaded& loaded, const Statistics& known, const Tile& amax) const {
    sink_.write_residual(loaded);
    const Values values = first_.compute(loaded, known);
    sink_.write(first_, values);
    if (quantiser_.present()) quantiser_.write(values.window, quantised_part(values), amax);
    return values.statistics;
  }

  void write_in_parts(const Window& rows, Tile amax) const {
    const Statistics known = statistics_of(rows);
    sink_.write_statistics(rows, known);
    if (quantiser_.present() && d_.granularity == Granularity::row) {
      Var largest = zeros({rows.rows(), 1});
      for_each_part(rows, [&](const Window& part) {
        const Tile y = quantised_part(first_.compute(first_.read(part), known));
        largest = maximum(largest, octile::amax(y, -1, Keep::dims));
      });
      amax = largest;
      quantiser_.write_row_scales(rows, amax);
    }
    for_each_part(rows, [&](const Window& part) { write_window(first_.read(part), known, amax); });
  }

  void write_second_in_parts(const Window& rows) const {
    const int64_t step = rows_at_a_time(rows.rows(), d_.width2);
    for_range(0, rows.rows_inside(), step, [&](Tile offset) {
      const Window some = rows.moved(offset, step);
      if (d_.width2 <= widest_row_of_a_block) return second_sink_.write(second_, second_.compute(second_.read(some)));
      const Statistics known = second_.measure(some);
      for_range(0, d_.width2, second_.chunk, [&](Tile column) {
        second_sink_.write(second_, second_.compute(second_.read(some.part(column, second_.chunk)), known));
      });
    });
  }

  /// The transposed copy has a scale for each column of x, so a block goes down a few columns twice.
  void transpose_by_column() const {
    const Tile column = k_.grid(ceil_div(quantiser_.width(), schedule_.columns))[0] * schedule_.columns;
    const auto for_each_window = [&](const std::function<void(const Values&)>& visit) {
      for_range(0, rows_.count(), schedule_.rows, [&](Tile row) {
        visit(
            first_.compute(first_.read(Window(rows_, row, schedule_.rows, d_.width).part(column, schedule_.columns))));
      });
    };
    Var magnitudes = zeros({schedule_.rows, schedule_.columns});
    for_each_window([&](const Values& values) { magnitudes = maximum(magnitudes, abs(values.y)); });
    const Tile largest = amax(magnitudes, 0, Keep::dims);
    quantiser_.write_column_scales(column, largest);
    for_each_window([&](const Values& values) { quantiser_.write_transposed(values.window, values.y, largest); });
  }

  Builder& k_;
  const Schedule& schedule_;
  Arguments arguments_;
  Description d_;
  Rows rows_;
  Source first_, second_;
  Quantiser quantiser_;
  Sink sink_, second_sink_;
  View amax_parts_;
};

} // namespace

const Family forward_family{choose_forward,
                            [](Builder& k, const Call& call, const Schedule& s) { Forward(k, call, s).run(); }};

} // namespace octile::ops
