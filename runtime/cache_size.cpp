// Sizes as people write them.

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>

#include <fmt/format.h>

#include "octile/cache.h"
#include "octile/error.h"
#include "runtime/text.h"

namespace octile {
namespace {

constexpr uint64_t default_max_size = uint64_t{1} << 30;

std::optional<int> bits_of_unit(const std::string& unit) {
  if (unit.empty() || unit == "b") return 0;
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib"))
    return std::nullopt;
  return 10 * (power + 1);
}

std::optional<uint64_t> size_in(std::string_view typed) {
  const std::string digits(typed.substr(0, typed.find_first_not_of("0123456789.")));
  const std::optional<int> bits = bits_of_unit(text::tidied(typed.substr(digits.size())));
  double number = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  // A fraction of a byte is a size whose unit was forgotten.
  if (!bits || error != std::errc() || stop != end || (*bits == 0 && number != std::floor(number))) return std::nullopt;
  const double bytes = std::ldexp(number, *bits);
  return bytes < 0x1p63 ? std::optional(static_cast<uint64_t>(bytes)) : std::nullopt;
}

} // namespace

uint64_t parse_cache_size(std::string_view text, std::string_view origin) {
  if (const std::optional<uint64_t> bytes = size_in(text::trimmed(text))) return *bytes;
  throw UsageError(fmt::format("{} is '{}'; give a number of bytes below 2^63, or a size like 64K, 500M or 1.5G",
                               origin, text::shown(text)));
}

uint64_t cache_max_size() {
  constexpr const char* variable = "OCTILE_CACHE_MAX_SIZE";
  const char* value = std::getenv(variable);
  return value == nullptr || *value == '\0' ? default_max_size : parse_cache_size(value, variable);
}

} // namespace octile
