#pragma once

// Numbers of a fixed size, as they lie in files.

#include <bit>
#include <cstring>
#include <string>
#include <string_view>

namespace octile::runtime {

static_assert(std::endian::native == std::endian::little);

template <class T> std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// `bytes` is long enough.
template <class T> T read_fixed(std::string_view bytes, size_t offset = 0) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

} // namespace octile::runtime
