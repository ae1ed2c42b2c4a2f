// Preloaded into a process, this makes its calls on the files under OCTILE_CACHE_DIR fail.
//
//   IO_FAULT=write:28      every write fails with errno 28, after the first has written half
//   IO_FAULT=rename:kill   the process is killed at its first rename
//   IO_TRACE=FILE          the name of each call is appended as a line, with "!" after it if it was made to fail
//
// An open for reading is "open", and one that makes a file is "create". Only a file that was created has a "close".

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#define NEXT(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

enum class Use : char { other, read, created, written };

Use& use_of(int file) {
  static constinit std::array<Use, 1024> uses{};
  static constinit Use ignored;
  return file >= 0 && static_cast<size_t>(file) < uses.size() ? uses[file] : (ignored = Use::other);
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool in_cache(std::string_view path) {
  const std::string_view folder = variable("OCTILE_CACHE_DIR");
  return !folder.empty() && path.starts_with(folder);
}

bool is_faulty(std::string_view call) {
  const std::string_view fault = variable("IO_FAULT");
  return fault.substr(0, fault.find(':')) == call;
}

/// Records the call, and sets errno if it is to fail.
bool fails(const char* call) {
  const bool faulty = is_faulty(call);
  if (const char* trace = std::getenv("IO_TRACE")) {
    const int file = NEXT(open)(trace, O_WRONLY | O_CREAT | O_APPEND, 0600);
    dprintf(file, "%s%s\n", call, faulty ? "!" : "");
    NEXT(close)(file);
  }
  if (!faulty) return false;
  const char* effect = std::getenv("IO_FAULT") + std::string_view(call).size() + 1;
  if (std::string_view(effect) == "kill") std::raise(SIGKILL);
  errno = static_cast<int>(std::strtol(effect, nullptr, 10));
  return true;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  const bool creates = (flags & O_CREAT) != 0;
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = creates || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (!in_cache(path)) return NEXT(open)(path, flags, mode);
  if (fails(creates ? "create" : "open")) return -1;
  const int file = NEXT(open)(path, flags, mode);
  use_of(file) = creates ? Use::created : Use::read;
  return file;
}

ssize_t write(int file, const void* data, size_t bytes) {
  if (use_of(file) == Use::created && is_faulty("write")) {
    use_of(file) = Use::written;
    return NEXT(write)(file, data, bytes / 2);
  }
  return use_of(file) >= Use::created && fails("write") ? -1 : NEXT(write)(file, data, bytes);
}

ssize_t pread(int file, void* data, size_t bytes, off_t offset) {
  return use_of(file) == Use::read && fails("read") ? -1 : NEXT(pread)(file, data, bytes, offset);
}

int close(int file) {
  const bool created = use_of(file) >= Use::created;
  use_of(file) = Use::other;
  const int result = NEXT(close)(file);
  return created && fails("close") ? -1 : result;
}

int futimens(int file, const timespec times[2]) noexcept {
  return use_of(file) == Use::read && fails("futimens") ? -1 : NEXT(futimens)(file, times);
}

int rename(const char* from, const char* to) noexcept {
  return in_cache(to) && fails("rename") ? -1 : NEXT(rename)(from, to);
}

int unlink(const char* path) noexcept { return in_cache(path) && fails("unlink") ? -1 : NEXT(unlink)(path); }

int mkdir(const char* path, mode_t mode) noexcept {
  return in_cache(path) && fails("mkdir") ? -1 : NEXT(mkdir)(path, mode);
}

DIR* opendir(const char* path) { return in_cache(path) && fails("opendir") ? nullptr : NEXT(opendir)(path); }
}
#pragma GCC visibility pop
