#pragma once

// Two orderings that ptxas would undo to save registers. It schedules one basic block at a time, so each is sealed by
// a branch that is never taken. The gains are on an H100.
//
// A kernel that releases its successor before its own wait is short, and spends most of its life in that wait. So all
// that follows from its parameters and its thread's place is computed first, which leaves only the loads to issue
// afterwards. That saves 0.1 to 0.2 us.
//
// Any other kernel issues all the loads that it opens with before it uses one, if some are not needed until after a
// barrier. ptxas would hold those back, and the block would wait for memory twice. That saves up to 5%.

#include "dialect/upstream.h"

namespace octile::codegen {

void shorten_latency(llvm::Function& function);

} // namespace octile::codegen
