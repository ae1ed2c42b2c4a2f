// Registers and spills, as the vendors' object files record them.

#include "octile/resources.h"

#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Object/ELF.h>
#include <llvm/Support/Endian.h>

#include <fmt/format.h>

#include "aot/ptxas.h"
#include "octile/error.h"
#include "octile/program.h"

namespace octile {
namespace {

using Elf = llvm::object::ELF64LEFile;
using llvm::support::endian::read16le;
using llvm::support::endian::read32le;

[[noreturn]] void refuse(std::string_view cause) { throw Error(fmt::format("its code cannot be read ({})", cause)); }

template <class T> T checked(llvm::Expected<T> result) {
  if (!result) refuse(llvm::toString(result.takeError()));
  return std::move(*result);
}

// .nv.info is a list of attributes, each of a format (1 byte), a kind (1) and a value (2). In the sized format the
// value is the length of a payload that follows. The two kinds here have a symbol's index and a number, 4 bytes each.
Resources from_cubin(const Elf& elf, std::string_view symbol) {
  constexpr uint8_t sized = 4;
  constexpr uint8_t stack_size = 0x12;
  constexpr uint8_t register_count = 0x2F;

  Resources found;
  for (const Elf::Elf_Shdr& section : checked(elf.sections())) {
    if (checked(elf.getSectionName(section)) != ".nv.info") continue;
    const Elf::Elf_Shdr* symbols = checked(elf.getSection(section.sh_link));
    const llvm::StringRef names = checked(elf.getStringTableForSymtab(*symbols));
    for (llvm::ArrayRef<uint8_t> rest = checked(elf.getSectionContents(section)); rest.size() >= 4;) {
      const uint8_t kind = rest[1];
      const size_t length = rest[0] == sized ? read16le(&rest[2]) : 0;
      if (4 + length > rest.size()) refuse("an attribute runs past its section");
      if (length == 8 && (kind == stack_size || kind == register_count) &&
          std::string_view(checked(checked(elf.getSymbol(symbols, read32le(&rest[4])))->getName(names))) == symbol)
        (kind == stack_size ? found.spilled_bytes : found.registers) = read32le(&rest[8]);
      rest = rest.drop_front(4 + length);
    }
  }
  if (found.registers == 0) refuse("the cubin states no register count");
  return found;
}

std::string metadata_of(const Elf& elf) {
  std::string metadata;
  for (const Elf::Elf_Shdr& section : checked(elf.sections())) {
    if (section.sh_type != llvm::ELF::SHT_NOTE) continue;
    llvm::Error error = llvm::Error::success();
    for (const Elf::Elf_Note& note : elf.notes(section, error))
      if (note.getName() == "AMDGPU" && note.getType() == llvm::ELF::NT_AMDGPU_METADATA)
        metadata = note.getDescAsStringRef(4).str();
    if (error) refuse(llvm::toString(std::move(error)));
  }
  return metadata;
}

Resources from_code_object(const Elf& elf, std::string_view symbol) {
  const std::string metadata = metadata_of(elf);
  llvm::msgpack::Document document;
  if (!document.readFromBlob(metadata, false) || !document.getRoot().isMap()) refuse("it has no metadata");
  const auto field = [](llvm::msgpack::DocNode& map, const char* name, llvm::msgpack::Type type) {
    llvm::msgpack::DocNode node = map.isMap() ? map.getMap()[name] : llvm::msgpack::DocNode();
    if (node.isEmpty() || node.getKind() != type) refuse(fmt::format("its metadata lacks {}", name));
    return node;
  };
  llvm::msgpack::DocNode kernels = field(document.getRoot(), "amdhsa.kernels", llvm::msgpack::Type::Array);
  for (llvm::msgpack::DocNode& kernel : kernels.getArray()) {
    if (std::string_view(field(kernel, ".name", llvm::msgpack::Type::String).getString()) != symbol) continue;
    const auto number = [&](const char* name) {
      return static_cast<int64_t>(field(kernel, name, llvm::msgpack::Type::UInt).getUInt());
    };
    return {number(".vgpr_count"), number(".sgpr_count"), number(".private_segment_fixed_size")};
  }
  refuse("its metadata lacks the kernel");
}

aot::Ptxas find_ptxas() {
  if (std::optional<aot::Ptxas> ptxas = aot::Ptxas::find()) return std::move(*ptxas);
  throw Error("only ptxas can tell, and there is none; put it on PATH, or name it in OCTILE_PTXAS");
}

} // namespace

std::vector<Resources> resources_of(const Artifact& artifact) {
  Target chip = Target::named(artifact.target);
  chip.simulated = false;
  if (artifact.format == CodeFormat::llvm_bitcode) {
    if (artifact.source.empty()) throw Error("it is simulated, and its dialect was not kept");
    return resources_of(Program::parse(artifact.source, artifact.key.kernel).compile(chip));
  }

  const std::string code =
      artifact.format == CodeFormat::ptx ? find_ptxas().assemble(artifact.code, chip) : artifact.code;
  if (!code.starts_with("\177ELF\2\1")) refuse("it is no 64-bit ELF file");
  const Elf elf = checked(Elf::create(code));
  std::vector<Resources> all;
  for (const Launch& launch : artifact.launches)
    all.push_back(artifact.format == CodeFormat::amd_code_object ? from_code_object(elf, launch.symbol)
                                                                 : from_cubin(elf, launch.symbol));
  return all;
}

} // namespace octile
