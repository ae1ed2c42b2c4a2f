#include "runtime/disk_cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <ranges>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "runtime/cache_folder.h"
#include "runtime/process.h"

namespace octile::runtime {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// An entry that a power cut tears fails its checksum, and is only a miss.
std::error_code publish(const std::string& directory, const std::string& path, std::string_view bytes) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  return error ? error : replace_file(path, bytes, Durable::no);
}

void warn_once(const std::string& directory, std::string_view cause) {
  static constinit GrowingList<std::string> warned;
  const Turn turn(&warned);
  if (warned.find([&](const std::string& known) { return known == directory; })) return;
  warned.append(directory);
  std::fputs(fmt::format("octile: warning: {}\n", cause).c_str(), stderr);
}

void warn_unwritten(const std::string& directory, std::string_view cause) {
  warn_once(directory, fmt::format("{}, so each process will compile its own kernels; set OCTILE_CACHE_DIR to a folder "
                                   "that can be written",
                                   cause));
}

/// How much this process may add to a folder before it must look again. At first that is nothing.
std::atomic<int64_t>& room_in(const std::string& directory, uint64_t cap) {
  struct Room {
    Room(std::string directory, uint64_t cap) : directory(std::move(directory)), cap(cap) {}
    std::string directory;
    uint64_t cap;
    std::atomic<int64_t> bytes{-1};
  };
  static constinit GrowingList<Room> rooms;
  const Turn turn(&rooms);
  Room* known = rooms.find([&](const Room& room) { return room.directory == directory && room.cap == cap; });
  return (known ? *known : rooms.append(directory, cap)).bytes;
}

} // namespace

std::string cache_directory() {
  if (std::string chosen = environment("OCTILE_CACHE_DIR"); !chosen.empty()) return chosen;
  // The XDG specification says to ignore a relative path.
  if (const std::string xdg = environment("XDG_CACHE_HOME"); xdg.starts_with('/')) return xdg + "/octile";
  if (const std::string home = environment("HOME"); !home.empty()) return home + "/.cache/octile";
  return {};
}

StoredArtifact read_entry(const File& file, std::string_view path, Depth depth) {
  if (file.size() == 0) throw FormatError("it is empty");
  if (file.size() > max_artifact_bytes) throw FormatError("it is longer than any entry");
  StoredArtifact stored = deserialize(file.read(0, file.size()), depth);
  if (const std::string name = entry_name(stored); name != path.substr(path.rfind('/') + 1))
    throw FormatError(fmt::format("its contents belong to the name {}", name));
  return stored;
}

CacheEntry::CacheEntry(Key key, std::string target, std::string identity, std::string assembler)
    : label_{std::move(identity), std::move(assembler), {.key = std::move(key), .target = std::move(target)}},
      directory_(cache_directory()), path_(directory_ + '/' + entry_name(label_)), cap_(cache_max_size()) {}

std::optional<Artifact> CacheEntry::read() {
  if (directory_.empty()) return std::nullopt;
  try {
    const File file(path_);
    StoredArtifact stored = read_entry(file, path_, Depth::code);
    if (stored.identity != label_.identity || stored.assembler != label_.assembler ||
        stored.artifact.key != label_.artifact.key || stored.artifact.target != label_.artifact.target)
      throw FormatError("it has another key with the same hash");
    // It may fail, since a cache that is only readable still serves.
    futimens(file.descriptor(), nullptr);
    return std::move(stored.artifact);
  } catch (const FormatError& error) {
    fault_ = fmt::format("is damaged ({})", error.what());
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory)
      fault_ = fmt::format("cannot be read ({})", explain(error));
  }
  return std::nullopt;
}

std::vector<StoredArtifact> CacheEntry::neighbours() const {
  constexpr size_t most = 512;
  std::vector<StoredArtifact> found;
  const CacheFolder folder(directory_, entry_prefix(label_.artifact));
  for (const CacheFile& entry : folder.entries() | std::views::take(most)) {
    try {
      StoredArtifact stored = read_entry(File(entry.path), entry.path, Depth::plan);
      if (stored.artifact.key.kernel == label_.artifact.key.kernel) found.push_back(std::move(stored));
    } catch (const std::runtime_error&) { // Damaged, unreadable or gone.
      continue;
    }
  }
  return found;
}

void CacheEntry::write(StoredArtifact stored) const {
  if (directory_.empty())
    return warn_unwritten(directory_, "there is no cache folder, since neither XDG_CACHE_HOME nor HOME is set");
  stored.identity = label_.identity;
  stored.assembler = label_.assembler;
  const std::string bytes = serialize(std::move(stored));
  if (bytes.size() > cap_) {
    // A cap of 0 asks for no cache.
    if (cap_ > 0)
      warn_once(directory_, fmt::format("an entry of {} bytes is larger than the whole cache, so each process will "
                                        "compile it again; raise OCTILE_CACHE_MAX_SIZE from {} bytes",
                                        bytes.size(), cap_));
    return keep_cap(0);
  }

  std::error_code error = publish(directory_, path_, bytes);
  // Another process has just removed the folder, or the temporary file.
  if (error == std::errc::no_such_file_or_directory) error = publish(directory_, path_, bytes);
  if (error) warn_unwritten(directory_, fmt::format("cannot write the cache in {} ({})", directory_, error.message()));
  keep_cap(error ? 0 : bytes.size());
}

// Listing a large folder costs more than a compile, so not every write does it. A listing leaves 1/16 of the cap free.
// This process lists again before it has filled that alone. For what the others add, every write lists with a chance of
// its size over 1/256 of the cap: the free part then fills unseen with a probability of e^-16, however many they are.
void CacheEntry::keep_cap(uint64_t added) const {
  std::atomic<int64_t>& room = room_in(directory_, cap_);
  std::random_device random;
  const bool has_room = (room -= static_cast<int64_t>(added)) >= 0;
  if (has_room && std::uniform_int_distribution<uint64_t>(0, cap_ / 256)(random) >= added) return;

  CacheFolder folder(directory_);
  folder.sweep();
  const std::string_view name = std::string_view(path_).substr(directory_.size());
  folder.remove_if(
      [&](const CacheFile& file) { return folder.bytes() > cap_ - (cap_ / 16) && !file.path.ends_with(name); });
  folder.remove_if([&](const CacheFile&) { return folder.bytes() > cap_ || cap_ == 0; });
  room = static_cast<int64_t>(cap_ - folder.bytes());
  if (added > 0 && !folder.failure().empty())
    warn_once(directory_, fmt::format("the cache may outgrow OCTILE_CACHE_MAX_SIZE: {}", folder.failure()));
}

} // namespace octile::runtime
