// Pipes between roles. Each slot has two signals:
//
//                 arrivals                                      waited for by
//     full        the copy engine's one, or each writer's       front
//     free        one from each reading warp or lane, at pop    push, which passes at once in the first round
//
// Such a pipe maps to a variable that holds the place of a role's own end: its slot, and above that its round.
// A second says whether the tile at the front is known to be there. A look takes some 60 cycles, so a pop starts the
// look at the next tile.

#include <bit>

#include "codegen/analysis/crews.h"
#include "codegen/emit/boxes.h"
#include "codegen/emit/shared_tile.h"

namespace octile::codegen {
namespace {

using llvm::Value;

constexpr int64_t signal_bytes = 8;

enum class Signal : uint8_t { full, free };

oct::PipeOp pipe_of(mlir::Value shared) { return llvm::cast<oct::PipeOp>(oct::storage_of(shared)); }

Value* signal_of(Emitter& e, oct::PipeOp pipe, Signal which, Value* slot) {
  const int64_t first = static_cast<int64_t>(pipe.getSignals().value_or(0)) +
                        (which == Signal::free ? pipe.getSlots() * signal_bytes : 0);
  return e.b.CreatePtrAdd(e.shared(0, e.b.CreateMul(slot, e.b.getInt32(signal_bytes))), e.b.getInt32(first));
}

class End {
public:
  End(Emitter& e, oct::PipeOp pipe)
      : e_(e), b_(e.b), pipe_(pipe), round_(std::bit_ceil(pipe.getSlots())),
        place_(b_.CreateLoad(b_.getInt32Ty(), e.scalar(pipe))), slot_(b_.CreateAnd(place_, round_ - 1)) {}

  Value* signal(Signal which) { return signal_of(e_, pipe_, which, slot_); }

  /// In bytes.
  Value* start() {
    return b_.CreateAdd(b_.CreateMul(slot_, b_.getInt32(swizzle_of(pipe_).bytes())),
                        b_.getInt32(pipe_.getOffset().value_or(0)));
  }

  void await(Signal which, bool last_round) {
    Value* address = signal(which);
    Value* wanted = parity(last_round);
    e_.spin_until([&] { return e_.groups()->has_ended(b_, address, wanted, WarpgroupUnit::Look::lingers); });
  }

  void look() {
    Value* is_there = e_.groups()->has_ended(b_, signal(Signal::full), parity(false), WarpgroupUnit::Look::at_once);
    b_.CreateStore(b_.CreateZExt(is_there, b_.getInt32Ty()), e_.get(pipe_)[1]);
  }

  void await_tile() {
    Value* is_there = b_.CreateLoad(b_.getInt32Ty(), e_.get(pipe_)[1]);
    e_.only_if(looks_ahead(pipe_) ? b_.CreateIsNull(is_there) : b_.getTrue(), [&] { await(Signal::full, false); });
  }

  /// With few slots the next tile has seldom come, and the answer would only take a register.
  static bool looks_ahead(oct::PipeOp pipe) {
    const auto is_frequent = [](mlir::Operation* user) {
      auto loop = user->getParentOfType<mlir::scf::ForOp>();
      return llvm::isa<oct::PopOp>(user) && loop && count_of<mlir::scf::ForOp>(*loop.getBody()) == 0;
    };
    return pipe.getSlots() > 2 && llvm::any_of(pipe->getUsers(), is_frequent);
  }

  void advance() {
    Value* step = b_.getInt32(1);
    if (const uint32_t slots = pipe_.getSlots(); slots != round_)
      step = b_.CreateSelect(b_.CreateICmpEQ(slot_, b_.getInt32(slots - 1)), b_.getInt32(round_ - slots + 1), step);
    b_.CreateStore(b_.CreateAdd(place_, step), e_.scalar(pipe_));
  }

private:
  Value* parity(bool last_round) {
    Value* round = b_.CreateLShr(place_, std::countr_zero(round_));
    return b_.CreateAnd(last_round ? b_.CreateNot(round) : round, 1);
  }

