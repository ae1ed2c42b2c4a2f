#include "runtime/bodies.h"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "runtime/bundle_format.h"

namespace octile::runtime {

bool Bodies::admit(const Artifact& plan, const std::string& body) {
  if (body.empty()) return true;
  Known fresh{.body = body};
  std::ranges::copy_if(plan.guards, std::back_inserter(fresh.ranges), bounds_an_extent);
  const auto conflicts = [&](const Known& other) {
    for (const Guard& a : fresh.ranges)
      for (const Guard& b : other.ranges)
        if (a.value == b.value && (a.max < b.min || b.max < a.min)) return false;
    return other.body != body;
  };
  std::vector<Known>& alike =
      known_[fmt::format("{} {}", slot_of(plan.target, plan.key), plan.key.scalar_is_integer.size())];
  if (std::ranges::any_of(alike, conflicts)) return false;
  alike.push_back(std::move(fresh));
  return true;
}

} // namespace octile::runtime
