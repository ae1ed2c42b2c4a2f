// For narrow heads, which leave registers for one more warpgroup. It makes dq, and a whole head's terms. So those that
// make dk and dv never wait for each other, and can take turns.

#include "codegen/expand/attention/hopper_keys.h"

namespace octile::codegen::attention {
namespace {

class WithDqRole : KeyPipes {
public:
  explicit WithDqRole(const KeyPipes& pipes) : KeyPipes(pipes) {
    for (int part = 0; part < tiles.parts; ++part)
      dproducts_.emplace_back(Shape{part_size, tiles.queries}, p.dtype(), 2);
  }

  void make_dk_and_dv(const Meeting& m) const {
    const Scoring scoring(m.sequence, m.key_head);
    std::vector<Factor> keys;
    std::vector<Factor> values;
    for (int part = 0; part < tiles.parts; ++part) {
      keys.push_back(tiles.held > 0 ? Factor(load(k[part].front())) : Factor(k[part].front()));
      values.push_back(tiles.held > 1 ? Factor(load(v[part].front())) : Factor(v[part].front()));
    }
    std::deque<Gradients> parts = zero_gradients(m);
    walk_of(m).each([&](const Rows& rows) {
      const Shared queries = q.front();
      const Shared douts = dout.front();
      Pending dv;
      Pending dk;
      for (int part = 0; part < tiles.parts; ++part) {
        const Gradients& sums = parts[part];
        const Pending products = dot_async(keys[part], transpose(queries));
        const Pending dweights = dot_async(values[part], transpose(douts));
        if (part > 0) {
          parts[part - 1].dv = await(dv);
          parts[part - 1].dk = await(dk);
        }
        shift.front();
        delta.front();
        const ScoreTile::Scores scores = ScoreTile(scoring, rows, sums.first, part_size, Major::keys)(await(products));
        const Tile weights = weights_of(scoring, scores, load(shift.front()));
        const Gains gains(scores, weights);
        const Tile arrived = await(dweights);
        const Tile dproducts = cast(gains.products * (arrived - load(delta.front())), p.dtype());
        const Tile narrow = cast(weights, p.dtype());
        in_turn(tiles, [&] {
          dv = dot_async(narrow, douts, sums.dv);
          dk = dot_async(dproducts, queries, sums.dk);
        });
        dproducts_[part].push(dproducts);
      }
      shift.pop();
      delta.pop();
      parts.back().dv = await(dv);
      dout.pop();
      parts.back().dk = await(dk);
      q.pop();
    });
    finish(m, parts);
  }

  /// The terms run one tile of queries ahead.
  void make_dq(const Meeting& m) const {
    QueryWalk walk = walk_of(m);
    Var left(walk.length());
    const auto next_terms = [&] {
      if (!has_head) return;
      when(left > 0, [&] {
        compute_terms();
        dout.pop();
      });
      left = left - 1;
    };
    next_terms();
    for (const Pipe& keys : k) keys.front();
    walk.each([&](const Rows& rows) {
      next_terms();
      Tile dq = has_head ? m.sums->so_far(rows) : Tile();
      for (int part = 0; part < tiles.parts; ++part) {
        dq = await(dot_async(transpose(dproducts_[part].front()), k[part].front(), dq));
        dproducts_[part].pop();
      }
      if (has_head)
        m.sums->pass_on(rows, dq, copy_out_as);
      else
        atomic_add(dq_sum_of(rows), to_lane_order(dq));
    });
    for (const Pipe& keys : k) keys.pop();
  }

private:
  std::vector<Pipe> dproducts_;
};

} // namespace

void keys_with_dq_role(const Work& work, const Meetings& each, KeyPipes& pipes) {
  if (pipes.has_head) pipes.declare_terms(pipes.tiles.slots);
  const WithDqRole pass(pipes);
  work.run({each([&](const Meeting& m) { pass.make_dk_and_dv(m); })}, each([&](const Meeting& m) { pipes.copy(m); }),
           each([&](const Meeting& m) { pass.make_dq(m); }));
}

} // namespace octile::codegen::attention
