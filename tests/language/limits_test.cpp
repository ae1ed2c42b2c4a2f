// The limits of docs/limits.md, for traced kernels. tests/lit/source has them for files.

#include <fmt/format.h>

#include "tests/language/support.h"
#include "tests/ops/process.h"

namespace octile::test {
namespace {

using Body = std::function<void(const View&)>;

const Target& chip() {
  static const Target target = Target::named("sm_80");
  return target;
}

/// A block of 32 threads, with x as f32[elements].
Program traced(const Body& body, int64_t elements = 32, const std::string& name = "test") {
  const Tensor x(nullptr, f32, {elements});
  const auto kernel = [&](Builder& k) {
    k.threads(32);
    body(k.inout("x", {elements}));
  };
  return Program::trace(name, kernel, chip(), {.tensors = {&x, 1}});
}

void check_refused(const Body& body, std::string_view words, int64_t elements = 32) {
  const std::string message = message_of([&] { traced(body, elements).emit(Stage::llvm, chip()); });
  INFO(message);
  CHECK(message.starts_with(__FILE__ ":"));
  CHECK(contains(message, words));
}

Body chain_of(int links) {
  return [links](const View& x) {
    Tile value = load(x);
    for (int link = 0; link < links; ++link) value = value * value;
    store(x, value);
  };
}

void nest(int depth, const Tile& condition) {
  if (depth > 0) when(condition, [&] { nest(depth - 1, condition); });
}

} // namespace

TEST_CASE("limits: a C++ loop that never ends is stopped while it is traced") {
  int64_t turns = 0;
  const Body endless = [&](const View& x) {
    for (turns = 0;; ++turns) load(x);
  };
  check_refused(endless, "the kernel has more than 32768 ops; a C++ loop");
  CHECK(turns == 32768);
  check_refused([&](const View& x) { for_range(0, 4, 1, [&](const Tile&) { endless(x); }); }, "more than 32768 ops");
  check_refused(
      [](const View&) {
        while (true) for_range(0, 4, 1, [](const Tile&) {});
      },
      "more than 32768 ops");
}

TEST_CASE("limits: the largest kernel's text can be read back") {
  const auto loads = [](int count) {
    return [count](const View& x) {
      for (int load_number = 0; load_number < count; ++load_number) load(x);
    };
  };
  const Program largest = traced(loads(32767));
  CHECK(Program::parse(largest.text(), "largest.mlir").body() == largest.body());
  check_refused(loads(32768), "more than 32768 ops");
}

TEST_CASE("limits: ops count again as they are expanded") {
  check_refused(
      [](const View& x) {
        const Tile value = load(x);
        for (int copy = 0; copy < 5000; ++copy) quantize(value, {.group_size = 16});
      },
      "more than 32768 ops once its named ops and casts are expanded");
}

TEST_CASE("limits: chains") {
  CHECK_NOTHROW(traced(chain_of(4093)));
  check_refused(chain_of(4094), "ends a chain of more than 4096 ops");
  check_refused(chain_of(30000), "ends a chain of more than 4096 ops");
}

TEST_CASE("limits: the unrolled size") {
  constexpr int64_t elements = int64_t{32} * 512;
  CHECK_NOTHROW(traced(chain_of(253), elements).emit(Stage::llvm, chip()));
  check_refused(chain_of(254), "unrolls to 131073 ops on each of 32 threads, and passes the limit of 131072", elements);
}

TEST_CASE("limits: nesting") {
  const auto nested = [](int depth) { return [depth](const View& x) { nest(depth, load(x[0]) > 0); }; };
  CHECK_NOTHROW(Program::parse(traced(nested(64)).text(), "deep.mlir"));
  check_refused(nested(65), "nested more than 64 deep");
  check_refused(nested(10'000'000), "nested more than 64 deep");
}

TEST_CASE("limits: a kernel's name is a word of C, and one that is not is repeated as plain text") {
  const auto refusal = [](const std::string& name) { return message_of([&] { traced(chain_of(1), 32, name); }); };
  CHECK(refusal(std::string(1000, 'k')) == "nothing was thrown");
  CHECK(contains(refusal(std::string(1001, 'k')), "has a name of 1001 characters"));
  for (const auto& [name, shown] : {std::pair("a b", "a b"), std::pair("a\"b", "a\"b"), std::pair("a\n}", "a\\n}"),
                                    std::pair("\x1b[2J", "\\x1b[2J"), std::pair("n\xC3\xB6rm", "n\xC3\xB6rm"),
                                    std::pair("n\xF6rm", "n\\xf6rm"), std::pair("../k", "../k")})
    CHECK(refusal(name) ==
          fmt::format("{0}: 'oct.kernel' op has the name '{0}'; use letters, digits and underscores, as in C", shown));
}

} // namespace octile::test
