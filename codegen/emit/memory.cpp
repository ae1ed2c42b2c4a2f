// Loads, stores, atomics and prefetches.
//
// An address is a pointer that depends on the thread, plus a constant for each register wherever the stride is static.
// A mask is emitted only for the registers that might lie outside the view, and neighbours with one mask share a
// branch.

#include <map>

#include <llvm/Support/SaveAndRestore.h>

#include "codegen/emit/emitter.h"

namespace octile::codegen {
namespace {

using layout::Level;
using llvm::Value;
using Vector = std::vector<int64_t>;

/// Where each of a thread's registers lies, and whether it is inside the view.
class Addresses {
public:
  Addresses(Emitter& e, const Access& access, const layout::Layout& layout)
      : e_(e), b_(e.b), access_(access), layout_(layout), view_(e.view(access.view)),
        rank_(static_cast<int>(access.shape.size())), first_axis_(access.gathers() ? 1 : 0), origin_(view_.base),
        inside_(b_.getTrue()) {
    for (const auto [axis, index] : llvm::enumerate(access.indices)) {
      if (oct::is_tile(index)) {
        rows_ = layout::register_sources(oct::layout_of(index), layout, rank_);
        continue;
      }
      origin_ = advance(origin_, view_.axes[axis], place(view_.axes[axis], e.scalar(index)));
      inside_ = e.both(inside_, contains(view_.axes[axis], e.scalar(index)));
    }
    for (int axis = first_axis_; axis < rank_; ++axis) {
      bases_[axis] = b_.CreateZExt(e.base(layout, axis), b_.getInt64Ty());
      origin_ = advance(origin_, own(axis), place(own(axis), bases_[axis]));
    }
  }

  /// Narrows the threads that take part.
  void require(Value* condition) { inside_ = e_.both(inside_, condition); }

  Value* pointer(int64_t reg) {
    Value* pointer = origin_;
    for (const auto [axis, index] : llvm::enumerate(access_.indices))
      if (oct::is_tile(index))
        pointer = advance(pointer, view_.axes[axis], place(view_.axes[axis], e_.get(index)[rows_[reg]]));
    const layout::Coordinates offset = layout_.offset(Level::reg, reg, rank_);
    for (int axis = first_axis_; axis < rank_; ++axis) pointer = advance(pointer, own(axis), b_.getInt64(offset[axis]));
    return pointer;
  }

  /// Results are remembered, so that equal masks are one value; call it outside any branch of this access.
  Value* inside(int64_t reg) {
    const layout::Coordinates offset = layout_.offset(Level::reg, reg, rank_);
    Value* result = inside_;
    for (int axis = 0; axis < rank_; ++axis) {
      Value*& along = along_[{axis, offset[axis]}];
      if (along == nullptr) along = inside_along(axis, offset[axis], reg);
      Value*& conjunction = conjunctions_[{result, along}];
      if (conjunction == nullptr) conjunction = e_.both(result, along);
      result = conjunction;
    }
    return result;
  }

  /// The masks of a vector's elements, for use within a branch. Few threads need them, so they are computed there.
  Registers inside_each(const Vector& vector) {
    const llvm::SaveAndRestore keep_along(along_);
    const llvm::SaveAndRestore keep_conjunctions(conjunctions_);
    return llvm::map_to_vector<8>(vector, [&](int64_t reg) { return inside(reg); });
  }

  /// How many elements of a vector of this width lie before the view's edge, if that is known and there is one edge.
  std::optional<int64_t> before_edge(int64_t width) const {
    int64_t end = access_.shape[access_.unit_axis];
    for (const ViewValues::Bound& bound : llvm::drop_end(own(access_.unit_axis).bounds)) {
      auto* extent = llvm::dyn_cast<llvm::ConstantInt>(bound.extent);
      if (bound.offset != b_.getInt64(0) || extent == nullptr) return std::nullopt;
      end = std::min(end, extent->getSExtValue());
    }
    return end % width;
  }

private:
  const ViewValues::Axis& own(int axis) const { return view_.axes[access_.view_axis(axis)]; }

  Value* plus(Value* a, Value* b) {
    if (a == b_.getInt64(0)) return b;
    return b == b_.getInt64(0) ? a : b_.CreateAdd(a, b);
  }

  Value* place(const ViewValues::Axis& axis, Value* position) { return plus(axis.bounds[0].offset, position); }

  Value* advance(Value* pointer, const ViewValues::Axis& axis, Value* count) {
    if (count == b_.getInt64(0)) return pointer;
    Value* elements = axis.stride == b_.getInt64(1) ? count : b_.CreateMul(count, axis.stride);
    return b_.CreateGEP(b_.getIntNTy(8 * access_.element_bytes), pointer, elements);
  }

  /// As unsigned numbers, negative positions are past any extent.
  Value* contains(const ViewValues::Bound& bound, Value* position) {
    position = plus(bound.offset, position);
    return e_.known_below(position, bound.extent) ? b_.getTrue() : b_.CreateICmpULT(position, bound.extent);
  }

