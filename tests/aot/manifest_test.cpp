// `octile compile --manifest`.

#include <filesystem>

#include <doctest/doctest.h>

#include "tests/tools/command.h"

namespace octile::test {
namespace {

const std::string model = R"({
  "targets": ["sim:sm_90a", "gfx942"],
  "kernels": [
    {"op": "silu_mul", "args": {"x": "bf16[?,64]"}, "set": {"format": "fp8", "group_size": 16, "amax": true}},
    {"op": "cast", "args": {"x": "f32[?]"}, "set": {"to": "e5m2"}},
    {"file": "my kernels/scale.mlir"}
  ]
})";

struct Folder : Scratch {
  Folder() {
    std::filesystem::create_directory(path("my kernels"));
    std::filesystem::copy(OCTILE_TEST_DATA "/scale.mlir", path("my kernels"));
  }

  Finished compile(const std::string& manifest, const Words& more = {}) const {
    return octile({"compile", "--manifest", write("the model.json", manifest), "-o", write("out", "old")}, more);
  }

  std::string bundle_of(const std::string& manifest, const Words& more = {}) const {
    const Finished finished = compile(manifest, more);
    CHECK_MESSAGE(finished.status == 0, finished.err);
    return read("out");
  }

  void check_refused(const std::string& manifest, const std::string& words) const {
    check_failed(compile(manifest), 1, words);
    CHECK(read("out") == "old");
  }
};

std::string replaced(std::string text, std::string_view old, std::string_view fresh) {
  REQUIRE(contains(text, old));
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += fresh.size())
    text.replace(at, old.size(), fresh);
  return text;
}

} // namespace

TEST_CASE_FIXTURE(Folder, "a manifest's ops and files go into one bundle, with progress") {
  const Finished finished = compile(model);
  REQUIRE_MESSAGE(finished.status == 0, finished.err);
  CHECK(contains(finished.err, "octile: compiled "));
  CHECK(contains(finished.err, " variants for gfx942, sim:sm_90a"));
  const std::string listing = octile({"bundle", path("out")}).out;
  for (const char* part : {"silu_mul  gfx942", "cast      sim:sm_90a", "scale     gfx942", "scale=f32[?,2]",
                           "amax=", "group_size=16", "y=e5m2[?]"})
    CHECK_MESSAGE(contains(listing, part), part);

  CHECK(compile(model, {"--target", "sim:sm_80", "--quiet"}).err == "");
  CHECK_FALSE(contains(octile({"bundle", path("out")}).out, "gfx942"));
}

TEST_CASE_FIXTURE(Folder, "a manifest as people save it gives the same bundle") {
  const std::string clean = bundle_of(model);
  CHECK(bundle_of("\xEF\xBB\xBF// Layer 0\r\n" + replaced(replaced(model, "\n", "\r\n"), "bf16[?,64]", "BF16[?, 64]"),
                  {"-j", "3"}) == clean);
  CHECK(bundle_of(replaced(replaced(model, R"({"x": "f32[?]"})", R"(["x=f32[?]"])"), "16,", "\"16\",")) == clean);
}

TEST_CASE_FIXTURE(Folder, "a mistake in a manifest is refused with its place") {
  check_refused("", "the model.json: parse error at line 1");
  check_refused(replaced(model, "\"cast\",", "\"cast\""), "at line 5, column");
  check_refused(std::string("\xFF\xFE{\0}\0", 6), "UTF-16");
  check_refused(std::string(100000, '['), "more than 16 brackets");
  check_refused("[]", "the model.json is []; write an object like");
  check_refused(R"({"targets": ["sm_80"], "kernels": []})", "kernels is []");
  check_refused(replaced(model, "\"targets\"", "\"target\""), "has the key 'target'; did you mean 'targets'?");
  check_refused(replaced(model, R"("targets": ["sim:sm_90a", "gfx942"],)", ""), "names no target");
  check_refused(replaced(model, "gfx942", "gfx9420"), "the model.json: Octile has no target 'gfx9420'");
  check_refused(replaced(model, "\"set\"", "\"args\""), "has the key 'args' twice");
  check_refused(replaced(model, "\"cast\"", "\"csat\""), "kernels[1]: Octile has no op 'csat'");
  check_refused(replaced(model, "\"cast\"", "7"), "kernels[1].op is 7; write a string");
  check_refused(replaced(model, "16,", "[16],"), "kernels[0].set.group_size is [16]");
  check_refused(replaced(model, "16,", "17,"), "kernels[0]: silu_mul: group_size is '17'");
  check_refused(replaced(model, "scale.mlir", "scales.mlir"), "kernels[2]: cannot read");
  write("bad.mlir", "oct.kernel @k {\n  oct.nonsense\n}\n");
  check_refused(replaced(model, "my kernels/scale", "bad"), "bad.mlir:2:");

  check_failed(octile({"compile", "--manifest", write("m.json", model), "-o", path("./m.json")}), 2, "would replace");
  CHECK(read("m.json") == model);

  std::filesystem::resize_file(write("huge.json", ""), uint64_t{1} << 36);
  check_failed(octile({"compile", "--manifest", path("huge.json"), "-o", path("out")}), 1, "the limit is");
}

} // namespace octile::test
