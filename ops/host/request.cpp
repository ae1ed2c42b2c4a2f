// Calling an op by name, with options as text.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/error.h"
#include "ops/host/definition.h"

namespace octile::ops {
namespace {

template <class Number> std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<Scalar> parse_value(const OptionSpec& option, std::string_view text) {
  const auto choice = std::ranges::find(option.choices, text);
  if (!option.choices.empty() && choice == option.choices.end()) return std::nullopt;
  switch (option.type) {
  case OptionType::boolean:
    if (text == "true" || text == "1") return 1;
    if (text == "false" || text == "0") return 0;
    break;
  case OptionType::integer:
    if (const auto value = parse_number<int64_t>(text)) return *value;
    break;
  case OptionType::real:
    // Kernels take reals as f32.
    if (const auto value = parse_number<double>(text); value && std::abs(*value) <= std::numeric_limits<float>::max())
      return *value;
    break;
  case OptionType::choice:
    return choice - option.choices.begin();
  }
  return std::nullopt;
}

std::string allowed_values(const OptionSpec& option) {
  if (!option.choices.empty()) return fmt::format("one of {}", fmt::join(option.choices, ", "));
  if (option.type == OptionType::boolean) return "true or false";
  std::string kind = option.type == OptionType::integer ? "an integer" : "a finite number";
  return std::isfinite(option.minimum) ? fmt::format("{} that is at least {}", kind, option.minimum) : kind;
}

} // namespace

Scalar parse_option(const OpSpec& op, const OptionSpec& option, std::string_view text) {
  const std::optional<Scalar> value = parse_value(option, text);
  if (value && value->real >= option.minimum) return *value;
  throw UsageError(fmt::format("{}: {} is '{}'; use {}", op.name, option.name, text, allowed_values(option)));
}

Request::Request(std::string_view op) : entry_(&find_entry(op)), options_(entry_->defaults) {}

const OpSpec& Request::op() const { return entry_->definition.spec; }

void Request::set_tensor(std::string_view name, const Tensor& tensor) {
  tensors_[&op().tensor(name) - op().tensors.data()] = tensor;
}

void Request::set_option(std::string_view name, std::string_view value) {
  const OptionSpec& option = op().option(name);
  options_[&option - op().options.data()] = parse_option(op(), option, value);
}

std::vector<NamedTensor> Request::outputs(const Target& target) const {
  return entry_->definition.outputs(target, std::span(tensors_).first(op().tensors.size()), options_);
}

void Request::submit(const Target& target, const CallSink& sink) const {
  entry_->definition.submit(target, std::span(tensors_).first(op().tensors.size()), options_, sink);
}

void Request::prepare(Device device) const {
  submit(device.target(), CallSink([&](const Call& call) { entry_->dispatcher.prepare(device, call); }));
}

void Request::launch(const Stream& stream) const {
  submit(stream.device().target(), CallSink([&](const Call& call) { entry_->dispatcher.launch(stream, call); }));
}

} // namespace octile::ops
