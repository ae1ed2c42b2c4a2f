// The backward pass of both norms. With n = (x - mean) * rstd, z = n * w + bias, and dz the gradient that reaches z:
//
//     dn = dz * w          dx = rstd * (dn - mean(dn) - n * mean(dn * n)) + what reaches x directly
//     dweight = the sum over rows of dz * n          dbias = that of dz
//
// The RMS norm has neither of the plain means. A fixed number of blocks take turns at the rows, and each adds up its
// own part of dweight and dbias. The finish adds the parts, so the order of every sum is fixed.

#include <bit>

#include "ops/kernels/arguments.h"
#include "ops/kernels/schedule.h"
#include "ops/kernels/window.h"

namespace octile::ops {
namespace {

class Backward {
public:
  Backward(Builder& k, const Call& call, const Schedule& schedule)
      : k_(k), schedule_(schedule), arguments_(k, call), d_(arguments_.description()),
        rows_(k, arguments_.rank("x") - 1), x_(arguments_.input("x", rows_.shape(d_.width))),
        dy_(arguments_.input("dy", rows_.shape(d_.width))),
        dresidual_(arguments_.input("dresidual", rows_.shape(d_.width))),
        dx_(arguments_.output("dx", rows_.shape(d_.width))), weight_(arguments_.input("weight", {d_.width})),
        bias_(arguments_.input("bias", {d_.width})), rstd_(arguments_.input("rstd", {rows_.count()})),
        mean_(arguments_.input("mean", {rows_.count()})), row_sums_(arguments_.inout("row_sums", {rows_.count(), 2})),
        dweight_(gradient("dweight", "dweight_parts")), dbias_(gradient("dbias", "dbias_parts")),
        weight_offset_(k.scalar("weight_offset")) {
    schedule.apply(k, rows_.axes()[0]);
  }

  void run() const {
    if (d_.stage == Stage::survey) return survey();
    if (d_.stage == Stage::finish) return finish();

    const int64_t across = ceil_div(d_.width, schedule_.columns);
    const auto [block] = k_.grid(parts_in_use() * across);
    const Tile part = block / across;
    const auto window_at = [&](const Tile& row) {
      const Window rows(rows_, row, schedule_.rows, d_.width);
      return across == 1 ? rows : rows.part(block % across * schedule_.columns, schedule_.columns);
    };
    const int64_t step = schedule_.parts * schedule_.rows;
    const Window first = window_at(part * schedule_.rows);
    for (int turn = 0; turn < schedule_.prefetch; ++turn) prefetch(first.moved(turn * step, first.rows()));

    const Weights weights = read_weights(first);
    Var dweight = zeros({first.rows(), first.columns()});
    Var dbias = zeros({first.rows(), first.columns()});
    for_range(first.row(), rows_.count(), step, [&](Tile row) {
      const Window window = window_at(row);
      const Terms terms = read(window, weights);
      if (schedule_.prefetch > 0) prefetch(window.moved(schedule_.prefetch * step, window.rows()));
      write_dx(window, terms);
      if (dweight_.total.present()) dweight = fma(terms.dz, terms.n, dweight);
      if (dbias_.total.present()) dbias += terms.dz;
    });
    if (dweight_.total.present()) store(first.columns_of(dweight_.parts)[part], sum(dweight, 0));
    if (dbias_.total.present()) store(first.columns_of(dbias_.parts)[part], sum(dbias, 0));
  }

private:
  struct Gradient {
    View total, parts;
  };

  /// Either may be absent.
  struct Weights {
    Tile factor, bias;
  };

  /// `direct` is absent if nothing reaches x but through the norm.
  struct Terms {
    Tile rstd, n, dz, dn, direct;
  };

  Gradient gradient(std::string_view total, std::string_view parts) const {
    return {arguments_.output(total, {d_.width}),
            arguments_.inout(parts, {backward::gradient_parts(d_.width), d_.width})};
  }

  Tile parts_in_use() const { return minimum(ceil_div(rows_.count(), schedule_.rows), schedule_.parts); }

  void prefetch(const Window& window) const { window.prefetch({x_, dy_, dresidual_}); }

  Weights read_weights(const Window& window) const {
    Weights result;
    if (weight_.present()) result.factor = cast(load(window.columns_of(weight_)), f32);
    if (d_.has_weight_offset) result.factor = (weight_.present() ? Operand(result.factor) : 1) + weight_offset_;
    if (bias_.present() && d_.gate != Gate::none) result.bias = load(window.columns_of(bias_));
    return result;
  }

