#pragma once

// Whether strided tensors share memory, decided exactly and with no allocation.
//
// Take the even and the odd columns of an f32 matrix of 4 x 6. Count bytes up from the first byte of one, and down from
// the last byte of the other, which lies 95 bytes on. They meet if
//
//     24 i + 8 j + b  +  24 i' + 8 j' + b'  =  95        i, i' <= 3;  j, j' <= 2;  b, b' <= 3
//
// The strides merge into one term, 8 x with x <= 22, and 95 - 8 x is never in 0..6. So they do not meet. In general
// this is a bounded knapsack, so the search has a limit; views made by slicing and transposing need only a few steps.

#include <cstdint>

#include "octile/tensor.h"

namespace octile::runtime {

enum class Overlap : uint8_t { no, yes, undecided };

// The tensors have elements, and span less than max_tensor_bytes.

/// Whether two different indices of `tensor` name one element.
Overlap overlaps_itself(const Tensor& tensor);

/// Whether some byte belongs to an element of each.
Overlap overlaps(const Tensor& a, const Tensor& b);

} // namespace octile::runtime
