#pragma once

#include "codegen/machine.h"
#include "dialect/ir/dialect.h"

namespace octile::codegen {

/// For each tensor's position, the most bytes that one instruction moves. No other alignment is relied on.
using AccessBytes = llvm::SmallDenseMap<uint32_t, int64_t, 16>;

struct EmittedKernel {
  std::unique_ptr<llvm::Module> module;
  Launch launch; ///< All but the grid.
  AccessBytes access_bytes;
};

/// Turns a lowered kernel into optimised LLVM IR. Nothing, after a diagnostic, if it has an op that cannot be emitted.
std::optional<EmittedKernel> emit_kernel(oct::KernelOp kernel, const Target& target, const Machine& machine,
                                         llvm::LLVMContext& context);

} // namespace octile::codegen
