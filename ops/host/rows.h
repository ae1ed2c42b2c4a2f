#pragma once

// Gives the tensors of a row op one set of leading axes, as few as their strides allow.
//
// Number the rows in order. A tensor has a cut at c if its rows are evenly spaced only within runs of c. The axes are
// what lies between the cuts of all the tensors together:
//
//   x      [2, 3, 4, N], a slice of [2, 5, 4, N]     a cut at 12
//   q      [2, 3, 4, N], dense                       none
//   scale  [24, G]                                   none
//
// So all three become [2, 12, ...]. With no cut, as nearly always, they become [M, ...].

#include <cstdint>
#include <span>

#include "ops/host/check.h"

namespace octile::ops {

/// Reshapes the tensors at `positions`, skipping absent ones and any position of -1. Each has `rows` rows. Throws
/// UsageError, naming tensors as `check` does, if no set of axes fits them all.
void share_leading_axes(const Checker& check, std::span<Tensor> tensors, std::span<const int> positions, int64_t rows);

} // namespace octile::ops
