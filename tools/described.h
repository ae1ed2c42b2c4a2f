#pragma once

// The tensors of a call that --arg describes, for the subcommands that read no file.

#include <string>
#include <vector>

#include "octile/op_table.h"

namespace octile::tools {

/// Every tensor of the call, with null data: those of `arguments`, which are like "x=bf16[?,7168]", and those that
/// follow from them. It sets the inputs in `request`.
std::vector<ops::NamedTensor> describe_tensors(ops::Request& request, const std::vector<std::string>& arguments,
                                               const Target& target);

} // namespace octile::tools
