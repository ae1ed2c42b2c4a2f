#pragma once

// A signature once it is read. It gives a call for any choice of the extents that are launch arguments.

#include <optional>

#include "octile/op_signature.h"

namespace octile::ops {

/// What `?` stands for in an example: enough rows to choose the variant for large batches.
inline constexpr int64_t many_rows = 16384;

class Pattern {
public:
  /// Throws UsageError for a signature that is malformed.
  Pattern(const Signature& signature, const Target& target);

  /// With the extents that were given. A `?` takes what another input has there, or else makes `many_rows`.
  Example as_given() const;

  /// The number of the first input's axes that are launch arguments.
  size_t free_axes() const;

  /// With other extents on those axes. The other tensors follow.
  Example with_extents(std::span<const int64_t> extents) const;

private:
  static constexpr int64_t unknown = -1;

  struct Argument {
    const TensorSpec* spec;
    std::optional<DType> dtype; ///< Nothing for an output that is left out.
    std::vector<int64_t> shape;

    size_t free_axes() const;
  };

  Argument parse(const TensorSpec& spec, const std::string& text) const;
  Example complete(const std::vector<Argument>& arguments) const;

  Target target_;
  Request request_;
  std::vector<Argument> arguments_; ///< In the op's order.
};

/// Gives the tensors addresses that are aligned and far apart, and are never to be followed.
void place_apart(Example& example);

} // namespace octile::ops
