#include "ops/host/quantiser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace octile::ops {

void check_format(const Checker& check, DType format) {
  if (!is_fp8(format)) [[unlikely]]
    check.fail(fmt::format("format is {}; use one of {}", name_of(format), fmt::join(format_names, ", ")));
}

void check_fp8_max(const Checker& check, std::optional<float> limit) {
  if (limit && (*limit <= 0 || !std::isfinite(*limit))) [[unlikely]]
    check.fail(fmt::format("fp8_max is {}; use a finite number above 0, or leave it unset", *limit));
}

void check_asked_type(const Checker& check, const Target& target, int position, std::string_view option, DType type) {
  const DType given = check.required(position).dtype;
  if (given == target.resolve(type)) [[likely]]
    return;
  const std::string_view wanted = name_of(target.resolve(type));
  const auto choices = check.op().option(option).choices;
  const bool possible = given != fp8 && std::ranges::count(choices, name_of(given)) > 0;
  check.fail(fmt::format("{0} is {1}, but {2} is {3}{4}; pass {0} as {5}{6}", check.name(position), name_of(given),
                         option, name_of(type),
                         type == fp8 ? fmt::format(", which is {} on {}", wanted, target.name) : "", wanted,
                         possible ? fmt::format(", or set {} to {}", option, name_of(given)) : ""));
}

QuantiserOptions QuantiserOptions::read(std::span<const Scalar> values) {
  const auto own = values.last<quantiser_option_specs(format_option).size()>();
  const auto format = static_cast<size_t>(own[0].integer);
  return {.format = format < formats.size() ? std::optional(formats[format]) : std::nullopt,
          .scales = read_scale_options(own.subspan<1, scale_option_specs.size()>()),
          .amax_floor = real_of(own[4]),
          .fp8_max = optional_real_of(own[5]),
          .scale_rounding = choice_of<ScaleRounding>(own[6]),
          .scale_apply = choice_of<ScaleApply>(own[7]),
          .overflow = choice_of<Overflow>(own[8]),
          .amax = flag_of(own[9])};
}

void QuantiserOptions::check_values(const Checker& check) const {
  check_scale_options(check, scales);
  check.not_negative("amax_floor", amax_floor);
  check_fp8_max(check, fp8_max);
  check.choice("scale_rounding", scale_rounding, scale_rounding_names);
  check.choice("scale_apply", scale_apply, scale_apply_names);
  check.choice("overflow", overflow, overflow_names);
}

void QuantiserOptions::check_defaults(const Checker& check) const {
  const auto refuse = [&](std::string_view option, const auto& value) {
    check.fail(fmt::format("{0} is {1}, but format is none, so nothing is quantised; set format, or leave {0} out",
                           option, value));
  };
  const auto compare = [&](std::string_view option, auto value, auto usual) {
    if (value != usual) [[unlikely]]
      refuse(option, check.op().option(option).choices[static_cast<size_t>(value)]);
  };
  constexpr QuantiserOptions usual;
  if (scales.group_size != usual.scales.group_size) refuse("group_size", scales.group_size);
  compare("granularity", scales.granularity, usual.scales.granularity);
  compare("scale_layout", scales.scale_layout, usual.scales.scale_layout);
  if (amax_floor != usual.amax_floor) refuse("amax_floor", amax_floor);
  if (fp8_max) refuse("fp8_max", *fp8_max);
  compare("scale_rounding", scale_rounding, usual.scale_rounding);
  compare("scale_apply", scale_apply, usual.scale_apply);
  compare("overflow", overflow, usual.overflow);
}

} // namespace octile::ops
