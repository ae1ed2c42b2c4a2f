// One walk keeps what some thread may still be doing to each shared tile, and to each slot of a pipe, counted from its
// front. A barrier ends reads and writes. A copy flies until it is waited for, and is then a write.
//
//     front k       k's copy flies, with no later group: wait, leaving 0; barrier
//     push v        the last turn's reads of v ended at that barrier
//     dot k; pop k
//     front v       wait, leaving 0; barrier
//     push k        the reads of k ended at that barrier
//     dot v; pop v
//
// A product that runs in the background reads its factors until it is awaited. A pipe between roles orders itself, and
// so does a thread that comes back to its own elements.
//
// A loop is walked until nothing new reaches its start. A wait that is met again keeps the smaller count.

#include "codegen/analysis/exchange.h"
#include "codegen/analysis/matrices.h"
#include "codegen/passes/shared_tiles.h"

namespace octile::codegen {
namespace {

namespace scf = mlir::scf;
using mlir::Operation;

constexpr int any_slot = -1;
constexpr int uncommitted = -1;

/// A wait may leave fewer groups than it could, so ages can stop here.
constexpr int oldest = 32;

struct Touch {
  enum class Kind : uint8_t { read, write, flight };

  Operation* space; ///< An oct.shared, an oct.pipe, or an op with scratch space.
  int slot;
  Kind kind;
  std::optional<uint32_t> source; ///< The memory that a copy reads.
  int age = uncommitted;          ///< Of a flight: the groups that have been committed after its own.

  bool passed_on = false; ///< A turn has ended since.

  /// If each thread touches only its own elements, the type whose layout says which. Otherwise null.
  mlir::Type owners;

  auto identity() const { return std::tie(space, slot, kind, source, passed_on, owners); }
};

struct State {
  llvm::SmallVector<Touch> touches;
  llvm::SmallMapVector<Operation*, int, 8> held;
  llvm::SmallVector<oct::FrontOp> popped;
  llvm::SmallVector<oct::DotOp> running;

  /// Whether that is news.
  bool add(const Touch& touch) {
    auto* known = std::ranges::find(touches, touch.identity(), &Touch::identity);
    if (known != touches.end()) return std::exchange(known->age, std::min(known->age, touch.age)) > touch.age;
    touches.push_back(touch);
    return true;
  }

