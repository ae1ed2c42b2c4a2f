#include "runtime/cache_differences.h"

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "octile/error.h"
#include "runtime/cache_constants.h"

namespace octile::runtime {
namespace {

class Comparison {
public:
  Comparison(const Wanted& wanted, const Artifact& artifact) : wanted_(wanted), artifact_(artifact) {
    if (wanted.target != artifact.target) add("the target is {}, not {}", wanted.target, artifact.target);
    compare_tensors();
    compare_scalars();
    compare_constants();
    same_key_ = clauses_.empty() && wanted.key == artifact.key;
    // A guard may name an axis or a scalar that only a call with its key has.
    if (same_key_)
      compare_guards();
    else if (clauses_.empty())
      add("its constants differ");
  }

  /// Less is nearer.
  auto distance() const { return std::tuple(!same_key_, clauses_.size() + other_ranks_, excess_); }

  const std::vector<std::string>& clauses() const { return clauses_; }

private:
  template <class... Args> void add(fmt::format_string<Args...> format, Args&&... args) {
    clauses_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  std::string tensor_name(size_t position) const {
    if (position < wanted_.call.slots.size()) return std::string(wanted_.call.slots[position].name);
    const bool named = position < artifact_.tensors.size() && !artifact_.tensors[position].name.empty();
    return named ? artifact_.tensors[position].name : fmt::format("tensor {}", position);
  }

  std::string scalar_name(size_t position) const {
    const bool named = position < artifact_.scalars.size() && !artifact_.scalars[position].name.empty();
    return named ? artifact_.scalars[position].name : fmt::format("scalar {}", position);
  }

  std::string name(Quantity quantity) const {
    if (quantity.kind == Quantity::Kind::zero) return "zero";
    if (quantity.kind == Quantity::Kind::scalar) return scalar_name(quantity.index);
    return fmt::format("{}.{}[{}]", tensor_name(quantity.index),
                       quantity.kind == Quantity::Kind::extent ? "shape" : "strides", quantity.axis);
  }

  int64_t value(Quantity quantity) const {
    return evaluate({{.op = Step::Op::quantity, .quantity = quantity}}, wanted_.call);
  }

  bool same_count(size_t given, size_t made, std::string_view kind) {
    if (given != made) add("the number of {} is {}, not {}", kind, given, made);
    return given == made;
  }

  void compare_tensors() {
    if (!same_count(wanted_.key.tensors.size(), artifact_.key.tensors.size(), "tensors")) return;
    for (size_t position = 0; position < wanted_.key.tensors.size(); ++position)
      compare_tensor(tensor_name(position), wanted_.key.tensors[position], artifact_.key.tensors[position]);
  }

  void compare_tensor(const std::string& name, const TensorClass& given, const TensorClass& made) {
    if (given == made) return;
    if (given.rank < 0) return add("{} is absent, not given", name);
    if (made.rank < 0) return add("{} is given, not absent", name);
    if (given.dtype != made.dtype) add("{} is {}, not {}", name, name_of(given.dtype), name_of(made.dtype));
    if (given.rank != made.rank) {
      ++other_ranks_;
      return add("{} has rank {}, not {}", name, +given.rank, +made.rank);
    }
    const auto axis = [](int8_t unit) { return unit < 0 ? "no axis" : fmt::format("axis {}", +unit); };
    if (given.unit_axis != made.unit_axis)
      add("{} has a stride of 1 on {}, instead of {}", name, axis(given.unit_axis), axis(made.unit_axis));
    else if (given.alignment != made.alignment)
      add("{} is aligned to {} {}, not {}", name, given.alignment, given.alignment == 1 ? "byte" : "bytes",
          made.alignment);
    const auto memory = [&](int8_t same) { return same < 0 ? "separate" : "the same as " + tensor_name(same); };
    if (given.same_as != made.same_as) add("{} is {}, not {}", name, memory(given.same_as), memory(made.same_as));
  }

  void compare_scalars() {
    const std::vector<bool>& given = wanted_.key.scalar_is_integer;
    const std::vector<bool>& made = artifact_.key.scalar_is_integer;
    if (!same_count(given.size(), made.size(), "scalars")) return;
    const auto kind = [](bool is_integer) { return is_integer ? "an integer" : "floating-point"; };
    for (size_t position = 0; position < given.size(); ++position)
      if (given[position] != made[position])
        add("{} is {}, not {}", scalar_name(position), kind(given[position]), kind(made[position]));
  }

  std::vector<NamedConstant> constants_of(const Key& key) const {
    std::vector<NamedConstant> named;
    if (wanted_.is_library_op) named = name_library_constants(key);
    if (named.empty())
      for (const int64_t constant : key.constants)
        named.push_back({fmt::format("constant {}", named.size()), fmt::to_string(constant)});
    return named;
  }

  void compare_constants() {
    if (!same_count(wanted_.key.constants.size(), artifact_.key.constants.size(), "constants")) return;
    const std::vector<NamedConstant> given = constants_of(wanted_.key);
    const std::vector<NamedConstant> made = constants_of(artifact_.key);
    for (size_t i = 0; i < std::min(given.size(), made.size()); ++i)
      if (given[i].value != made[i].value) add("{} is {}, not {}", given[i].name, given[i].value, made[i].value);
  }

  /// A range may be stated by a guard for each of its ends.
  std::vector<Guard> merged_guards() const {
    std::vector<Guard> merged;
    for (const Guard& guard : artifact_.guards) {
      const auto same = std::ranges::find_if(
          merged, [&](const Guard& other) { return other.value == guard.value && other.minus == guard.minus; });
      if (same == merged.end())
        merged.push_back(guard);
      else
        *same = {guard.value, guard.minus, std::max(same->min, guard.min), std::min(same->max, guard.max)};
    }
    return merged;
  }

  static std::string limits(const Guard& guard) {
    if (guard.min == guard.max) return fmt::format("not {}", guard.min);
    if (guard.max == INT64_MAX) return fmt::format("below {}", guard.min);
    if (guard.min == INT64_MIN) return fmt::format("above {}", guard.max);
    return fmt::format("outside {}..{}", guard.min, guard.max);
  }

  void compare_guards() {
    for (const Guard& guard : merged_guards()) {
      const __int128_t found = static_cast<__int128_t>(value(guard.value)) - value(guard.minus);
      if (found >= guard.min && found <= guard.max) continue;
      excess_ += found < guard.min ? guard.min - found : found - guard.max;
      if (guard.minus == Quantity())
        add("{} is {}, {}", name(guard.value), found, limits(guard));
      else
        add("{} - {} is {}, {}", name(guard.value), name(guard.minus), found, limits(guard));
    }
    for (const auto& [quantity, expected] : artifact_.equations) {
      try {
        if (const int64_t needed = evaluate(expected, wanted_.call); needed != value(quantity))
          add("{} is {}, not {}", name(quantity), value(quantity), needed);
      } catch (const UsageError&) {
        add("what {} must equal overflows", name(quantity));
      }
    }
  }

  const Wanted& wanted_;
  const Artifact& artifact_;
  std::vector<std::string> clauses_;
  bool same_key_ = false;
  size_t other_ranks_ = 0; ///< Each counts twice, since it hides the rest of its class.
  __int128_t excess_ = 0;  ///< How far the call lies outside the guards.
};

} // namespace

std::vector<std::string> differences(const Wanted& wanted, const Artifact& artifact) {
  return Comparison(wanted, artifact).clauses();
}

std::vector<std::string> differences_from_nearest(const Wanted& wanted, std::span<const Artifact* const> artifacts) {
  const auto distance = [&](const Artifact* artifact) { return Comparison(wanted, *artifact).distance(); };
  return differences(wanted, *std::ranges::min(artifacts, {}, distance));
}

} // namespace octile::runtime
