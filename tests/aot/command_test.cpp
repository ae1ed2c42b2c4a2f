// `octile compile` to a bundle, `octile bundle`, and `octile run` from one.

#include <filesystem>
#include <set>

#include <nlohmann/json.hpp>

#include "tests/runtime/checks.h"
#include "tests/tools/command.h"

namespace octile::test {
namespace {

using testing::Setting;

const Words compile_norm{"compile", "rms_norm", "--arg", "x=bf16[?,96]", "--arg", "weight=bf16[96]"};
constexpr const char* scale_file = OCTILE_TEST_DATA "/scale.mlir";

/// "TARGET FORMAT" for each variant.
std::set<std::string> kinds_in(const std::string& path) {
  const Finished listed = octile({"bundle", path, "--json"});
  REQUIRE_MESSAGE(listed.status == 0, listed.err);
  std::set<std::string> kinds;
  for (const auto& variant : nlohmann::json::parse(listed.out))
    kinds.insert(variant.at("target").get<std::string>() + " " + variant.at("format").get<std::string>());
  return kinds;
}

} // namespace

TEST_CASE("run takes its code from a bundle, and compiles nothing") {
  const Scratch scratch;
  const std::string bundle = scratch.path("my \"norm\" é.octb");
  const Finished compiled = octile(compile_norm, {"--target", "sim:sm_90a", "--target", "sim:gfx942", "-o", bundle});
  REQUIRE_MESSAGE(compiled.status == 0, compiled.err);
  CHECK(compiled.out + compiled.err == "");

  for (const char* device : {"sim:sm_90a", "sim:gfx942"}) {
    const Tensors inputs{{"x", random_tensor("BF16", {300, 96}, 1)}, {"weight", random_tensor("BF16", {96}, 2)}};
    const std::string expected = run_op("rms_norm", inputs, {"--device", device}).at("y").bytes;
    const Setting cache("OCTILE_CACHE_DIR", scratch.path("cache").c_str());
    CHECK(run_op("rms_norm", inputs, {"--device", device, "--bundle", bundle}).at("y").bytes == expected);
    const Setting off("OCTILE_JIT", "off");
    const Setting listed("OCTILE_BUNDLES", (":" + bundle + ":").c_str());
    CHECK(run_op("rms_norm", inputs, {"--device", device}).at("y").bytes == expected);
    CHECK_FALSE(std::filesystem::exists(scratch.path("cache")));
  }
}

TEST_CASE("run refuses a bundle that is not whole, and leaves its output as it was") {
  const Scratch scratch;
  const std::string whole = octile(compile_norm, {"--target", "sim:sm_90a,sim:sm_80", "-o", "-"}).out;
  std::string flipped = whole;
  flipped.back() ^= 1;
  std::string later = whole;
  later[8] = 9;
  const Words run{"run",      "rms_norm",
                  "--device", "sim:sm_90a",
                  "--in",     scratch.write("in", serialise({{"x", random_tensor("BF16", {1, 96}, 1)}})),
                  "--out",    scratch.write("out", "old")};
  for (const auto& [bytes, words] : {std::pair(flipped, "is damaged"),
                                     {whole.substr(0, 999), "cut short"},
                                     {"", "cut short"},
                                     {later, "format version 9"}}) {
    check_failed(octile(run, {"--bundle", scratch.write("b", bytes)}), 1, words);
    check_failed(octile({"bundle", scratch.path("b")}), 1, words);
  }
  const Setting listed("OCTILE_BUNDLES", scratch.path("none").c_str());
  check_failed(octile(run), 1, "OCTILE_BUNDLES: cannot open the bundle");
  CHECK(scratch.read("out") == "old");
}

TEST_CASE("NVIDIA code is a cubin where ptxas makes one, and otherwise PTX") {
  const Scratch scratch;
  const Words words{"compile", scale_file, "--target", "sm_86", "--target", "gfx950", "-o", scratch.write("b", "old")};
  const std::set<std::string> as_ptx{"sm_86 ptx", "gfx950 code object"};
  SUBCASE("ptxas is there") {
    const std::optional<std::string> ptxas = find_ptxas();
    if (!ptxas) {
      MESSAGE("SKIPPED: there is no ptxas");
      return;
    }
    const Setting named("OCTILE_PTXAS", ptxas->c_str());
    CHECK(octile(words).err == "");
    CHECK(kinds_in(scratch.path("b")) == std::set<std::string>{"sm_86 cubin", "gfx950 code object"});
    const std::string first = scratch.read("b");
    CHECK(octile(words, {"--jobs", "1"}).status == 0);
    CHECK(scratch.read("b") == first);
  }
  SUBCASE("the user does without") {
    const Setting named("OCTILE_PTXAS", "none");
    CHECK(octile(words).err == "");
    CHECK(kinds_in(scratch.path("b")) == as_ptx);
  }
  SUBCASE("it is too old") {
    const std::string ptxas = scratch.write("old ptxas", "#!/bin/sh\necho \"no such chip: $2\" >&2\nexit 1\n");
    std::filesystem::permissions(ptxas, std::filesystem::perms::owner_all);
    const Setting named("OCTILE_PTXAS", ptxas.c_str());
    const std::string warning = octile(words).err;
    CHECK(contains(warning, "made no cubin for sm_86 (no such chip: sm_86), so the bundle holds PTX"));
    CHECK(std::ranges::count(warning, '\n') == 1);
    CHECK(kinds_in(scratch.path("b")) == as_ptx);
  }
  SUBCASE("the variable is wrong") {
    const Setting named("OCTILE_PTXAS", "/no/such/ptxas");
    check_failed(octile(words), 1, "OCTILE_PTXAS is '/no/such/ptxas'");
    CHECK(scratch.read("b") == "old");
  }
}

TEST_CASE("a signature may be typed in many ways, and a number of rows is as good as ?") {
  const Words end{"--target", "sim:sm_80", "-o", "-"};
  const std::string clean = octile(compile_norm, end).out;
  REQUIRE(clean.size() > 1000);
  CHECK(octile({"compile", "rms_norm", "--arg", "weight = BF16 [ 96 ]\r", "--arg", " x=bfloat16[ ?, 96 ]"}, end).out ==
        clean);
  CHECK(octile({"compile", "rms_norm", "--arg", "x=bf16[7,96]", "--arg", "weight=bf16[96]", "--set", "eps = 0.5"}, end)
            .out == clean);
}

TEST_CASE("wrong usage of compile") {
  const Scratch scratch;
  const Words out{"-o", scratch.write("b", "old")};
  check_failed(octile(compile_norm, out), 2, "--target is required");
  check_failed(octile({"compile", "--target", "sm_80"}, out), 2, "name one thing to compile");
  check_failed(octile({"compile", "cast", "--manifest", "m.json"}, out), 2, "name one thing to compile");
  check_failed(octile({"compile", "--manifest", "m.json", "--emit", "ptx"}, out), 2, "a manifest gives only a bundle");
  check_failed(octile({"compile", "--manifest", "m.json", "--set", "a=1"}, out), 2, "declares its own arguments");
  check_failed(octile({"compile", scale_file, "--target", "gfx943"}, out), 2, "no target 'gfx943'");
  check_failed(octile({"compile", scale_file, "--target", "sm_80", "--kernel", "1"}, out), 2, "leave out --kernel");
  check_failed(octile({"compile", "rms_norm", "--arg", "x=f16[?,?]", "--target", "sm_80"}, out), 2, "compiled in");
  check_failed(octile({"compile", "rms_norm", "--arg", "x=f16[?,0]", "--target", "sm_80"}, out), 2, "is empty");
  check_failed(octile({"compile", scale_file, "--target", "sm_80", "-o", scratch.path("no/b")}), 1, "no/b");
  CHECK(scratch.read("b") == "old");
  CHECK(contains(octile({"compile", scale_file, "--target", "SM_90"}, out).err, "name sm_90a"));
}

} // namespace octile::test
