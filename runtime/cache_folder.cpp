#include "runtime/cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <tuple>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/hash.h"

namespace octile::runtime {
namespace {

using Clock = std::chrono::system_clock;

constexpr size_t longest_word = 80;
constexpr size_t hash_digits = 16;
constexpr std::string_view extension = ".oct";

/// A write takes milliseconds. A writer that was only suspended for longer writes its entry again.
constexpr std::chrono::minutes abandoned_after{10};

/// Hosts that share a folder disagree about the time, but by less than this.
constexpr std::chrono::hours clock_tolerance{24};

bool is_decimal(char c) { return c >= '0' && c <= '9'; }
bool is_hexadecimal(char c) { return is_decimal(c) || (c >= 'a' && c <= 'f'); }
bool is_plain(char c) { return is_decimal(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

/// A kernel's name is the user's own, and may be long or hold slashes.
std::string fit_for_file_name(std::string_view text) {
  std::string result(text.substr(0, longest_word));
  std::ranges::replace_if(result, [](char c) { return !is_plain(c); }, '_');
  return result;
}

/// Drops from the front of `text` a run of `least` to `most` characters of one kind, and then `end`.
bool take(std::string_view& text, bool (*kind)(char), size_t least, size_t most, std::string_view end) {
  const size_t length = std::ranges::find_if_not(text, kind) - text.begin();
  if (length < least || length > most || !text.substr(length).starts_with(end)) return false;
  text.remove_prefix(length + end.size());
  return true;
}

bool take_entry_name(std::string_view& text) {
  return take(text, is_plain, 0, longest_word, "-") && take(text, is_plain, 1, longest_word, "-") &&
         take(text, is_hexadecimal, hash_digits, hash_digits, extension);
}

bool names_an_entry(std::string_view name) { return take_entry_name(name) && name.empty(); }

/// As replace_file names them.
bool names_a_temporary(std::string_view name) {
  if (!name.starts_with('.')) return false;
  name.remove_prefix(1);
  if (!take_entry_name(name) || !name.starts_with('.')) return false;
  name.remove_prefix(1);
  return take(name, is_decimal, 1, 10, "-") && take(name, is_hexadecimal, 8, 8, ".tmp") && name.empty();
}

/// The clock counts nanoseconds in 64 bits, and a file may bear any date.
Clock::time_point time_of(const timespec& time) {
  constexpr int64_t latest = 9'000'000'000;
  return Clock::time_point(std::chrono::seconds(std::clamp<int64_t>(time.tv_sec, 0, latest)) +
                           std::chrono::duration_cast<Clock::duration>(std::chrono::nanoseconds(time.tv_nsec)));
}

bool has_gone(int error) { return error == ENOENT || error == ESTALE; }

} // namespace

std::string entry_prefix(const Artifact& artifact) {
  return fmt::format("{}-{}-", fit_for_file_name(artifact.key.kernel), fit_for_file_name(artifact.target));
}

// The stored bytes are not what is hashed, since a release that adds a field must still know another's names.
std::string entry_name(const StoredArtifact& stored) {
  const Key& key = stored.artifact.key;
  std::string label;
  for (const std::string* part : {&stored.identity, &stored.assembler, &stored.artifact.target, &key.kernel})
    label += fmt::format("{}:{}", part->size(), *part);
  for (const auto& [dtype, rank, unit_axis, alignment, same_as] : key.tensors)
    label += fmt::format("({} {} {} {} {})", static_cast<int>(dtype), +rank, +unit_axis, +alignment, +same_as);
  for (const bool is_integer : key.scalar_is_integer) label += is_integer ? 'i' : 'f';
  label += fmt::format("[{}]", fmt::join(key.constants, " "));
  return fmt::format("{}{:016x}{}", entry_prefix(stored.artifact), hash_bytes(label), extension);
}

CacheFolder::CacheFolder(const std::string& path, std::string_view prefix) {
  const auto note = [&](int error) {
    if (!has_gone(error) && failure_.empty())
      failure_ = fmt::format("cannot list the cache in {}: {}; set OCTILE_CACHE_DIR to a folder that can be read", path,
                             std::generic_category().message(error));
  };
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) {
    note(errno);
    return;
  }
  const std::string before_name = path.ends_with('/') ? path : path + '/';
  while (true) {
    errno = 0;
    const dirent* item = readdir(folder.get());
    if (item == nullptr) break;
    const std::string_view name = item->d_name;
    const bool is_entry = names_an_entry(name);
    if (!name.starts_with(prefix) || (!is_entry && !names_a_temporary(name))) continue;
    struct stat status{};
    if (fstatat(dirfd(folder.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) note(errno);
    if (!S_ISREG(status.st_mode)) continue;
    CacheFile file{.path = before_name + item->d_name,
                   .bytes = static_cast<uint64_t>(status.st_size),
                   .last_use = time_of(status.st_mtim)};
    if (is_entry) file.key = name.substr(name.size() - extension.size() - hash_digits, hash_digits);
    bytes_ += file.bytes;
    (is_entry ? entries_ : temporaries_).push_back(std::move(file));
  }
  if (errno != 0) note(errno);

  // An entry that a wrong clock put in the future would otherwise outlive all those in use.
  const Clock::time_point horizon = Clock::now() + clock_tolerance;
  std::ranges::sort(entries_, std::greater(), [&](const CacheFile& file) {
    return std::tuple(file.last_use < horizon, file.last_use, std::string_view(file.key));
  });
}

void CacheFolder::sweep() {
  const Clock::time_point now = Clock::now();
  std::erase_if(temporaries_, [&](const CacheFile& file) {
    return (file.last_use < now - abandoned_after || file.last_use > now + clock_tolerance) && remove(file);
  });
}

bool CacheFolder::remove(const CacheFile& file) {
  if (unlink(file.path.c_str()) == 0) {
    ++removed_.removed_files;
    removed_.removed_bytes += file.bytes;
  } else if (const int error = errno; !has_gone(error)) {
    if (failure_.empty())
      failure_ = fmt::format("cannot remove {}: {}; check that you may write to its folder", file.path,
                             std::generic_category().message(error));
    return false;
  }
  bytes_ -= file.bytes;
  return true;
}

CacheRemoval CacheFolder::removal() const {
  CacheRemoval result = removed_;
  result.kept_entries = entries_.size();
  result.kept_bytes = bytes_;
  return result;
}

} // namespace octile::runtime
