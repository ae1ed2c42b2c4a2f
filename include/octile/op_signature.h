#pragma once

// A kind of call of a library op, in the words of the command line.

#include <string>
#include <vector>

#include "octile/op_table.h"

namespace octile::ops {

struct Signature {
  std::string op;

  /// Each input, like "x=bf16[?,7168]", where `?` is any extent that is a launch argument. The outputs follow from
  /// them; one may be given too, for another type, or left out as "scale=none".
  std::vector<std::string> tensors;

  /// Like "format=fp8".
  std::vector<std::string> options;
};

/// One call of a signature, with dense tensors whose data is null.
struct Example {
  Request request; ///< It has the options and all of `tensors`.
  std::vector<NamedTensor> tensors;
};

/// `?` is taken to be a large batch. Throws UsageError for a signature that is malformed, or that the op would refuse.
OCTILE_API Example example_of(const Signature& signature, const Target& target);

/// The op with options like "eps=1e-5", and no tensors yet.
OCTILE_API Request request_with(std::string_view op, const std::vector<std::string>& options);

} // namespace octile::ops
