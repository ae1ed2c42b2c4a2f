#pragma once

// What the subcommands share in reading their arguments.

#include <string>
#include <string_view>
#include <vector>

#include "octile/error.h"
#include "octile/op_signature.h"

namespace octile::tools {

/// The command itself is wrong, whatever the files hold and the machine has.
class CommandLineError : public Error {
public:
  using Error::Error;
};

/// Runs `body`, all of whose arguments come from the command line, so that a UsageError is the command's fault.
template <class Body> decltype(auto) from_command_line(const Body& body) {
  try {
    return body();
  } catch (const UsageError& error) {
    throw CommandLineError(error.what());
  }
}

struct Assignment {
  std::string name;
  std::string value;
};

/// Splits each NAME=VALUE given to `flag`, and refuses a name that comes twice. `example` is for messages.
std::vector<Assignment> parse_assignments(const std::vector<std::string>& texts, std::string_view flag,
                                          std::string_view example);

/// The op with the options of its --set arguments.
ops::Request make_request(std::string_view op, const std::vector<std::string>& settings);

/// The default device if `name` is empty.
Device open_device(const std::string& name);

} // namespace octile::tools
