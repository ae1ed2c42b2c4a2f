// The forward pass. A block stays with a tile of rows, and goes through their keys. Each warp has rows of its own, so
// the weights go from one product to the next in registers.
//
// With few queries that would leave most of the chip, and most of each tile, idle. So for decoding the rows are all the
// heads that share a key head, the keys are split among blocks, and a second launch merges the parts. The split
// depends on the sequence alone, and so do the bits of its result.

#include <limits>

#include "codegen/expand/attention/key_stream.h"
#include "codegen/expand/attention/portable.h"
#include "codegen/expand/attention/softmax.h"

namespace octile::codegen::attention {
namespace {

using Part = KeyStream::Part;

/// Every tile of keys divides this.
constexpr int64_t split_unit = 64;

/// `keys` begins at a multiple of the tile, and ends at one or where no row sees any more.
Weighted attend(const Scoring& scoring, const Rows& rows, const Span& keys, const Tiles& tiles) {
  const Problem& p = rows.sequence.p;
  const bool alternates = tiles.slots == 1;
  const Shared queries({rows.count, p.depth()}, p.q.dtype());
  KeyStream stream(rows, scoring.key_head, keys, tiles);
  copy(queries, rows.of(p.q, p.depth()));
  if (alternates) stream.push(keys.begin, Part::keys);
  stream.fill(keys.begin);
  const Factor q = held_if(tiles.held > 0, widened(queries, p.dtype()));

  RunningSoftmax softmax(scoring, rows);
  for_range(keys.begin, keys.end, tiles.keys, [&](Tile first) {
    const Tile ahead = first + (std::max(tiles.slots - 1, 1) * tiles.keys);
    const ScoreTile score(scoring, rows, first, tiles.keys, Major::queries);
    const auto work = [&] {
      const Shared k = stream.keys();
      const Shared bias = stream.bias();
      stream.push(alternates ? first : ahead, alternates ? Part::values : Part::both);
      const Tile scores = score(dot(q, transpose(k)), bias).values;
      stream.pop(Part::keys);

      const Shared v = stream.values();
      if (alternates) stream.push(ahead, Part::keys);
      const Tile weights = softmax.weigh(scores);
      softmax.values = dot(weights, v, softmax.values);
      stream.pop(Part::values);
    };
    score.unless_hidden(work, [&] {
      stream.pop(alternates ? Part::keys : Part::both);
      stream.push(ahead, alternates ? Part::keys : Part::both);
    });
  });
  return softmax.result();
}

/// The keys that any query of a sequence sees, in parts of one size.
struct Splits {
  Splits(const Sequence& sequence, const Band& band) : keys(band.keys_of({cast(0, i64), sequence.queries})) {
    const Problem& p = sequence.p;
    keys.begin = keys.begin / split_unit * split_unit;
    // Dividing in 64 bits would take several times the instructions and the registers.
    const Tile length = cast(maximum(keys.end - keys.begin, 0), i32);
    const Tile wanted = cast(clamp(p.split_size.value_or(256), 1, longest_sequence), i32);
    const Tile each = ceil_div(maximum(ceil_div(length, cast(most(p), i32)), wanted), split_unit) * split_unit;
    size = natural(each);
    count = natural(ceil_div(length, each));
  }

  static Tile most(const Problem& p) { return minimum(p.part_lse.extent(-1), most_key_splits); }

  Span keys;
  Tile size, count;
};

} // namespace

void forward_whole(Builder& k, const Problem& p, const Tiles& tiles) {
  tiles.apply(k);
  const Tiling tiling = Tiling::of_queries(p, tiles.queries);
  const auto [block, head, index] = k.grid(tiling.blocks(), p.heads(), p.sequences());
  const Sequence sequence(p, index);
  const Tile key_head = p.key_head_of(head);
  const Scoring scoring(sequence, key_head);

  tiling.each(block, sequence.queries, Tiling::by_work(p), [&](Tile first) {
    const Rows rows(sequence, head, first, tiles.queries);
    const Span keys = scoring.band.keys_of(rows.queries);
    const Weighted weighted = attend(scoring, rows, {keys.begin / tiles.keys * tiles.keys, keys.end}, tiles);
    write_results(rows, normalise(weighted, sinks_of(rows), value_scale(sequence, key_head)));
  });
}

void forward_split(Builder& k, const Problem& p, const Tiles& tiles) {
  tiles.apply(k);
  // Key heads come first, since their keys lie side by side in memory.
  const Tiling tiling = Tiling::of_queries(p, tiles.queries, maximum(p.heads() / p.key_heads(), 1));
  const auto [across, part, index] = k.grid(p.key_heads() * tiling.blocks(), Splits::most(p), p.sequences());
  const Tile key_head = across % p.key_heads();
  const Sequence sequence(p, index);
  const Scoring scoring(sequence, key_head);
  const Splits splits(sequence, scoring.band);

  when(part < splits.count, [&] {
    tiling.each(across / p.key_heads(), sequence.queries * p.group(), Tiling::Order::first_to_last, [&](Tile first) {
      const Rows rows = Rows::grouped(sequence, key_head, first, tiles.queries);
      const Tile begin = maximum(splits.keys.begin + (part * splits.size), 0);
      const Weighted weighted = attend(scoring, rows, {begin, minimum(begin + splits.size, splits.keys.end)}, tiles);
      const Attended attended = normalise(weighted, {}, value_scale(sequence, key_head));
      store_as(rows.of(p.part_lse).slice(1, part, 1), attended.lse);
      store_as(rows.of(p.parts, p.value_depth()).slice(1, part, 1), attended.out);
    });
  });
}

void forward_merge(Builder& k, const Problem& p) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  k.threads(k.target().wave_size);
  const Tiling tiling = Tiling::of_queries(p, 1);
  const auto [head, block, index] = k.grid(p.heads(), tiling.blocks(), p.sequences());
  const Sequence sequence(p, index);
  const Tile count = Splits(sequence, Band(sequence)).count;

  tiling.each(block, sequence.queries, Tiling::Order::first_to_last, [&](Tile query) {
    const View lses = sequence.of_queries(p.part_lse).at({query, head}).slice(0, 0, count);
    const View outs = sequence.of_queries(p.parts).at({query, head}).slice(0, 0, count);
    Var top = full({1, 1}, -infinity, f32);
    Var total = zeros({1, 1});
    Var values = zeros({1, p.value_size});
    const auto add = [&](const Operand& first, int64_t parts_at_once) {
      const Tile part_values = load(outs.slice(0, first, parts_at_once));
      const Tile lse = expand_dims(load(lses.slice(0, first, parts_at_once), -infinity), 1);
      const Tile raised = maximum(top, max(lse, 0, Keep::dims));
      const Tile origin = select(raised == -infinity, 0, raised);
      const Tile weights = exp(lse - origin);
      const Tile shrink = exp(top - origin);
      total = fma(total, shrink, sum(weights, 0, Keep::dims));
      values = fma(values, shrink, sum(part_values * weights, 0, Keep::dims));
      top = raised;
    };
    // Each part's mask takes scalar registers on AMD, and there are more of them where a wave has 32 lanes.
    const int64_t many = k.target().vendor == Vendor::amd && k.target().wave_size == 32 ? 8 : 16;
    when(count <= 4, [&] { add(0, 4); }, [&] { for_range(0, count, many, [&](Tile first) { add(first, many); }); });
    const Rows row(sequence, head, query, 1);
    write_results(row, normalise({values, top, total}, sinks_of(row), {}), store_as);
  });
}

} // namespace octile::codegen::attention
