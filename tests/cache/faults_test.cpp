// What goes wrong with a cache in production, done to the real command.

#include <atomic>
#include <csignal>
#include <future>

#include <fmt/format.h>

#include "octile/program.h"
#include "tests/cache/rig.h"

namespace octile::test {
namespace {

using namespace std::chrono_literals;

struct FaultRig : CacheRig {
  /// The settings under which `call` has `effect`, an errno or "kill". io_faults.cpp has the calls.
  template <class Effect> Words with_fault(std::string_view call, Effect effect) const {
    const char* sanitizer = std::getenv("ASAN_OPTIONS");
    scratch.write("trace", "");
    return {"LD_PRELOAD=" OCTILE_IO_FAULTS, fmt::format("IO_FAULT={}:{}", call, effect),
            "IO_TRACE=" + scratch.path("trace"),
            fmt::format("ASAN_OPTIONS={}:verify_asan_link_order=0", sanitizer ? sanitizer : "")};
  }

  /// The calls on the cache since the last `with_fault`, a line each.
  std::string trace() const { return scratch.read("trace"); }

  Finished cache_with_fault(std::string_view call, int error, const char* command) const {
    Words words = with_fault(call, error);
    words.insert(words.begin(), "env");
    words.insert(words.end(), {OCTILE_COMMAND, "cache", command});
    return run_process(words);
  }

