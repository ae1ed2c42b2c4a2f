#include "runtime/bundle_format.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <tuple>

#include <fmt/format.h>

#include "runtime/bytes.h"
#include "runtime/hash.h"

namespace octile::runtime {
namespace {

using Header = BundleReader::Header;
using Entry = BundleReader::Entry;

constexpr std::array<char, 8> magic{'O', 'C', 'T', 'B', 'N', 'D', 'L', '\n'};
constexpr uint32_t version = 1;
constexpr size_t tensors_in_index = 8;
static_assert(sizeof(Header) == 40 && sizeof(Entry) == 56 && max_rank == 8);

/// Of all that comes before the last field.
template <class Part> uint64_t checksum_of(const Part& part, uint64_t salt) {
  return hash_bytes(bytes_of(part).substr(0, offsetof(Part, checksum))) ^ salt;
}

uint64_t salt_of(const Header& header, size_t position) { return header.contents + position; }

template <class ExtentAt> uint64_t hash_extents(uint64_t axes, const ExtentAt& extent_at) {
  std::array<int64_t, 64> extents{};
  size_t count = 0;
  for (; axes != 0; axes &= axes - 1) extents[count++] = extent_at(std::countr_zero(axes));
  return hash_bytes(bytes_of(extents).substr(0, count * sizeof(int64_t)));
}

Entry entry_of(const Artifact& artifact) {
  Entry entry{.slot = slot_of(isa_of(Target::named(artifact.target)), artifact.key)};
  std::array<int64_t, 64> extents{};
  for (const Guard& guard : artifact.guards) {
    const auto& [value, minus, min, max] = guard;
    if (!bounds_an_extent(guard) || min != max || value.index >= tensors_in_index) continue;
    const int bit = (value.index * max_rank) + value.axis;
    entry.fixed_axes |= uint64_t{1} << bit;
    extents.at(bit) = min;
  }
  entry.fixed_extents = hash_extents(entry.fixed_axes, [&](int bit) { return extents[bit]; });
  return entry;
}

} // namespace

uint64_t slot_of(std::string_view isa, const Key& key) {
  std::string text = fmt::format("{} {} {}", isa, key.kernel.size(), key.kernel);
  for (size_t position = 0; position < key.tensors.size(); ++position)
    if (const TensorClass& tensor = key.tensors[position]; tensor.rank >= 0)
      text += fmt::format(" {}:{}:{}", position, static_cast<int>(tensor.dtype), static_cast<int>(tensor.rank));
  for (const int64_t constant : key.constants) text += fmt::format(" {}", constant);
  return hash_bytes(text);
}

std::string isa_of(const Target& target) { return target.simulated ? "sim:" + target.isa : target.isa; }

std::string write_bundle(std::vector<StoredArtifact> artifacts) {
  struct Packed {
    Entry entry;
    std::string bytes;
  };
  std::vector<Packed> all;
  for (StoredArtifact& stored : artifacts) {
    stored.identity.clear();
    stored.artifact.source.clear();
    stored.compile_microseconds = 0;
    const Entry entry = entry_of(stored.artifact);
    all.push_back({entry, serialize(std::move(stored))});
  }
  std::ranges::sort(all, {}, [](const Packed& packed) { return std::tie(packed.entry.slot, packed.bytes); });
  const auto repeats = std::ranges::unique(all, {}, &Packed::bytes);
  all.erase(repeats.begin(), repeats.end());

  Header header{.magic = magic, .version = version, .count = static_cast<uint32_t>(all.size())};
  header.bytes = sizeof(Header) + (all.size() * sizeof(Entry));
  std::string hashes;
  for (auto& [entry, bytes] : all) {
    entry.offset = header.bytes;
    entry.bytes = bytes.size();
    entry.contents = hash_bytes(bytes);
    header.bytes += bytes.size();
    hashes += bytes_of(entry.contents);
  }
  header.contents = hash_bytes(hashes);
  header.checksum = checksum_of(header, 0);

  std::string out(bytes_of(header));
  out.reserve(header.bytes);
  for (size_t position = 0; auto& [entry, bytes] : all) {
    entry.checksum = checksum_of(entry, salt_of(header, position++));
    out += bytes_of(entry);
  }
  for (const Packed& packed : all) out += packed.bytes;
  return out;
}

BundleReader::BundleReader(const std::string& path) : name_(path) {
  try {
    read_header(file_.emplace(path).size());
  } catch (const std::system_error& error) {
    throw UsageError(
        fmt::format("cannot open the bundle '{}': {}; name a file that `octile compile` wrote", path, explain(error)));
  }
}

BundleReader::BundleReader(std::string_view bytes, std::string name) : name_(std::move(name)), memory_(bytes) {
  read_header(bytes.size());
}

void BundleReader::refuse(std::string_view fault) const {
  throw UsageError(
      fmt::format("the bundle '{}' is {}; copy it again, or make it again with `octile compile`", name_, fault));
}

void BundleReader::read_header(uint64_t size) {
  const std::string start = read_bytes(0, std::min<uint64_t>(size, sizeof(Header)));
  if (start.starts_with("version https://git-lfs"))
    throw UsageError(fmt::format("'{}' is a Git LFS pointer, and not the bundle itself; run `git lfs pull`", name_));
  if (!std::ranges::equal(start | std::views::take(magic.size()), magic | std::views::take(start.size())))
    throw UsageError(fmt::format("'{}' is not an Octile bundle; name a file that `octile compile` wrote", name_));
  if (size < sizeof(Header)) refuse(fmt::format("cut short, at {} bytes", size));

  header_ = read_fixed<Header>(start);
  if (header_.version > version)
    throw UsageError(fmt::format("the bundle '{}' has format version {}, but this Octile reads up to version {}; use a "
                                 "later Octile, or make the bundle again with this one",
                                 name_, header_.version, version));
  if (header_.checksum != checksum_of(header_, 0)) refuse("damaged in its header");
  if (size < header_.bytes) refuse(fmt::format("cut short, at {} of its {} bytes", size, header_.bytes));
  if (size > header_.bytes) refuse(fmt::format("damaged: it has {} bytes, and should have {}", size, header_.bytes));
  if (header_.count > (size - sizeof(Header)) / sizeof(Entry)) refuse("damaged: its index does not fit it");
}

std::string BundleReader::read_bytes(uint64_t offset, size_t bytes) const {
  if (!file_) return std::string(memory_.substr(offset, bytes));
  try {
    std::string result = file_->read(offset, bytes);
    if (result.size() != bytes) refuse("shorter than when it was opened");
    return result;
  } catch (const std::system_error& error) {
    refuse(fmt::format("unreadable ({})", explain(error)));
  }
}

std::vector<Entry> BundleReader::entries(size_t first, size_t count) const {
  const std::string bytes = read_bytes(sizeof(Header) + (first * sizeof(Entry)), count * sizeof(Entry));
  std::vector<Entry> result(count);
  for (size_t i = 0; i < count; ++i) {
    const Entry& entry = result[i] = read_fixed<Entry>(bytes, i * sizeof(Entry));
    if (entry.checksum != checksum_of(entry, salt_of(header_, first + i)) || entry.bytes > max_artifact_bytes ||
        entry.offset > header_.bytes || entry.bytes > header_.bytes - entry.offset)
      refuse("damaged in its index");
  }
  return result;
}

std::vector<size_t> BundleReader::candidates(std::string_view isa, const Key& key, const Call& call) const {
  constexpr size_t at_a_time = 64;
  const uint64_t slot = slot_of(isa, key);
  size_t first = 0;
  for (size_t end = size(); end - first > at_a_time / 2;) {
    const size_t middle = first + ((end - first) / 2);
    (entries(middle, 1)[0].slot < slot ? first : end) = middle;
  }

  const auto extent_at = [&](size_t bit) {
    return bit / max_rank < call.tensors.size() ? call.tensors[bit / max_rank].shape[bit % max_rank] : 0;
  };
  std::vector<size_t> found;
  for (size_t position = first; position < size();) {
    for (const Entry& entry : entries(position, std::min(at_a_time, size() - position))) {
      if (entry.slot > slot) return found;
      if (entry.slot == slot && entry.fixed_extents == hash_extents(entry.fixed_axes, extent_at))
        found.push_back(position);
      ++position;
    }
  }
  return found;
}

size_t BundleReader::bytes_of_variant(size_t variant) const { return entries(variant, 1)[0].bytes; }

StoredArtifact BundleReader::read(size_t variant, Depth depth) const {
  const Entry entry = entries(variant, 1)[0];
  const std::string bytes = read_bytes(entry.offset, entry.bytes);
  try {
    if (hash_bytes(bytes) != entry.contents) throw FormatError("its checksum is wrong");
    return deserialize(bytes, depth);
  } catch (const FormatError& error) {
    refuse(fmt::format("damaged in variant {} of {} ({})", variant + 1, size(), error.what()));
  }
}

void BundleReader::verify() const {
  uint64_t end = sizeof(Header) + (size() * sizeof(Entry));
  uint64_t slot = 0;
  for (size_t variant = 0; variant < size(); ++variant) {
    const Entry entry = entries(variant, 1)[0];
    if (entry.offset != end || entry.slot < slot) refuse("damaged: its index is out of order");
    read(variant, Depth::all);
    end += entry.bytes;
    slot = entry.slot;
  }
  if (end != header_.bytes) refuse("damaged: it has bytes that belong to no variant");
}

} // namespace octile::runtime
