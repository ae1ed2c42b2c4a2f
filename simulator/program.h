#pragma once

// A kernel as the interpreter runs it. Vectors are split into elements, phis are copies, and every operation acts on a
// whole warp, so that the cost of dispatching it is shared by 32 or 64 lanes.
//
//     %v = load <2 x half>, ptr addrspace(1) %p      load     r1, r2 <- r0
//     %e = extractelement <2 x half> %v, i32 1       (nothing: %e is r2)
//     %f = fpext half %e to float                    compute  r3 <- r2

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace octile::simulator {

/// One lane's value: the bits of a scalar, extended with zeros.
using Word = uint64_t;

/// Bit i is lane i.
using LaneMask = uint64_t;

/// A row of one Word for each lane.
using Reg = uint32_t;

inline constexpr int max_lanes = 64;

/// What undefined values hold: a NaN in every floating-point type.
inline constexpr Word garbage = ~Word{0};

constexpr Word low_bits(int count) { return count >= 64 ? ~Word{0} : (Word{1} << count) - 1; }
constexpr int64_t sign_extend(Word value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}
constexpr bool has_lane(LaneMask mask, int lane) { return ((mask >> lane) & 1) != 0; }

template <class F> void for_each_lane(LaneMask mask, F&& visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

/// A global pointer carries, above its address, one more than the position of the tensor that it came from. One that
/// was made from an integer carries 0.
inline constexpr int address_bits = 56;
inline constexpr Word address_mask = low_bits(address_bits);

/// A pointer into the cluster's shared memory is an offset from the start of a window: window 0 is the thread's own
/// block, and window r + 1 is the block of rank r. It fits in 32 bits, and an offset may stray to either side.
inline constexpr int window_bits = 24;
inline constexpr int64_t window_reach = int64_t{1} << (window_bits - 1);
inline constexpr Word last_window_rank = 253; ///< Stands for any higher rank too.

inline constexpr Word mbarrier_bytes = 8;
inline constexpr Word matrix_row_bytes = 16; ///< Of ldmatrix and stmatrix.

/// Computes `lanes` results, each from its own lane's operands. It must be harmless on any bits, since it also runs on
/// lanes that are switched off. `bits` is the width of `a`.
using LaneFunction = void (*)(Word* out, const Word* a, const Word* b, const Word* c, int bits, int result_bits,
                              int lanes);

/// The operands of an instruction whose lanes see each other's values: a shuffle, or a matrix product.
struct WarpOperands {
  std::span<Word* const> out; ///< Only the active lanes may be written.
  std::span<const Word* const> in;
  LaneMask active;
  int lanes;
};
using WarpFunction = void (*)(const WarpOperands&);

/// What a WarpFunction throws at operands that the hardware does not allow.
struct LaneFault {
  int lane;
  std::string message;
};

enum class OpKind : uint8_t {
  compute,       ///< result <- lane_function(up to three inputs)
  load,          ///< elements <- address
  store,         ///< address, elements
  atomic,        ///< old value <- address, operand; combined by lane_function
  prefetch,      ///< address, bytes
  exchange,      ///< results <- warp_function(inputs), once its members are there
  warp_barrier,  ///< Orders the memory accesses of its members.
  block_barrier, ///< Orders those of the block.
  wait_for_grid,
  jump,   ///< To `target`.
  branch, ///< Lanes whose input is true go to `target`, and the others to the next op.
  exit,
  trap,

  // These need every lane of a full warp.
  multiply,     ///< results <- warp_function(inputs)
  load_matrix,  ///< a register for each matrix <- the address of a row. See matrix_transfer.h.
  store_matrix, ///< the address of a row, a register for each matrix

  // See copies.h.
  async_copy, ///< shared address, global address, bytes to read. It writes `alignment` bytes.
  commit_copies,
  wait_for_copies, ///< groups that may stay in flight

  // These order some threads and not others, or reach beyond the block. See cluster.h.
  cluster_arrive,
  cluster_arrive_relaxed,
  cluster_wait,
  mbarrier_init,   ///< mbarrier, arrivals
  mbarrier_inval,  ///< mbarrier
  mbarrier_fence,  ///< Lets a relaxed arrive publish the thread's mbarriers.
  mbarrier_arrive, ///< phase <- mbarrier, arrivals, bytes to expect
  mbarrier_expect, ///< mbarrier, bytes
  mbarrier_wait,   ///< has completed <- mbarrier, parity
  async_store,     ///< address, value, mbarrier
  mbarrier_copies, ///< mbarrier, at which the thread's cp.async copies arrive

  // See named_barriers.h.
  named_sync, ///< barrier, threads
  named_arrive,

  // See tensor_copies.h.
  tensor_load,  ///< shared address, map, four coordinates, mbarrier
  tensor_store, ///< shared address, map, four coordinates
  tensor_add,
  prefetch_map, ///< map
  commit_stores,
  wait_for_stores, ///< groups that may stay in flight
  wait_for_store_reads,
  proxy_fence,

  // See warpgroups.h.
  wgmma, ///< sums <- any accumulators, A's descriptor or four registers, B's descriptor. Its form is wgmmas[target].
  wgmma_fence,
  wgmma_commit,
  wgmma_wait,     ///< groups that may stay in flight
  stamp,          ///< marked value <- value
  settle,         ///< value <- marked value
  take_registers, ///< registers for each thread
  give_registers,
};

constexpr bool is_matrix_op(OpKind kind) { return kind >= OpKind::multiply && kind <= OpKind::store_matrix; }
constexpr bool is_copy_op(OpKind kind) { return kind >= OpKind::async_copy && kind <= OpKind::wait_for_copies; }
constexpr bool is_cluster_op(OpKind kind) { return kind >= OpKind::cluster_arrive && kind <= OpKind::mbarrier_copies; }
constexpr bool is_tensor_copy(OpKind kind) { return kind >= OpKind::tensor_load && kind <= OpKind::tensor_add; }
constexpr bool needs_vector_clocks(OpKind kind) { return kind >= OpKind::cluster_arrive; }
constexpr bool is_cluster_barrier(OpKind kind) { return is_cluster_op(kind) && kind <= OpKind::cluster_wait; }

/// The lanes that must reach a warp's collective before it runs.
enum class Members : uint8_t {
  whole_warp,
  first_input, ///< Those in the mask that is its first input.
  present,     ///< Any that get there.
};

enum class Space : uint8_t {
  global,
  shared,
  cluster, ///< The shared memory of any block of the cluster.
};

struct Op {
  OpKind kind = OpKind::compute;
  Members members = Members::whole_warp;
  Space space = Space::global;
  uint8_t bits = 0; ///< Of the first input, or of an element in memory.
  uint8_t result_bits = 0;
  bool transposed = false;
  uint16_t results = 0;
  uint16_t inputs = 0;
  uint16_t alignment = 1;
  uint32_t operands = 0; ///< Where its results, then its inputs, start in Program::operands.
  uint32_t target = 0;
  uint32_t site = 0; ///< Into Program::sites.
  LaneFunction lane_function = nullptr;
  WarpFunction warp_function = nullptr;
};

/// A register that is filled before the kernel starts, and never written.
struct Preset {
  enum class Kind : uint8_t { constant, parameter, thread, lane, block, block_size, grid_size };
  Kind kind = Kind::constant;
  Word value = 0; ///< The constant, the parameter's position, or the axis.
  Reg reg = 0;
};

struct ParameterType {
  int bytes = 0;
  bool is_pointer = false;
};

enum class FactorType : uint8_t { f16, bf16, e4m3, e5m2 };

/// What the text of a wgmma says.
struct Wgmma {
  FactorType a_type = FactorType::f16;
  FactorType b_type = FactorType::f16;
  uint16_t columns = 0;
  bool accumulates = false;
  bool has_predicate = false; ///< Its last input says whether the accumulator counts.
  bool a_in_registers = false;
  bool a_transposed = false;
  bool b_transposed = false;
};

struct Program {
  std::vector<Op> ops;
  std::vector<Reg> operands;
  std::vector<Preset> presets;
  std::vector<ParameterType> parameters;
  std::vector<std::string> sites; ///< "model.cpp:41"; empty where the code has no line.
  std::vector<Wgmma> wgmmas;
  uint32_t registers = 0;
  int thread_registers = 0; ///< Those of the chip that a thread starts with, if the code declares them.
  bool has_warpgroups = false;
  int cluster = 1; ///< Blocks in a cluster, as the code declares.

  std::span<const Reg> results_of(const Op& op) const { return {operands.data() + op.operands, op.results}; }
  std::span<const Reg> inputs_of(const Op& op) const { return {operands.data() + op.operands + op.results, op.inputs}; }
};

/// Renumbers the registers so that values that are never alive together share one, which keeps a warp in the host's
/// cache. An op's results never share with its inputs.
void pack_registers(Program& program);

} // namespace octile::simulator
