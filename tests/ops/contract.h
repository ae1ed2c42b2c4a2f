#pragma once

// What each op promises of a call: which outputs it has, and how near they are to the references.

#include "tests/ops/op_case.h"

namespace octile::test {

/// The type and shape of every output but `workspace`. Scales also have their strides and their memory.
Tensors promised_outputs(const OpCase& call, const std::string& target);

/// "" if `outputs` keep the promise. Otherwise a line for each one that does not.
std::string broken_promises(const OpCase& call, const std::string& target, const Tensors& outputs);

} // namespace octile::test
