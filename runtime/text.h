#pragma once

// Words as people type them, and as messages repeat them. It is all in this header, so that the command can use it too.

#include <algorithm>
#include <string>
#include <string_view>

#include <fmt/format.h>

namespace octile::text {

constexpr std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// Whatever the process's locale is.
constexpr char lower_case(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

/// In lower case, with no blanks around it.
inline std::string tidied(std::string_view typed) {
  std::string word(trimmed(typed));
  std::ranges::transform(word, word.begin(), lower_case);
  return word;
}

/// A name or a path for a message: one line of UTF-8 that a terminal only displays. Control characters, invisible ones
/// and stray bytes are written as C++ escapes, and a very long text is cut short.
inline std::string shown(std::string_view text) {
  constexpr size_t longest = 1000;
  const std::string literal = fmt::format("{:?}", text.substr(0, longest));
  std::string result;
  for (size_t i = 1; i + 1 < literal.size(); ++i) {
    if (literal[i] == '\\' && (literal[i + 1] == '\\' || literal[i + 1] == '"')) ++i;
    result += literal[i];
  }
  return text.size() > longest ? result + "..." : result;
}

} // namespace octile::text
