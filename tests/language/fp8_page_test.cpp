// Holds the table of instructions in docs/fp8.md to the code that each target really gets.

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "tests/language/support.h"

namespace octile::test {
namespace {

constexpr int64_t threads = 64;
constexpr int64_t per_thread = 8;

/// The words of a cell that are between backticks.
using Cell = std::set<std::string>;

struct Row {
  Cell targets, from, to, overflow, convert, others;
};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<Row> read_table() {
  std::ifstream page(OCTILE_FP8_PAGE);
  std::vector<Row> rows;
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("| `sm_") && !line.starts_with("| `gfx")) continue;
    std::vector<Cell> cells;
    for (const std::string& text : split(line.substr(1), '|')) {
      const std::vector<std::string> parts = split(text, '`');
      Cell& cell = cells.emplace_back();
      for (size_t i = 1; i < parts.size(); i += 2) cell.insert(parts[i]);
    }
    REQUIRE_MESSAGE(cells.size() == 6, line);
    rows.push_back({cells[0], cells[1], cells[2], cells[3], cells[4], cells[5]});
  }
  return rows;
}

/// The mnemonics of a kernel that casts `per_thread` elements on each thread, less AMD's suffixes for the encoding.
std::vector<std::string> instructions(const Target& target, DType from, DType to, Overflow overflow) {
  constexpr int64_t n = threads * per_thread;
  alignas(16) static std::array<std::byte, 8 * n> memory;
  const std::vector<Tensor> tensors{{memory.data(), from, Shape{n}}, {&memory[4 * n], to, Shape{n}}};
  const auto body = [&](Builder& k) {
    k.threads(threads);
    const View x = k.input("x", {n});
    store(k.output("y", {n}), cast(load(x), to, overflow));
  };
  const Stage stage = target.vendor == Vendor::amd ? Stage::amdgcn : Stage::ptx;
  std::string code = Program::trace("k", body, target, {.tensors = tensors}).emit(stage, target);
  // A line of PTX may hold several instructions.
  if (stage == Stage::ptx) std::ranges::replace(code, ';', '\n');
  std::vector<std::string> found;
  for (const std::string& line : split(code, '\n')) {
    std::istringstream words(line);
    std::string word;
    if (words >> word && word.starts_with('@')) words >> word;
    for (const std::string_view suffix : {"_e32", "_e64", "_sdwa"})
      if (word.ends_with(suffix)) word.resize(word.size() - suffix.size());
    found.push_back(word);
  }
  return found;
}

bool converts_fp8(const std::string& instruction) {
  return std::ranges::any_of(std::array{"e4m3", "e5m2", "fp8", "bf8"},
                             [&](const char* part) { return instruction.find(part) != std::string::npos; });
}

/// The page writes F for a format's name inside an instruction.
std::string spell(std::string instruction, const Target& target, DType format) {
  const bool e4m3 = format == e4m3fn || format == e4m3fnuz;
  const char* name = target.vendor == Vendor::amd ? (e4m3 ? "fp8" : "bf8") : (e4m3 ? "e4m3" : "e5m2");
  return instruction.replace(instruction.find('F'), 1, name);
}

void check_cast(const std::vector<Row>& table, const Target& target, DType from, DType to, Overflow overflow) {
  const std::string mode = overflow == Overflow::nosat ? "nosat" : "saturate";
  INFO(fmt::format("{}: {} to {}, {}", target.name, name_of(from), name_of(to), mode));
  const auto describes = [&](const Row& row) {
    return row.targets.contains(target.name) && row.from.contains(std::string(name_of(from))) &&
           row.to.contains(std::string(name_of(to))) && (row.overflow.empty() || row.overflow.contains(mode));
  };
  const std::vector<std::string> code = instructions(target, from, to, overflow);
  CHECK(std::ranges::none_of(
      code, [](const std::string& word) { return word.starts_with("bra") || word.starts_with("s_cbranch"); }));

  // A cast with no row is integer arithmetic.
  const auto row = std::ranges::find_if(table, describes);
  CHECK(std::ranges::count_if(table, describes) <= 1);
  CHECK(std::ranges::count_if(code, converts_fp8) == (row == table.end() ? 0 : per_thread / 2));
  if (row == table.end()) return;
  REQUIRE(row->convert.size() == 1);
  CHECK(std::ranges::count(code, spell(*row->convert.begin(), target, is_fp8(to) ? to : from)) == per_thread / 2);
  for (const std::string& other : row->others) CHECK_MESSAGE(std::ranges::count(code, other) > 0, other);
  if (row->others.empty())
    CHECK(std::ranges::none_of(code, [](const std::string& word) { return word.starts_with("selp"); }));
}

TEST_CASE("docs/fp8.md names the instructions of every cast on every target") {
  const std::vector<Row> table = read_table();
  REQUIRE_FALSE(table.empty());
  for (const Target& target : Target::all()) {
    for (const DType format : fp8_types) {
      for (const DType wide : real_types) {
        check_cast(table, target, wide, format, Overflow::saturate);
        check_cast(table, target, wide, format, Overflow::nosat);
        check_cast(table, target, format, wide, Overflow::saturate);
      }
    }
  }
}

} // namespace
} // namespace octile::test
