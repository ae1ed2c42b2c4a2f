// OCTILE_CACHE_MAX_SIZE.

#include <algorithm>
#include <fstream>
#include <random>

#include "tests/runtime/checks.h"

using namespace octile;
using namespace octile::testing;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

namespace {

constexpr uintmax_t mebibyte = 1 << 20;

struct Rig : FreshCache {
  /// Kernel `number` has `size` bytes of code, which do not compress.
  void launch(int number, size_t size = 20000) {
    Artifact artifact = copy_rows();
    artifact.format = CodeFormat::amd_code_object;
    artifact.code.resize(size);
    std::ranges::generate(artifact.code, std::mt19937(number));
    Dispatcher("k" + std::to_string(number), always(artifact)).prepare(backend.device(), CopyCall());
  }

  /// Empty if there is none.
  fs::path entry(int number) const {
    for (const fs::path& path : files())
      if (path.filename().string().starts_with("k" + std::to_string(number) + "-")) return path;
    return {};
  }

  uintmax_t bytes() const {
    uintmax_t total = 0;
    for (const fs::path& path : files()) total += fs::file_size(path);
    return total;
  }

  static void date(const fs::path& path, std::chrono::minutes from_now) {
    fs::last_write_time(path, fs::file_time_type::clock::now() + from_now);
  }

  FakeBackend backend;
};

} // namespace

TEST_CASE("sizes are read as people write them") {
  for (const auto& [text, bytes] : std::initializer_list<std::pair<const char*, uint64_t>>{{"0", 0},
                                                                                           {"65536", 65536},
                                                                                           {"100B", 100},
                                                                                           {"64K", 65536},
                                                                                           {"64k", 65536},
                                                                                           {"64KB", 65536},
                                                                                           {"64KiB", 65536},
                                                                                           {"1Mi", 1 << 20},
                                                                                           {" 2 g\r\n", 2ULL << 30},
                                                                                           {"1.5G", 3ULL << 29},
                                                                                           {".5k", 512},
                                                                                           {"3T", 3ULL << 40}})
    CHECK(parse_cache_size(text, "it") == bytes);
  for (const char* text : {"", "K", "-1", "+1", "1.5", "1..5G", "1,5G", "1e9", "0x10", "inf", "nan", "2GG", "2 G B",
                           "1X", "9223372036854775808", "99999999T"})
    CHECK_REFUSED(UsageError, "give a number of bytes", parse_cache_size(text, "it"));
  const Setting unset("OCTILE_CACHE_MAX_SIZE", "");
  CHECK(cache_max_size() == 1 << 30);
}

TEST_CASE_FIXTURE(Rig, "a cap that is no size is refused before anything is compiled") {
  const Setting cap("OCTILE_CACHE_MAX_SIZE", "big");
  CHECK_REFUSED(UsageError, "OCTILE_CACHE_MAX_SIZE is 'big'", launch(0));
  CHECK(compiles() == 0);
}

TEST_CASE_FIXTURE(Rig, "the cap holds after each of 500 variants, which are a file each") {
  const Setting cap("OCTILE_CACHE_MAX_SIZE", "1M");
  std::mt19937 random(1);
  for (int number = 0; number < 500; ++number) {
    // Some are small enough to be written without a listing.
    launch(number, number % 2 == 0 ? 100 : random() % 30000);
    REQUIRE(bytes() <= mebibyte);
    REQUIRE_FALSE(entry(number).empty());
  }
  CHECK(bytes() > mebibyte * 7 / 8);
  CHECK(DiskCache().files().size() == files().size());
}

TEST_CASE_FIXTURE(Rig, "the cap holds over processes that each write too little to fill it") {
  const Setting cap("OCTILE_CACHE_MAX_SIZE", "1M");
  launch(0, 1000);
  std::vector<pid_t> children;
  for (int child = 1; child <= 8; ++child) {
    children.push_back(spawn([&] {
      return standard_error_of([&] {
               for (int number = 0; number < 100; ++number) launch((100 * child) + number, 3000);
             })
          .empty();
    }));
  }
  for (const pid_t child : children) CHECK(succeeds(child));
  // By design this fails once in e^16 runs.
  CHECK(bytes() <= mebibyte);
  CHECK(bytes() > mebibyte * 3 / 4);
}

TEST_CASE_FIXTURE(Rig, "the least recently used goes first, and a hit is a use") {
  const Setting cap("OCTILE_CACHE_MAX_SIZE", "70K");
  for (int number = 0; number < 3; ++number) {
    launch(number);
    date(entry(number), (number - 10) * 1min);
  }
  int evicted = 1;
  SUBCASE("the oldest is hit") { launch(0); }
  SUBCASE("a wrong clock has put one in the future") { date(entry(evicted = 2), 24h * 365); }
  launch(3);
  CHECK(files().size() == 3);
  CHECK(entry(evicted).empty());
}

TEST_CASE_FIXTURE(Rig, "an entry is kept only if it fits the cap") {
  launch(0);
  const uintmax_t size = bytes();
  const Setting cap("OCTILE_CACHE_MAX_SIZE", std::to_string(size + 100).c_str());
  launch(1);
  CHECK(files() == std::vector{entry(1)});

  const Setting roomy("OCTILE_CACHE_MAX_SIZE", "30K");
  const std::string warning = standard_error_of([&] {
    launch(2, 40000);
    launch(3, 40000);
  });
  CHECK(warning.find("is larger than the whole cache") != std::string::npos);
  CHECK(std::ranges::count(warning, '\n') == 1);
  CHECK(files() == std::vector{entry(1)});
}

TEST_CASE_FIXTURE(Rig, "a temporary file counts until it is old, and is then swept") {
  const Setting cap("OCTILE_CACHE_MAX_SIZE", "70K");
  launch(0);
  const fs::path temporary = folder / ("." + entry(0).filename().string() + ".77-0123abcd.tmp");
  std::ofstream(temporary) << std::string(40000, 'x');
  launch(1);
  CHECK(fs::exists(temporary));
  CHECK(entry(0).empty());
  date(temporary, -11min);
  launch(2);
  CHECK_FALSE(fs::exists(temporary));
  CHECK(files().size() == 2);
}
