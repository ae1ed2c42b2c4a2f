// `octile compile`: the text of a kernel at one stage, with no device.

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include <fmt/format.h>

#include "octile/op_trace.h"
#include "tools/arguments.h"
#include "tools/commands.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

/// What `?` stands for: enough rows to choose the variant for large batches.
constexpr int64_t many_rows = 16384;

constexpr std::string_view example = "'x=bf16[?,7168]'";

/// Tensors need addresses for their alignment and identity. These are aligned, far apart, and never followed.
class MadeUpMemory {
public:
  Tensor place(std::string_view name, Tensor tensor) {
    uint64_t bytes = size_of(tensor.dtype);
    bool overflow = false;
    for (int axis = 0; axis < tensor.rank; ++axis)
      overflow |= __builtin_mul_overflow(bytes, static_cast<uint64_t>(tensor.shape[axis]), &bytes);
    if (overflow || bytes > spacing)
      throw CommandLineError(
          fmt::format("{} is {}, which no device could hold; use smaller extents", name, tensor.describe()));
    next_ += spacing;
    tensor.data = reinterpret_cast<void*>(next_); // NOLINT(performance-no-int-to-ptr)
    return tensor;
  }

private:
  static constexpr uintptr_t spacing = uintptr_t{1} << 48;
  uintptr_t next_ = 0;
};

std::vector<std::string_view> split_extents(std::string_view list) {
  std::vector<std::string_view> extents;
  if (list.empty()) return extents;
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find(',', begin), list.size());
    extents.push_back(list.substr(begin, end - begin));
    begin = end + 1;
  }
  return extents;
}

/// Reads "bf16[?,7168]".
Tensor parse_tensor(const ops::TensorSpec& spec, std::string text, const Target& target) {
  const auto wrong = [&, given = text](std::string_view fault) {
    return CommandLineError(fmt::format("--arg '{}={}': {}", spec.name, given, fault));
  };
  std::erase(text, ' ');
  const size_t open = text.find('[');
  if (open == std::string::npos || !text.ends_with(']'))
    throw wrong(fmt::format("this is not a type and a shape; write it like --arg {}", example));

  const auto extents = split_extents(std::string_view(text).substr(open + 1, text.size() - open - 2));
  std::vector<int64_t> shape;
  int64_t unknown = many_rows;
  for (const std::string_view extent : extents) {
    if (extent == "?") {
      if (std::cmp_less_equal(extents.size() - shape.size(), spec.compiled_axes))
        throw wrong(
            fmt::format("axis {} of {} is compiled in; give its extent in place of '?'", shape.size(), spec.name));
      shape.push_back(std::exchange(unknown, 1)); // However many there are, they make the same number of rows.
      continue;
    }
    int64_t value = 0;
    const auto [stop, error] = std::from_chars(extent.data(), extent.data() + extent.size(), value);
    if (error != std::errc() || stop != extent.data() + extent.size() || value < 0)
      throw wrong(fmt::format("'{}' is not an extent; use a count or '?'", extent));
    shape.push_back(value);
  }
  return {nullptr, target.resolve(parse_dtype(text.substr(0, open))), shape};
}

Program trace_op(const CompileArguments& arguments, const Target& target) {
  ops::Request request = make_request(arguments.source, arguments.settings);
  const std::vector<Assignment> given = parse_assignments(arguments.tensors, "--arg", example);
  const auto is_given = [&](std::string_view name) {
    return std::ranges::find(given, name, &Assignment::name) != given.end();
  };

  MadeUpMemory memory;
  for (const auto& [name, text] : given)
    request.set_tensor(name, memory.place(name, parse_tensor(request.op().tensor(name), text, target)));
  for (const ops::TensorSpec& tensor : request.op().tensors)
    if (!tensor.output && !tensor.optional && !is_given(tensor.name))
      throw CommandLineError(
          fmt::format("{0}: {1} is missing; add --arg '{1}=TYPE{2}'", request.op().name, tensor.name, tensor.shape));
  for (const auto& [name, tensor] : request.outputs(target))
    if (!is_given(name)) request.set_tensor(name, memory.place(name, tensor));
  return std::move(ops::trace(request, target).front());
}

bool names_a_file(std::string source) {
  for (char& c : source) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return source.ends_with(".mlir");
}

Program parse_file(const CompileArguments& arguments) {
  if (!arguments.tensors.empty() || !arguments.settings.empty())
    throw CommandLineError(fmt::format("{} declares its own arguments; leave out --arg and --set", arguments.source));
  const InputFile file(arguments.source);
  return Program::parse(file.read(0, file.size()), file.path());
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

} // namespace

void compile(const CompileArguments& arguments) {
  const Target target = choose_target(arguments);
  const Program program = names_a_file(arguments.source)
                              ? parse_file(arguments)
                              : from_command_line([&] { return trace_op(arguments, target); });
  const std::string text = program.emit(arguments.stage, target);

  OutputFile file(arguments.output);
  file.write(text);
  file.commit();
}

} // namespace octile::tools
