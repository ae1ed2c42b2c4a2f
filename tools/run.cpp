// `octile run`: an op on the tensors of a safetensors file.

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/arguments.h"
#include "tools/commands.h"
#include "tools/safetensors.h"

namespace octile::tools {
namespace {

struct Input {
  std::string_view name;
  std::string stored_name;
  bool required = false;
};

std::vector<Input> inputs_of(const ops::OpSpec& op, const std::vector<std::string>& renames) {
  std::vector<Input> inputs;
  for (const ops::TensorSpec& tensor : op.tensors)
    if (!tensor.output)
      inputs.push_back({.name = tensor.name, .stored_name = std::string(tensor.name), .required = !tensor.optional});

  for (const auto& [name, stored_name] : parse_assignments(renames, "--rename", "x=model.layers.0.input")) {
    const auto input = std::ranges::find(inputs, name, &Input::name);
    if (input == inputs.end()) {
      std::vector<std::string_view> names(inputs.size());
      std::ranges::transform(inputs, names.begin(), &Input::name);
      throw CommandLineError(
          fmt::format("--rename: {} has no input '{}'; use one of {}", op.name, name, fmt::join(names, ", ")));
    }
    input->stored_name = stored_name;
    input->required = true;
  }
  return inputs;
}

[[noreturn]] void fail_missing(const Input& input, const SafetensorsReader& reader, const std::string& path) {
  constexpr size_t most_shown = 12;
  std::vector<std::string> names = reader.names();
  if (names.size() > most_shown) {
    names[most_shown] = fmt::format("and {} more", names.size() - most_shown);
    names.resize(most_shown + 1);
  }
  if (names.empty()) names.emplace_back("none");
  throw Error(fmt::format("{} has no tensor '{}' (it has {}); add it, or take another with --rename {}=NAME", path,
                          input.stored_name, fmt::join(names, ", "), input.name));
}

} // namespace

void run(const RunArguments& arguments) {
  ops::Request request = make_request(arguments.op, arguments.settings);
  std::vector<Input> inputs = inputs_of(request.op(), arguments.renames);
  const Device device = from_command_line(
      [&] { return arguments.device.empty() ? Device::open_default() : Device::open(arguments.device); });

  // Shapes are checked before any tensor's bytes are read.
  const SafetensorsReader reader(arguments.input);
  std::erase_if(inputs, [&](const Input& input) { return !input.required && !reader.contains(input.stored_name); });
  for (const Input& input : inputs) {
    if (!reader.contains(input.stored_name)) fail_missing(input, reader, arguments.input);
    request.set_tensor(input.name, reader.describe(input.stored_name));
  }
  const std::vector<ops::NamedTensor> outputs = request.outputs(device.target());

  std::vector<Array> loaded;
  for (const Input& input : inputs)
    request.set_tensor(input.name, loaded.emplace_back(reader.load(input.stored_name, device)));
  std::vector<NamedArray> results;
  for (const auto& [name, tensor] : outputs) {
    const std::vector shape(tensor.shape.begin(), tensor.shape.begin() + tensor.rank);
    results.push_back({.name = std::string(name), .array = Array(device, tensor.dtype, shape)});
    request.set_tensor(name, results.back().array);
  }

  const Stream stream = device.stream();
  request.launch(stream);
  stream.synchronize();

  OutputFile file(arguments.output);
  write_safetensors(file, std::move(results));
  file.commit();
}

} // namespace octile::tools
