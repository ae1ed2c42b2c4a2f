// The backward pass, in two kinds of block.
//
// One stays with a tile of keys, and goes through the queries of every head that shares them. Its scores are
// transposed, so that they feed dk and dv from registers. It can add its share of dq atomically, which makes five
// products a tile in all.
//
// The other stays with a tile of queries, and gives dq. The two together make seven products, but need no atomics and
// no dq in f32, so they are deterministic.
//
// A block of the first kind may also take every tile of a head's keys in turn (head_sums.h).

#include "codegen/expand/attention/enlargement.h"
#include "codegen/expand/attention/gradients.h"
#include "codegen/expand/attention/head_sums.h"
#include "codegen/expand/attention/key_stream.h"
#include "codegen/expand/attention/portable.h"
#include "codegen/expand/attention/query_walk.h"

namespace octile::codegen::attention {
namespace {

using Order = Tiling::Order;

void pass_over_queries(const Scoring& scoring, const Rows& rows, const Tiles& tiles) {
  using enum KeyStream::Part;
  const Problem& p = rows.sequence.p;
  const Span seen = scoring.band.keys_of(rows.queries);
  const Tile begin = seen.begin / tiles.keys * tiles.keys;

  const Shared queries = copied(rows.of(p.q, p.depth()), rows.count, p.depth());
  const Shared douts = copied(rows.of(p.dout, p.value_depth()), rows.count, p.value_depth());
  KeyStream stream(rows, scoring.key_head, {begin, seen.end}, tiles);
  stream.fill(begin);
  const RowTerms terms = RowTerms::compute(rows);
  if (p.stage != AttentionStage::whole) terms.write(rows);
  const Factor q = held_if(tiles.held > 0, queries);
  const Factor dout = held_if(tiles.held > 1, douts);

  Var dq = zeros({rows.count, p.depth()});
  for_range(begin, seen.end, tiles.keys, [&](Tile first) {
    if (tiles.slots == 1) stream.push(first, both);
    const Shared k = stream.keys();
    const Shared v = stream.values();
    const Shared bias = stream.bias();
    if (tiles.slots > 1) stream.push(first + ((tiles.slots - 1) * tiles.keys), both);
    const ScoreTile score(scoring, rows, first, tiles.keys, Major::queries);
    score.unless_hidden([&] {
      const ScoreTile::Scores scores = score(dot(q, transpose(k)), bias);
      const Gains gains(scores, weights_of(scoring, scores, terms.shift));
      const Tile ds = gains.products * (dot(dout, transpose(v)) - terms.delta);
      const Enlargement of_ds = Enlargement::fitting(p, ds);
      dq = of_ds.down(dot(cast(of_ds.up(ds), p.dtype()), k, of_ds.up(dq)));
    });
    stream.pop(both);
  });
  store_through_shared(rows.of(p.dq, p.depth()), dq * p.scale());
}

/// What a QueryWalk meets, through pipes.
class QueryStream {
public:
  QueryStream(const Sequence& sequence, const Tile& key_head, const Tile& first_key, const Span& queries,
              const Tiles& tiles)
      : p_(sequence.p), tiles_(tiles), first_key_(first_key), front_(sequence, key_head, queries, tiles.queries),
        back_(front_), q_({tiles.queries, p_.depth()}, p_.dtype(), tiles.slots),
        dout_({tiles.queries, tiles.value_depth(p_)}, p_.dtype(), tiles.slots) {
    if (p_.bias.present()) bias_ = Pipe({tiles.queries, tiles.keys}, p_.bias.dtype(), tiles.slots);
    if (p_.stage != AttentionStage::whole)
      for (Pipe& terms : terms_) terms = Pipe({1, tiles.queries}, f32, tiles.slots);
  }

  Tile length() const { return front_.length(); }

  void push() {
    const Rows rows = back_.rows_or_none();
    q_.push(rows.of(p_.q, p_.depth()));
    dout_.push(rows.of(p_.dout, tiles_.value_depth(p_)));
    if (bias_.present()) bias_.push(rows.bias(first_key_, tiles_.keys));
    for (const int which : {0, 1})
      if (terms_[which].present()) terms_[which].push(RowTerms::view(rows, which));
    back_.advance();
  }

  void pop() {
    for (const Pipe& pipe : {q_, dout_, bias_, terms_[0], terms_[1]})
      if (pipe.present()) pipe.pop();
    front_.advance();
  }

  Rows rows() const { return front_.rows(); }
  Shared q() const { return q_.front(); }
  Shared dout() const { return dout_.front(); }
  Shared bias() const { return bias_.present() ? bias_.front() : Shared(); }

