#pragma once

// The models of LLVM's instructions and intrinsics, found by name. A new one is a row or a case in one of eight files,
// none of which sees LLVM.

#include <optional>
#include <string_view>

#include "simulator/builder.h"

namespace octile::simulator {

struct Instruction {
  std::string_view name; ///< "add", "icmp.slt", or an intrinsic without its types: "llvm.smax".
  Element type;          ///< Of the result, or of its first member.
  std::vector<Value> arguments;

  /// The register of a scalar argument.
  Reg operator[](size_t position) const { return arguments[position].regs.front(); }
};

// Each appends the ops of an instruction and gives its result, or gives nothing if the name is not one of its own.
std::optional<Regs> model_integer(Builder& builder, const Instruction& instruction);
std::optional<Regs> model_floating(Builder& builder, const Instruction& instruction);
std::optional<Regs> model_nvidia(Builder& builder, const Instruction& instruction);
std::optional<Regs> model_nvidia_cluster(Builder& builder, const Instruction& instruction);
std::optional<Regs> model_nvidia_hopper(Builder& builder, const Instruction& instruction);
std::optional<Regs> model_nvidia_matrix(Builder& builder, const Instruction& instruction);
std::optional<Regs> model_amd(Builder& builder, const Instruction& instruction);
std::optional<Regs> model_amd_matrix(Builder& builder, const Instruction& instruction);

/// The same for inline assembly, whose name is its text.
std::optional<Regs> model_assembly(Builder& builder, const Instruction& instruction, std::string_view constraints);
std::optional<Regs> model_async_store(Builder& builder, const Instruction& instruction, std::string_view constraints);
std::optional<Regs> model_wgmma(Builder& builder, const Instruction& instruction, std::string_view constraints);

inline bool is_sm_90_or_later(const Target& target) {
  return target.vendor == Vendor::nvidia && target.has(Feature::dependent_launch);
}

/// Applies a function of f32 to each element. Narrower arguments are widened, and a narrower result is rounded.
Regs map_in_f32(Builder& builder, LaneFunction function, const Instruction& instruction);

/// The same bits, cut into elements of `bits` bits.
Regs repack(Builder& builder, const Value& value, int bits);

// What `atomicrmw operation` makes of the old value and its operand, or null.
LaneFunction integer_atomic(std::string_view operation);
LaneFunction floating_atomic(std::string_view operation, Element type, bool flushes);

/// The lesser and the greater of two numbers, with -0 below +0. A NaN loses to a number.
float min_number(float a, float b);
float max_number(float a, float b);

} // namespace octile::simulator
