#include "codegen/source.h"

#include <llvm/Support/ConvertUTF.h>
#include <mlir/Parser/Parser.h>

namespace octile::codegen {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

constexpr int max_open_brackets = 100;
constexpr size_t max_digits = 400;

/// LLVM's time grows with the square of a chain's length.
constexpr int max_chain = 4096;

struct Fault {
  size_t offset;
  std::string problem;
};

/// Names the character that `text` begins with, which may be invisible or look like another.
std::string describe_stray(llvm::StringRef text) {
  const auto* start = text.bytes_begin();
  llvm::UTF32 code = 0;
  if (llvm::convertUTF8Sequence(&start, text.bytes_end(), &code, llvm::strictConversion) != llvm::conversionOK)
    return fmt::format("the byte {:#04x} is not UTF-8; retype it in ASCII", *text.bytes_begin());
  return fmt::format("the character U+{:04X} can stand only in a string or a comment; retype it in ASCII, or remove it",
                     code);
}

/// Finds what MLIR's parser must not be given. It recurses without limit on brackets and on affine expressions, takes
/// minutes over a very long number, and does not say which character it did not expect.
std::optional<Fault> screen(llvm::StringRef text) {
  if (text.starts_with("ML\xEFR") || text.contains('\0'))
    return Fault{0, "this is not text; save the kernel in the text form, as UTF-8"};
  int open = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const llvm::StringRef rest = text.substr(i);
    if (rest.starts_with("//")) {
      i += std::min(rest.find_first_of("\r\n"), rest.size());
    } else if (rest.starts_with("->")) {
      ++i;
    } else if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (!llvm::isPrint(text[i]) && !llvm::StringRef("\t\r\n").contains(text[i])) {
      return Fault{i, describe_stray(rest)};
    } else if (llvm::StringRef("([{<").contains(text[i])) {
      if (++open > max_open_brackets)
        return Fault{i, fmt::format("more than {} brackets are open here; nest less deeply", max_open_brackets)};
    } else if (llvm::StringRef(")]}>").contains(text[i])) {
      --open;
    } else if (llvm::isDigit(text[i]) && rest.take_while(llvm::isHexDigit).size() > max_digits) {
      return Fault{i, fmt::format("this number has more than {} digits; no type holds it", max_digits)};
    } else if (llvm::StringRef after = rest; after.consume_front("affine_map") || after.consume_front("affine_set")) {
      if (after.ltrim().starts_with("<")) return Fault{i, "no op of a kernel takes an affine map or set; remove it"};
    }
  }
  return std::nullopt;
}

bool is_lowered(mlir::Operation* op) {
  const auto has_layout = [](mlir::Type type) {
    const auto tile = llvm::dyn_cast<mlir::RankedTensorType>(type);
    return tile && tile.getEncoding();
  };
  return llvm::isa<oct::NativeCastOp, oct::ConvertLayoutOp, oct::BarrierOp, oct::AwaitClusterOp, oct::AwaitGridOp>(
             op) ||
         op->hasAttr("scratch") || op->hasAttr("mailbox") || op->hasAttr("shared_bytes") ||
         llvm::any_of(op->getResultTypes(), has_layout);
}

