#pragma once

// The instructions of a chip with Feature::warpgroups. All integers are i32.

#include "codegen/machine.h"
#include "dialect/layout/product.h"

namespace octile::codegen {

struct Factors;

class WarpgroupUnit {
public:
  using Value = llvm::Value;
  using Values = llvm::SmallVector<Value*, 8>;
  virtual ~WarpgroupUnit() = default;

  // Warps.

  /// `value` is the same in every lane, and the assembler sees that the result is.
  virtual Value* uniform(IRBuilder& b, Value* value) const = 0;

  /// The thread's number, as a value that stays in a register. Short of those, the assembler would read it again and
  /// again, at some 100 cycles each time.
  virtual Value* keep(IRBuilder& b, Value* thread) const = 0;

  /// True in one lane, always the same.
  virtual Value* elect(IRBuilder& b) const = 0;
  virtual void join_lanes(IRBuilder& b) const = 0;

  /// Barrier 0 is the block's, and there are 15 more. One opens when `threads` have arrived, waiting or not.
  virtual void wait_at(IRBuilder& b, Value* barrier, int threads) const = 0;
  virtual void arrive_at(IRBuilder& b, Value* barrier, int threads) const = 0;

  virtual void start_with_registers(llvm::Function& function, int count) const = 0;
  virtual void trade_registers(IRBuilder& b, int from, int to) const = 0;

  // A signal is 8 bytes of shared memory. Its phase ends once it has had all its arrivals, and the bytes they announce.

  virtual void open_signal(IRBuilder& b, Value* signal, int arrivals) const = 0;
  virtual void publish_signals(IRBuilder& b) const = 0;
  virtual void arrive(IRBuilder& b, Value* signal, int64_t bytes = 0) const = 0;
  virtual void arrive_after_copies(IRBuilder& b, Value* signal) const = 0;

  /// Whether the latest phase of this parity has ended. A new signal is in phase 0, and says so of parity 1.
  enum class Look : uint8_t { at_once, lingers };
  virtual Value* has_ended(IRBuilder& b, Value* signal, Value* parity, Look look) const = 0;

  // The copy engine. `place` is a position on the four axes of a TileMap.

  virtual void mark_map(llvm::Argument& map) const = 0;
  virtual void prefetch_map(IRBuilder& b, Value* map) const = 0;
  virtual void load_box(IRBuilder& b, Value* to, Value* map, llvm::ArrayRef<Value*> place, Value* signal) const = 0;
  virtual void prefetch_box(IRBuilder& b, Value* map, llvm::ArrayRef<Value*> place) const = 0;
  virtual void store_box(IRBuilder& b, Value* from, Value* map, llvm::ArrayRef<Value*> place, bool adds) const = 0;
  virtual void commit_boxes(IRBuilder& b) const = 0;

  /// Waits until this thread's boxes have left shared memory.
  virtual void await_boxes(IRBuilder& b) const = 0;

  /// Shows ordinary writes of shared memory to the copy engine and to products.
  virtual void fence(IRBuilder& b) const = 0;

  // Products.

  /// Of four warps. An instruction takes up to `most_atoms` of them side by side.
  virtual layout::Atom atom(const layout::Atom& of_a_warp) const = 0;
  static constexpr int64_t most_atoms = 32;

  /// What an instruction needs beside the registers of its operands, and enough for the narrowest.
  static constexpr int spare_registers = 26;
  static constexpr int least_registers = 40;

  /// A factor in shared memory, from the address of its first element.
  struct Panels {
    Value* address;
    int64_t further; ///< Added to the address.
    int64_t pitch;
    int64_t panel_bytes;
    bool rows_along_k;
  };

  struct Step {
    std::optional<Panels> a;
    Values a_words; ///< If `a` is not shared.
    Panels b;
    int64_t columns;
    Values addend;               ///< Empty for zero.
    llvm::Value* adds = nullptr; ///< If there is such an i1, the addend counts only where it is true.
  };

  virtual void begin_product(IRBuilder& b) const = 0;
  virtual Values multiply(IRBuilder& b, const Factors& factors, const Step& step) const = 0;
  virtual void end_product(IRBuilder& b) const = 0;
  virtual void await_products(IRBuilder& b, int leaving) const = 0;

  /// The same values, as if they had been computed here.
  virtual Values pin(IRBuilder& b, llvm::ArrayRef<Value*> values) const = 0;
};

std::unique_ptr<WarpgroupUnit> make_nvidia_warpgroup_unit();

} // namespace octile::codegen