  Value* contains(const ViewValues::Axis& axis, Value* position) {
    Value* result = b_.getTrue();
    for (const ViewValues::Bound& bound : axis.bounds) result = e_.both(result, contains(bound, position));
    return result;
  }

  Value* inside_along(int axis, int64_t offset, int64_t reg) {
    Value* result = e_.within(layout_, axis, offset, access_.shape[axis]);
    if (axis < first_axis_) {
      for (const auto [leading, index] : llvm::enumerate(access_.indices))
        if (oct::is_tile(index)) result = e_.both(result, contains(view_.axes[leading], e_.get(index)[rows_[reg]]));
      return result;
    }
    // The last bound is the tile's own extent, which is tested above.
    for (const ViewValues::Bound& bound : llvm::drop_end(own(axis).bounds)) {
      auto* start = llvm::dyn_cast<llvm::ConstantInt>(bound.offset);
      auto* extent = llvm::dyn_cast<llvm::ConstantInt>(bound.extent);
      const bool is_static = start != nullptr && extent != nullptr && start->getValue().ult(INT32_MAX);
      result =
          e_.both(result, is_static ? e_.within(layout_, axis, offset + start->getSExtValue(), extent->getSExtValue())
                                    : contains(bound, plus(bases_[axis], b_.getInt64(offset))));
    }
    return result;
  }

  Emitter& e_;
  IRBuilder& b_;
  const Access& access_;
  const layout::Layout& layout_;
  const ViewValues& view_;
  int rank_;
  int first_axis_;
  Value* origin_;
  Value* inside_;
  std::array<Value*, max_rank> bases_{};
  std::vector<int64_t> rows_; ///< For each register, that of the index tiles.
  std::map<std::pair<int, int64_t>, Value*> along_;
  std::map<std::pair<Value*, Value*>, Value*> conjunctions_;
};

/// Vectors that have one mask. If the view's edge may fall within a vector, it is alone and `ragged`, and the threads
/// whose vector is not wholly inside go element by element.
struct Batch {
  Value* mask;
  std::vector<Vector> vectors;
  bool ragged = false;

