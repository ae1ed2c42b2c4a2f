// From the constants of a Call, as ops/calls.h packs them, back to words.

#include <fmt/format.h>

#include "ops/calls.h"
#include "ops/host/gate.h"
#include "ops/host/quantiser.h"
#include "runtime/cache_constants.h"

namespace octile {

std::vector<runtime::NamedConstant> runtime::name_library_constants(const Key& key) {
  using namespace ops;
  if (key.constants.size() != Description::Constants().size() ||
      std::ranges::count(all_ops(), key.kernel, &OpSpec::name) == 0)
    return {};

  const Description given = Description::of(key.constants);
  std::vector<NamedConstant> named;
  const auto add = [&]<class Field>(const char* name, Field Description::* field,
                                    std::span<const std::string_view> choices = {}) {
    std::string value;
    if constexpr (std::is_enum_v<Field>) {
      // A later release may have written a choice that this one lacks.
      const auto index = static_cast<size_t>(given.*field);
      value = index < choices.size() ? std::string(choices[index]) : fmt::to_string(index);
    } else {
      value = fmt::format("{}", given.*field);
    }
    named.push_back({name, std::move(value), given.*field == Description().*field});
  };
  add("stage", &Description::stage, std::array<std::string_view, 3>{"main", "survey", "finish"});
  add("width", &Description::width);
  add("width2", &Description::width2);
  add("group_size", &Description::group_size);
  add("gate", &Description::gate, gate_names);
  add("granularity", &Description::granularity, granularity_names);
  add("scale_layout", &Description::scale_layout, scale_layout_names);
  add("scale_rounding", &Description::scale_rounding, scale_rounding_names);
  add("scale_apply", &Description::scale_apply, scale_apply_names);
  add("overflow", &Description::overflow, overflow_names);
  add("round_residual", &Description::round_residual);
  add("round_before_weight", &Description::round_before_weight);
  add("round_before_quantize", &Description::round_before_quantize);
  add("fast_math", &Description::fast_math);
  add("has_weight_offset", &Description::has_weight_offset);
  add("unusual_limits", &Description::unusual_limits);
  return named;
}

} // namespace octile