  /// Outside the tensor dy reads as zero, so nothing there adds to a sum.
  Terms read(const Window& window, const Weights& weights) const {
    const auto statistic = [&](const View& vector) { return reshape(load(window.rows_of(vector)), {-1, 1}); };
    const auto weighted = [&](const Tile& tile) { return weights.factor.present() ? tile * weights.factor : tile; };
    const Tile x = cast(load(window.of(x_)), f32);
    const Tile dy = cast(load(window.of(dy_)), f32);
    Terms terms{.rstd = statistic(rstd_), .dz = dy};
    if (dresidual_.present()) terms.direct = cast(load(window.of(dresidual_)), f32);
    terms.n = (mean_.present() ? x - statistic(mean_) : x) * terms.rstd;

    if (d_.gate != Gate::none) {
      const Tile z = weights.bias.present() ? weighted(terms.n) + weights.bias : weighted(terms.n);
      const Tile s = sigmoid(z);
      const Tile gated = dy * s;
      if (d_.gate == Gate::swish) {
        terms.dz = gated * (x * (1 - s));
        terms.direct = terms.direct.present() ? terms.direct + gated : gated;
      } else {
        terms.dz = gated * fma(z, 1 - s, 1);
      }
    }
    terms.dn = weighted(terms.dz);
    return terms;
  }

  void write_dx(const Window& window, const Terms& terms) const {
    const double share = 1 / static_cast<double>(d_.width);
    const auto row_mean = [&](int which, const Tile& term) {
      return share *
             (row_sums_.present() ? load(window.rows_of(row_sums_).slice(1, which, 1)) : sum(term, -1, Keep::dims));
    };
    Tile inner = fma(terms.n, -row_mean(0, terms.dn * terms.n), terms.dn);
    if (mean_.present()) inner = inner - row_mean(1, terms.dn);
    store(window.of(dx_), terms.direct.present() ? fma(inner, terms.rstd, terms.direct) : inner * terms.rstd);
  }

  /// Rows too wide for a block are read twice: here for their sums, and then a tile at a time.
  void survey() const {
    const auto [row] = k_.grid(rows_.count());
    Var products = zeros({1, schedule_.columns});
    Var plain = zeros({1, schedule_.columns});
    for_range(0, d_.width, schedule_.columns, [&](Tile column) {
      const Window window = Window(rows_, row, 1, d_.width).part(column, schedule_.columns);
      const Terms terms = read(window, read_weights(window));
      products = fma(terms.dn, terms.n, products);
      if (mean_.present()) plain += terms.dn;
    });
    store(row_sums_[row].slice(0, 0, 1), sum(products));
    if (mean_.present()) store(row_sums_[row].slice(0, 1, 1), sum(plain));
  }

  void finish() const {
    const auto columns = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(4096, schedule_.parts))));
    const auto [block, side] =
        k_.grid(ceil_div(d_.width, columns), dweight_.total.present() && dbias_.total.present() ? 2 : 1);
    const auto add_up = [&](const Gradient& gradient) {
      const View parts =
          gradient.parts.slice(0, 0, parts_in_use()).window({0, block * columns}, {schedule_.parts, columns});
      store(gradient.total.slice(0, block * columns, columns), sum(load(parts), 0));
    };
    if (dweight_.total.present() && dbias_.total.present())
      when(side == 0, [&] { add_up(dweight_); }, [&] { add_up(dbias_); });
    else
      add_up(dweight_.total.present() ? dweight_ : dbias_);
  }

  Builder& k_;
  const Schedule& schedule_;
  Arguments arguments_;
  Description d_;
  Rows rows_;
  View x_, dy_, dresidual_, dx_, weight_, bias_, rstd_, mean_, row_sums_;
  Gradient dweight_, dbias_;
  Tile weight_offset_;
};

/// `parts` and `rows` fix the order of the gradients' sums, so they do not depend on the row count. The main
/// launch and the finish must agree on them, and may come from bundles of different releases, so they never change.
Schedule choose(const Target& /*target*/, const Call& call) {
  constexpr int64_t processors = 132;
  const Description d = Description::of(call.constants);
  const int64_t width = d.width;
  Schedule s{.threads = 256, .columns = 4096, .parts = backward::gradient_parts(width)};
  if (width > backward::widest_row) return s;

  s.columns = width;
  s.rows = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(4096 / width, 1))));
  s.occupancy = width > 4096 ? 1 : 2;
  // A thread holds as many elements as its registers allow, since few warps meet sooner at a sum.
  const bool plain = d.gate == Gate::none && !tensor_named(call, "dresidual");
  const bool full = s.rows * width == 4096;
  int64_t each = width > 4096 || (plain && full) ? 16 : 8;
  if (plain && d.formula == Formula::rms_norm && width <= 4096) each = s.rows > 1 ? 32 : ceil_div(width, 192);
  s.threads = static_cast<int>(s.rows > 1 ? 4096 / each : std::min<int64_t>(ceil_div(width, each), 512));
  s.parts = std::min(s.parts, d.formula == Formula::layer_norm && full ? 256 : processors * s.occupancy);
  return s;
}

} // namespace

const Family backward_family{choose,
                             [](Builder& k, const Call& call, const Schedule& s) { Backward(k, call, s).run(); }};

} // namespace octile::ops
