// The entry point of every test program. Each run gets an empty disk cache, so that none depends on an earlier one.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

int main(int argc, char** argv) {
  std::string cache = (std::filesystem::temp_directory_path() / "octile-test-XXXXXX").string();
  if (mkdtemp(cache.data()) == nullptr) {
    std::perror(cache.c_str());
    return 1;
  }
  setenv("OCTILE_CACHE_DIR", cache.c_str(), 1);
  const int status = doctest::Context(argc, argv).run();
  std::error_code ignored;
  std::filesystem::remove_all(cache, ignored);
  return status;
}
