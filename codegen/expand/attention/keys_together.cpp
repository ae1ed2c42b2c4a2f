// All the warpgroups take part in every product. The products start in two batches, so the exponentials run beside
// dout v^T, and dq leaves beside dk.

#include "codegen/expand/attention/hopper_keys.h"

namespace octile::codegen::attention {
namespace {

class Together : KeyPipes {
public:
  /// Within the role, it declares the pipes in which the warpgroups share their results. A second slot spares a
  /// barrier, and so does the one that a head's terms need anyway.
  explicit Together(const KeyPipes& pipes)
      : KeyPipes(pipes), in_registers_(tiles.score_columns == 1 && tiles.gradient_columns == 1),
        turns_dq_(has_head && tiles.queries % 64 != 0 && p.depth() % 64 == 0) {
    const int slots = has_head || (!in_registers_ && p.dq_sum.present()) ? 1 : 2;
    const Shape scores{part_size, tiles.queries};
    all_weights_ = Pipe(scores, p.dtype(), slots);
    for (int part = 0; part < tiles.parts; ++part)
      all_dproducts_.emplace_back(turns_dq_ ? Shape{tiles.queries, part_size} : scores, p.dtype(), slots);
    if (has_head) declare_terms(1);
  }

  void multiply(const Meeting& m) const {
    if (has_head) m.sums->turned = turns_dq_;
    const Scoring scoring(m.sequence, m.key_head);
    for (int part = 0; part < tiles.parts; ++part) {
      k[part].front();
      v[part].front();
    }
    std::deque<Gradients> parts = zero_gradients(m);
    walk_of(m).each([&](const Rows& rows) {
      Started started;
      for (int part = 0; part < tiles.parts; ++part) start(rows, scoring, parts, part, started);
      end(m, rows, parts.back(), started);
    });
    finish(m, parts);
  }

private:
  struct Started {
    Pending dv, dk;
    std::vector<Pending> dq; ///< Each part's share.
  };

  bool shares() const { return p.dq_sum.present() || !in_registers_; }

  Shared dproducts_of(int part) const {
    return turns_dq_ ? transpose(all_dproducts_[part].front()) : all_dproducts_[part].front();
  }

  Pending start_dq(int part) const {
    const Shared dproducts = dproducts_of(part);
    return turns_dq_ ? dot_async(transpose(k[part].front()), dproducts, {}, {tiles.dq_columns})
                     : dot_async(transpose(dproducts), k[part].front(), {}, {tiles.dq_columns});
  }

  /// The terms' pipes are popped much later. All their loads would otherwise come before that, and fill 32 registers.
  void start(const Rows& rows, const Scoring& scoring, std::deque<Gradients>& parts, int part, Started& started) const {
    const Gradients& sums = parts[part];
    const Shared queries = q.front();
    const Shared douts = dout.front();
    Pending products;
    Pending dweights;
    const auto start_dweights = [&] {
      dweights = dot_async(v[part].front(), transpose(douts), {}, {tiles.score_columns});
    };
    in_turn(tiles, [&] {
      products = dot_async(k[part].front(), transpose(queries), {}, {tiles.score_columns});
      if (part > 0) {
        parts[part - 1].dv = await(started.dv);
        parts[part - 1].dk = await(started.dk);
      } else if (has_head) {
        const RowTerms terms = compute_terms();
        if (p.dsinks.present()) terms.write(rows);
      }
      if (!tiles.scores_first) start_dweights();
    });
    shift.front();
    delta.front();
    const ScoreTile::Scores scores = ScoreTile(scoring, rows, sums.first, part_size, Major::keys)(await(products));
    const Tile weights = weights_of(scoring, scores, load(shift.front()));
    if (!in_registers_) all_weights_.push(weights);
    const Gains gains(scores, weights);
    if (tiles.scores_first) start_dweights();
    if (tiles.scores_first && in_registers_) started.dv = dot_async(cast(weights, p.dtype()), douts, sums.dv);
    const Tile arrived = await(dweights);
    const Tile dproducts = cast(gains.products * (arrived - load(delta.front())), p.dtype());

    const Tile narrow = cast(weights, p.dtype());
    in_turn(tiles, [&] {
      if (in_registers_ && !tiles.scores_first) started.dv = dot_async(narrow, douts, sums.dv);
      if (shares()) all_dproducts_[part].push(turns_dq_ ? transpose(dproducts) : dproducts);
      if (!in_registers_) started.dv = dot_async(all_weights_.front(), douts, sums.dv, {tiles.gradient_columns});
      if (p.dq_sum.present() && part + 1 == tiles.parts)
        for (int each = 0; each < tiles.parts; ++each) started.dq.push_back(start_dq(each));
      started.dk = dot_async(in_registers_ ? Factor(dproducts) : Factor(dproducts_of(part)), queries, sums.dk,
                             {tiles.gradient_columns});
    });
  }

  void end(const Meeting& m, const Rows& rows, Gradients& last, const Started& started) const {
    last.dv = await(started.dv);
    dout.pop();
    shift.pop();
    delta.pop();
    Tile dq = has_head ? m.sums->so_far(rows) : Tile();
    for (const Pending& share : started.dq) dq = dq.present() ? await(share) + dq : await(share);
    // A small tile is not worth its way through shared memory.
    if (has_head)
      m.sums->pass_on(rows, dq, copy_out_as);
    else if (dq.present())
      (p.depth() <= 32 ? atomic_add : add_out)(dq_sum_of(rows), to_lane_order(dq));
    last.dk = await(started.dk);
    q.pop();
    if (!in_registers_) all_weights_.pop();
    if (shares())
      for (const Pipe& pipe : all_dproducts_) pipe.pop();
  }

  bool in_registers_; ///< Each warp has whole rows of the scores.

  /// Whether dq is computed transposed. A product by warpgroups has a multiple of 64 rows, but any count of columns.
  bool turns_dq_;
  Pipe all_weights_;
  std::vector<Pipe> all_dproducts_;
};

} // namespace

void keys_together(const Work& work, const Meetings& each, KeyPipes& pipes) {
  const auto multiply = [&] {
    const Together pass(pipes);
    each([&](const Meeting& m) { pass.multiply(m); })();
  };
  work.run({multiply}, each([&](const Meeting& m) { pipes.copy(m); }));
}

} // namespace octile::codegen::attention
