#include "codegen/expand/attention/scores.h"

#include <limits>

namespace octile::codegen::attention {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// No key lies further from a query, or from its diagonal.
constexpr int64_t unlimited = longest_sequence - 1;

Tile reach_of(const Operand& window) {
  return cast(select(cast(window, i64) < 0, unlimited, minimum(window, unlimited)), i32);
}

/// tanh(products * scale / cap). A sigmoid takes under half of tanh's instructions, but its error, of about 2^-22, does
/// not shrink with the result. A large cap would magnify that.
Tile bounded_by(const Tile& cap, const Tile& products, const Tile& scale) {
  constexpr double largest_plain_cap = 128;
  const Tile rate = scale / cap;
  Var bounded = products;
  when(
      cap <= largest_plain_cap, [&] { bounded = fma(sigmoid(products * (2 * rate)), 2, -1); },
      [&] { bounded = tanh(products * rate); });
  return bounded;
}

} // namespace

Band::Band(const Sequence& sequence) : sequence_(sequence) {
  const Problem& p = sequence.p;
  const Tile diagonal = cast(p.causal == Causal::top_left ? cast(0, i64) : sequence.keys - sequence.queries, i32);
  if (p.window_left) lower_ = maximum(diagonal - reach_of(*p.window_left), -unlimited);
  if (p.window_right) upper_ = minimum(diagonal + reach_of(*p.window_right), unlimited);
  if (p.causal != Causal::none) upper_ = diagonal;
}

Span Band::keys_of(const Span& queries) const {
  return {lower_.present() ? maximum(queries.begin + lower_, 0) : cast(0, i64),
          upper_.present() ? minimum(queries.end + upper_, sequence_.keys) : sequence_.keys};
}

Span Band::queries_of(const Span& keys) const {
  const Tile end = lower_.present() ? minimum(keys.end - lower_, sequence_.queries) : sequence_.queries;
  return {upper_.present() ? maximum(keys.begin - upper_, 0) : cast(0, i64), select(keys.begin < keys.end, end, 0)};
}

Scoring::Scoring(const Sequence& sequence, const Tile& key_head)
    : band(sequence), key_head(key_head), scale(sequence.p.scale()) {
  const Problem& p = sequence.p;
  for (const View& scales : {p.q_scale, p.k_scale})
    if (scales.present()) scale = scale * load(scales.at(sequence.broadcast_index(scales, key_head)));
  unit = are_plain(p) ? scale : cast(1, f32);
  if (!are_plain(p) || !(p.q_scale.present() || p.k_scale.present())) return;
  unit = maximum(abs(scale), 0x1p-60);
  rest = clamp(scale * 0x1p60, -1, 1); // scale / unit
}

bool Scoring::are_plain(const Problem& p) {
  return p.scale_is_positive && !p.softcap && !p.bias.present() && !p.score_of;
}

ScoreTile::ScoreTile(const Scoring& scoring, const Rows& rows, const Tile& first_key, int64_t keys, Major major)
    : p_(rows.sequence.p), scoring_(scoring), band_(scoring.band), rows_(rows), first_key_(first_key), keys_(keys),
      major_(major) {
  if (p_.mask_of) allowed_ = p_.mask_of(place());
}

Tile ScoreTile::along_queries(const Tile& tile) const {
  return tile.rank() == 0 ? tile : expand_dims(tile, major_ == Major::queries ? 1 : 0);
}

Tile ScoreTile::along_keys(const Tile& tile) const { return expand_dims(tile, major_ == Major::queries ? 0 : 1); }

Place ScoreTile::place() const {
  const Sequence& sequence = rows_.sequence;
  return {.batch = cast(sequence.batch, i32),
          .head = along_queries(cast(rows_.head, i32)),
          .query = along_queries(rows_.query()),
          .key = along_keys(cast(first_key_, i32) + iota(keys_)),
          .query_length = cast(sequence.queries, i32),
          .key_length = cast(sequence.keys, i32)};
}

void ScoreTile::unless_hidden(const std::function<void()>& work, const std::function<void()>& otherwise) const {
  if (!allowed_.present()) return work();
  Tile any = allowed_;
  while (any.rank() > 0) any = max(any);
  when(any, work, otherwise);
}

