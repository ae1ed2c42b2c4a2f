#pragma once

// From the products q . k to the scores that the softmax sees, and which of them are visible.
//
// The causal corner and the window together leave a band: key - query lies between two bounds. A block visits only the
// tiles that meet it, and masks only those that an edge of it crosses.

#include "codegen/expand/attention/problem.h"

namespace octile::codegen::attention {

/// Whether a tile of scores is [queries, keys] or, transposed, [keys, queries].
enum class Major : uint8_t { queries, keys };

class Band {
public:
  explicit Band(const Sequence& sequence);

  /// What some of these queries may see, and what may see some of these keys. Either may be empty or reversed.
  Span keys_of(const Span& queries) const;
  Span queries_of(const Span& keys) const;

private:
  friend class ScoreTile;
  const Sequence& sequence_;
  Tile lower_, upper_; ///< As i32, at most 2^30 from 0. Absent for no bound.
};

/// How one key head's products become scores. Plain scores are left unscaled, since the scale then folds into the
/// exponential for free.
struct Scoring {
  Scoring(const Sequence& sequence, const Tile& key_head);

  static bool are_plain(const Problem& p);

  Band band;
  Tile key_head;
  Tile scale; ///< With those of FP8 queries and keys.
  Tile unit;  ///< Above 0. It turns a score into a natural logarithm's argument.
  Tile rest;  ///< scale / unit, if plain scores may have one other than 1.
};

/// The scores of some rows against consecutive keys.
class ScoreTile {
public:
  ScoreTile(const Scoring& scoring, const Rows& rows, const Tile& first_key, int64_t keys, Major major);

  /// Runs `work`, unless the user's mask hides the whole tile; and in that case `otherwise`.
  void unless_hidden(const std::function<void()>& work, const std::function<void()>& otherwise = {}) const;

  struct Scores {
    Tile values;     ///< -inf where hidden.
    Tile bias_slope; ///< Of the values, with respect to the bias. Absent for 1.
    Tile cap_slope;  ///< Of what the bias is added to, with respect to the scaled product. Likewise.

    /// If present, the keys past the end are not yet hidden. It is -inf for them, and 0 for the others.
    Tile ceiling;
  };

  /// `bias` is [queries, keys] in either orientation, or absent.
  Scores operator()(const Tile& products, const Shared& bias = {}) const;

private:
  Tile along_queries(const Tile& tile) const;
  Tile along_keys(const Tile& tile) const;
  Place place() const;
  Tile has_edge() const;
  Tile in_band() const;
  Tile keys_in_band() const;
  Tile queries_in_band() const;

  const Problem& p_;
  const Scoring& scoring_;
  const Band& band_;
  const Rows& rows_;
  Tile first_key_;
  int64_t keys_;
  Major major_;
  Tile allowed_; ///< By the user's mask, if there is one.
};

} // namespace octile::codegen::attention
