#pragma once

namespace octile::runtime {

/// While any thread has one of these, `fork` waits. LLVM, MLIR and lld take locks and fill globals on first use, and a
/// child that inherited either half done would hang. Guards may nest, and do not wait for each other.
///
/// Never call the user's code under one: it may be waiting for the thread that forks.
class ForkGuard {
public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

} // namespace octile::runtime
