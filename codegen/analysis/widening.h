#pragma once

// Which 16-bit values of a kernel `widen-reductions` computes in f32. In a layer norm:
//
//     m = mean(x)                          statistic
//     c = x - m                            term
//     r = rsqrt(mean(c * c) + eps)         c * c is a term, and the rest are statistics
//     n = c * r                            normalised: computed in f32, and then rounded
//     y = n * weight                       as written

#include <llvm/ADT/MapVector.h>

#include "dialect/ir/dialect.h"

namespace octile::codegen {

/// A value that fits several takes the last.
enum class Role : uint8_t {
  as_written,
  term,       ///< It feeds a sum, or is arithmetic on a statistic that was stretched.
  normalised, ///< The product or quotient of a tile and a stretched statistic.
  statistic,  ///< A sum, or arithmetic on one.
};

struct Widening {
  /// Results of ops. A loop's result also stands for its argument.
  llvm::MapVector<mlir::Value, Role> roles;

  /// The sums, means and accumulations that made them wide, each with the 16-bit type in question.
  llvm::SmallVector<std::pair<mlir::Operation*, DType>> causes;

  Role role_of(mlir::Value value) const;
};

Widening find_widening(oct::KernelOp kernel);

bool is_16_bit_float(mlir::Value value);

/// What `value` is the square of, or null.
mlir::Value root_of_square(mlir::Value value);

/// The result whose type must change with that of `use`, or null if the user cannot work in another type.
mlir::Value result_fed_by(mlir::OpOperand& use);

} // namespace octile::codegen
