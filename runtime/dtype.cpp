#include "octile/dtype.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "octile/error.h"
#include "runtime/dtype_names.h"
#include "runtime/nearest.h"
#include "runtime/text.h"

namespace octile {
namespace {

constexpr std::array<std::string_view, 13> names{"f32", "f16", "bf16", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz",
                                                 "i32", "i64", "i16",  "i8",     "bool", "fp8"};
static_assert(names.size() == static_cast<size_t>(fp8) + 1);

/// A bare "e4m3" is not here: it is e4m3fn to NVIDIA and e4m3fnuz to gfx942.
constexpr auto other_names = std::to_array<std::pair<std::string_view, DType>>({
    {"float32", f32},
    {"fp32", f32},
    {"float", f32},
    {"float16", f16},
    {"fp16", f16},
    {"half", f16},
    {"bfloat16", bf16},
    {"f8_e4m3", e4m3fn},
    {"int32", i32},
    {"int64", i64},
    {"int16", i16},
    {"int8", i8},
    {"boolean", boolean},
});

std::string_view without(std::string_view word, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes)
    if (word.starts_with(prefix)) return word.substr(prefix.size());
  return word;
}

std::optional<DType> own_name(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<DType>(found - names.begin());
}

} // namespace

std::optional<DType> runtime::find_dtype(std::string_view typed) {
  if (const std::optional<DType> exact = own_name(typed)) return exact;
  const std::string tidy = text::tidied(typed);
  const std::string_view word = without(tidy, {"torch.", "numpy.", "np.", "jax.numpy.", "jnp.", "ml_dtypes.", "tl."});
  for (const auto& [name, type] : other_names)
    if (name == word) return type;
  const std::optional<DType> format = own_name(without(word, {"float8_", "fp8_", "f8_", "f8"}));
  return format && is_fp8(*format) ? format : own_name(word);
}

std::string_view name_of(DType type) { return type <= fp8 ? names[static_cast<size_t>(type)] : "unknown"; }

DType parse_dtype(std::string_view name) {
  if (const std::optional<DType> type = runtime::find_dtype(name)) return *type;
  throw UsageError(fmt::format("'{}' is not a type; {}use one of {}", text::shown(name), did_you_mean(name, names),
                               fmt::join(names, ", ")));
}

} // namespace octile
