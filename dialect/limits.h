#pragma once

// How large a kernel may be. docs/limits.md gives the time that a compile takes at each limit.

#include <cstdint>

namespace octile::oct {

/// As the kernel is written, and again as its named ops and casts are expanded.
inline constexpr int64_t max_ops = 32768;

/// Of ops that each use the last. LLVM's time grows with the square of a chain's length.
inline constexpr int max_chain = 4096;

/// Of loops and branches in a traced kernel, whose text must stay within the brackets that a file may open.
inline constexpr int max_region_depth = 64;

/// Beyond this a tile would live in local memory, and LLVM's compile time grows steeply.
inline constexpr int64_t max_elements_per_thread = 512;

/// Of ops, with each counted once for every element that a thread holds.
inline constexpr int64_t max_unrolled_ops = 131072;

inline constexpr int max_name_length = 1000;

} // namespace octile::oct
