#pragma once

// A vendor's back end: the few instructions that LLVM has no portable name for, and the way from IR to loadable code.
// Everything else is lowered once, in emit/.

#include <memory>
#include <string>

#include "dialect/upstream.h"
#include "octile/target.h"

namespace llvm {
class TargetMachine;
}

namespace octile::codegen {

using IRBuilder = llvm::IRBuilder<>;

/// Both vendors number their address spaces alike.
inline constexpr unsigned global_space = 1;
inline constexpr unsigned shared_space = 3;

/// Good to about a unit in the last place. Subnormal arguments and results are flushed to zero.
enum class Approximation : uint8_t { exp2, log2, reciprocal, rsqrt };

/// How the blocks of a cluster reach each other. A mailbox is 8 bytes of shared memory that count arriving bytes.
class ClusterMachine {
public:
  virtual ~ClusterMachine() = default;

  virtual void mark_kernel(llvm::Function& function, int blocks) const = 0;

  /// One thread opens each mailbox. Then all announce that the block has started, and later wait for the others.
  virtual void open_mailbox(IRBuilder& b, llvm::Value* mailbox, int64_t bytes) const = 0;
  virtual void announce(IRBuilder& b) const = 0;
  virtual void await_announcements(IRBuilder& b) const = 0;

  /// Also orders the cluster's accesses to shared and global memory.
  virtual void barrier(IRBuilder& b) const = 0;

  /// The same place in the shared memory of the block with this i32 number.
  virtual llvm::Value* in_block(IRBuilder& b, llvm::Value* address, llvm::Value* block) const = 0;

  /// Writes an i32, and counts it. Both addresses are from `in_block`.
  virtual void post(IRBuilder& b, llvm::Value* address, llvm::Value* word, llvm::Value* mailbox) const = 0;

  /// Whether all its bytes have arrived, and may be read.
  virtual llvm::Value* is_full(IRBuilder& b, llvm::Value* mailbox) const = 0;
};

/// Whether what does not change in a loop is moved out of it. Only the assembler knows what registers there are to
/// spare.
enum class Hoisting : uint8_t { all, by_assembler };

class Machine {
public:
  /// LLVM ends the process on an intrinsic that the chip lacks, so callers check the target's features first.
  static std::unique_ptr<Machine> create(const Target& target, bool multiplies_fp8);
  virtual ~Machine();

  std::unique_ptr<llvm::Module> make_module(llvm::LLVMContext& context, llvm::StringRef name) const;
  void optimise(llvm::Module& module, Hoisting hoisting) const;

  /// PTX or AMDGCN text. Like `code`, it uses the module up.
  virtual std::string assembly(llvm::Module& module) const { return generate(module, false); }

  /// What the runtime loads.
  virtual std::string code(llvm::Module& module) const = 0;

  virtual void mark_kernel(llvm::Function& function, int threads) const = 0;

  /// The function may use the registers that leave room for this many blocks on a processor.
  virtual void set_occupancy(llvm::Function& function, int threads, int blocks) const = 0;

  /// These give i32.
  virtual llvm::Value* thread_id(IRBuilder& b) const = 0;
  virtual llvm::Value* block_id(IRBuilder& b, int axis) const = 0;

  /// Also orders the block's accesses to shared and global memory.
  virtual void barrier(IRBuilder& b) const = 0;

  /// Says that an atomic is on the device's own memory, and need not be seen beyond the device.
  virtual void scope_to_device(llvm::AtomicRMWInst& atomic) const = 0;

  /// Whether the i1 is true in any lane. All of them take part.
  virtual llvm::Value* any_lane(IRBuilder& b, llvm::Value* condition) const = 0;

  /// The i32 `word` of the lane whose number differs in the one bit of `mask`.
  virtual llvm::Value* shuffle_xor(IRBuilder& b, llvm::Value* word, int mask) const = 0;

  virtual llvm::Value* approximate(IRBuilder& b, Approximation function, llvm::Value* x) const = 0;

  /// Four codes as an i32, from four f32 or from two pairs of f16.
  virtual llvm::Value* to_fp8(IRBuilder& b, llvm::ArrayRef<llvm::Value*> values, DType format) const = 0;

  /// The lower or upper two codes of an i32, as a pair of the type that the instruction gives.
  virtual llvm::Value* from_fp8(IRBuilder& b, llvm::Value* word, bool upper, DType format) const = 0;

  /// Four i8 as an i32, from four f32, as llvm.fptosi.sat has them. Null if the chip has no quicker way than that.
  virtual llvm::Value* to_i8(IRBuilder& /*b*/, llvm::ArrayRef<llvm::Value*> /*values*/) const { return nullptr; }

  /// A copy of the thread's number that no optimiser moves out of its loop, and that so keeps there all that follows
  /// from it. `index` is an i32 that changes with each trip.
  virtual llvm::Value* hide(IRBuilder& b, llvm::Value* thread, llvm::Value* index) const = 0;

  /// Called only with Feature::dependent_launch.
  virtual void await_grid(IRBuilder& /*b*/) const {}
  virtual void release_grid(IRBuilder& /*b*/) const {}
  virtual void prefetch_line(IRBuilder& /*b*/, llvm::Value* /*address*/) const {}

  /// Called only where Target::max_cluster is above 1.
  virtual const ClusterMachine* clusters() const { return nullptr; }

protected:
  Machine(llvm::StringRef triple, llvm::StringRef chip, llvm::StringRef features);
  std::string generate(llvm::Module& module, bool object) const;

private:
  /// Guards against what the code generator would do to IR that is right as it stands.
  virtual void before_selection(llvm::Module& /*module*/) const {}

  std::unique_ptr<llvm::TargetMachine> machine_;
};

std::unique_ptr<Machine> make_nvidia_machine(const Target& target, bool multiplies_fp8);
std::unique_ptr<Machine> make_amd_machine(const Target& target);

} // namespace octile::codegen
