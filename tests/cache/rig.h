#pragma once

// A cache of a test's own, and the `octile` command working on it.

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

#include "tests/runtime/checks.h"
#include "tests/tools/command.h"

namespace octile::test {

namespace fs = std::filesystem;
using testing::Setting;

inline std::string contents(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline void overwrite(const fs::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

inline void make_older(const fs::path& path, std::chrono::minutes age) {
  fs::last_write_time(path, fs::file_time_type::clock::now() - age);
}

/// An `octile run`. By default it casts f32 to e4m3fn.
struct Run {
  std::string op = "cast";
  Tensors inputs{{"x", tensor_of("F32", {4}, {0.5, 1, -2, 448})}};
  Words options{"--set", "to=e4m3fn"};
  std::string device = "sim:sm_90a";
  Words environment;
};

/// An RMS norm.
inline Run norm(size_t rows, size_t width, const std::string& device = "sim:sm_90a") {
  return {"rms_norm", {{"x", random_tensor("BF16", {rows, width}, 1)}}, {}, device};
}

struct Ran : Finished {
  std::string result; ///< The output file.

  /// Whether the default Run succeeded, and gave the right codes.
  bool cast_rightly() const { return status == 0 && result.ends_with("\x30\x38\xC0\x7E"); }
};

struct CacheRig : testing::FreshCache {
  /// Any thread may call it.
  static Ran run(const Run& call = {}) {
    const Scratch scratch;
    Words words{"env"};
    words.insert(words.end(), call.environment.begin(), call.environment.end());
    words.insert(words.end(), {OCTILE_COMMAND, "run", call.op, "--in", scratch.write("in", serialise(call.inputs)),
                               "--out", scratch.write("out", ""), "--device", call.device});
    words.insert(words.end(), call.options.begin(), call.options.end());
    return {run_process(words), scratch.read("out")};
  }

  /// Returns the one entry that the run adds.
  fs::path add(const Run& call = {}) const {
    const std::vector<fs::path> old = files();
    const Ran ran = run(call);
    REQUIRE_MESSAGE(ran.status == 0, ran.err);
    std::vector<fs::path> added = files();
    std::erase_if(added, [&](const fs::path& path) { return std::ranges::count(old, path) > 0; });
    REQUIRE(added.size() == 1);
    return added.front();
  }

  static Finished cache(const Words& words) { return octile({"cache"}, words); }

  /// The output of a command that must succeed.
  static std::string output_of(const Words& words) {
    const Finished finished = cache(words);
    REQUIRE_MESSAGE(finished.status == 0, finished.err);
    return finished.out;
  }

  static nlohmann::json listed() { return nlohmann::json::parse(output_of({"list", "--json"})); }

  static std::string key_of(const fs::path& entry) {
    const std::string stem = entry.stem().string();
    return stem.substr(stem.rfind('-') + 1);
  }

  uintmax_t bytes() const {
    uintmax_t total = 0;
    for (const fs::path& path : files()) total += fs::file_size(path);
    return total;
  }
};

inline void check_has(const std::string& text, const std::string& part) {
  CHECK_MESSAGE(contains(text, part), "'", part, "' is not in: ", text);
}

} // namespace octile::test
