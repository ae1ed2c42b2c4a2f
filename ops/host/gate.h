#pragma once

// The options that a norm shares with its backward pass.

#include <array>

#include <fmt/format.h>

#include "ops/host/check.h"
#include "ops/host/definition.h"

namespace octile::ops {

inline constexpr std::array<std::string_view, 3> gate_names{"none", "swish", "silu"};

constexpr OptionSpec gate_option(Gate usual) {
  OptionSpec option = choice_option("gate", gate_names, "y = z, h * sigmoid(z) or z * sigmoid(z)");
  option.default_value = gate_names[static_cast<size_t>(usual)];
  return option;
}

inline constexpr OptionSpec weight_offset_option{.name = "weight_offset",
                                                 .default_value = "0",
                                                 .launch_argument = true,
                                                 .help = "Added to the weight, which is 1 if absent; 1 for Gemma"};

inline void check_weight_offset(const Checker& check, float offset) {
  if (!std::isfinite(offset)) [[unlikely]]
    check.fail(fmt::format("weight_offset is {}; use a finite number", offset));
}

} // namespace octile::ops
