// `octile compile --emit`: the text of a call's kernels at one stage, with no device.

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "octile/op_trace.h"
#include "tools/arguments.h"
#include "tools/commands.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

Program parse_file(const CompileArguments& arguments) {
  const InputFile file(arguments.source);
  // One byte past the parser's limit is enough for it to refuse the file.
  constexpr uint64_t enough = (uint64_t{16} << 20) + 1;
  return Program::parse(file.read(0, std::min(file.size(), enough)), file.path());
}

Target choose_target(const CompileArguments& arguments) {
  if (arguments.targets.size() != 1)
    throw CommandLineError(
        fmt::format("--emit writes the text of one target, but there are {}; run the command once for each",
                    arguments.targets.size()));
  const Target target = from_command_line([&] { return Target::named(arguments.targets.front()); });
  if (arguments.stage == Stage::ptx && target.vendor != Vendor::nvidia)
    throw CommandLineError(fmt::format("{} has no ptx; use --emit amdgcn, or an NVIDIA target", target.name));
  if (arguments.stage == Stage::amdgcn && target.vendor != Vendor::amd)
    throw CommandLineError(fmt::format("{} has no amdgcn; use --emit ptx, or an AMD target", target.name));
  return target;
}

/// Each of several kernels comes after a comment that numbers it.
std::string emit_all(const std::vector<Program>& programs, Stage stage, const Target& target) {
  if (programs.size() == 1) return programs.front().emit(stage, target);
  const std::string_view comment = stage == Stage::mlir || stage == Stage::ptx ? "//" : ";";
  std::string text;
  for (size_t number = 1; const Program& program : programs)
    text += fmt::format("{} Kernel {} of {}\n{}\n", comment, number++, programs.size(), program.emit(stage, target));
  return text;
}

const Program& choose_kernel(const std::vector<Program>& programs, int number) {
  if (number < 1 || std::cmp_greater(number, programs.size()))
    throw CommandLineError(fmt::format("--kernel is {}, but the call has {} {}; count from 1, or leave it out", number,
                                       programs.size(), programs.size() == 1 ? "kernel" : "kernels"));
  return programs[number - 1];
}

} // namespace

void emit(const CompileArguments& arguments, Stage stage) {
  const Target target = choose_target(arguments);
  std::vector<Program> programs;
  if (arguments.names_a_file())
    programs.push_back(parse_file(arguments));
  else
    programs = from_command_line(
        [&] { return ops::trace(ops::Signature{arguments.source, arguments.tensors, arguments.settings}, target); });
  const std::string text = arguments.kernel ? choose_kernel(programs, *arguments.kernel).emit(stage, target)
                                            : emit_all(programs, stage, target);

  OutputFile file(arguments.output);
  file.write(text);
  file.commit();
}

} // namespace octile::tools
