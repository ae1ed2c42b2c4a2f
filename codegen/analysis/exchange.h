#pragma once

// How reductions and layout conversions move values between threads. `plan-shared` reads the sizes, and the emitter
// follows the steps.
//
// A float sum is a binary tree over positions, so it takes the axis's digits from the least significant up. For
//
//     column = reg8 * 1 + lane32 * 8 + warp4 * 256 + reg7 * 1024
//
// that is 3 rounds in registers, and then 5 over lanes, on each of 7 values that cannot yet be added to one another.
// Plain butterflies would take 35 shuffles. In a trade, two lanes each give away half of their values and finish the
// other half, so the lane bit comes to stand for the lowest bit of reg7, and 4 + 2 + 1 + 1 + 1 shuffles do. What is
// left, 4 warps by 8, goes through shared memory.

#include "dialect/ir/dialect.h"

namespace octile::codegen {

struct ReductionPlan {
  /// A digit of a partial result's position along the axis.
  struct Part {
    layout::Level level;
    int64_t size;
    int64_t weight; ///< Of a lane or warp digit, in the number of the lane or warp.
  };

  /// A thread's partial results for one output are a list, indexed by the register parts.
  struct Step {
    enum class Kind : uint8_t { pair, trade, butterfly };
    Kind kind;
    int64_t lane_mask = 0; ///< Of the partner, in a trade or a butterfly.
    int64_t distance = 1;  ///< In a pair or a trade: the register part that is halved, by its weight in the list,
    int64_t size = 1;      ///< and its size.
  };

  std::vector<Step> steps;

  /// The digits that remain after the steps, least significant first. If there are any, shared memory is needed.
  std::vector<Part> rest;

  /// The lane bits that ran along the axis, and those among them in which lanes end up with equal values.
  int64_t axis_lanes = 0;
  int64_t finished_lanes = 0;

  /// Partial results in shared memory for each output, and the outputs that one register of the result stands for.
  int64_t partials = 1;
  int64_t outputs_per_register = 1;

  /// How many of the result's registers go through shared memory at a time. Summing the columns of a tall tile can
  /// leave nearly every element a partial result, and they need not all fit at once.
  int64_t registers_per_round = 1;

  ReductionPlan(const layout::Layout& layout, int axis, bool any_order);
  explicit ReductionPlan(oct::ReduceOp op);
};

/// The shared memory that an op needs. 0 if it needs none.
int64_t scratch_bytes(mlir::Operation* op);

} // namespace octile::codegen
