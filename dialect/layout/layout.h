#pragma once

// A layout says which thread holds which element of a tile, and in which register.
//
// It is a list of mixed-radix digits. A register's number, a lane's and a warp's are each written in the digits of
// their own level, least significant first. A digit adds (its value * its stride) to one coordinate, or to none, in
// which case the threads that differ in it hold copies. 7168 columns on 4 warps:
//
//     column = reg8 * 1 + lane32 * 8 + warp4 * 256 + reg7 * 1024
//
// So a coordinate is a base that depends on the thread plus a constant that depends on the register. Lane digits are
// powers of two; the others have any size. The digits of an axis, taken by stride, count each coordinate below the
// axis's cover once. The cover may pass the tile's extent; what registers hold there is padding and means nothing.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace octile::layout {

using Extents = std::span<const int64_t>;
using Coordinates = std::vector<int64_t>;

enum class Level : uint8_t { reg, lane, warp };

inline constexpr int replicated = -1;

struct Digit {
  Level level = Level::reg;
  int64_t size = 1;
  int axis = replicated;
  int64_t stride = 0;

  bool operator==(const Digit&) const = default;
};

class Layout {
public:
  Layout() = default;

  /// Keeps the order within each level. Drops and merges digits so that equal layouts compare equal.
  explicit Layout(std::span<const Digit> digits);

  std::span<const Digit> digits() const { return digits_; }
  bool operator==(const Layout&) const = default;

  /// The number of registers, of lanes, or of warps.
  int64_t count(Level level) const;
  int64_t cover(int axis) const;
  bool covers(Extents shape) const;

  /// Whether the digits count the coordinates of a tile of this shape as described above.
  bool is_valid_for(Extents shape) const;

  /// What the number `index` at one level adds to each coordinate.
  Coordinates offset(Level level, int64_t index, int rank) const;

  /// The largest base that any thread has on an axis.
  int64_t max_base(int axis) const;

  /// The product of the sizes of the digits before digits()[position] on its level.
  int64_t weight(size_t position) const;

  /// How many consecutive positions on `axis` a thread holds, as the largest power of two that divides the run.
  int64_t run_length(int axis) const;

  /// The registers, in groups of `width` that are consecutive on `axis`. `width` divides run_length(axis).
  std::vector<std::vector<int64_t>> vectors(int axis, int64_t width, int rank) const;

  bool has_digit(Level level, int axis) const;

  /// What is left when `axis` shrinks to extent 1: the result of a reduction, or the source of a broadcast.
  Layout collapsed(int axis) const;

  /// Collapses each axis on which `narrow` has extent 1.
  Layout collapsed_to(Extents narrow) const;

  /// Axis i of the result is axis order[i]. Registers keep their numbers.
  Layout transposed(Extents order) const;

  /// The layout of the reshaped tile in which no element changes its thread or its register, if there is one.
  ///
  ///     [7168] to [56, 128]:  lane32 * 8 splits into lane16 * 8 on the last axis and lane2 * 1 on the first
  std::optional<Layout> reshaped(Extents from, Extents to) const;

private:
  std::vector<Digit> digits_;
};

/// For each register of `to`, the register of `from` at the same coordinates, with the axes that `from` has no digit
/// on counted as 0. The two layouts place threads alike.
std::vector<int64_t> register_sources(const Layout& from, const Layout& to, int rank);

/// Whether the two differ only in the numbering of registers.
bool same_threads(const Layout& a, const Layout& b);

struct Block {
  int64_t lanes = 32;
  int64_t warps = 1;
};

/// A layout for memory that is contiguous along `axis`: each lane holds `vector` neighbours, and the lanes of a warp
/// lie side by side. Warps go to the outer axes first, so that a row stays within a warp where it can. A warp's part of
/// the row is a whole number of stretches of `run` vectors a lane. `vector` and `run` are powers of two.
Layout coalesced(Extents shape, int axis, int64_t vector, Block block, int64_t run = 1);

} // namespace octile::layout
