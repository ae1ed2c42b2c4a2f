#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "runtime/hash.h"
#include "runtime/process.h"

namespace octile::runtime {
namespace {

constexpr off_t max_entry_bytes = off_t{256} << 20;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// A kernel's name is the user's own, and may be long or hold slashes.
std::string fit_for_file_name(std::string_view text) {
  std::string result(text.substr(0, 80));
  const auto plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'); };
  std::ranges::replace_if(result, [&](char c) { return !plain(c); }, '_');
  return result;
}

/// Repeats `read` or `write` until all of `size` has moved.
template <class Move, class Char> bool move_all(Move move, int file, Char* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = move(file, data + done, size - done);
    if (count == 0) errno = EIO;
    if (count > 0)
      done += count;
    else if (errno != EINTR)
      return false;
  }
  return true;
}

/// Empty if it cannot be read.
std::string read_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); // Opening a pipe would otherwise wait.
  if (file < 0) return {};
  std::string bytes;
  struct stat status{};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= max_entry_bytes) {
    bytes.resize(status.st_size);
    if (!move_all(::read, file, bytes.data(), bytes.size())) bytes.clear();
  }
  close(file);
  return bytes;
}

std::error_code last_error() { return {errno, std::generic_category()}; }

// There is no fsync: an entry that a power cut tears fails its checksum, and is only a miss.
std::error_code publish(const std::string& directory, const std::string& name, std::string_view bytes) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return error;

  // Process numbers repeat between the containers and hosts that share a folder.
  const std::string temporary = fmt::format("{}/.{}.{}-{:08x}.tmp", directory, name, getpid(), std::random_device()());
  const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return last_error();
  if (!move_all(::write, file, bytes.data(), bytes.size())) error = last_error();
  if (close(file) != 0 && !error) error = last_error();
  if (!error && std::rename(temporary.c_str(), (directory + '/' + name).c_str()) != 0) error = last_error();
  if (error) unlink(temporary.c_str());
  return error;
}

void warn_once(const std::string& directory, std::string_view cause) {
  static constinit GrowingList<std::string> warned;
  const Turn turn(&warned);
  if (warned.find([&](const std::string& known) { return known == directory; })) return;
  warned.append(directory);
  const std::string line = fmt::format("octile: warning: {}, so each process will compile its own kernels; set "
                                       "OCTILE_CACHE_DIR to a folder that can be written\n",
                                       cause);
  std::fputs(line.c_str(), stderr);
}

} // namespace

std::string cache_directory() {
  if (std::string chosen = environment("OCTILE_CACHE_DIR"); !chosen.empty()) return chosen;
  // The XDG specification says to ignore a relative path.
  if (const std::string xdg = environment("XDG_CACHE_HOME"); xdg.starts_with('/')) return xdg + "/octile";
  if (const std::string home = environment("HOME"); !home.empty()) return home + "/.cache/octile";
  return {};
}

CacheEntry::CacheEntry(Key key, std::string target, std::string identity, std::string assembler)
    : label_{std::move(identity), std::move(assembler), {.key = std::move(key), .target = std::move(target)}},
      directory_(cache_directory()),
      name_(fmt::format("{}-{}-{:016x}.oct", fit_for_file_name(label_.artifact.key.kernel),
                        fit_for_file_name(label_.artifact.target), hash_bytes(serialize(label_)))) {}

std::optional<Artifact> CacheEntry::read() const {
  if (directory_.empty()) return std::nullopt;
  const std::string bytes = read_file(directory_ + '/' + name_);
  if (bytes.empty()) return std::nullopt;
  try {
    StoredArtifact stored = deserialize(bytes);
    if (stored.identity != label_.identity || stored.assembler != label_.assembler ||
        stored.artifact.key != label_.artifact.key || stored.artifact.target != label_.artifact.target)
      return std::nullopt;
    return std::move(stored.artifact);
  } catch (const FormatError&) {
    return std::nullopt;
  }
}

void CacheEntry::write(const Artifact& artifact) const {
  if (directory_.empty()) {
    warn_once(directory_, "there is no cache folder, since neither XDG_CACHE_HOME nor HOME is set");
    return;
  }
  const std::string bytes = serialize({label_.identity, label_.assembler, artifact});
  std::error_code error = publish(directory_, name_, bytes);
  // Another process has just cleared the cache.
  if (error == std::errc::no_such_file_or_directory) error = publish(directory_, name_, bytes);
  if (error) warn_once(directory_, fmt::format("cannot write the cache in {} ({})", directory_, error.message()));
}

} // namespace octile::runtime
