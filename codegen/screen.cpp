#include "codegen/screen.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/ConvertUTF.h>

#include "dialect/limits.h"

namespace octile::codegen {
namespace {

using llvm::StringRef;
using Problem = std::optional<std::string>;

constexpr int max_open_brackets = 100;
constexpr size_t max_digits = 400;
constexpr size_t max_word_length = 4096;

/// An op takes about 15, and its source line as many again.
constexpr int64_t max_words = 64 * oct::max_ops;

/// Names the character that `text` begins with, which may be invisible or look like another.
std::string describe_stray(StringRef text) {
  const auto* start = text.bytes_begin();
  llvm::UTF32 code = 0;
  if (llvm::convertUTF8Sequence(&start, text.bytes_end(), &code, llvm::strictConversion) != llvm::conversionOK)
    return fmt::format("the byte {:#04x} is not UTF-8; retype it in ASCII", *text.bytes_begin());
  return fmt::format("the character U+{:04X} can stand only in a string or a comment; retype it in ASCII, or remove it",
                     code);
}

bool is_in_word(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$'; }

bool names_an_op(StringRef word) {
  return word.starts_with("oct.") || word.starts_with("arith.") || word.starts_with("math.") ||
         word.starts_with("scf.");
}

class Screen {
public:
  explicit Screen(StringRef text) : rest_(text), size_(text.size()) {}

  std::optional<TextFault> run() {
    while (!rest_.empty()) {
      const size_t offset = size_ - rest_.size();
      if (Problem problem = step()) return TextFault{offset, std::move(*problem)};
    }
    return std::nullopt;
  }

private:
  /// What an alias stands for, with the aliases in it written out. A message may print all of that.
  struct Alias {
    int depth = 0;
    size_t bytes = 0;
  };

  StringRef take(size_t count) {
    const StringRef taken = rest_.take_front(count);
    rest_ = rest_.substr(count);
    if (defining_ != nullptr) defining_->bytes += taken.size();
    return taken;
  }

  Problem step() {
    const char c = rest_[0];
    if (rest_.starts_with("//")) {
      rest_ = rest_.substr(rest_.find_first_of("\r\n"));
      return std::nullopt;
    }
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
      rest_ = rest_.drop_front();
      return std::nullopt;
    }
    if (!llvm::isPrint(c)) return describe_stray(rest_);
    if (++words_ > max_words)
      return fmt::format("the file has more than {} words and signs; write a smaller kernel", max_words);
    if (c == '"') return string();
    if (c == '#' || c == '!') return alias();
    if (is_in_word(c) || c == '%' || c == '@') return word();
    if (c == '(' || c == '[' || c == '{' || c == '<') ++open_;
    if (c == ')' || c == ']' || c == '}' || c == '>') --open_;
    take(rest_.starts_with("->") ? 2 : 1);
    return check_depth(open_);
  }

  Problem string() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    const StringRef inside = take(end + 1).drop_front();
    return rest_.starts_with("(") ? count_op(inside) : std::nullopt;
  }

  Problem word() {
    const StringRef word = take(1 + rest_.drop_front().take_while(is_in_word).size());
    if (word.size() > max_digits && llvm::isDigit(word[0]))
      return fmt::format("this number has more than {} digits; no type holds it", max_digits);
    if (word.size() > max_word_length)
      return fmt::format("this word has more than {} characters; shorten it", max_word_length);
    if ((word.ends_with("affine_map") || word.ends_with("affine_set")) && word[0] != '%' && word[0] != '@')
      return "no op of a kernel takes an affine map or set; remove it";
    return count_op(word);
  }

  Problem count_op(StringRef word) {
    if (!names_an_op(word)) return std::nullopt;
    defining_ = nullptr;
    if (word == "oct.kernel" || ++ops_ <= oct::max_ops) return std::nullopt;
    return fmt::format("the kernel has more than {} ops; write a loop", oct::max_ops);
  }

  Problem alias() {
    const StringRef name =
        take(1 + rest_.drop_front().take_while([](char c) { return is_in_word(c) || c == '-'; }).size());
    // The parser makes room for every result up to the one that %value#number names.
    if (llvm::APInt number;
        !name.drop_front().take_front(max_digits).getAsInteger(10, number) && number.ugt(oct::max_ops))
      return "no op has this many results; check the number";
    if (open_ == 0 && is_defined_here()) {
      if (aliases_.size() == 2 * oct::max_ops)
        return fmt::format("the file has more than {} aliases; write a smaller kernel", 2 * oct::max_ops);
      defining_ = &aliases_[name];
      return std::nullopt;
    }
    const Alias used = aliases_.lookup(name);
    if (defining_ != nullptr) defining_->bytes += used.bytes;
    written_out_ += used.bytes;
    if (written_out_ > max_source_bytes)
      return fmt::format("the file's aliases stand for more than {} MiB; nest them less", max_source_bytes >> 20);
    return check_depth(open_ + used.depth);
  }

  bool is_defined_here() const {
    StringRef after = rest_.ltrim();
    while (after.starts_with("//")) after = after.substr(after.find_first_of("\r\n")).ltrim();
    return after.starts_with("=");
  }

  Problem check_depth(int depth) {
    if (defining_ != nullptr) defining_->depth = std::max(defining_->depth, depth);
    if (depth <= max_open_brackets) return std::nullopt;
    return fmt::format("more than {} brackets are open here; nest less deeply", max_open_brackets);
  }

  StringRef rest_;
  size_t size_;
  int open_ = 0;
  int64_t words_ = 0;
  int64_t ops_ = 0;
  llvm::StringMap<Alias> aliases_;
  Alias* defining_ = nullptr;
  size_t written_out_ = 0;
};

} // namespace

std::optional<TextFault> screen(StringRef text) {
  if (text.starts_with("ML\xEFR") || text.contains('\0'))
    return TextFault{0, "this is not text; save the kernel in the text form, as UTF-8"};
  return Screen(text).run();
}

} // namespace octile::codegen
