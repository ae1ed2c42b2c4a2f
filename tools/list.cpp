// `octile ops` and `octile devices`.

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/arguments.h"
#include "tools/commands.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string in_columns(const Rows& rows, std::string_view indent = "") {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += indent;
    for (size_t column = 0; column < row.size(); ++column)
      text += fmt::format("{:{}}", row[column], widths[column] + 2);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

Rows tensor_rows(const ops::OpSpec& op, bool outputs) {
  Rows rows;
  for (const ops::TensorSpec& tensor : op.tensors)
    if (tensor.output == outputs)
      rows.push_back({std::string(tensor.name), std::string(tensor.shape), tensor.optional ? "optional" : "",
                      std::string(tensor.help)});
  return rows;
}

Rows option_rows(const ops::OpSpec& op) {
  Rows rows;
  for (const ops::OptionSpec& option : op.options) {
    std::string help(option.help);
    if (!option.choices.empty()) help += fmt::format(" ({})", fmt::join(option.choices, ", "));
    rows.push_back({fmt::format("{}={}", option.name, option.default_value),
                    option.launch_argument ? "at launch" : "compiled in", help});
  }
  return rows;
}

} // namespace

void print_ops() {
  Rows rows;
  for (const ops::OpSpec* op : ops::all_ops()) rows.push_back({std::string(op->name), std::string(op->help)});
  print(in_columns(rows));
}

void print_op(const std::string& name) {
  const ops::OpSpec& op = *from_command_line([&] { return &ops::find_op(name); });
  print(fmt::format("{}: {}\n\nInputs:\n{}\nOutputs:\n{}\nOptions, with their defaults:\n{}", op.name, op.help,
                    in_columns(tensor_rows(op, false), "  "), in_columns(tensor_rows(op, true), "  "),
                    in_columns(option_rows(op), "  ")));
}

void print_devices() {
  Rows rows;
  for (const DeviceInfo& device : list_devices())
    rows.push_back({device.name, device.target.empty() ? "-" : device.target, device.description});
  print(in_columns(rows));
}

} // namespace octile::tools