  Emitter& e_;
  IRBuilder& b_;
  oct::PipeOp pipe_;
  uint32_t round_; ///< What a round adds to the place.
  Value* place_;
  Value* slot_;
};

/// Of all the roles at one end.
int warps_of(oct::PipeOp pipe, bool readers) {
  llvm::SmallPtrSet<mlir::Region*, 4> roles;
  int warps = 0;
  for (mlir::Operation* user : pipe->getUsers())
    if (llvm::isa<oct::FrontOp, oct::PopOp>(user) == readers && roles.insert(oct::role_of(user)).second)
      warps += roles_of(pipe->getParentOfType<oct::KernelOp>()).getWarps()[oct::role_of(user)->getRegionNumber()];
  return std::max(warps, 1);
}

/// One lane can free a slot for its warp, once they have met. But ptxas drops that meeting where it is certain, and
/// compute-sanitizer then reports a race with the next write, if that is a thread's.
bool is_freed_by_lanes(oct::PipeOp pipe) { return !is_filled_by_boxes(pipe); }

/// Whether a front has waited for the oldest tile on every path to `op`.
bool has_waited(mlir::Operation* op, mlir::Value pipe) {
  const auto pops = [&](oct::PopOp pop) { return mlir::WalkResult(mlir::failure(pop.getPipe() == pipe)); };
  for (mlir::Operation* earlier = op->getPrevNode(); earlier != nullptr; earlier = earlier->getPrevNode()) {
    if (auto front = llvm::dyn_cast<oct::FrontOp>(earlier); front && front.getPipe() == pipe) return true;
    if (earlier->walk(pops).wasInterrupted()) return false;
  }
  mlir::Operation* outer = op->getParentOp();
  const bool repeats = llvm::isa<mlir::scf::ForOp>(outer) && outer->walk(pops).wasInterrupted();
  return !llvm::isa<oct::RolesOp>(outer) && !repeats && has_waited(outer, pipe);
}

/// The other warps take no part, since one that only watched could miss a round.
void in_first_warp(Emitter& e, llvm::function_ref<void()> body) {
  e.only_if(e.block().warps == 1 ? e.b.getTrue() : e.b.CreateIsNull(e.warp()), body);
}

} // namespace

void open_channel(Emitter& e, oct::PipeOp pipe) {
  const int writers = is_filled_by_boxes(pipe) ? 1 : warps_of(pipe, false) * e.target.wave_size;
  const int readers = warps_of(pipe, true) * (is_freed_by_lanes(pipe) ? e.target.wave_size : 1);
  for (const uint32_t slot : llvm::seq(pipe.getSlots())) {
    e.groups()->open_signal(e.b, signal_of(e, pipe, Signal::full, e.b.getInt32(slot)), writers);
    e.groups()->open_signal(e.b, signal_of(e, pipe, Signal::free, e.b.getInt32(slot)), readers);
  }
}

void emit_send(Emitter& e, const Access& access, oct::CopyOp op) {
  const WarpgroupUnit& unit = *e.groups();
  const oct::PipeOp pipe = pipe_of(op.getTarget());
  End back(e, pipe);
  if (is_filled_by_boxes(pipe)) {
    const layout::Swizzle tile = swizzle_of(op.getTarget());
    in_first_warp(e, [&] {
      Boxes boxes(e, access, tile);
      std::vector<std::array<Value*, 4>> places;
      for (int64_t column = 0; column < tile.columns; column += tile.panel_columns)
        places.push_back(boxes.place(e.b.getInt64(0), e.b.getInt64(column)));
      back.await(Signal::free, true);
      e.only_if(unit.elect(e.b), [&] {
        unit.arrive(e.b, back.signal(Signal::full), tile.rows * tile.columns * tile.element_bytes);
        for (const auto [panel, place] : llvm::enumerate(places)) {
          Value* to = e.b.CreatePtrAdd(e.shared(0, back.start()), e.b.getInt32(panel * tile.rows * tile.pitch()));
          unit.load_box(e.b, to, boxes.map, place, back.signal(Signal::full));
        }
      });
    });
  } else {
    back.await(Signal::free, true);
    if (start_copy(e, access, op.getTarget(), back.start())) {
      unit.arrive_after_copies(e.b, back.signal(Signal::full));
    } else {
      e.land_copies();
      unit.arrive(e.b, back.signal(Signal::full));
    }
  }
  back.advance();
}

void emit_send(Emitter& e, oct::WriteOp op) {
  End back(e, pipe_of(op.getTarget()));
  back.await(Signal::free, true);
  SharedAccess(e, op.getTarget(), back.start(), oct::layout_of(op.getValue())).write(e.get(op.getValue()));
  e.groups()->arrive(e.b, back.signal(Signal::full));
  back.advance();
}

void emit_receive(Emitter& e, oct::FrontOp op) {
  const oct::PipeOp pipe = pipe_of(op.getPipe());
  End front(e, pipe);
  if (!has_waited(op, op.getPipe())) {
    front.await_tile();
    if (!is_filled_by_boxes(pipe) && e.feeds_warpgroups(op.getPipe())) e.groups()->fence(e.b);
  }
  e.set(op, {front.start()});
}

void emit_release(Emitter& e, oct::PopOp op) {
  End front(e, pipe_of(op.getPipe()));
  if (!has_waited(op, op.getPipe())) front.await_tile();
  const auto arrive = [&] { e.groups()->arrive(e.b, front.signal(Signal::free)); };
  if (is_freed_by_lanes(pipe_of(op.getPipe()))) {
    arrive();
  } else {
    e.groups()->join_lanes(e.b);
    e.only_if(e.b.CreateIsNull(e.digit(layout::Level::lane, 1, e.target.wave_size)), arrive);
  }
  front.advance();
  if (End::looks_ahead(pipe_of(op.getPipe()))) End(e, pipe_of(op.getPipe())).look();
}

// A block must not end, and give up its shared memory, under a copy that nobody waited for.
void close_channel(Emitter& e, oct::PipeOp pipe) {
  for (uint32_t left = pipe.getSlots(); left > 0; --left) {
    End back(e, pipe);
    in_first_warp(e, [&] { back.await(Signal::full, true); });
    back.advance();
  }
}

} // namespace octile::codegen
