#pragma once

// Suggesting a name for one that is misspelt. It is all in this header, so that the command can use it too.

#include <algorithm>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octile {
namespace spelling {

/// People disagree about case and separators more than about letters: "RMSNorm", "group-size".
inline std::string letters_of(std::string_view name) {
  std::string letters;
  for (const char c : name)
    if (c != '_' && c != '-' && c != ' ') letters += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return letters;
}

/// How many letters must be added, dropped, changed, or swapped with a neighbour.
inline size_t edits_between(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

} // namespace spelling

/// The first of the nearest `names`, or nothing if none is near. Near is an edit in three letters; failing that, one
/// name may begin the other, as "eps" does "epsilon". Very long names are passed over, which bounds the time.
inline std::string_view nearest_name(std::string_view given, std::span<const std::string_view> names) {
  constexpr size_t longest = 100;
  if (given.size() > longest) return {};
  const std::string typed = spelling::letters_of(given);
  std::string_view nearest;
  size_t least = std::string::npos;
  for (const std::string_view name : names) {
    if (name.size() > longest) continue;
    const std::string known = spelling::letters_of(name);
    const size_t edits = spelling::edits_between(typed, known);
    const bool close = 3 * edits <= std::max(typed.size(), known.size());
    const bool begins =
        std::min(typed.size(), known.size()) >= 3 && (typed.starts_with(known) || known.starts_with(typed));
    if (const size_t cost = close ? edits : longest + edits; (close || begins) && cost < least) {
      least = cost;
      nearest = name;
    }
  }
  return nearest;
}

/// "did you mean 'rms_norm'? Otherwise ", to stand before a message's remedy; empty if no name is near.
inline std::string did_you_mean(std::string_view given, std::span<const std::string_view> names) {
  const std::string_view nearest = nearest_name(given, names);
  return nearest.empty() ? std::string() : "did you mean '" + std::string(nearest) + "'? Otherwise ";
}

} // namespace octile
