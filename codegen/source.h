#pragma once

// Reads a kernel that a person may have written by hand.

#include "dialect/ir/dialect.h"

namespace octile::codegen {

/// A verified module of one kernel, which holds nothing that a pass would not expect. Null, after a diagnostic, if the
/// text is anything else.
mlir::OwningOpRef<mlir::ModuleOp> read_source(llvm::StringRef text, llvm::StringRef file, mlir::MLIRContext* context);

} // namespace octile::codegen
