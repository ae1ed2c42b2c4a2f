#include "tests/simulator/oracle.h"

#include <stdexcept>

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

namespace octile::test {
namespace {

std::unique_ptr<llvm::Module> parse(const std::string& text, llvm::LLVMContext& context) {
  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(text, diagnostic, context);
  std::string problem;
  llvm::raw_string_ostream stream(problem);
  if (!module) diagnostic.print("", stream);
  if (!module || llvm::verifyModule(*module, &stream)) throw std::logic_error("the test's IR is wrong: " + problem);
  return module;
}

const llvm::fltSemantics& semantics_of(DType format) {
  switch (format) {
  case e4m3fn:
    return llvm::APFloat::Float8E4M3FN();
  case e5m2:
    return llvm::APFloat::Float8E5M2();
  case e4m3fnuz:
    return llvm::APFloat::Float8E4M3FNUZ();
  case e5m2fnuz:
    return llvm::APFloat::Float8E5M2FNUZ();
  default:
    return llvm::APFloat::IEEEhalf();
  }
}

llvm::Constant* constant_of(llvm::Type* type, uint64_t bits) {
  const llvm::APInt value = llvm::APInt(64, bits).trunc(type->getScalarSizeInBits());
  if (type->isIntegerTy()) return llvm::ConstantInt::get(type, value);
  return llvm::ConstantFP::get(type, llvm::APFloat(type->getFltSemantics(), value));
}

} // namespace

std::string assemble(const std::string& text) {
  llvm::LLVMContext context;
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*parse(text, context), stream);
  return bitcode;
}

std::vector<Folded> fold(const std::string& type, const std::string& instruction, const std::vector<Operands>& cases) {
  llvm::LLVMContext context;
  const auto module = parse("define void @f(" + type + " %a, " + type + " %b, " + type + " %c) {\n%r = " + instruction +
                                "\nret void\n}",
                            context);
  llvm::Instruction& subject = module->getFunction("f")->front().front();

  std::vector<Folded> results;
  for (const Operands& values : cases) {
    std::vector<llvm::Constant*> operands;
    for (llvm::Value* operand : subject.operands()) {
      const auto* argument = llvm::dyn_cast<llvm::Argument>(operand);
      operands.push_back(argument != nullptr ? constant_of(operand->getType(), values[argument->getArgNo()])
                                             : llvm::cast<llvm::Constant>(operand));
    }
    const llvm::Constant* result = llvm::ConstantFoldInstOperands(&subject, operands, module->getDataLayout());
    if (const auto* integer = llvm::dyn_cast_if_present<llvm::ConstantInt>(result))
      results.push_back({integer->getZExtValue(), true});
    else if (const auto* real = llvm::dyn_cast_if_present<llvm::ConstantFP>(result))
      results.push_back({real->getValue().bitcastToAPInt().getZExtValue(), true, real->isNaN()});
    else
      results.emplace_back();
  }
  return results;
}

uint32_t reference_encode(DType format, float value) {
  llvm::APFloat number(value);
  bool inexact = false;
  number.convert(semantics_of(format), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return static_cast<uint32_t>(number.bitcastToAPInt().getZExtValue());
}

float reference_decode(DType format, uint32_t code) {
  return llvm::APFloat(semantics_of(format), llvm::APInt(8 * size_of(format), code)).convertToFloat();
}

} // namespace octile::test
