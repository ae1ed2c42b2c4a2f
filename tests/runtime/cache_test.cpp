#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <functional>

#include "runtime/artifact_format.h"
#include "runtime/disk_cache.h"
#include "runtime/hash.h"
#include "runtime/survey.h"
#include "tests/runtime/checks.h"

using namespace octile;
using namespace octile::testing;
using runtime::FormatError;
using runtime::StoredArtifact;
namespace fs = std::filesystem;

namespace {

struct Rig : FreshCache {
  /// With a new dispatcher, which remembers nothing.
  void launch(const char* kernel = "copy", const char* identity = "build 1") {
    Dispatcher(kernel, always(copy_rows(), identity)).launch(backend.stream(), CopyCall());
  }
  FakeBackend backend;
};

std::string contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

StoredArtifact sample() {
  NormCall call(true);
  call.tensors[7] = call.tensors[2];
  call.scalars[1] = 3;
  Artifact artifact = call.artifact();
  artifact.key = runtime::key_of("norm", call);
  artifact.target = "gfx942";
  artifact.scalars[1].type = i64;
  artifact.guards.push_back({scalar_at(1), stride_of(0, 0), INT64_MIN, INT64_MAX});
  artifact.launches.push_back(
      {"second", {{grid_offset(2), i32}}, {{push(-1)}, {push(1)}, {push(2)}}, 64, 2, 4096, true});
  artifact.format = CodeFormat::amd_code_object;
  artifact.code = std::string("\x7F\0\xFF", 3);
  return {"identity", "assembler", artifact};
}

/// Gives edited bytes the checksum that a writer would have.
std::string resealed(std::string bytes) {
  const uint64_t checksum = runtime::hash_bytes(std::string_view(bytes).substr(16));
  std::memcpy(&bytes[8], &checksum, sizeof checksum);
  return bytes;
}

} // namespace

TEST_CASE("an artifact survives as bytes, and any damage is noticed") {
  const std::string bytes = serialize(sample());
  CHECK(runtime::deserialize(bytes) == sample());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= 0x10;
    CHECK_THROWS_AS(runtime::deserialize(flipped), FormatError);
    CHECK_THROWS_AS(runtime::deserialize(bytes.substr(0, i)), FormatError);
  }
}

TEST_CASE("the stored format is fixed, and a later writer's fields are skipped") {
  using namespace std::string_literals;
  const std::string header = "OCTILE\1\0checksum"s;
  const std::string record = "\1\1i"
                             "\x63\3new"
                             "\3\x0E\1\6\1\1k\4\1\5\2\1t\7\1\2"s;
  const StoredArtifact expected{
      "i", "", {.key = {.kernel = "k", .constants = {-3}}, .target = "t", .format = CodeFormat::cubin}};
  CHECK(runtime::deserialize(resealed(header + record)) == expected);
  CHECK_REFUSED(FormatError, "format version 2", runtime::deserialize(resealed("OCTILE\2\0checksum"s + record)));
  CHECK_REFUSED(FormatError, "runs past the end", runtime::deserialize(resealed(header + "\1\5i")));
  CHECK_REFUSED(FormatError, "has no end", runtime::deserialize(resealed(header + "\x80")));
  CHECK_REFUSED(FormatError, "does not fit", runtime::deserialize(resealed(header + "\3\4\7\2\x80\4")));
}

TEST_CASE("a plan that could read out of bounds is refused despite its checksum") {
  const auto refused = [](const char* text, const std::function<void(Artifact&)>& spoil) {
    StoredArtifact stored = sample();
    spoil(stored.artifact);
    CHECK_REFUSED(FormatError, text, runtime::deserialize(serialize(stored)));
  };
  refused("guard 0", [](Artifact& a) { a.guards[0].value = extent_of(10, 0); });
  refused("guard 0", [](Artifact& a) { a.guards[0].minus = stride_of(1, 1); });
  refused("guard 0", [](Artifact& a) { a.guards[0].value = scalar_at(0); });
  refused("parameter 0", [](Artifact& a) { a.launches[0].parameters[0] = {address_of(3)}; });
  refused("parameter 0", [](Artifact& a) { a.launches[0].parameters[0] = {address_of(0), i32}; });
  refused("parameter 0", [](Artifact& a) { a.launches[0].parameters[0] = {grid_offset(3)}; });
  refused("parameter 0", [](Artifact& a) { a.launches[0].parameters[0] = {scalar_at(2), f32}; });
  refused("parameters take", [](Artifact& a) { a.launches[0].parameters.resize(600); });
  refused("one to three axes", [](Artifact& a) { a.launches[1].grid.push_back({push(1)}); });
  refused("malformed", [](Artifact& a) { a.launches[0].grid = {{push(1), push(2)}}; });
  refused("malformed", [](Artifact& a) {
    a.launches[0].grid[0].assign(max_expression_depth + 1, push(1));
    a.launches[0].grid[0].resize((2 * max_expression_depth) + 1, {Step::Op::add});
  });
  refused("0 threads", [](Artifact& a) { a.launches[0].threads = 0; });
  refused("tensor 2", [](Artifact& a) { a.key.tensors[2].same_as = 5; });
  refused("more arguments", [](Artifact& a) { a.tensors.emplace_back(); });
}

TEST_CASE_FIXTURE(Rig, "an entry is one readable file, and holds the assembled code") {
  launch("my/copy");
  REQUIRE(files().size() == 1);
  CHECK(files()[0].filename().string().starts_with("my_copy-sim_sm_90a-"));
  launch("my/copy");
  CHECK(compiles() == 1);
  CHECK(disk_hits() == 1);
  CHECK(backend.launches.at(1).code == "assembled code");
}

