#pragma once

// One call of fused_rms_fp8_group_quant, with its memory. It starts with dense tensors and random inputs; a test
// changes what it is about, and calls `run`.

#include <memory>
#include <string>

#include "octile/ops.h"
#include "tests/ops/buffer.h"

namespace octile::test {

struct Problem {
  Shape shape;  ///< Of x.
  Shape shape2; ///< Of x2; empty for none.
  DType type = bf16;
  DType weight_type = f32;
  bool residual = false;
  bool keep_unquantized = false;
  DType format = fp8;
  int64_t group_size = 128;
  float eps = 1e-6F;
  float eps2 = 1e-6F;
  uint64_t seed = 1;
};

/// A problem that has all ten tensors.
Problem with_everything(const Shape& shape, int64_t width2);

/// An absent output has no elements.
struct Outputs {
  Elements q, scale, residual_out, y, y2;

  bool operator==(const Outputs&) const = default;
};

struct FusedRun {
  FusedRun(Device device, const Problem& problem);

  /// The tensors that are present.
  std::vector<Buffer*> buffers() const;

  ops::FusedRmsFp8GroupQuant arguments() const;

  /// Writes the inputs, and poisons the outputs.
  void upload() const;

  /// Checks every output against the reference, and that nothing else changed. An input that is `produced` came from
  /// an earlier launch, and is taken as it now is.
  Outputs verify(const std::vector<const Buffer*>& produced = {}) const;

  /// Uploads, launches and verifies.
  Outputs run() const;

  Device device;
  Problem problem;

  // Null if absent. Two that are the same Buffer are in place.
  std::shared_ptr<Buffer> x, weight, residual, x2, weight2, q, scale, residual_out, y, y2;
};

} // namespace octile::test