  /// Of RowTerms, as [1, queries].
  Tile term(int which) const {
    if (terms_[which].present()) return load(terms_[which].front());
    const RowTerms terms = RowTerms::compute(rows());
    return transpose(which == 0 ? terms.shift : terms.delta);
  }

private:
  const Problem& p_;
  const Tiles& tiles_;
  Tile first_key_;
  QueryWalk front_, back_;
  Pipe q_, dout_, bias_;
  std::array<Pipe, 2> terms_;
};

/// `sums` is null unless the block has the whole head.
void pass_over_keys(const Sequence& sequence, const Tile& key_head, const Tile& first, const Tiles& tiles,
                    const HeadSums* sums = nullptr) {
  const Problem& p = sequence.p;
  const Scoring scoring(sequence, key_head);
  const auto used = [&](const View& view, int64_t depth) {
    return copied(sequence.used_keys(view, first, tiles.keys, key_head, depth), tiles.keys, depth);
  };
  const Shared keys = used(p.k, p.depth());
  const Shared values = used(p.v, tiles.value_depth(p));
  QueryStream stream(sequence, key_head, first,
                     sums != nullptr ? sums->queries() : queries_of(sequence, first, tiles.keys), tiles);
  for (int slot = 1; slot < tiles.slots; ++slot) stream.push();
  const Factor v = held_if(tiles.held > 0, values);
  const Factor k = held_if(tiles.held > 1, keys);

  const bool gives_dq = sums != nullptr || (p.stage == AttentionStage::keys && p.dq_sum.present());
  const bool in_registers = tiles.score_columns == 1 && tiles.gradient_columns == 1;

  const Enlargement of_weights(p, Enlargement::all_subnormals);
  Var dk = zeros({tiles.keys, p.depth()});
  Var dv = zeros({tiles.keys, tiles.value_depth(p)});
  for_range(0, stream.length(), 1, [&](Tile) {
    if (tiles.slots == 1) stream.push();
    const Rows rows = stream.rows();
    const Shared q = stream.q();
    const Shared dout = stream.dout();
    if (tiles.slots > 1) stream.push();
    const ScoreTile score(scoring, rows, first, tiles.keys, Major::keys);
    Var dq = zeros({rows.count, p.depth()});
    score.unless_hidden([&] {
      const ScoreTile::Scores scores = score(dot(k, transpose(q), {}, {tiles.score_columns}), stream.bias());
      const Tile weights = weights_of(scoring, scores, stream.term(0));
      const Tile enlarged = of_weights.up(weights);
      const Factor narrow = in_registers ? Factor(cast(enlarged, p.dtype())) : Factor(stored(enlarged, p.dtype()));
      if (in_registers) dv = dot(narrow, dout, dv, {1});
      const Gains gains(scores, weights);
      const Tile dweights = dot(v, transpose(dout), {}, {tiles.score_columns});
      const Tile ds = gains.products * (dweights - stream.term(1));
      const Enlargement of_ds = Enlargement::fitting(p, ds);
      const Tile dproducts = cast(of_ds.up(ds), p.dtype());
      const Shared for_all = gives_dq || !in_registers ? stored(dproducts, p.dtype()) : Shared();
      dk = of_ds.down(
          dot(in_registers ? Factor(dproducts) : Factor(for_all), q, of_ds.up(dk), {tiles.gradient_columns}));
      if (!in_registers) dv = dot(narrow, dout, dv, {tiles.gradient_columns});
      if (!gives_dq) return;
      const Tile share = of_ds.down(dot(transpose(for_all), keys, {}, {tiles.dq_columns}));
      if (sums != nullptr)
        dq = share;
      else
        atomic_add(dq_sum_of(rows), to_lane_order(share));
    });
    if (sums != nullptr) {
      const Tile earlier = sums->so_far(rows);
      sums->pass_on(rows, earlier.present() ? dq + earlier : Tile(dq), store_through_shared);
    }
    stream.pop();
  });
  store_through_shared(window_of(sequence.of_keys(p.dk), first, tiles.keys, key_head, p.depth()), dk * p.scale());
  store_through_shared(window_of(sequence.of_keys(p.dv), first, tiles.keys, key_head, tiles.value_depth(p)),
                       of_weights.down(dv));
}

void query_block(const Sequence& sequence, const Tiling& tiling, const Tile& block, const Tile& head,
                 const Tiles& tiles) {
  const Scoring scoring(sequence, sequence.p.key_head_of(head));
  tiling.each(block, sequence.queries, Tiling::by_work(sequence.p),
              [&](Tile first) { pass_over_queries(scoring, Rows(sequence, head, first, tiles.queries), tiles); });
}

void key_block(const Sequence& sequence, const Tiling& tiling, const Tile& block, const Tile& key_head,
               const Tiles& tiles) {
  tiling.each(block, sequence.key_room, Order::first_to_last,
              [&](Tile first) { pass_over_keys(sequence, key_head, first, tiles); });
}

void add_bias_gradient(Var& total, const Rows& rows, const Tile& first_key, const Tiles& tiles) {
  const Sequence& sequence = rows.sequence;
  const Problem& p = sequence.p;
  const Scoring scoring(sequence, p.key_head_of(rows.head));
  const auto keys_in = [&](const View& view, int64_t depth) {
    return copied(sequence.used_keys(view, first_key, tiles.keys, scoring.key_head, depth), tiles.keys, depth);
  };
  const Shared q = copied(rows.of(p.q, p.depth()), rows.count, p.depth());
  const Shared dout = copied(rows.of(p.dout, p.value_depth()), rows.count, p.value_depth());
  const Shared k = keys_in(p.k, p.depth());
  const Shared v = keys_in(p.v, p.value_depth());
  const Shared bias = copied(rows.bias(first_key, tiles.keys), rows.count, tiles.keys);
  const Tile shift = expand_dims(load(RowTerms::view(rows, 0)), 1);
  const Tile delta = expand_dims(load(RowTerms::view(rows, 1)), 1);

  const ScoreTile score(scoring, rows, first_key, tiles.keys, Major::queries);
  score.unless_hidden([&] {
    const ScoreTile::Scores scores = score(dot(q, transpose(k)), bias);
    const Gains gains(scores, weights_of(scoring, scores, shift));
    total += gains.bias * (dot(dout, transpose(v)) - delta);
  });
}

} // namespace

void backward_queries(Builder& k, const Problem& p, const Tiles& tiles) {
  tiles.apply(k);
  const Tiling tiling = Tiling::of_queries(p, tiles.queries);
  const auto [block, head, index] = k.grid(tiling.blocks(), p.heads(), p.sequences());
  query_block(Sequence(p, index), tiling, block, head, tiles);
}

void backward_keys(Builder& k, const Problem& p, const Tiles& tiles) {
  tiles.apply(k);
  const Tiling tiling = Tiling::of_keys(p, tiles.keys);
  const auto [block, key_head, index] = k.grid(tiling.blocks(), p.key_heads(), p.sequences());
  key_block(Sequence(p, index), tiling, block, key_head, tiles);
}

void backward_head(Builder& k, const Problem& p, const Tiles& tiles) {
  tiles.apply(k);
  const auto [key_head, index] = k.grid(p.key_heads(), p.sequences());
  const Sequence sequence(p, index);
  RowTerms::write_all(sequence, key_head, int64_t{tiles.warps} * k.target().wave_size);
  HeadSums::each(sequence, tiles,
                 [&](const HeadSums& sums) { pass_over_keys(sequence, key_head, sums.first_key, tiles, &sums); });
}

void backward_whole(Builder& k, const Problem& p) {
  const Tiles by_queries = portable_tiles(p, Pass::queries);
  const Tiles by_keys = portable_tiles(p, Pass::keys);
  by_keys.apply(k);
  const Tiling keys = Tiling::of_keys(p, by_keys.keys);
  const Tiling queries = Tiling::of_queries(p, by_queries.queries);
  const auto [block, head, index] = k.grid(keys.blocks() + queries.blocks(), p.heads(), p.sequences());
  const Sequence sequence(p, index);
  when(
      block >= keys.blocks(), [&] { query_block(sequence, queries, block - keys.blocks(), head, by_queries); },
      [&] { when(head < p.key_heads(), [&] { key_block(sequence, keys, block, head, by_keys); }); });
}

// A block owns a tile of dbias, and adds up, in order, all the scores that it was broadcast to.
void backward_bias(Builder& k, const Problem& p, const Tiles& tiles) {
  tiles.apply(k);
  const Tile across = ceil_div(p.dbias.extent(3), tiles.keys);
  const auto [block, own_head, own_batch] =
      k.grid(across * ceil_div(p.dbias.extent(2), tiles.queries), p.dbias.extent(1), p.dbias.extent(0));
  const Tile own_query = block / across * tiles.queries;
  const Tile own_key = block % across * tiles.keys;
  const auto over = [&](int axis, const Tile& own, const Tile& all, int64_t step,
                        const std::function<void(Tile)>& body) {
    for_range(own, select(p.dbias.extent(axis) == 1, all, minimum(own + 1, all)), step, body);
  };

  Var total = zeros({tiles.queries, tiles.keys});
  over(0, own_batch, p.batch_size(), 1, [&](Tile batch) {
    const Sequence sequence(p, batch + (p.is_packed() ? 1 : 0));
    over(1, own_head, p.heads(), 1, [&](Tile head) {
      over(2, own_query, sequence.queries, tiles.queries, [&](Tile query) {
        const Rows rows(sequence, head, query, tiles.queries);
        const Span seen = Band(sequence).keys_of(rows.queries);
        over(3, own_key, seen.end, tiles.keys, [&](Tile key) {
          when(key + tiles.keys > seen.begin, [&] { add_bias_gradient(total, rows, key, tiles); });
        });
      });
    });
  });
  for (const int axis : {0, 1}) when(p.dbias.extent(2 + axis) == 1, [&] { total = sum(total, axis, Keep::dims); });
  store(p.dbias.at({own_batch, own_head}).window({own_query, own_key}, {tiles.queries, tiles.keys}), total);
}

} // namespace octile::codegen::attention