/// The emitter names the ops that it knows. This refuses those that would not even get there, or would be misread.
mlir::LogicalResult check_arithmetic(mlir::Operation* op) {
  if (auto constant = llvm::dyn_cast<arith::ConstantOp>(op)) {
    if (!oct::is_tile(constant) || llvm::isa<mlir::SplatElementsAttr>(constant.getValue())) return mlir::success();
    return op->emitOpError("has elements that differ; compute them from oct.iota, or load them");
  }
  if (op->getNumResults() != 1)
    return op->emitOpError("has several results; docs/dialect.md lists the ops that compile");

  if (auto narrowing = llvm::dyn_cast<arith::TruncFOp>(op))
    if (narrowing.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) !=
        arith::RoundingMode::to_nearest_even)
      return op->emitOpError("can round only to nearest even; leave out the rounding mode");

  const DType from = oct::dtype_of(op->getOperands().back());
  const DType to = oct::dtype_of(op->getResult(0));
  if (llvm::isa<arith::SIToFPOp>(op) && to == bf16 && size_of(from) > 2)
    return op->emitOpError("would round twice on the way to bf16; use oct.cast");
  if (from == boolean && to == boolean &&
      !llvm::isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::CmpIOp, arith::SelectOp>(op))
    return op->emitOpError("does arithmetic on i1; use andi, ori or xori, or widen it with oct.cast");
  // Checked before folding, which would give a constant an overflow rule that is neither of oct.cast's.
  if ((is_fp8(from) || is_fp8(to)) && !llvm::isa<arith::SelectOp, arith::BitcastOp>(op))
    return op->emitOpError("has an FP8 operand or result; convert it with oct.cast");
  return mlir::success();
}

mlir::LogicalResult check_op(mlir::Operation* op) {
  const bool arithmetic = llvm::isa<arith::ArithDialect, mlir::math::MathDialect>(op->getDialect());
  const bool known =
      arithmetic || llvm::isa<oct::OctDialect>(op->getDialect()) || llvm::isa<scf::ForOp, scf::IfOp, scf::YieldOp>(op);
  if (!known) return op->emitOpError("cannot stand in a kernel; docs/dialect.md lists the ops that can");
  if (is_lowered(op)) return op->emitOpError("is already lowered; pass the kernel as it was traced");
  if (const auto extra = op->getDiscardableAttrs(); !extra.empty())
    return op->emitOpError("has the attribute ") << extra.begin()->getName() << ", which means nothing; remove it";
  if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) {
    if (loop.getUnsignedCmp() || loop.getStep().getType().isInteger(1))
      return op->emitOpError("must count in signed integers; use i32 or i64, without 'unsigned'");
    if (const std::optional<int64_t> step = mlir::getConstantIntValue(loop.getStep()); step && *step < 1)
      return op->emitOpError("has the step ") << *step << "; count upwards";
  }
  return arithmetic ? check_arithmetic(op) : mlir::success();
}

mlir::LogicalResult check_kernel(oct::KernelOp kernel) {
  llvm::DenseMap<mlir::Operation*, int> chain_to;
  const auto check = [&](mlir::Operation* op) -> mlir::WalkResult {
    int before = 0;
    for (const mlir::Value operand : op->getOperands())
      before = std::max(before, chain_to.lookup(operand.getDefiningOp()));
    chain_to[op] = before + 1;
    if (before == max_chain)
      return op->emitOpError("ends a chain of more than ") << max_chain << " ops that each use the last; write a loop";
    return check_op(op);
  };
  return mlir::failure(kernel->walk<mlir::WalkOrder::PreOrder>(check).wasInterrupted());
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> read_source(llvm::StringRef text, llvm::StringRef file, mlir::MLIRContext* context) {
  const auto refuse = [&](size_t offset, llvm::StringRef problem) {
    mlir::emitError(mlir::FileLineColLoc::get(context, file, 1 + text.take_front(offset).count('\n'), 1), problem);
    return nullptr;
  };
  text.consume_front("\xEF\xBB\xBF");
  if (const std::optional<Fault> fault = screen(text)) return refuse(fault->offset, fault->problem);

  // The parser wants a terminating zero.
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::parseSourceString<mlir::ModuleOp>(text.str(), context, file);
  if (!module) return nullptr;

  mlir::Block& top = *module->getBody();
  if (top.empty()) return refuse(0, "there is no kernel; write one as oct.kernel @name { ... }");
  auto kernel = llvm::dyn_cast<oct::KernelOp>(top.front());
  if (!kernel || !llvm::hasSingleElement(top)) {
    (kernel ? kernel->getNextNode() : &top.front())->emitOpError("is out of place; a file holds one oct.kernel alone");
    return nullptr;
  }
  if (mlir::failed(check_kernel(kernel))) return nullptr;
  return module;
}

} // namespace octile::codegen