  Scratch scratch;
};

/// A copy of the library with another build ID, in a folder for LD_LIBRARY_PATH.
void write_another_build(const Scratch& scratch) {
  std::string id;
  for (size_t at = 0; at < compiler_build().size(); at += 2)
    id += static_cast<char>(std::stoi(std::string(compiler_build().substr(at, 2)), nullptr, 16));
  std::string library = contents(OCTILE_LIBRARY);
  library.at(library.find(id)) ^= 1;
  scratch.write(fs::path(OCTILE_LIBRARY).filename().string(), library);
}

} // namespace

TEST_CASE_FIXTURE(CacheRig, "eight commands race on one key while others clear and verify the cache") {
  std::atomic<bool> racing = true;
  const auto repeat = [&](const char* command) {
    std::string complaints;
    do {
      const Finished finished = cache({command});
      if (finished.status != 0) complaints += fmt::format("{}: {}{}", finished.status, finished.out, finished.err);
    } while (racing);
    return complaints;
  };
  std::array loops{std::async(std::launch::async, repeat, "clear"), std::async(std::launch::async, repeat, "verify")};
  std::vector<std::future<std::array<Ran, 4>>> racers(8);
  for (auto& racer : racers)
    racer = std::async(std::launch::async, [] { return std::array{run(), run(), run(), run()}; });
  for (auto& racer : racers) racer.wait();
  racing = false;

  for (auto& racer : racers) {
    for (const Ran& ran : racer.get()) {
      CHECK(ran.cast_rightly());
      CHECK(ran.err == "");
    }
  }
  for (auto& loop : loops) CHECK(loop.get() == "");
  CHECK(files().size() <= 1);
}

TEST_CASE_FIXTURE(FaultRig, "a process never reads back what it wrote, and a hit lists nothing") {
  CHECK(run({.environment = with_fault("none", 0)}).cast_rightly());
  CHECK(trace().ends_with("create\nwrite\nclose\nrename\nopendir\n"));
  CHECK(run({.environment = with_fault("none", 0)}).cast_rightly());
  CHECK(trace() == "open\nread\nfutimens\n");
}

TEST_CASE_FIXTURE(FaultRig, "a failed write costs one warning, and leaves no file") {
  // Two kernels, so two writes.
  Run call{"quantize", {{"x", random_tensor("F32", {2, 8}, 1)}}, {"--set", "granularity=tensor"}};
  const std::string expected = run(call).result;
  REQUIRE(files().size() == 2);
  for (const auto& [name, error] : std::initializer_list<std::pair<std::string, int>>{{"mkdir", EROFS},
                                                                                      {"create", ENOSPC},
                                                                                      {"create", EACCES},
                                                                                      {"write", ENOSPC},
                                                                                      {"write", EDQUOT},
                                                                                      {"close", EDQUOT},
                                                                                      {"rename", ESTALE},
                                                                                      {"rename", ENOENT}}) {
    fs::remove_all(folder);
    call.environment = with_fault(name, error);
    const Ran ran = run(call);
    INFO(call.environment[1], ": ", ran.err);
    CHECK(ran.status == 0);
    CHECK(ran.result == expected);
    CHECK(trace().find(name + '!') < trace().rfind(name + '!'));
    check_has(ran.err, std::generic_category().message(error));
    CHECK(std::ranges::count(ran.err, '\n') == 1);
    CHECK(files().empty());
  }
}

TEST_CASE_FIXTURE(FaultRig, "an entry that cannot be read is compiled, and is not taken for damaged by prune") {
  add();
  for (const std::string name : {"open", "read"}) {
    Words environment = with_fault(name, EIO);
    environment.emplace_back("OCTILE_LOG=compiles");
    const Ran ran = run({.environment = environment});
    CHECK(ran.cast_rightly());
    check_has(ran.err, "cannot be read (Input/output error)");
    CHECK(cache_with_fault(name, EIO, "verify").status == 1);
    CHECK(cache_with_fault(name, EIO, "prune").status == 0);
    CHECK(files().size() == 1);
  }
}

TEST_CASE_FIXTURE(FaultRig, "a cache that is only readable serves silently") {
  add();
  const Setting off("OCTILE_JIT", "off");
  const Ran ran = run({.environment = with_fault("futimens", EROFS)});
  CHECK(ran.cast_rightly());
  CHECK(ran.err == "");
  CHECK(trace() == "open\nread\nfutimens!\n");
}

TEST_CASE_FIXTURE(FaultRig, "a failed eviction is a warning, and a failed clear is a failure") {
  fs::create_directories(folder);
  const fs::path large = folder / "large-sm_80-0123456789abcdef.oct";
  const Setting cap("OCTILE_CACHE_MAX_SIZE", "64K");
  for (const auto& [name, words] : {std::pair("unlink", "cannot remove"), {"opendir", "cannot list"}}) {
    output_of({"clear"});
    overwrite(large, std::string(70000, 'x'));
    const Ran ran = run({.environment = with_fault(name, EPERM)});
    CHECK(ran.cast_rightly());
    check_has(ran.err, std::string("may outgrow OCTILE_CACHE_MAX_SIZE: ") + words);
    check_failed(cache_with_fault(name, EPERM, "clear"), 1, words);
  }
}

TEST_CASE_FIXTURE(FaultRig, "a killed process leaves nothing that the next one waits for or reads") {
  for (const auto& [name, left] : {std::pair("open", 0U), {"create", 0U}, {"write", 1U}, {"rename", 1U}}) {
    fs::remove_all(folder);
    CHECK(run({.environment = with_fault(name, "kill")}).status == 128 + SIGKILL);
    CHECK(files().size() == left);
    CHECK(listed().empty());
    for (const fs::path& temporary : files()) make_older(temporary, 11min);

    const Ran next = run();
    CHECK(next.cast_rightly());
    CHECK(next.err == "");
    CHECK(files().size() == 1);
    check_has(output_of({"verify"}), "1 entry");
  }
}

TEST_CASE_FIXTURE(CacheRig, "another target, option or build of the library is a miss") {
  const fs::path first = add();
  const Scratch other;
  write_another_build(other);
  const Setting log("OCTILE_LOG", "compiles");
  const auto misses = [](const Run& call, const char* why) {
    const Ran ran = run(call);
    CHECK(ran.cast_rightly());
    check_has(ran.err, why);
    CHECK(run(call).err == "");
  };
  misses({.environment = {"LD_LIBRARY_PATH=" + other.folder().string()}}, "entry is from another compiler build");
  make_older(first, 5min);
  const std::string foreign = listed().at(0)["key"];
  check_has(output_of({"show", foreign}), "(not this one)");
  check_has(cache({"show", foreign, "--stage", "ptx"}).err, "the entry is from another compiler build");

  misses({.device = "sim:sm_89"}, "the cache has no entry\n");
  misses({.options = {"--set", "to=e4m3fn", "--set", "overflow=nosat"}}, "overflow is nosat, not saturate");
  CHECK(run().err == "");
  check_has(output_of({"verify"}), "4 entries");
}

TEST_CASE_FIXTURE(CacheRig, "the cap holds over commands that run at once") {
  const Setting cap("OCTILE_CACHE_MAX_SIZE", "64K");
  std::vector<std::future<Ran>> runs;
  for (size_t width = 1; width <= 24; ++width)
    runs.push_back(std::async(std::launch::async, run, norm(1, 100 * width)));
  for (auto& ran : runs) CHECK(ran.get().status == 0);
  CHECK(bytes() <= 65536);
  CHECK(bytes() > 32768);
  CHECK(files().size() < runs.size());
  CHECK(listed().size() == files().size());
}

} // namespace octile::test
