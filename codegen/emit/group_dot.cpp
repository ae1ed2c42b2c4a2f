// A product by warpgroups. One instruction takes a row of atoms, and reads its shared factors for itself.
//
// LLVM sees no link between a wait and the registers of a running product. So those are pinned before it begins and
// again after its wait, which keeps every other use of them outside.

#include <bit>

#include "codegen/analysis/crews.h"
#include "codegen/analysis/matrices.h"
#include "codegen/emit/emitter.h"

namespace octile::codegen {
namespace {

using layout::Level;
using llvm::Value;

class SharedFactor {
public:
  /// The warpgroup's part begins `place` times `share` along M or N.
  SharedFactor(Emitter& e, mlir::Value factor, bool is_a, Value* place, int64_t share)
      : swizzle_(swizzle_of(factor)), rows_along_k_(is_a != oct::is_flipped(factor)) {
    IRBuilder& b = e.b;
    Value* offset = b.CreateMul(place, b.getInt32(offset_of(share, 0)));
    if (!rows_along_k_ && share % swizzle_.panel_columns != 0) {
      Value* column = b.CreateMul(place, b.getInt32(share));
      Value* width = b.getInt32(swizzle_.panel_columns);
      offset = b.CreateAdd(b.CreateMul(b.CreateUDiv(column, width), b.getInt32(panel_bytes())),
                           b.CreateMul(b.CreateURem(column, width), b.getInt32(swizzle_.element_bytes)));
    }
    address_ = e.shared(0, b.CreateAdd(e.scalar(factor), offset));
  }

  WarpgroupUnit::Panels at(int64_t outer, int64_t k) const {
    return {address_, offset_of(outer, k), swizzle_.pitch(), panel_bytes(), rows_along_k_};
  }

private:
  int64_t panel_bytes() const { return swizzle_.rows * swizzle_.pitch(); }

  /// Of a row that is a multiple of 8, and so is not swizzled.
  int64_t offset_of(int64_t outer, int64_t k) const {
    return rows_along_k_ ? swizzle_.offset(outer, k) : swizzle_.offset(k, outer);
  }

