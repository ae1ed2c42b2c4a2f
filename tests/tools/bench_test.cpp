// `octile bench`, on the simulator and on a stand-in for the CUDA driver.

#include <doctest/doctest.h>

#include "tests/tools/command.h"

namespace octile::test {
namespace {

/// What follows the label on its line.
std::string field(const Finished& finished, const std::string& label) {
  REQUIRE_MESSAGE(finished.status == 0, finished.err);
  const std::string text = "\n" + finished.out;
  const size_t line = text.find("\n" + label + " ");
  REQUIRE_MESSAGE(line != std::string::npos, label);
  const size_t begin = text.find_first_not_of(' ', line + 1 + label.size());
  return text.substr(begin, text.find('\n', begin) - begin);
}

Finished simulated(const Words& words) { return octile({"bench", "--device", "sim:sm_90a"}, words); }

/// The stand-in's cubins must stay out of the real cache.
Finished on_stand_in(Words words) {
  const Scratch cache;
  words.insert(words.begin(),
               {"env", std::string("LD_LIBRARY_PATH=") + OCTILE_STAND_IN, "OCTILE_CACHE_DIR=" + cache.path("cache"),
                OCTILE_COMMAND, "bench", "--device", "cuda", "--copy-mib", "64"});
  return run_process(words);
}

} // namespace

TEST_CASE("bench: the simulator runs once, and says what its time is worth") {
  const Finished finished =
      simulated({"rms_norm", "--arg", "x=bf16[4,256]", "--arg", "weight=f32[256]", "--set", "format=fp8"});
  CHECK(field(finished, "op") == "rms_norm: x=bf16[4, 256] weight=f32[256] -> q=e4m3fn[4, 256] scale=f32[4, 2]");
  CHECK(contains(field(finished, "method"), "means nothing about a GPU"));
  CHECK(field(finished, "launches") == "1");
  CHECK(field(finished, "bytes") == std::to_string(2048 + 1024 + 1024 + 32));
  CHECK(field(finished, "copy").ends_with("for 64 KiB"));

  const double rate = std::stod(field(finished, "bandwidth"));
  CHECK(rate / (4128e-3 / std::stod(field(finished, "time"))) == doctest::Approx(1).epsilon(0.01));
  const double share = 100 * rate / std::stod(field(finished, "copy"));
  CHECK(std::abs(std::stod(field(finished, "share")) - share) <= 0.05 + (0.011 * share));
}

TEST_CASE("bench: scales follow from the codes, and a workspace is not counted") {
  CHECK(field(simulated({"dequantize", "--arg", "q=fp8[6,160]", "--set", "group_size=32", "--set",
                         "scale_layout=mx_swizzled"}),
              "bytes") == std::to_string(960 + 1024 + 3840));
  CHECK(field(simulated({"quantize", "--arg", "x=f16[4,64]", "--set", "granularity=tensor", "--set", "amax=true"}),
              "bytes") == std::to_string(512 + 256 + 4 + 4));
}

TEST_CASE("bench: CUDA times a graph that passes four times through the cache") {
  const Finished large = on_stand_in({"cast", "--arg", "x=f32[5000000]", "--set", "to=f16"});
  CHECK(contains(field(large, "method"), "CUDA graph"));
  CHECK(field(large, "sets") == "7");
  CHECK(field(large, "launches") == "35");
  CHECK(field(large, "time") == "2.00 us");
  CHECK(field(large, "bandwidth") == "15000 GB/s");
  CHECK(field(large, "copy") == "67109 GB/s, for 64 MiB");
  CHECK(field(large, "share") == "22.4% of the copy");

  const Finished two_stages = on_stand_in({"quantize", "--arg", "x=f16[4,64]", "--set", "granularity=tensor"});
  CHECK(field(two_stages, "sets") == "256");
  CHECK(field(two_stages, "time") == "4.00 us");
}

TEST_CASE("bench: a wrong command exits 2") {
  check_failed(simulated({"norm"}), 2, "no op 'norm'");
  check_failed(simulated({"rms_norm"}), 2, "x is missing; add --arg");
  check_failed(simulated({"cast", "--arg", "x=f32[8]"}), 2, "the option to is not set");
  check_failed(simulated({"rms_norm", "--arg", "x=f32[0,8]"}), 2, "nothing to time");
  check_failed(simulated({"rms_norm", "--arg", "x=f32[2,8]", "--arg", "y=f16[2,8]"}), 2, "pass y as f32");
  check_failed(simulated({"rms_norm", "--arg", "x=f32[2,8]", "--copy-mib", "0"}), 2, "--copy-mib");
}

} // namespace octile::test
