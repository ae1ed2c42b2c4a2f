#pragma once

// The norms, their gradients and silu_mul, in f64.

#include "tests/ops/quantiser_reference.h"

namespace octile::test {

/// A norm's parameters. It has no types: everything is f64.
struct Norm {
  size_t rows = 0;
  size_t width = 0;
  bool centred = false;
  std::string gate = "none";
  double eps = 0;
  Reals weight; ///< With the offset added.
  Reals bias;

  /// The norm that a forward or backward case describes.
  static Norm of(const OpCase& call);

  struct Statistics {
    Reals mean; ///< Zero if the norm is not centred.
    Reals rstd;
  };
  Statistics statistics(const Reals& h) const;

  /// y for one element, whose normalised value is n.
  double finish(double h, double n, size_t column) const;
  Reals forward(const Reals& h) const;

  struct Gradients {
    Reals dx, dweight, dbias;
  };
  Gradients backward(const Reals& h, const Statistics& given, const Reals& dy) const;
};

/// x + residual, rounded if the case asks for that.
Reals norm_input(const OpCase& call);

/// The y of a norm or of silu_mul, before any last rounding.
Bounds row_op_result(const OpCase& call);

/// What rounding to `type` makes of values that are known to f32's accuracy.
Bounds rounded_bounds(Bounds bounds, DType type, size_t width);

} // namespace octile::test
