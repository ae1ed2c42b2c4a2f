// Runs passes on kernels in the dialect's text form, for the tests in this folder.
//
//     octile-opt FILE [--target=TARGET] [--verify] [--generic] [--PASS... | --lower | --compile]
//     octile-opt FILE --recompute-scalars | --spare-vectors
//
// Each part of FILE, between lines of `// -----`, is read alone. With --verify, the diagnostics must be those that the
// part's `expected-error` and `expected-remark` comments name. --compile takes the part the whole way, as a user's
// file. In the second form, FILE is LLVM IR for an AMD chip.

#include <llvm/AsmParser/Parser.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include "codegen/amd/spills.h"
#include "codegen/passes/passes.h"
#include "octile/error.h"
#include "octile/program.h"

namespace octile {
namespace {

struct Options {
  std::string file;
  Target target = Target::named("sm_90a");
  std::vector<codegen::KernelPass> passes;
  bool verify = false;
  bool generic = false;
  bool compile = false;
  void (*remedy)(llvm::Module&) = nullptr;
};

Options parse_options(llvm::ArrayRef<char*> arguments) {
  Options options;
  for (llvm::StringRef argument : arguments) {
    if (!argument.consume_front("--")) {
      options.file = argument;
    } else if (argument.consume_front("target=")) {
      options.target = Target::named(argument);
    } else if (argument == "verify") {
      options.verify = true;
    } else if (argument == "generic") {
      options.generic = true;
    } else if (argument == "compile") {
      options.compile = true;
    } else if (argument == "recompute-scalars") {
      options.remedy = codegen::recompute_scalars;
    } else if (argument == "spare-vectors") {
      options.remedy = codegen::spare_vectors;
    } else if (argument == "lower") {
      options.passes.push_back({"lower", codegen::lower});
    } else {
      const auto* pass =
          std::ranges::find(codegen::kernel_passes, std::string_view(argument), &codegen::KernelPass::name);
      if (pass == codegen::kernel_passes.end()) throw UsageError("there is no option or pass --" + argument.str());
      options.passes.push_back(*pass);
    }
  }
  return options;
}

bool run_passes(const llvm::SourceMgr& source, mlir::MLIRContext* context, const Options& options) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::parseSourceFile<mlir::ModuleOp>(source, context);
  if (!module) return false;
  for (const oct::KernelOp kernel : module->getOps<oct::KernelOp>())
    for (const codegen::KernelPass& pass : options.passes)
      if (mlir::failed(pass.run(kernel, options.target)) || mlir::failed(mlir::verify(kernel))) return false;
  module->print(llvm::outs(), mlir::OpPrintingFlags().printGenericOpForm(options.generic));
  llvm::outs() << "\n// -----\n";
  return true;
}

/// Turns the library's message back into a diagnostic. One that lacks the file and the line matches no expectation.
bool compile(llvm::StringRef text, mlir::MLIRContext* context, const Options& options) {
  try {
    llvm::outs() << Program::parse(text, options.file).emit(Stage::llvm, options.target);
    return true;
  } catch (const UsageError& error) {
    llvm::StringRef message = error.what();
    mlir::Location location = mlir::UnknownLoc::get(context);
    if (unsigned line = 0; message.consume_front(options.file + ":") && !message.consumeInteger(10, line))
      location = mlir::FileLineColLoc::get(context, options.file, line, 1);
    mlir::emitError(location, message.ltrim(":0123456789").ltrim());
    return false;
  }
}

bool apply_remedy(llvm::StringRef text, const Options& options) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  const std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(text, error, context);
  if (!module) {
    error.print(options.file.c_str(), llvm::errs());
    return false;
  }
  options.remedy(*module);
  llvm::outs() << *module;
  return true;
}

bool run_part(const std::string& text, const Options& options) {
  if (options.remedy != nullptr) return apply_remedy(text, options);
  llvm::SourceMgr source;
  source.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, options.file), llvm::SMLoc());
  const std::unique_ptr<mlir::MLIRContext> context = oct::make_context();
  const auto run = [&] {
    return options.compile ? compile(text, context.get(), options) : run_passes(source, context.get(), options);
  };
  if (!options.verify) {
    const mlir::SourceMgrDiagnosticHandler printer(source, context.get());
    return run();
  }
  mlir::SourceMgrDiagnosticVerifierHandler expectations(source, context.get());
  run();
  return mlir::succeeded(expectations.verify());
}

bool run_file(const Options& options) {
  const auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(options.file);
  if (!buffer) throw UsageError(fmt::format("cannot read '{}': {}", options.file, buffer.getError().message()));
  bool passed = true;
  size_t lines_before = 0;
  for (const llvm::StringRef part : llvm::split((*buffer)->getBuffer(), "// -----")) {
    // Blank lines in front keep the file's own line numbers.
    if (!part.trim().empty()) passed &= run_part(std::string(lines_before, '\n') + part.str(), options);
    lines_before += part.count('\n');
  }
  return passed;
}

} // namespace
} // namespace octile

int main(int argc, char** argv) {
  try {
    return octile::run_file(octile::parse_options({argv + 1, argv + argc})) ? 0 : 1;
  } catch (const octile::Error& error) {
    llvm::errs() << "octile-opt: " << error.what() << "\n";
    return 2;
  }
}
