#pragma once

// Which variants a bundle needs, for one target.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "octile/kernel.h"
#include "octile/op_signature.h"

namespace octile::aot {

struct Variant {
  std::string kernel;
  Target target;
  std::vector<int64_t> constants;
  std::string body;  ///< Recipe::body.
  Artifact plan;     ///< Of a user's kernel.
  std::string label; ///< Equal for two variants that serve the same calls.
  std::function<std::shared_ptr<const Program>()> program;
};

/// A Call that owns its arguments. Slots are static.
struct OwnCall {
  explicit OwnCall(const Call& call)
      : tensors(call.tensors.begin(), call.tensors.end()), scalars(call.scalars.begin(), call.scalars.end()),
        constants(call.constants.begin(), call.constants.end()), slots(call.slots) {}

  Call call() const { return {.tensors = tensors, .scalars = scalars, .constants = constants, .slots = slots}; }

  std::vector<Tensor> tensors;
  std::vector<Scalar> scalars;
  std::vector<int64_t> constants;
  std::span<const TensorSlot> slots;
};

std::vector<Variant> variants_of(const ops::Signature& signature, const Target& target);

/// The body is traced before this returns.
std::vector<Variant> variants_of(const Kernel& kernel, const Call& call, const Target& target);

std::vector<Variant> variants_of(const Program& program, const Target& target);

} // namespace octile::aot