  layout::Swizzle swizzle_;
  bool rows_along_k_;
  Value* address_;
};

bool is_zero(Value* value) {
  return llvm::isa<llvm::Constant>(value) && llvm::cast<llvm::Constant>(value)->isNullValue();
}

/// How many atoms of a row one instruction takes, if `room` of them fit its registers. A power of two begins a panel of
/// a shared factor, or stays within one.
int64_t atoms_at_once(int64_t across, int64_t room) {
  const int64_t most = std::min(room, WarpgroupUnit::most_atoms);
  return across <= most ? across : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
}

/// Whether a loop computes the next turn's factor while this one's is still being read.
bool is_replaced_early(oct::DotOp op) {
  auto factor = llvm::dyn_cast<mlir::BlockArgument>(op.getA());
  auto loop = llvm::dyn_cast<mlir::scf::ForOp>(op->getParentOp());
  if (!factor || !loop || factor.getOwner() != loop.getBody()) return false;
  mlir::Operation* next = loop.getTiedLoopYieldedValue(factor)->get().getDefiningOp();
  return next != nullptr && next->getBlock() == op->getBlock() && next->isBeforeInBlock(*op->user_begin());
}

/// The assembler would give two such factors the same registers, and then run every product by itself. So this one is
/// copied, in a way that it cannot see through.
Registers factor_words(Emitter& e, oct::DotOp op) {
  Registers words = e.packer.words_of(e.get(op.getA()));
  if (!is_replaced_early(op)) return words;
  Value* zero = e.b.CreateLShr(e.warp(), 16);
  for (Value*& word : words) word = e.b.CreateXor(word, zero);
  return words;
}

struct Addend {
  Registers values;
  Value* counts = nullptr;
};

/// select(c, 0, x), with one c for the whole tile, costs nothing: the instruction itself can pass over x.
Addend addend_of(Emitter& e, oct::DotOp op) {
  auto select = op.getAddend().getDefiningOp<mlir::arith::SelectOp>();
  if (!select) return {e.get(op.getAddend())};
  mlir::Value condition = select.getCondition();
  if (auto spread = condition.getDefiningOp<oct::BroadcastOp>()) condition = spread.getSource();
  const auto is_zeros = [&](mlir::Value tile) {
    return !oct::is_tile(condition) && llvm::all_of(e.get(tile), is_zero);
  };
  if (is_zeros(select.getTrueValue())) return {e.get(select.getFalseValue()), e.b.CreateNot(e.scalar(condition))};
  if (is_zeros(select.getFalseValue())) return {e.get(select.getTrueValue()), e.scalar(condition)};
  return {e.get(op.getAddend())};
}

} // namespace

void emit_group_dot(Emitter& e, oct::DotOp op) {
  IRBuilder& b = e.b;
  const WarpgroupUnit& unit = *e.groups();
  const layout::Atom atom = unit.atom(atom_of(op, *e.matrix_unit));
  const layout::Product product = product_of(op, *e.matrix_unit, e.block());
  const int64_t size = atom.result.count(Level::reg);
  const auto place = [&](int64_t weight, int64_t count) {
    if (count == 1) return static_cast<Value*>(b.getInt32(0));
    return b.CreateURem(b.CreateUDiv(e.warp(), b.getInt32(oct::warpgroup * weight)), b.getInt32(count));
  };

  const SharedFactor right(e, op.getB(), false, place(product.rows, product.columns), product.across * atom.n());
  std::optional<SharedFactor> left;
  Registers words;
  if (oct::is_shared(op.getA()))
    left.emplace(e, op.getA(), true, place(1, product.rows), product.down * atom.m());
  else
    words = unit.pin(b, factor_words(e, op));
  const int64_t words_an_atom = std::ssize(words) / (product.down * product.deep);
  const int64_t at_once =
      atoms_at_once(product.across, (fewest_registers(op) - WarpgroupUnit::spare_registers - words_an_atom) / size);

  const Addend addend = addend_of(e, op);
  const bool from_zero = llvm::all_of(addend.values, is_zero);
  Registers sums = from_zero ? addend.values : unit.pin(b, addend.values);
  unit.begin_product(b);
  for (int64_t k = 0; k < product.deep; ++k) {
    for (int64_t row = 0; row < product.down; ++row) {
      for (int64_t column = 0; column < product.across; column += at_once) {
        const int64_t atoms = std::min(product.across - column, at_once);
        const auto sum = llvm::MutableArrayRef(sums).slice(((row * product.across) + column) * size, atoms * size);
        WarpgroupUnit::Step step{.b = right.at(column * atom.n(), k * atom.k()), .columns = atoms * atom.n()};
        if (left)
          step.a = left->at(row * atom.m(), k * atom.k());
        else
          step.a_words =
              Registers(llvm::ArrayRef(words).slice(((row * product.deep) + k) * words_an_atom, words_an_atom));
        if (k > 0 || !from_zero) step.addend = Registers(sum);
        if (k == 0 && !from_zero) step.adds = addend.counts;
        llvm::copy(unit.multiply(b, factors_of(op), step), sum.begin());
      }
    }
  }
  unit.end_product(b);
  e.set(op, sums);
}

void emit_await(Emitter& e, oct::AwaitOp op) {
  auto product = op.getProduct().getDefiningOp<oct::DotOp>();
  const auto by_warpgroups = [&](mlir::Operation& other) {
    return llvm::isa<oct::DotOp>(other) && is_by_warpgroups(llvm::cast<oct::DotOp>(other), *e.matrix_unit, e.block());
  };
  if (!by_warpgroups(*product)) return e.set(op, e.get(product));
  const auto later = std::count_if(std::next(product->getIterator()), op->getIterator(), by_warpgroups);
  e.groups()->await_products(e.b, static_cast<int>(later));
  e.set(op, e.groups()->pin(e.b, e.get(product)));
}

} // namespace octile::codegen
