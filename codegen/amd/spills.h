#pragma once

// Ways to need fewer registers, each at some cost in instructions, for a kernel that has spilled.

#include <compare>

#include "dialect/upstream.h"

namespace octile::codegen {

/// Counts of registers. A vector one goes to memory, and so matters more.
struct Spills {
  uint64_t vectors = 0;
  uint64_t scalars = 0;

  auto operator<=>(const Spills&) const = default;
};

/// From a kernel's object file, or its assembly.
Spills spills_of(llvm::StringRef code, bool is_object);

/// A wave has about a hundred scalar registers, and one tensor of four axes takes eight of them. LLVM loads every
/// argument at the kernel's start, and keeps it and whatever follows from it for as long as any later loop may need it.
///
/// This cuts each kernel into stretches, at its loops and barriers. Each then loads the arguments that it needs, and
/// repeats the cheap arithmetic on them.
void recompute_scalars(llvm::Module& module);

/// The same, and each stretch also works out its thread's addresses anew. Nothing is scheduled across a matrix
/// instruction, so that a factor is loaded no sooner than the emitter put it.
void spare_vectors(llvm::Module& module);

} // namespace octile::codegen
