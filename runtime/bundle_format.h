#pragma once

// Bundles as bytes: a header, a sorted index, and the artifacts. docs/formats.md describes them.
//
// Each part has a checksum of its own, so finding a kernel reads and checks only what a binary search touches.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "octile/target.h"
#include "runtime/artifact_format.h"
#include "runtime/file.h"

namespace octile::runtime {

/// The artifacts may be in any order, and may repeat. What only the cache needs of them is left out.
std::string write_bundle(std::vector<StoredArtifact> artifacts);

/// Any thread may use it. Every function throws UsageError, naming the bundle, if what it reads is not whole.
class BundleReader {
public:
  explicit BundleReader(const std::string& path);
  BundleReader(std::string_view bytes, std::string name);

  const std::string& name() const { return name_; }
  uint64_t contents() const { return header_.contents; }
  size_t size() const { return header_.count; }

  /// The variants for this instruction set (Target::isa, after "sim:" if simulated) that may have the kernel, types,
  /// ranks, constants and fixed extents of a call. `key` is that call's.
  std::vector<size_t> candidates(std::string_view isa, const Key& key, const Call& call) const;

  StoredArtifact read(size_t variant, Depth depth) const;
  size_t bytes_of_variant(size_t variant) const;

  void verify() const;

  struct Header {
    std::array<char, 8> magic;
    uint32_t version;
    uint32_t count;
    uint64_t bytes;    ///< Of the whole bundle.
    uint64_t contents; ///< A hash of the artifacts. It enters each entry's checksum, which ties that to this bundle.
    uint64_t checksum;
  };

  struct Entry {
    uint64_t slot;          ///< A hash of all that a call must match exactly, but for its extents.
    uint64_t fixed_axes;    ///< Bit 8 t + a is set if axis a of tensor t has an extent that is compiled in.
    uint64_t fixed_extents; ///< A hash of those.
    uint64_t offset;
    uint64_t bytes;
    uint64_t contents; ///< A hash of the artifact.
    uint64_t checksum;
  };

private:
  void read_header(uint64_t size);
  std::string read_bytes(uint64_t offset, size_t bytes) const;
  std::vector<Entry> entries(size_t first, size_t count) const;
  [[noreturn]] void refuse(std::string_view fault) const;

  std::string name_;
  std::optional<File> file_;
  std::string_view memory_;
  Header header_{};
};

/// What `candidates` takes for a target.
std::string isa_of(const Target& target);

/// Entry::slot. Absent tensors have no part in it, so an op may gain more.
uint64_t slot_of(std::string_view isa, const Key& key);

/// Whether it gives the range of one extent, rather than tying that to another, or fixing a stride.
inline bool bounds_an_extent(const Guard& guard) {
  return guard.value.kind == Quantity::Kind::extent && guard.minus == Quantity();
}

} // namespace octile::runtime
