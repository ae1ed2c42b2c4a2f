// Keeps the fuzzers' seeds valid, and replays what the fuzzers have found.

#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/fuzz/readers.h"

namespace octile::fuzz {
namespace {

TEST_CASE("a reader accepts each of its seeds, and refuses or accepts each beginning of one") {
  for (const Reader* reader : readers) {
    int refused = 0;
    for (const std::string& seed : reader->seeds()) {
      CAPTURE(seed);
      CHECK(reader->accepts(seed));
      for (size_t size = 0; size < std::min<size_t>(seed.size(), 1024); ++size)
        refused += reader->accepts(seed.substr(0, size)) ? 0 : 1;
    }
    CHECK_MESSAGE(refused > 0, std::string(reader->name));
  }
}

// A finding's name is that of its reader, a dash, and what it showed.
TEST_CASE("what a fuzzer found is no fault any more") {
  int replayed = 0;
  for (const auto& file : std::filesystem::directory_iterator(OCTILE_FINDINGS)) {
    const std::string name = file.path().filename();
    CAPTURE(name);
    const auto* reader = std::ranges::find(readers, name.substr(0, name.find('-')), &Reader::name);
    REQUIRE(reader != readers.end());
    std::ostringstream bytes;
    bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
    CHECK_NOTHROW((*reader)->accepts(bytes.str()));
    ++replayed;
  }
  CHECK(replayed > 0);
}

} // namespace
} // namespace octile::fuzz
