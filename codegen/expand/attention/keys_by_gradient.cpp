// For wide heads, where a warpgroup has room for dk or dv but not both. One role makes the weights and dv, and passes
// the gains to another, which makes dk. So no product is split, and each role computes while the other multiplies.

#include "codegen/expand/attention/hopper_keys.h"

namespace octile::codegen::attention {
namespace {

class ByGradient : KeyPipes {
public:
  explicit ByGradient(const KeyPipes& pipes)
      : KeyPipes(pipes), gains_({tiles.keys * tiles.queries / 128, 128}, f32, 1) {}

  void make_dv(const Meeting& m) const {
    const Scoring scoring(m.sequence, m.key_head);
    const Shared keys = k[0].front();
    Var dv = zeros({tiles.keys, p.value_depth()});
    walk_of(m).each([&](const Rows& rows) {
      const Pending started = dot_async(keys, transpose(q.front()));
      const Tile shifts = load(shift.front());
      shift.pop();
      const Tile products = await(started);
      q.pop();
      const ScoreTile::Scores scores = ScoreTile(scoring, rows, m.first, tiles.keys, Major::keys)(products);
      const Tile weights = weights_of(scoring, scores, shifts);
      gains_.push(to_lane_order(Gains(scores, weights).products));
      dv = await(dot_async(cast(weights, p.dtype()), dout.front(), dv));
      dout.pop();
    });
    k[0].pop();
    write_dv(m, m.first, dv);
  }

  void make_dk(const Meeting& m) const {
    const Shared values = v[0].front();
    Var dk = zeros({tiles.keys, p.depth()});
    walk_of(m).each([&](const Rows&) {
      const Pending started = dot_async(values, transpose(dout.front()));
      const Tile deltas = load(delta.front());
      delta.pop();
      const Tile excess = await(started) - deltas;
      dout.pop();
      const Tile dproducts = cast(from_lane_order(load(gains_.front()), tiles.keys) * excess, p.dtype());
      const Pending sum = dot_async(dproducts, q.front(), dk);
      gains_.pop();
      dk = await(sum);
      q.pop();
    });
    v[0].pop();
    write_dk(m, m.first, dk);
  }

private:
  Pipe gains_; ///< In lane order.
};

} // namespace

void keys_by_gradient(const Work& work, const Meetings& each, KeyPipes& pipes) {
  const ByGradient pass(pipes);
  work.run({each([&](const Meeting& m) { pass.make_dv(m); }), each([&](const Meeting& m) { pass.make_dk(m); })},
           each([&](const Meeting& m) { pipes.copy(m); }));
}

} // namespace octile::codegen::attention
