// The ops that make a tile from its coordinates, or rearrange one.

#include <numeric>

#include "codegen/emit/emitter.h"

namespace octile::codegen {
namespace {

using layout::Level;
using llvm::Value;

Registers renumbered(const Emitter& e, mlir::Value from, mlir::Value to) {
  const Registers& source = e.get(from);
  return llvm::map_to_vector<8>(layout::register_sources(e.layout_of(from), e.layout_of(to), oct::rank_of(to)),
                                [&](int64_t reg) { return source[reg]; });
}

/// Whether a register lies within `shape` on the axes where that is smaller than `beyond`.
Value* within(Emitter& e, const layout::Layout& layout, int64_t reg, oct::Extents shape, oct::Extents beyond = {}) {
  const layout::Coordinates offset = layout.offset(Level::reg, reg, static_cast<int>(shape.size()));
  Value* result = e.b.getTrue();
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if (beyond.empty() || shape[axis] < beyond[axis])
      result = e.both(result, e.within(layout, axis, offset[axis], shape[axis]));
  return result;
}

/// One side of a conversion. The tile lies in shared memory in row-major order.
///
/// Lanes that run down a column would all meet in one bank. So where rows are whole multiples of 128 bytes, each
/// 16-byte piece of a row is moved by an XOR with the number of the lane that reads or writes down that column.
class SharedTile {
public:
  SharedTile(Emitter& e, oct::ConvertLayoutOp op, mlir::Value side)
      : e_(e), layout_(oct::layout_of(side)), shape_(oct::shape_of(side)), rank_(oct::rank_of(side)),
        bytes_(size_of(oct::dtype_of(side))), scratch_(static_cast<int64_t>(op.getScratch().value_or(0))),
        width_(std::gcd(std::min(layout_.run_length(rank_ - 1), 16 / bytes_), shape_.back())) {
    if (rank_ < 2 || oct::shape_of(op.getSource()) != oct::shape_of(op) || shape_.back() * bytes_ % 128 != 0) return;
    for (const mlir::Value tile : {op.getSource(), op.getResult()}) {
      const layout::Layout layout = oct::layout_of(tile);
      const auto lane = std::ranges::find(layout.digits(), Level::lane, &layout::Digit::level);
      if (lane->axis == rank_ - 2) rows_per_lane_ = lane->stride;
    }
  }

  std::vector<std::vector<int64_t>> vectors() const { return layout_.vectors(rank_ - 1, width_, rank_); }
  Value* inside(int64_t reg) { return within(e_, layout_, reg, shape_); }

  Value* address(int64_t reg) {
    IRBuilder& b = e_.b;
    const layout::Coordinates offset = layout_.offset(Level::reg, reg, rank_);
    Value* by_thread = b.getInt32(0);
    int64_t by_register = 0;
    int64_t pitch = bytes_;
    for (int axis = rank_; axis-- > 0; pitch *= shape_[axis]) {
      by_thread = b.CreateAdd(by_thread, b.CreateMul(e_.base(layout_, axis), b.getInt32(pitch)));
      by_register += offset[axis] * pitch;
    }
    if (rows_per_lane_ == 0) return e_.shared(scratch_ + by_register, by_thread);

    Value* row = b.CreateAdd(e_.base(layout_, rank_ - 2), b.getInt32(offset[rank_ - 2]));
    Value* swizzle = b.CreateShl(b.CreateAnd(b.CreateUDiv(row, b.getInt32(rows_per_lane_)), 7), 4);
    return e_.shared(scratch_, b.CreateXor(b.CreateAdd(by_thread, b.getInt32(by_register)), swizzle));
  }

private:
  Emitter& e_;
  layout::Layout layout_;
  oct::Extents shape_;
  int rank_;
  int64_t bytes_;
  int64_t scratch_;
  int64_t width_;
  int64_t rows_per_lane_ = 0;
};

} // namespace

void emit_iota(Emitter& e, oct::IotaOp op) {
  const layout::Layout layout = oct::layout_of(op);
  Value* base = e.base(layout, 0);
  Registers values;
  for (int64_t reg = 0; reg < layout.count(Level::reg); ++reg)
    values.push_back(e.b.CreateAdd(base, e.b.getInt32(layout.offset(Level::reg, reg, 1)[0]), "", true, true));
  e.set(op, values);
}

void emit_broadcast(Emitter& e, oct::BroadcastOp op) { e.set(op, renumbered(e, op.getSource(), op)); }

void emit_resize(Emitter& e, oct::ResizeOp op) {
  const layout::Layout layout = oct::layout_of(op);
  Registers values = e.get(op.getSource());
  for (auto [reg, value] : llvm::enumerate(values))
    value = e.choose(within(e, layout, static_cast<int64_t>(reg), oct::shape_of(op.getSource()), oct::shape_of(op)),
                     value, e.scalar(op.getFill()));
  e.set(op, values);
}

void emit_convert_layout(Emitter& e, oct::ConvertLayoutOp op) {
  if (!op.getScratch()) {
    e.set(op, renumbered(e, op.getSource(), op));
    return;
  }

  SharedTile from(e, op, op.getSource());
  Value* first_copy = e.is_first_copy(oct::layout_of(op.getSource()));
  for (const std::vector<int64_t>& vector : from.vectors()) {
    const auto elements = llvm::map_to_vector(vector, [&](int64_t reg) { return e.get(op.getSource())[reg]; });
    e.send(e.both(first_copy, from.inside(vector[0])), 0, {{from.address(vector[0]), e.packer.pack(elements)}});
  }
  e.receive();

  // Padding reads the tile's first elements, which needs no branch.
  SharedTile to(e, op, op);
  llvm::Type* element = e.type_of(oct::dtype_of(op.getResult()));
  Value* anywhere = e.shared(static_cast<int64_t>(op.getScratch().value_or(0)), e.b.getInt32(0));
  Registers values(oct::layout_of(op).count(Level::reg));
  for (const std::vector<int64_t>& vector : to.vectors()) {
    Value* address = e.choose(to.inside(vector[0]), to.address(vector[0]), anywhere);
    Value* packed = e.packer.load(address, e.packer.packed_type(element, std::ssize(vector)));
    for (const auto [reg, value] : llvm::zip(vector, e.packer.unpack(packed, element))) values[reg] = value;
  }
  e.set(op, values);
}

} // namespace octile::codegen