  Registers edge_masks(Addresses& addresses) const { return ragged ? addresses.inside_each(vectors[0]) : Registers(); }
};

std::vector<Batch> batches(Emitter& e, const Access& access, const layout::Layout& layout, Addresses& addresses) {
  const int64_t width = access.vector_width(layout);
  int64_t& widest = e.access_bytes[oct::TensorOp(access.tensor).getPosition()];
  widest = std::max(widest, width * access.element_bytes);
  std::vector<Batch> all;
  for (Vector& vector : layout.vectors(access.unit_axis, width, static_cast<int>(access.shape.size()))) {
    Value* mask = addresses.inside(vector.front());
    if (width > access.whole_width && addresses.inside(vector.back()) != mask) {
      all.push_back({e.both(mask, addresses.inside(vector.back())), {std::move(vector)}, true});
    } else if (!all.empty() && all.back().mask == mask && !all.back().ragged) {
      all.back().vectors.push_back(std::move(vector));
    } else {
      all.push_back({mask, {std::move(vector)}});
    }
  }
  return all;
}

Registers gather(const Registers& values, const Vector& vector) {
  return llvm::map_to_vector<8>(vector, [&](int64_t reg) { return values[reg]; });
}

void emit_load(Emitter& e, const Access& access, oct::LoadOp op) {
  const layout::Layout layout = e.layout_of(op);
  Addresses addresses(e, access, layout);
  llvm::Type* element = e.type_of(oct::dtype_of(op.getResult()));
  Value* fill = op.getFill() ? e.scalar(op.getFill()) : llvm::Constant::getNullValue(element);
  const auto read = [&](int64_t reg, int64_t count) {
    return e.packer.load(addresses.pointer(reg), e.packer.packed_type(element, count));
  };

  Registers result(layout.count(Level::reg));
  for (const Batch& batch : batches(e, access, layout, addresses)) {
    const auto width = std::ssize(batch.vectors[0]);
    const auto whole = [&] {
      return llvm::map_to_vector<8>(batch.vectors, [&](const Vector& vector) { return read(vector[0], width); });
    };
    const std::optional<int64_t> rest = batch.ragged ? addresses.before_edge(width) : std::nullopt;
    const auto edge = [&] {
      Registers elements(width, fill);
      const Registers each = rest ? Registers() : batch.edge_masks(addresses);
      for (auto [value, mask, reg] : llvm::zip(elements, each, batch.vectors[0]))
        value =
            e.branch(mask, [&] { return e.packer.unpack(read(reg, 1), element); }, [&] { return Registers{fill}; })[0];
      return Registers(batch.vectors.size(), e.packer.pack(elements));
    };
    for (const auto [vector, packed] : llvm::zip(batch.vectors, e.branch(batch.mask, whole, edge)))
      for (const auto [reg, value] : llvm::zip(vector, e.packer.unpack(packed, element))) result[reg] = value;

    // Packing the edge's elements within their branch would wait for them there, ahead of all later loads.
    for (const int64_t reg : llvm::ArrayRef(batch.vectors[0]).take_front(rest.value_or(0))) {
      Value* at_edge = e.both(addresses.inside(batch.vectors[0][0]), e.b.CreateNot(batch.mask));
      const auto alone = [&] { return e.packer.unpack(read(reg, 1), element); };
      result[reg] = e.choose(at_edge, e.branch(at_edge, alone, [&] { return Registers{fill}; })[0], result[reg]);
    }
  }
  e.set(op, result);
}

void emit_store(Emitter& e, const Access& access, oct::StoreOp op) {
  const layout::Layout layout = e.layout_of(op.getValue());
  Addresses addresses(e, access, layout);
  addresses.require(e.is_first_copy(layout));
  const Registers& values = e.get(op.getValue());
  const auto write = [&](const Vector& vector) {
    Value* wanted = op.getMask() ? e.get(op.getMask())[vector[0]] : e.b.getTrue();
    e.only_if(wanted, [&] { e.packer.store(addresses.pointer(vector[0]), e.packer.pack(gather(values, vector))); });
  };

  for (const Batch& batch : batches(e, access, layout, addresses)) {
    const auto whole = [&] {
      llvm::for_each(batch.vectors, write);
      return Registers();
    };
    const auto edge = [&] {
      const Registers each = batch.edge_masks(addresses);
      for (const auto [mask, reg] : llvm::zip(each, batch.vectors[0])) e.only_if(mask, [&] { write({reg}); });
      return Registers();
    };
    e.branch(batch.mask, whole, edge);
  }
}

Value* update(Emitter& e, llvm::AtomicRMWInst::BinOp operation, Value* address, Value* value) {
  llvm::AtomicRMWInst* old = e.b.CreateAtomicRMW(operation, address, value, {}, llvm::AtomicOrdering::Monotonic);
  e.machine.scope_to_device(*old);
  return old;
}

/// Floats without a sign are ordered as signed integers, with NaN on top, and negative ones as unsigned integers in
/// reverse. Neither update disturbs a greater value of the other sign. Both replace a NaN that has its sign set, as
/// those of an x86 host do, so the thread that meets one puts a NaN back.
void raise_float(Emitter& e, Value* address, Value* value) {
  IRBuilder& b = e.b;
  Value* nan = b.getInt32(INT32_MAX);
  Value* bits = b.CreateSelect(b.CreateFCmpUNO(value, value), nan, b.CreateBitCast(value, b.getInt32Ty()));
  const Registers old = e.branch(
      b.CreateIsNotNeg(bits), [&] { return Registers{update(e, llvm::AtomicRMWInst::Max, address, bits)}; },
      [&] { return Registers{update(e, llvm::AtomicRMWInst::UMin, address, bits)}; });
  constexpr uint32_t minus_infinity = 0xff800000;
  e.only_if(b.CreateICmpUGT(old[0], b.getInt32(minus_infinity)),
            [&] { update(e, llvm::AtomicRMWInst::Max, address, nan); });
}

void emit_atomic(Emitter& e, const Access& access, oct::AtomicOp op) {
  const layout::Layout layout = e.layout_of(op.getValue());
  Addresses addresses(e, access, layout);
  addresses.require(e.is_first_copy(layout));
  const bool real = is_float(oct::dtype_of(op.getValue()));
  for (const Batch& batch : batches(e, access, layout, addresses)) {
    e.only_if(batch.mask, [&] {
      for (const Vector& vector : batch.vectors) {
        Value* address = addresses.pointer(vector[0]);
        Value* value = e.get(op.getValue())[vector[0]];
        if (op.getCombine() == oct::Combine::add)
          update(e, real ? llvm::AtomicRMWInst::FAdd : llvm::AtomicRMWInst::Add, address, value);
        else if (real)
          raise_float(e, address, value);
        else
          update(e, llvm::AtomicRMWInst::Max, address, value);
      }
    });
  }
}

/// A thread asks for a cache line at a time. It is only a hint, so the last line of a misaligned row may be left out.
void emit_prefetch(Emitter& e, const Access& access) {
  constexpr int64_t line_bytes = 128;
  if (access.unit_axis < 0) return;
  const int64_t line = line_bytes / access.element_bytes;
  const layout::Layout layout = layout::coalesced(access.shape, access.unit_axis, line, e.block());
  Addresses addresses(e, access, layout);
  addresses.require(e.is_first_copy(layout));
  const int64_t width = std::min(line, layout.run_length(access.unit_axis));
  for (const Vector& vector : layout.vectors(access.unit_axis, width, static_cast<int>(access.shape.size())))
    e.only_if(addresses.inside(vector[0]), [&] { e.machine.prefetch_line(e.b, addresses.pointer(vector[0])); });
}

} // namespace

void emit_access(Emitter& e, const Access& access) {
  llvm::TypeSwitch<mlir::Operation*>(access.op)
      .Case([&](oct::LoadOp op) { emit_load(e, access, op); })
      .Case([&](oct::StoreOp op) { emit_store(e, access, op); })
      .Case([&](oct::AtomicOp op) { emit_atomic(e, access, op); })
      .Case([&](oct::PrefetchOp) { emit_prefetch(e, access); });
}

} // namespace octile::codegen