  bool merge(const State& other) {
    bool grew = false;
    for (const Touch& touch : other.touches) grew |= add(touch);
    for (const oct::FrontOp front : other.popped) {
      if (llvm::is_contained(popped, front)) continue;
      popped.push_back(front);
      grew = true;
    }
    return grew;
  }
};

std::pair<int64_t, int64_t> bytes_of(Operation* space) {
  const auto scratch = space->getAttrOfType<mlir::IntegerAttr>("scratch");
  const int64_t begin = (scratch ? scratch : space->getAttrOfType<mlir::IntegerAttr>("offset")).getInt();
  return {begin, begin + (scratch ? scratch_bytes(space) : storage_bytes(space))};
}

bool overlap(Operation* a, Operation* b) {
  return bytes_of(a).first < bytes_of(b).second && bytes_of(b).first < bytes_of(a).second;
}

bool overlap(const Touch& a, const Touch& b) {
  return a.space == b.space ? a.slot == b.slot || a.slot == any_slot : overlap(a.space, b.space);
}

/// Copies to different memory with nothing in between that could wait are one group, and so share a wait and a barrier.
/// Different tiles are not enough: one that is never read again gives up its memory while its last copy still flies.
void group_copies(mlir::Block* block) {
  llvm::SmallVector<oct::CopyOp> group;
  const auto commit = [&] {
    if (!group.empty()) group.back().setCommit(true);
    group.clear();
  };
  for (Operation& op : *block) {
    if (auto copy = llvm::dyn_cast<oct::CopyOp>(op); copy && !joins_roles(copy.getTarget())) {
      Operation* storage = oct::storage_of(copy.getTarget());
      if (llvm::any_of(group, [&](oct::CopyOp other) { return overlap(oct::storage_of(other.getTarget()), storage); }))
        commit();
      group.push_back(copy);
    } else if (op.getNumRegions() > 0 || op.hasAttr("scratch") ||
               !(mlir::isMemoryEffectFree(&op) || llvm::isa<oct::LoadOp, oct::SharedOp, oct::PipeOp>(op))) {
      commit();
    }
  }
  commit();
}

Touch touch_by(mlir::Value tile, mlir::Value shared, int slot, Touch::Kind kind) {
  Touch touch{oct::storage_of(shared), slot, kind};
  if (shared.getDefiningOp<oct::SharedOp>() && keeps_to_own_elements(tile, shared)) touch.owners = tile.getType();
  return touch;
}

llvm::SmallVector<Touch, 2> reads_of(Operation* op) {
  if (auto read = llvm::dyn_cast<oct::ReadOp>(op); read && !joins_roles(read.getSource()))
    return {touch_by(read, read.getSource(), 0, Touch::Kind::read)};
  llvm::SmallVector<Touch, 2> reads;
  for (const mlir::Value tile : op->getOperands())
    if (oct::is_shared(tile) && !joins_roles(tile)) reads.push_back({oct::storage_of(tile), 0, Touch::Kind::read});
  return reads;
}

/// Warpgroups cannot meet while they take turns. A wait that the turn opens with can as well come before it.
mlir::WalkResult clear_turn(oct::TakeTurnOp turn) {
  Operation* op = turn->getNextNode();
  for (bool at_start = true; !llvm::isa<oct::PassTurnOp>(op);) {
    Operation* const own = std::exchange(op, op->getNextNode());
    if (at_start && llvm::isa<oct::BarrierOp, oct::AwaitCopiesOp>(own))
      own->moveBefore(turn);
    else if (own->walk(needs_all_warps).wasInterrupted())
      return own->emitError("this needs all the warps at once, but they are taking turns; move it out of the turn");
    else
      at_start = at_start && (mlir::isPure(own) || llvm::isa<oct::FrontOp>(own));
  }
  return mlir::WalkResult::advance();
}

bool has_flights(const State& state) {
  return llvm::is_contained(llvm::map_range(state.touches, std::mem_fn(&Touch::kind)), Touch::Kind::flight);
}

/// Whether an op anywhere writes the tile, or its transpose.
bool is_written(mlir::Value tile) {
  return llvm::any_of(tile.getUsers(), [](Operation* user) {
    return llvm::isa<oct::FlipOp>(user) ? is_written(user->getResult(0)) : llvm::isa<oct::CopyOp, oct::WriteOp>(user);
  });
}

/// Whether the loop multiplies by a tile in the background, and never changes it.
bool is_lasting_factor(Operation* space, scf::ForOp loop) {
  bool is_factor = false;
  const mlir::WalkResult changes = loop.walk([&](Operation* op) {
    const auto is_space = [&](mlir::Value tile) { return oct::is_shared(tile) && oct::storage_of(tile) == space; };
    if (llvm::none_of(op->getOperands(), is_space)) return mlir::WalkResult::advance();
    if (auto product = llvm::dyn_cast<oct::DotOp>(op)) is_factor |= product.getAsync();
    return llvm::isa<oct::CopyOp, oct::WriteOp>(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return llvm::isa<oct::SharedOp>(space) && is_factor && !changes.wasInterrupted();
}

class Orderer {
public:
  explicit Orderer(bool takes_turns) : takes_turns_(takes_turns) {}

  mlir::LogicalResult visit(mlir::Block& block, State& state) {
    for (Operation& op : block)
      if (mlir::failed(visit(&op, state))) return mlir::failure();
    return mlir::success();
  }

private:
  mlir::LogicalResult visit(Operation* op, State& state) {
    if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) return visit_loop(loop, state);
    if (auto branch = llvm::dyn_cast<scf::IfOp>(op)) {
      State otherwise = state;
      if (mlir::failed(visit(*branch.thenBlock(), state)) ||
          (branch.elseBlock() != nullptr && mlir::failed(visit(*branch.elseBlock(), otherwise))))
        return mlir::failure();
      state.merge(otherwise);
      return expect_balance(op, state, otherwise, "after one side of this branch", "after the other");
    }
    if (mlir::failed(check_use(op, state)) || mlir::failed(check_running(op, state))) return mlir::failure();

    llvm::TypeSwitch<Operation*>(op)
        .Case([&](oct::BarrierOp) { pass_barrier(state); })
        .Case([&](oct::PassTurnOp) {
          change(state, [&](Touch& touch) { touch.passed_on = takes_turns_ && touch.kind != Touch::Kind::flight; });
        })
        .Case([&](oct::TakeTurnOp turn) { visit_turn(turn, state); })
        .Case([&](oct::AwaitCopiesOp wait) { land(state, static_cast<int>(wait.getLeaving())); })
        .Case([&](oct::PipeOp) {
          state.held[op] = 0;
          move_slots(state, op, [](int) { return any_slot; });
        })
        .Case([&](oct::FrontOp front) {
          llvm::erase(state.popped, front);
          if (!joins_roles(front)) order(op, state, {oct::storage_of(front), 0, Touch::Kind::read});
        })
        .Case([&](oct::PopOp pop) { visit_pop(pop, state); })
        .Case([&](oct::CopyOp copy) { visit_copy(copy, state); })
        .Case([&](oct::WriteOp write) {
          if (joins_roles(write.getTarget())) return;
          const Touch touch =
              touch_by(write.getValue(), write.getTarget(), take_slot(write, state), Touch::Kind::write);
          order(op, state, touch);
          state.add(touch);
        })
        .Case<oct::ReadOp, oct::DotOp>([&](auto) {
          for (const Touch& read : reads_of(op)) order(op, state, read);
          for (const Touch& read : reads_of(op)) state.add(read);
          if (auto product = llvm::dyn_cast<oct::DotOp>(op); product && product.getAsync())
            state.running.push_back(product);
        })
        .Case([&](oct::AwaitOp await) {
          auto* last = llvm::find(state.running, await.getProduct().getDefiningOp<oct::DotOp>());
          if (last == state.running.end()) return;
          for (const Touch& read : reads_of(*last)) state.add(read);
          state.running.erase(last);
        })
        .Case<oct::StoreOp, oct::AtomicOp>([&](auto write) {
          const uint32_t memory = memory_of(oct::tensor_of(write.getView()));
          await(op, state, [&](const Touch& earlier) { return earlier.source == memory; });
        })
        .Default([&](Operation*) {
          if (!op->hasAttr("scratch")) return;
          await(op, state, [&](const Touch& earlier) {
            return !earlier.space->hasAttr("scratch") && overlap(earlier, {op, 0, Touch::Kind::write});
          });
          pass_barrier(state);
          state.add({op, 0, Touch::Kind::read});
        });
    return mlir::success();
  }

  /// What has ever reached a loop's start is remembered, so that nested loops take no exponential time.
  mlir::LogicalResult visit_loop(scf::ForOp loop, State& state) {
    // A barrier inside would make the warpgroups keep step in every turn.
    await(loop, state,
          [&](const Touch& touch) { return touch.kind == Touch::Kind::write && is_lasting_factor(touch.space, loop); });
    const auto [entry, first] = starts_.try_emplace(loop, state);
    for (bool grew = entry->second.merge(state) || first; grew;) {
      State inside = starts_[loop];
      if (mlir::failed(visit(*loop.getBody(), inside)) ||
          mlir::failed(expect_balance(loop, state, inside, "before this loop", "after a turn of it")))
        return mlir::failure();
      grew = starts_[loop].merge(inside);
    }
    state.merge(starts_[loop]);
    return mlir::success();
  }

  static mlir::LogicalResult expect_balance(Operation* op, const State& one, const State& other, llvm::StringRef here,
                                            llvm::StringRef there) {
    for (const auto [pipe, count] : one.held)
      if (!op->isAncestor(pipe) && other.held.contains(pipe) && other.held.lookup(pipe) != count)
        return op->emitError("a pipe holds ") << count << " tiles " << here << ", and " << other.held.lookup(pipe)
                                              << " " << there << "; push and pop alike on every path";
    return mlir::success();
  }

  static mlir::LogicalResult check_use(Operation* op, const State& state) {
    for (mlir::Value tile : llvm::make_filter_range(op->getOperands(), oct::is_shared)) {
      if (auto pipe = tile.getDefiningOp<oct::PipeOp>(); pipe && !joins_roles(pipe)) {
        const int held = state.held.lookup(pipe);
        const bool pushes = llvm::isa<oct::CopyOp, oct::WriteOp>(op);
        if (pushes && std::cmp_equal(held, pipe.getSlots()))
          return op->emitError("this pipe's ") << held << " slots are all full; pop a tile first, or give it more";
        if (!pushes && held == 0) return op->emitError("this pipe is empty; push a tile first");
      }
      while (auto flip = tile.getDefiningOp<oct::FlipOp>()) tile = flip.getSource();
      if (llvm::isa<oct::ReadOp, oct::DotOp>(op) && tile.getDefiningOp<oct::SharedOp>() && !is_written(tile))
        return op->emitError("this shared tile is read but never written; store or copy to it first");
      if (!llvm::isa<oct::FlipOp>(op) && llvm::is_contained(state.popped, tile.getDefiningOp<oct::FrontOp>()))
        return op->emitError("this tile has been popped from its pipe; pop it after its last use");
    }
    return mlir::success();
  }

  static mlir::LogicalResult check_running(Operation* op, const State& state) {
    if (!llvm::isa<oct::CopyOp, oct::WriteOp, oct::PopOp>(op)) return mlir::success();
    const mlir::Value changed = op->getOperands().back();
    if (joins_roles(changed) && !llvm::isa<oct::PopOp>(op)) {
      if (llvm::isa<oct::PipeType>(changed.getType())) return mlir::success();
      return op->emitError("this tile belongs to a pipe between roles; write to a Shared of the role's own");
    }
    if (llvm::isa<oct::PipeType>(changed.getType()) && !llvm::isa<oct::PopOp>(op)) return mlir::success();
    for (const oct::DotOp product : state.running)
      for (const mlir::Value factor : llvm::make_filter_range(product->getOperands(), oct::is_shared))
        if (oct::storage_of(factor) == oct::storage_of(changed))
          return op->emitError("a product may still be reading this tile; await it first");
    return mlir::success();
  }

  /// The slot that a push or a write goes to.
  template <class Op> static int take_slot(Op op, State& state) {
    if (!llvm::isa<oct::PipeType>(op.getTarget().getType())) return 0;
    const int slot = state.held[op.getTarget().getDefiningOp()]++;
    op.setBehind(slot);
    return slot;
  }

  /// Copies land before a turn, so that the next one shows them to all, and no barrier makes the warpgroups keep step.
  void visit_turn(oct::TakeTurnOp turn, State& state) const {
    llvm::erase_if(state.touches, std::mem_fn(&Touch::passed_on));
    if (!takes_turns_ || !has_flights(state)) return;
    if (mlir::OpBuilder builder(turn); !llvm::isa_and_nonnull<oct::AwaitCopiesOp>(turn->getPrevNode()))
      oct::AwaitCopiesOp::create(builder, turn.getLoc(), 0);
    land(state, 0);
  }

  static void visit_pop(oct::PopOp pop, State& state) {
    auto pipe = pop.getPipe().getDefiningOp<oct::PipeOp>();
    const auto slots = static_cast<int>(pipe.getSlots());
    if (!joins_roles(pipe)) --state.held[pipe];
    move_slots(state, pipe, [&](int slot) { return slot == any_slot ? slot : (slot + slots - 1) % slots; });
    for (Operation* user : pipe->getUsers())
      if (auto front = llvm::dyn_cast<oct::FrontOp>(user); front && !llvm::is_contained(state.popped, front))
        state.popped.push_back(front);
  }

  static void visit_copy(oct::CopyOp copy, State& state) {
    if (joins_roles(copy.getTarget())) return;
    const Touch touch{oct::storage_of(copy.getTarget()), take_slot(copy, state), Touch::Kind::flight,
                      memory_of(oct::tensor_of(copy.getView()))};
    order(copy, state, touch);
    state.add(touch);
    if (!copy.getCommit()) return;
    for (Touch& flying : state.touches)
      if (flying.kind == Touch::Kind::flight) flying.age = std::min(flying.age + 1, oldest);
  }

  static void change(State& state, llvm::function_ref<void(Touch&)> edit) {
    for (Touch& touch : std::exchange(state.touches, {})) {
      edit(touch);
      state.add(touch);
    }
  }

  static void move_slots(State& state, Operation* pipe, llvm::function_ref<int(int)> to) {
    change(state, [&](Touch& touch) { touch.slot = touch.space == pipe ? to(touch.slot) : touch.slot; });
  }

  static void land(State& state, int leaving) {
    change(state, [&](Touch& touch) {
      if (touch.kind == Touch::Kind::flight && touch.age >= leaving)
        touch = {touch.space, touch.slot, Touch::Kind::write, touch.source};
    });
  }

  static void pass_barrier(State& state) {
    llvm::erase_if(state.touches, [](const Touch& touch) { return touch.kind != Touch::Kind::flight; });
  }

  static void order(Operation* op, State& state, const Touch& touch) {
    await(op, state, [&](const Touch& earlier) {
      if (touch.owners && earlier.owners == touch.owners && earlier.space == touch.space) return false;
      return (earlier.kind != Touch::Kind::read || touch.kind != Touch::Kind::read) && overlap(earlier, touch);
    });
  }

  /// Ends, before `op`, the touches that it `needs` ended.
  static void await(Operation* op, State& state, llvm::function_ref<bool(const Touch&)> needs) {
    int leaving = INT_MAX;
    for (const Touch& touch : state.touches)
      if (touch.kind == Touch::Kind::flight && needs(touch)) leaving = std::min(leaving, touch.age);
    if (llvm::none_of(state.touches, needs)) return;

    mlir::OpBuilder builder(op);
    Operation* barrier = op->getPrevNode();
    if (!llvm::isa_and_nonnull<oct::BarrierOp>(barrier)) barrier = oct::BarrierOp::create(builder, op->getLoc());
    if (leaving != INT_MAX) {
      builder.setInsertionPoint(barrier);
      if (auto wait = llvm::dyn_cast_or_null<oct::AwaitCopiesOp>(barrier->getPrevNode()))
        wait.setLeaving(leaving);
      else
        oct::AwaitCopiesOp::create(builder, op->getLoc(), leaving);
      land(state, leaving);
    }
    pass_barrier(state);
  }

  bool takes_turns_;
  llvm::DenseMap<Operation*, State> starts_;
};

} // namespace

mlir::LogicalResult order_shared_tiles(const Crew& crew, const Target& target) {
  mlir::Block& body = *crew.body;
  State state;
  if (count_of<oct::SharedOp, oct::PipeOp, oct::FrontOp>(body) > 0) {
    body.walk(group_copies);
    if (mlir::failed(Orderer(takes_turns(crew, target)).visit(body, state))) return mlir::failure();
  }

  // A block must not end, and give up its shared memory, under a copy.
  if (has_flights(state)) {
    auto builder = mlir::OpBuilder::atBlockEnd(&body);
    oct::AwaitCopiesOp::create(builder, body.getParentOp()->getLoc(), 0);
  }
  return mlir::failure(body.walk(clear_turn).wasInterrupted());
}

} // namespace octile::codegen