TEST_CASE_FIXTURE(Rig, "another kernel, build, assembler or target is a miss") {
  launch();
  launch("other");
  launch("copy", "build 2");
  backend.assembler = "2";
  launch();
  FakeBackend amd("sim:gfx942");
  Dispatcher("copy", always(copy_rows(), "build 1")).launch(amd.stream(), CopyCall());
  CHECK(compiles() == 5);
  CHECK(files().size() == 5);
}

TEST_CASE_FIXTURE(Rig, "a damaged entry is a miss, and is repaired") {
  launch();
  const fs::path path = files().at(0);
  const std::string whole = contents(path);
  const auto replace_by = [&](const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; };
  SUBCASE("cut to nothing") { replace_by(""); }
  SUBCASE("cut in half") { replace_by(whole.substr(0, whole.size() / 2)); }
  SUBCASE("one byte changed") { replace_by(whole.substr(0, whole.size() - 1) + '?'); }
  SUBCASE("another entry under its name") {
    StoredArtifact other = runtime::deserialize(whole);
    other.artifact.key.constants = {1};
    replace_by(serialize(other));
  }
  SUBCASE("a pipe") {
    fs::remove(path);
    REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  }
  launch();
  CHECK(compiles() == 2);
  StoredArtifact repaired = runtime::deserialize(contents(path));
  repaired.compile_microseconds = runtime::deserialize(whole).compile_microseconds;
  CHECK(serialize(repaired) == whole);
}

TEST_CASE_FIXTURE(Rig, "code that the device rejects is not stored") {
  backend.rejects_code = true;
  CHECK_THROWS_AS(launch(), DeviceError);
  CHECK(files().empty());
}

TEST_CASE_FIXTURE(Rig, "a cache that cannot be written warns once, and the calls succeed") {
  SUBCASE("a file in the folder's place") {
    std::ofstream(folder) << "not a folder";
    const std::string warning = standard_error_of([&] {
      launch("one");
      launch("two");
    });
    CHECK(warning.starts_with("octile: warning: cannot write the cache in " + folder.string()));
    CHECK(std::ranges::count(warning, '\n') == 1);
    CHECK(backend.launches.size() == 2);
  }
  SUBCASE("the rename fails") {
    launch();
    const fs::path path = files().at(0);
    fs::remove(path);
    fs::create_directory(path);
    CHECK_FALSE(standard_error_of([&] { launch(); }).empty());
    CHECK(files() == std::vector{path});
    CHECK(backend.launches.size() == 2);
  }
  SUBCASE("the disk fills up halfway") {
    CHECK(succeeds(spawn([&] {
      std::signal(SIGXFSZ, SIG_IGN);
      const rlimit limit{64, 64};
      setrlimit(RLIMIT_FSIZE, &limit);
      return !standard_error_of([&] { launch(); }).empty() && backend.launches.size() == 1;
    })));
    CHECK(files().empty());
  }
}

TEST_CASE_FIXTURE(Rig, "processes race on one key while the cache is cleared") {
  std::vector<pid_t> children(8);
  for (pid_t& child : children) {
    child = spawn([&] {
      standard_error_of([&] {
        for (int i = 0; i < 50; ++i) launch();
      });
      return std::ranges::count(backend.launches, "assembled code", &FakeBackend::Record::code) == 50;
    });
  }
  std::error_code ignored;
  for (int i = 0; i < 2000; ++i) fs::remove_all(folder, ignored);
  for (const pid_t child : children) CHECK(succeeds(child));
  CHECK(files().size() <= 1);
}

TEST_CASE_FIXTURE(Rig, "a process that is stopped or killed in its compile holds up no other") {
  const pid_t child = spawn([&] {
    const auto stop = [] {
      std::raise(SIGSTOP);
      return copy_rows();
    };
    Dispatcher("copy", [&](const Target&, const Call&) {
      return Recipe{"build 1", stop};
    }).launch(backend.stream(), CopyCall());
    return false;
  });
  int status = 0;
  REQUIRE(waitpid(child, &status, WUNTRACED) == child);
  REQUIRE(WIFSTOPPED(status));
  CHECK(files().empty());
  launch();
  kill(child, SIGKILL);
  waitpid(child, &status, 0);
  launch();
  CHECK(compiles() == 1);
  CHECK(disk_hits() == 1);
}

TEST_CASE_FIXTURE(Rig, "OCTILE_JIT=off allows only what is cached") {
  launch();
  const Setting off("OCTILE_JIT", "off");
  launch();
  CHECK_REFUSED(UsageError, "no code for (f32[4, 8], f32[4, 8]) on sim:sm_90a: no bundle was added", launch("other"));
  CHECK_REFUSED(UsageError, "OCTILE_JIT=off forbids", launch("other"));
  const Setting misspelt("OCTILE_JIT", "of");
  CHECK_REFUSED(UsageError, "OCTILE_JIT is 'of'", launch("other"));
  CHECK(compiles() == 1);
}

TEST_CASE_FIXTURE(Rig, "the cache's folder follows the environment") {
  CHECK(runtime::cache_directory() == folder);
  const Setting unchosen("OCTILE_CACHE_DIR", "");
  const Setting xdg("XDG_CACHE_HOME", (folder / "xdg").c_str());
  const Setting home("HOME", folder.c_str());
  CHECK(runtime::cache_directory() == folder / "xdg/octile");
  const Setting relative("XDG_CACHE_HOME", "relative");
  CHECK(runtime::cache_directory() == folder / ".cache/octile");
  const Setting homeless("HOME", nullptr);
  CHECK(standard_error_of([&] { launch(); }).starts_with("octile: warning: there is no cache folder"));
}
