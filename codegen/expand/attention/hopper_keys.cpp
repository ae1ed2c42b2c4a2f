#include "codegen/expand/attention/hopper_keys.h"

#include "codegen/expand/attention/hopper.h"

namespace octile::codegen::attention {
namespace {

using Visit = std::function<void(const Meeting&)>;

void run(const Work& work, const Problem& p, const Tiles& tiles,
         const std::function<void(const Work::Item&, const Visit&)>& meetings_of) {
  const Meetings each = [&](Visit visit) {
    return [&, visit = std::move(visit)] { work.each([&](const Work::Item& item) { meetings_of(item, visit); }); };
  };
  KeyPipes pipes(p, tiles);
  if (tiles.by_gradient) return keys_by_gradient(work, each, pipes);
  (tiles.dq_registers > 0 ? keys_with_dq_role : keys_together)(work, each, pipes);
}

} // namespace

KeyPipes::KeyPipes(const Problem& p, const Tiles& tiles)
    : p(p), tiles(tiles), has_head(p.stage == AttentionStage::head), part_size(tiles.keys / tiles.parts),
      q({tiles.queries, p.depth()}, p.dtype(), tiles.slots),
      dout({tiles.queries, p.value_depth()}, p.dtype(), tiles.slots) {
  for (int part = 0; part < tiles.parts; ++part) {
    k.emplace_back(Shape{part_size, p.depth()}, p.dtype(), tiles.lasting_slots);
    v.emplace_back(Shape{part_size, p.value_depth()}, p.dtype(), tiles.lasting_slots);
  }
  if (has_head) {
    const bool is_large = tiles.queries * p.value_depth() >= 8192;
    out = Pipe({tiles.queries, p.value_depth()}, p.out.dtype(), is_large ? 1 : tiles.slots);
    lse = Pipe({tiles.queries, 1}, f32, tiles.slots);
  } else {
    declare_terms(tiles.slots);
  }
}

void KeyPipes::declare_terms(int slots) {
  shift = Pipe({1, tiles.queries}, f32, slots);
  delta = Pipe({1, tiles.queries}, f32, slots);
}

void KeyPipes::copy(const Meeting& m) const {
  for (int part = 0; part < tiles.parts; ++part) {
    const Tile first = m.first + (part * part_size);
    k[part].push(m.sequence.used_keys(p.k, first, part_size, m.key_head, p.depth()));
    v[part].push(m.sequence.used_keys(p.v, first, part_size, m.key_head, p.value_depth()));
  }
  QueryWalk walk = walk_of(m);
  walk.each([&](const Rows& all) {
    const Rows rows = has_head ? walk.rows_or_none() : all;
    q.push(rows.of(p.q, p.depth()));
    dout.push(rows.of(p.dout, p.value_depth()));
    if (has_head) {
      lse.push(rows.lse());
      out.push(rows.of(p.out, p.value_depth()));
    } else {
      shift.push(RowTerms::view(rows, 0));
      delta.push(RowTerms::view(rows, 1));
    }
  });
}

RowTerms KeyPipes::compute_terms() const {
  const Tile outs = load(out.front());
  const Tile douts = load(dout.front());
  const RowTerms terms = RowTerms::compute(p, outs, douts, load(lse.front()));
  shift.push(transpose(terms.shift));
  delta.push(transpose(terms.delta));
  out.pop();
  lse.pop();
  return terms;
}

std::deque<KeyPipes::Gradients> KeyPipes::zero_gradients(const Meeting& m) const {
  std::deque<Gradients> parts;
  for (int part = 0; part < tiles.parts; ++part)
    parts.emplace_back(m.first + (part * part_size), zeros({part_size, p.depth()}),
                       zeros({part_size, p.value_depth()}));
  return parts;
}

void KeyPipes::write_dk(const Meeting& m, const Tile& first, const Tile& sum) const {
  copy_out_as(window_of(m.sequence.of_keys(p.dk), first, part_size, m.key_head, p.depth()), sum * p.scale());
}

void KeyPipes::write_dv(const Meeting& m, const Tile& first, const Tile& sum) const {
  copy_out_as(window_of(m.sequence.of_keys(p.dv), first, part_size, m.key_head, p.value_depth()), sum);
}

void KeyPipes::finish(const Meeting& m, const std::deque<Gradients>& parts) const {
  for (int part = 0; part < tiles.parts; ++part) {
    k[part].pop();
    v[part].pop();
  }
  for (const Gradients& sums : parts) {
    write_dv(m, sums.first, sums.dv);
    write_dk(m, sums.first, sums.dk);
  }
}

void hopper_keys(Builder& k, const Problem& p, const Tiles& tiles) {
  const Tiling tiling = Tiling::of_keys(p, tiles.keys);
  const Work work(k, p, tiles, tiling, p.key_heads(), Work::load_of(p));
  run(work, p, tiles, [&](const Work::Item& item, const Visit& visit) {
    const Sequence sequence(p, item.index);
    tiling.each(item.tile, sequence.key_room, Tiling::Order::first_to_last,
                [&](Tile first) { visit({sequence, item.head, first, queries_of(sequence, first, tiles.keys)}); });
  });
}

// A block keeps the sums of all its heads where those of its first belong, so that they need never leave the cache.
void hopper_head(Builder& k, const Problem& p, const Tiles& tiles) {
  const Work work(k, p, tiles, Tiling::whole(), p.key_heads(), Work::Load::even);
  run(work, p, tiles, [&](const Work::Item& item, const Visit& visit) {
    const Sequence sequence(p, item.index);
    const Work::Item first = work.first(item);
    const Sequence home(p, first.index);
    HeadSums::each(sequence, tiles, [&](HeadSums& sums) {
      sums.place_of = [&](const Rows& rows) {
        return Rows(home, rows.head + ((first.head - item.head) * p.group()), rows.queries.begin, rows.count);
      };
      visit({sequence, item.head, sums.first_key, sums.queries(), &sums});
    });
  });
}

} // namespace octile::codegen::attention
