#pragma once

// One pass over a call's arguments, which learns all that a warm launch needs of them.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "octile/artifact.h"

namespace octile::runtime {

/// No tensor spans more, so sums of a few byte offsets cannot overflow.
inline constexpr int64_t max_tensor_bytes = int64_t{1} << 59;

/// The addresses from a tensor's first byte up to its end. Both are 0 if it is absent, empty or null.
struct ByteRange {
  uint64_t begin;
  uint64_t end;

  bool meets(const ByteRange& other) const { return begin < other.end && other.begin < end; }
};

/// Lives on the stack, and is left uninitialised past the call's own arguments.
class Survey {
public:
  /// Throws UsageError if the call has too many arguments, or a tensor that no kernel could take.
  Survey(std::string_view kernel, const Call& call);

  /// The call's Key without the kernel's name, as words.
  std::span<const uint64_t> words() const { return {words_.data(), word_count_}; }
  uint64_t hash() const { return hash_; }

  const ByteRange& range(size_t position) const { return ranges_[position]; }

  /// Bit i is set if tensor i has elements, and an address that is null or no multiple of the element's size.
  uint32_t bad_addresses() const { return bad_addresses_; }

  /// Bit i is clear if each axis of tensor i steps over all the later ones, so that it cannot overlap itself.
  uint32_t tangled() const { return tangled_; }

private:
  /// Records a tensor of any layout, and returns its word of the key.
  uint64_t add_any_tensor(std::string_view kernel, const Call& call, size_t position);

  std::array<uint64_t, 1 + max_tensors + max_constants> words_;
  std::array<ByteRange, max_tensors> ranges_;
  size_t word_count_;
  uint64_t hash_;
  uint32_t bad_addresses_;
  uint32_t tangled_;
};

Key key_of(std::string_view kernel, const Call& call);

} // namespace octile::runtime
