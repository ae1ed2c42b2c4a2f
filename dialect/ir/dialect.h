#pragma once

#include <memory>
#include <optional>

#include "dialect/layout/layout.h"
#include "dialect/upstream.h"
#include "octile/artifact.h"

namespace octile::layout {
llvm::hash_code hash_value(const Layout& layout);
}

namespace octile::oct {
/// Nothing if Octile has no such element type.
std::optional<DType> dtype_of(mlir::Type type);
} // namespace octile::oct

#include "dialect/ir/dialect-decls.inc"
#include "dialect/ir/enum-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/ir/typedef-decls.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/ir/attrdef-decls.inc"
#define GET_OP_CLASSES
#include "dialect/ir/op-decls.inc"

namespace octile::oct {

using Extents = llvm::ArrayRef<int64_t>;

inline constexpr int64_t dynamic = mlir::ShapedType::kDynamic;

/// Far more than fits a block's registers. It keeps arithmetic on shapes from overflowing.
inline constexpr int64_t max_tile_elements = int64_t{1} << 24;

/// Every extent of a product is a multiple of this.
inline constexpr int64_t product_unit = 16;

inline constexpr int max_pipe_slots = 16;

/// Warps in a warpgroup.
inline constexpr int warpgroup = 4;

/// A single-threaded context with the dialect loaded.
std::unique_ptr<mlir::MLIRContext> make_context();

mlir::Type element_type(mlir::MLIRContext* context, DType dtype);

/// Of a scalar, a tile, a view or a pipe that has passed the verifier.
DType dtype_of(mlir::Value value);

/// Empty for a scalar.
Extents shape_of(mlir::Value value);

inline int rank_of(mlir::Value value) { return static_cast<int>(shape_of(value).size()); }
inline bool is_tile(mlir::Value value) { return llvm::isa<mlir::RankedTensorType>(value.getType()); }
inline bool is_shared(mlir::Value value) { return llvm::isa<SharedType, PipeType>(value.getType()); }

/// Saturates just above max_tile_elements.
int64_t element_count(Extents shape);

/// Whether `from` stretches to `to`, with their last axes aligned.
bool broadcasts(Extents from, Extents to);

/// `shape`, with its last two extents counted in groups of `rows` by `columns`.
llvm::SmallVector<int64_t> group_counts(Extents shape, int64_t rows, int64_t columns);

/// A tile's type, or the element type itself for an empty shape.
mlir::Type value_type(Extents shape, mlir::Type element);

/// Of a tile that has one.
layout::Layout layout_of(mlir::Value tile);

/// "[4, ?]".
std::string describe(Extents shape);

/// The argument that a view was cut from.
TensorOp tensor_of(mlir::Value view);

/// The oct.shared or oct.pipe whose memory a shared tile or a pipe is.
mlir::Operation* storage_of(mlir::Value shared);

/// Whether a shared tile has its storage's axes exchanged.
bool is_flipped(mlir::Value shared);

/// The shape of the tile that a view with these indices stands for. It may hold `dynamic`.
llvm::SmallVector<int64_t> accessed_shape(mlir::Value view, mlir::ValueRange indices);

/// Whether a view of one shape can be copied to a shared tile of the other: they differ only in axes of extent 1.
bool fills(Extents accessed, Extents shared);

/// The role that an op is in, or null.
mlir::Region* role_of(mlir::Operation* op);

/// Whether a kernel with roles can have this op only inside one. The ops in its regions are not looked at.
bool needs_role(mlir::Operation* op);

/// With the count of roles, it gives the block's warps.
int first_warp_of(RolesOp op, size_t role);

/// What each thread has before the roles trade registers.
int starting_registers(RolesOp op);

/// Part of the kernel's verifier, for once its views are known to be sound.
mlir::LogicalResult verify_tensors_of_roles(KernelOp kernel);

/// Where a dim takes its value from. Nothing if no tensor names it.
std::optional<Quantity> source_of(DimOp dim);

/// A scalar's position in the call.
int position_of(ScalarOp scalar);

/// `value` as the host would compute it from a call. Nothing if it depends on the device, or is too large.
std::optional<Expression> launch_expression(mlir::Value value);

} // namespace octile::oct
