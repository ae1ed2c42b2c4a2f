#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "tests/runtime/fake_backend.h"

/// The expression throws `Type`, with `text` in its message.
#define CHECK_REFUSED(Type, text, ...) CHECK_THROWS_WITH_AS((void)(__VA_ARGS__), doctest::Contains(text), Type)

namespace octile::testing {

/// Sets an environment variable, or unsets it, until the end of the scope.
class Setting {
public:
  Setting(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    set(value);
  }
  ~Setting() { set(old_ ? old_->c_str() : nullptr); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

private:
  void set(const char* value) const { value ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> old_;
};

/// A fixture: a disk cache that no other test case has used, inside the program's own.
struct FreshCache {
  static std::filesystem::path next_folder() {
    static int count = 0;
    return std::filesystem::path(std::getenv("OCTILE_CACHE_DIR")) / std::to_string(count++);
  }

  std::vector<std::filesystem::path> files() const {
    std::error_code missing;
    return {std::filesystem::directory_iterator(folder, missing), {}};
  }
  uint64_t compiles() const { return cache_counters().compiles - before.compiles; }
  uint64_t disk_hits() const { return cache_counters().disk_hits - before.disk_hits; }

  std::filesystem::path folder = next_folder();
  Setting setting{"OCTILE_CACHE_DIR", folder.c_str()};
  CacheCounters before = cache_counters();
};

/// Runs `body` in a forked child, which succeeds if that returns true. A child that hangs is ended by its alarm.
template <class Body> pid_t spawn(Body body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(120);
  try {
    _exit(body() ? 0 : 1);
  } catch (const std::exception& error) {
    std::puts(error.what());
    std::fflush(stdout);
    _exit(2);
  }
}

inline bool succeeds(pid_t child) {
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

/// What `body` prints on standard error.
template <class Body> std::string standard_error_of(Body body) {
  struct Redirect {
    Redirect() { dup2(fileno(file), STDERR_FILENO); }
    ~Redirect() {
      dup2(saved, STDERR_FILENO);
      close(saved);
      std::fclose(file);
    }
    std::FILE* file = std::tmpfile();
    int saved = dup(STDERR_FILENO);
  } redirect;
  body();
  std::string text(4096, '\0');
  text.resize(pread(fileno(redirect.file), text.data(), text.size(), 0));
  return text;
}

} // namespace octile::testing
