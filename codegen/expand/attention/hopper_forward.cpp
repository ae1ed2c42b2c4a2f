// The forward pass. A warpgroup starts the scores of one tile of keys together with the weighted values of the last,
// and then takes the softmax while the other warpgroups multiply.
//
// An FP8 product wants the values transposed, and leaves a thread other keys than the next product needs of it. A stage
// beforehand transposes the values, and puts their keys in the order in which the weights already lie.

#include <memory>

#include "codegen/expand/attention/fp8_softmax.h"
#include "codegen/expand/attention/hopper.h"
#include "codegen/expand/attention/work.h"

namespace octile::codegen::attention {
namespace {

struct Pipes {
  Pipes(const Problem& p, const Tiles& tiles)
      : p(p), tiles(tiles), in_fp8(p.v_t.present()), depth(in_fp8 ? ceil_div(p.head_size, 32) * 32 : p.depth()),
        q({tiles.queries, depth}, p.q.dtype(), tiles.lasting_slots), k({tiles.keys, depth}, p.k.dtype(), tiles.slots),
        v(in_fp8 ? Shape{p.value_depth(), tiles.keys} : Shape{tiles.keys, p.value_depth()}, p.v.dtype(), tiles.slots) {}

  const Problem& p;
  const Tiles& tiles;
  bool in_fp8;
  int64_t depth;
  Pipe q, k, v;
};

/// The tiles of keys that some rows go through, as i32. Rows that see no key still take one, which is all hidden.
struct Run {
  Run(const Rows& rows, const Tiles& tiles) : size(tiles.keys), is_single(rows.sequence.p.most_keys <= size) {
    const Span keys = Band(rows.sequence).keys_of(rows.queries);
    const Tile last_key = is_single ? cast(0, i64) : maximum(keys.end - 1, 0);
    last = cast(last_key, i32) / size;
    first = is_single ? last : cast(minimum(keys.begin, last_key), i32) / size;
  }

  Tile key_at(const Tile& tile) const { return natural(tile) * size; }

  void each_later(const std::function<void(const Tile&)>& body) const {
    if (!is_single) for_range(first + 1, last + 1, 1, [&](Tile tile) { body(cast(tile, i32)); });
  }

  int64_t size;
  bool is_single;
  Tile first, last;
};

void copy_rows(const Pipes& pipes, const Rows& rows) {
  const Problem& p = pipes.p;
  const Sequence& sequence = rows.sequence;
  const Tile key_head = p.key_head_of(rows.head);
  const Run run(rows, pipes.tiles);
  const auto push_keys = [&](const Tile& tile) {
    pipes.k.push(sequence.used_keys(p.k, run.key_at(tile), run.size, key_head, pipes.depth));
  };
  const auto push_values = [&](const Tile& tile) {
    pipes.v.push(pipes.in_fp8 ? sequence.transposed_values(run.key_at(tile), run.size, key_head)
                              : sequence.used_keys(p.v, run.key_at(tile), run.size, key_head, p.value_depth()));
  };
  push_keys(run.first);
  pipes.q.push(rows.of(p.q, pipes.depth));
  run.each_later([&](const Tile& tile) {
    push_keys(tile);
    push_values(tile - 1);
  });
  push_values(run.last);
}

class Attender : Pipes {
public:
  Attender(const Pipes& pipes, const Shared& ones, const Rows& rows)
      : Pipes(pipes), rows_(rows), scoring_(rows.sequence, p.key_head_of(rows.head)), run_(rows, tiles),
        softmax_(in_fp8 ? std::make_unique<Fp8Softmax>(scoring_, rows, tiles, ones)
                        : std::make_unique<RunningSoftmax>(scoring_, rows)),
        queries_(q.front()) {}

  void attend() {
    const Tile weights = alternate();
    const Shared last_values = values();
    const Pending total = softmax_->start_total(weights);
    const Pending weighted = start_values(weights, last_values);
    softmax_->await_total(total);
    Weighted sums = softmax_->result();
    sums.values = {};
    const Attended shares = normalise(sums, sinks_of(rows_), value_scale(rows_.sequence, scoring_.key_head));
    write_lse(rows_, shares.lse);
    await_values(weighted);
    write_results(rows_, {softmax_->all_values() * shares.out, {}}, copy_out_as);
  }

private:
  /// Leaves the last tile's weights.
  Tile alternate() {
    const Tile first = await_products(start_products());
    if (run_.is_single) q.pop();
    Var weights = softmax_->weigh_first(scores_of(first, run_.first));
    run_.each_later([&](const Tile& tile) {
      const Shared keys = k.front();
      const Shared tile_values = values();
      Pending total;
      Pending products;
      Pending weighted;
      in_turn(tiles, [&] {
        total = softmax_->start_total(weights);
        products = dot_async(queries_, transpose(keys));
        weighted = start_values(weights, tile_values);
      });
      softmax_->await_total(total);
      const Tile later = await_products(products);
      await_values(weighted);
      weights = softmax_->weigh_later(scores_of(later, tile));
    });
    if (!run_.is_single) q.pop();
    return weights;
  }

  Pending start_products() const {
    const Shared keys = k.front();
    Pending products;
    in_turn(tiles, [&] { products = dot_async(queries_, transpose(keys)); });
    return products;
  }

  Tile await_products(const Pending& pending) const {
    const Tile products = await(pending);
    k.pop();
    return products;
  }

  Tile scores_of(const Tile& products, const Tile& tile) const {
    return ScoreTile(scoring_, rows_, run_.key_at(tile), run_.size, Major::queries)(products).values;
  }

  Shared values() const { return in_fp8 ? transpose(v.front()) : v.front(); }
  Pending start_values(const Tile& weights, const Shared& tile) const {
    return dot_async(weights, tile, softmax_->addend());
  }

  void await_values(const Pending& weighted) {
    softmax_->values = await(weighted);
    v.pop();
  }

  const Rows& rows_;
  Scoring scoring_;
  Run run_;
  std::unique_ptr<RunningSoftmax> softmax_;
  Shared queries_;
};

} // namespace

void hopper_forward(Builder& k, const Problem& p, const Tiles& tiles) {
  const Tiling tiling = Tiling::of_queries(p, tiles.queries);
  const Work work(k, p, tiles, tiling, p.heads(), Work::load_of(p));
  const Pipes pipes(p, tiles);
  const auto multiply = [&] {
    const Shared ones = Fp8Softmax::ones_for(p, tiles.keys);
    work.each_rows([&](const Rows& rows) { Attender(pipes, ones, rows).attend(); });
  };
  work.run({multiply}, [&] { work.each_rows([&](const Rows& rows) { copy_rows(pipes, rows); }); });
}

void forward_prepare(Builder& k, const Problem& p) {
  constexpr int64_t count = 64;
  k.threads(128);
  const Tiling tiling = Tiling::of_keys(p, transposed_keys);
  const auto [across, block, index] = k.grid(p.key_heads() * (transposed_keys / count), tiling.blocks(), p.sequences());
  const Tile key_head = across % p.key_heads();
  const Sequence sequence(p, index);
  tiling.each(block, maximum(sequence.keys, 1), Tiling::Order::first_to_last, [&](Tile outer) {
    const Tile first = outer + (across / p.key_heads() * count);
    const Shared values =
        copied(sequence.used_keys(p.v, first, count, key_head, p.value_depth()), count, p.value_depth());
    store(sequence.transposed_values(first, count, key_head), in_product_order(load(transpose(values))));
  });
}

} // namespace octile::codegen::attention
