// The backward pass's block that stays with a tile of queries, and makes its dq.

#include "codegen/expand/attention/gradients.h"
#include "codegen/expand/attention/hopper.h"
#include "codegen/expand/attention/work.h"

namespace octile::codegen::attention {
namespace {

class PassOverQueries {
public:
  PassOverQueries(const Problem& p, const Tiles& tiles)
      : p_(p), tiles_(tiles), q_({tiles.queries, p.depth()}, p.dtype(), tiles.lasting_slots),
        dout_({tiles.queries, p.value_depth()}, p.dtype(), tiles.lasting_slots),
        k_({tiles.keys, p.depth()}, p.dtype(), tiles.slots), v_({tiles.keys, p.value_depth()}, p.dtype(), tiles.slots) {
  }

  void copy(const Rows& rows) const {
    q_.push(rows.of(p_.q, p_.depth()));
    dout_.push(rows.of(p_.dout, p_.value_depth()));
    each_tile(rows, [&](Tile first) {
      const Tile key_head = p_.key_head_of(rows.head);
      k_.push(rows.sequence.used_keys(p_.k, first, tiles_.keys, key_head, p_.depth()));
      v_.push(rows.sequence.used_keys(p_.v, first, tiles_.keys, key_head, p_.value_depth()));
    });
  }

  void multiply(const Rows& rows) const {
    const Scoring scoring(rows.sequence, p_.key_head_of(rows.head));
    const RowTerms terms = RowTerms::compute(rows);
    terms.write(rows);
    const Shared queries = q_.front();
    const Shared douts = dout_.front();

    Var dq = zeros({rows.count, p_.depth()});
    each_tile(rows, [&](Tile first) {
      const Shared keys = k_.front();
      const Shared values = v_.front();
      Pending products;
      Pending dweights;
      in_turn(tiles_, [&] {
        products = dot_async(queries, transpose(keys));
        dweights = dot_async(douts, transpose(values));
      });
      const ScoreTile::Scores scores = ScoreTile(scoring, rows, first, tiles_.keys, Major::queries)(await(products));
      const Gains gains(scores, weights_of(scoring, scores, terms.shift));
      const Pending sum = dot_async(cast(gains.products * (await(dweights) - terms.delta), p_.dtype()), keys, dq);
      v_.pop();
      dq = await(sum);
      k_.pop();
    });
    q_.pop();
    dout_.pop();
    copy_out_as(rows.of(p_.dq, p_.depth()), dq * p_.scale());
  }

private:
  void each_tile(const Rows& rows, const std::function<void(Tile)>& body) const {
    const Span seen = Band(rows.sequence).keys_of(rows.queries);
    const auto narrow = [](const Tile& key) { return cast(clamp(key, 0, longest_sequence), i32); };
    for_range(narrow(seen.begin) / tiles_.keys * tiles_.keys, narrow(seen.end), tiles_.keys, body);
  }

  const Problem& p_;
  const Tiles& tiles_;
  Pipe q_, dout_, k_, v_;
};

} // namespace

void hopper_queries(Builder& k, const Problem& p, const Tiles& tiles) {
  const Tiling tiling = Tiling::of_queries(p, tiles.queries);
  const Work work(k, p, tiles, tiling, p.heads(), Work::load_of(p));
  const PassOverQueries pass(p, tiles);
  work.run({[&] { work.each_rows([&](const Rows& rows) { pass.multiply(rows); }); }},
           [&] { work.each_rows([&](const Rows& rows) { pass.copy(rows); }); });
}

} // namespace octile::codegen::attention
