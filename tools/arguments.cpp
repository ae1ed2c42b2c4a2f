#include "tools/arguments.h"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/text.h"

namespace octile::tools {

std::vector<Assignment> parse_assignments(const std::vector<std::string>& texts, std::string_view flag,
                                          std::string_view example) {
  std::vector<Assignment> assignments;
  for (const std::string_view given : texts) {
    const size_t equals = std::min(given.find('='), given.size());
    Assignment assignment{.name = std::string(text::trimmed(given.substr(0, equals))),
                          .value = std::string(text::trimmed(given.substr(std::min(equals + 1, given.size()))))};
    if (assignment.name.empty() || assignment.value.empty())
      throw CommandLineError(
          fmt::format("{0} '{1}' needs a name and a value; write it like {0} {2}", flag, text::shown(given), example));
    if (std::ranges::find(assignments, assignment.name, &Assignment::name) != assignments.end())
      throw CommandLineError(fmt::format("{} gives {} twice; keep one", flag, text::shown(assignment.name)));
    assignments.push_back(std::move(assignment));
  }
  return assignments;
}

ops::Request make_request(std::string_view op, const std::vector<std::string>& settings) {
  return from_command_line([&] { return ops::request_with(op, settings); });
}

Device open_device(const std::string& name) {
  return from_command_line([&] { return name.empty() ? Device::open_default() : Device::open(name); });
}

} // namespace octile::tools