// Rows past the sequence are all zeros and harm nothing, unless a user's function makes something else of them.
Tile ScoreTile::has_edge() const {
  const Tile first = cast(first_key_, i32);
  const Tile ahead = first - cast(rows_.queries.begin, i32);
  Tile edge = first > cast(rows_.sequence.keys - keys_, i32);
  if (band_.upper_.present()) edge = edge | (ahead > band_.upper_ - (keys_ - 1));
  if (band_.lower_.present()) edge = edge | (ahead < band_.lower_ + (rows_.count - 1));
  return p_.score_of ? edge | (rows_.queries.end == rows_.sequence.queries) : edge;
}

// A thread has few rows and many columns. So each row gets its range of columns, counted from the tile's first, and an
// element costs one comparison for each edge.
Tile ScoreTile::in_band() const { return major_ == Major::queries ? keys_in_band() : queries_in_band(); }

Tile ScoreTile::queries_in_band() const {
  const Tile first_key = cast(first_key_, i32);
  const Tile first_query = cast(rows_.queries.begin, i32);
  const Tile key = along_keys(iota(keys_));
  const Tile query = along_queries(iota(rows_.count));
  const auto query_at = [&](const Tile& edge) {
    return key + clamp(first_key - first_query - edge, -keys_, rows_.count);
  };
  Tile visible = key < cast(rows_.sequence.keys, i32) - first_key;
  if (band_.upper_.present()) visible = query >= select(visible, query_at(band_.upper_), rows_.count);
  if (band_.lower_.present()) visible = visible & (query <= query_at(band_.lower_));
  return p_.score_of ? visible & (query < cast(rows_.sequence.queries, i32) - first_query) : visible;
}

Tile ScoreTile::keys_in_band() const {
  const auto from_first = [&](const Tile& key) {
    return clamp(key - cast(first_key_, i32), -longest_sequence - rows_.count, keys_);
  };
  const auto query = [&](const Operand& plus) { return along_queries(rows_.query(plus)); };
  const Tile key = along_keys(iota(keys_));
  Tile last = from_first(cast(rows_.sequence.keys, i32) - 1);
  if (band_.upper_.present()) last = minimum(query(from_first(band_.upper_)), last);
  if (p_.score_of) last = select(query(0) < cast(rows_.sequence.queries, i32), last, -1);
  return band_.lower_.present() ? (key <= last) & (key >= query(from_first(band_.lower_))) : key <= last;
}

ScoreTile::Scores ScoreTile::operator()(const Tile& products, const Shared& bias) const {
  Scores scores{.values = products};
  // The backward pass bounds each exponent anyway, and a thread has few keys, so there this edge costs nothing
  // but registers, which AMD's tiles cannot spare.
  if (major_ == Major::keys && p_.target->vendor == Vendor::nvidia && Scoring::are_plain(p_) && !allowed_.present() &&
      !band_.upper_.present() && !band_.lower_.present()) {
    scores.ceiling = select(queries_in_band(), 0.0F, -infinity);
    return scores;
  }
  if (!Scoring::are_plain(p_)) {
    const Tile& scale = scoring_.scale;
    scores.values = products * scale;
    if (p_.softcap) {
      const Tile bounded = bounded_by(cast(*p_.softcap, f32), products, scale);
      scores.values = bounded * *p_.softcap;
      scores.cap_slope = fma(-bounded, bounded, 1);
    }
    if (bias.present()) scores.values = scores.values + load(major_ == Major::queries ? bias : transpose(bias));
    if (p_.score_of) {
      const Sloped own = p_.score_of(scores.values, place());
      scores.values = broadcast(own.value, products.shape());
      scores.bias_slope = own.slope;
    }
  }

  // A scale on the device is hardly ever negative or 0, so it shares the branch that few tiles take.
  const Tile& rest = scoring_.rest;
  Var visible = scores.values;
  when(rest.present() ? has_edge() | (rest != 1) : has_edge(),
       [&] { visible = select(in_band(), rest.present() ? visible * rest : visible, -infinity); });
  scores.values = allowed_.present() ? select(allowed_, visible, -infinity) : visible;
  return scores;
}

} // namespace octile::codegen::attention
