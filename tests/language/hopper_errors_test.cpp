// Mistakes with roles, turns, votes and work in the background. Each is refused with its line.

#include "tests/language/mistakes.h"

namespace octile::test {
namespace {

/// x and y are f16[64, 64], and `pipe` holds such tiles.
struct Parts {
  Builder& k;
  View x, y;
  Pipe pipe;

  void push() const { pipe.push(x); }
  void take() const {
    store(y, load(pipe.front()));
    pipe.pop();
  }
  Role pusher() const {
    return {.body = [this] { push(); }};
  }
  Role reader() const {
    return {.body = [this] { take(); }};
  }
  Shared filled() const {
    const Shared tile({64, 64}, f16);
    copy(tile, x);
    return tile;
  }
};

std::string refusal_on(const char* chip, const std::function<void(const Parts&)>& body) {
  const Target target = Target::named(chip);
  Tensor y = tensor(f16, {64, 64});
  y.data = static_cast<std::byte*>(y.data) + (1 << 20);
  const std::array tensors{tensor(f16, {64, 64}), y};
  const auto kernel = [&](Builder& k) {
    body({k, k.input("x", {64, 64}), k.inout("y", {64, 64}), Pipe({64, 64}, f16, 2)});
  };
  return message_of([&] { Program::trace("test", kernel, target, {.tensors = tensors}).compile(target); });
}

/// The blame must fall on the line where `part` is.
void refused(const Mistake& mistake, const std::function<void(const Parts&)>& body, const char* chip = "sim:sm_90a") {
  check_message(refusal_on(chip, body), mistake.part, mistake.where);
}

/// For a mistake that may be blamed on a line of Parts.
void refused_somewhere(std::string_view part, const std::function<void(const Parts&)>& body) {
  const std::string message = refusal_on("sim:sm_90a", body);
  INFO(message);
  CHECK(message.starts_with(__FILE__));
  CHECK_MESSAGE(contains(message, part), part);
}

void idle() {}

// A mistake and its message share a line.
// clang-format off

TEST_CASE("roles of the wrong number or size") {
  refused("has 0 roles; give it 1 to 4", [](auto&) { roles({}); });
  refused("has 5 roles; give it 1 to 4", [](auto&) { roles(std::vector(5, Role{.body = idle})); });
  refused("role 1 has no body", [](auto&) { roles({{.body = idle}, {}}); });
  refused("give each role 1 or more", [](auto&) { roles({{0, 0, idle}}); });
  refused("give each role 1 or more", [](auto&) { roles({{INT32_MAX, 0, idle}}); });
  refused("at most 32 once rounded up to fours", [](auto&) { roles({{29, 0, idle}, {1, 0, idle}}); });
  refused("gives a role 100 registers", [](auto&) { roles({{4, 100, idle}}); });
  refused("gives a role 0 registers", [](auto&) { roles({{4, 64, idle}, {4, 0, idle}}); });
  refused("add up to 520, but at this occupancy they share 504", [](auto&) { roles({{8, 248, idle}, {1, 24, idle}}); });
  refused("they share 128", [](auto& p) { p.k.occupancy(4); roles({{4, 136, idle}}); });
  for (const char* chip : {"sm_89", "sm_100a", "gfx942"})
    refused("cannot take roles; test k.target().has", [](auto& p) { roles({p.pusher(), p.reader()}); }, chip);
}

TEST_CASE("what cannot stand around roles") {
  refused("move them out of the for_range", [](auto&) { in_region([] { roles({{.body = idle}}); }); });
  refused("move them out of the for_range", [](auto&) { roles({{.body = [] { roles({{.body = idle}}); }}}); });
  refused("comes after the roles", [](auto& p) { roles({{.body = idle}}); store(p.y[0][0], 1); });
  refused("stands outside the roles", [](auto& p) { load(p.x); roles({{.body = idle}}); });
  refused("stands outside the roles", [](auto& p) { p.pipe.push(p.x); roles({p.reader()}); });
  refused("declare the Var in the role", [](auto&) { Var n(zeros({})); roles({{.body = [&] { n += 1; }}}); });
  refused("ended", [](auto& p) { Tile t; roles({{.body = [&] { t = load(p.x); }}, {.body = [&] { store(p.y, t); }}}); });
}

TEST_CASE("pipes and tensors that roles share wrongly") {
  refused_somewhere("a second role pushes to this pipe", [](auto& p) { roles({p.pusher(), p.pusher(), p.reader()}); });
  refused_somewhere("does not join two roles", [](auto& p) { roles({{.body = [&] { p.push(); p.pipe.pop(); }}, p.reader()}); });
  refused_somewhere("does not join two roles", [](auto& p) { roles({p.pusher()}); });
  refused_somewhere("does not join two roles", [](auto& p) { roles({{.body = [&] { p.push(); p.take(); }}}); });
  refused("write to a Shared of the role's own", [](auto& p) { roles({p.pusher(), {.body = [&] { store(p.pipe.front(), 0); }}}); });
  refused("has been popped", [](auto& p) { roles({p.pusher(), {.body = [&] { const Shared s = p.pipe.front(); p.pipe.pop(); store(p.y, load(s)); }}}); });
  refused("one role writes \"y\"", [](auto& p) { roles({{.body = [&] { store(p.y, 1); }}, {.body = [&] { load(p.y); }}}); });
  refused("one role writes \"y\"", [](auto& p) { roles({{.body = [&] { p.pipe.push(p.y); store(p.y, 1); }}, {.body = [&] { p.pipe.pop(); }}}); });
  refused("one role writes \"y\"", [](auto& p) { const Tile old = load(p.y[0][0]); roles({{.body = [&] { store(p.y, old + 1); }}}); });
  refused("bytes of shared memory", [](auto& p) { const Pipe big({256, 256}, f16, 2); roles({{.body = [&] { big.push(p.x.window({0, 0}, {256, 256})); }}, {.body = [&] { big.pop(); }}}); });
  refused("does not broadcast to [64, 64]", [](auto& p) { p.pipe.push(zeros({3, 64})); });
}

TEST_CASE("a product that is misused while it runs, on any chip") {
  for (const char* chip : {"sm_90a", "gfx942"}) {
    refused("may still be running; await it", [](auto& p) { dot_async(load(p.x), p.filled()); }, chip);
    refused("in the same region", [](auto& p) { const Pending c = dot_async(load(p.x), p.filled()); in_region([&] { await(c); }); }, chip);
    refused("is absent", [](auto&) { await(Pending()); }, chip);
    refused("may still be reading this tile", [](auto& p) { const Shared b = p.filled(); const Pending c = dot_async(b, b); store(b, 0); store(p.y, await(c)); }, chip);
    refused("may still be reading this tile", [](auto& p) { p.push(); const Pending c = dot_async(load(p.x), p.pipe.front()); p.pipe.pop(); store(p.y, await(c)); }, chip);
  }
  refused("may still be reading this tile", [](auto& p) { roles({p.pusher(), {.body = [&] { const Pending c = dot_async(load(p.x), p.pipe.front()); p.pipe.pop(); store(p.y, await(c)); }}}); });
  refused("needs 40 registers a thread, but this role has or starts with 32", [](auto& p) { roles({{4, 32, [&] { const Shared b = p.filled(); store(p.y, await(dot_async(b, b))); }}}); });
}

TEST_CASE("turns that cannot be taken") {
  refused("the turn has no body", [](auto&) { turn({}); });
  refused("end each turn", [](auto&) { turn([] { turn(idle); }); });
  refused("lies within another turn", [](auto&) { turn([] { in_region([] { turn(idle); }); }); });
  refused("move it out of the turn", [](auto& p) { p.k.threads(256); turn([&] { store(p.y, max(load(p.x), 0)); }); });
}

TEST_CASE("what when_any cannot do") {
  refused("pass a comparison of tiles, or use when", [](auto& p) { when_any(load(p.x[0][0]) > 0, idle); });
  refused("the condition is f16[64, 64]", [](auto& p) { when_any(load(p.x), idle); });
  refused("only some warps may get here", [](auto& p) { when_any(load(p.x) > 0, [&] { store(p.y, 0); }); });
  refused("only some warps may get here", [](auto& p) { when_any(load(p.x) > 0, [&] { in_region(idle); }); });
  refused("choose only between tiles", [](auto& p) { Var n(zeros({})); when_any(load(p.x) > 0, [&] { n += 1; }); store(p.y, n); });
}

TEST_CASE("what cannot leave in the background") {
  refused("add_out: ", [](auto& p) { add_out(p.y, 1); });
  refused("copy_out", [](auto& p) { copy_out(p.x, 1); });
  const std::string many = refusal_on("sm_90a", [](auto& p) {
    p.k.threads(32);
    for (const int64_t rows : {4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52})
      copy_out(p.y.slice(0, 0, rows), load(p.x.slice(0, 0, rows)));
  });
  CHECK_MESSAGE(contains(many, "13 kinds of tile here, and the limit is 12"), many);
}

// clang-format on

} // namespace
} // namespace octile::test
