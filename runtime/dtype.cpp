#include "octile/dtype.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "octile/error.h"

namespace octile {
namespace {

constexpr std::array<std::string_view, 13> names{"f32", "f16", "bf16", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz",
                                                 "i32", "i64", "i16",  "i8",     "bool", "fp8"};
static_assert(names.size() == static_cast<size_t>(fp8) + 1);

} // namespace

std::string_view name_of(DType type) { return type <= fp8 ? names[static_cast<size_t>(type)] : "unknown"; }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end())
    throw UsageError(fmt::format("'{}' is not a type; use one of {}", name, fmt::join(names, ", ")));
  return static_cast<DType>(found - names.begin());
}

} // namespace octile
