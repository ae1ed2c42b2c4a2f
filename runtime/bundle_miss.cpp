// Why the bundles have no code for a call. This is slow: it reads every plan that they hold.

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/bundle_search.h"
#include "runtime/plan.h"
#include "runtime/refusals.h"
#include "runtime/text.h"

namespace octile::runtime {

std::vector<Artifact> BundleSearch::namesakes() const {
  std::vector<Artifact> plans;
  for (const BundleReader* bundle : bundles_)
    for (size_t variant = 0; variant < bundle->size(); ++variant)
      if (Artifact plan = bundle->read(variant, Depth::plan).artifact; plan.key.kernel == key_.kernel)
        plans.push_back(std::move(plan));
  return plans;
}

void BundleSearch::refuse_mistakes(const Backend& backend, const Survey& survey) const {
  std::vector<Artifact> plans = namesakes();
  std::erase_if(plans, [&](const Artifact& plan) {
    return slot_of("", plan.key) != slot_of("", key_) || plan.tensors.size() > key_.tensors.size();
  });
  const auto takes_other_scalars = [&](const Artifact& plan) { return plan.scalars.size() != call_.scalars.size(); };
  if (!plans.empty() && std::ranges::all_of(plans, takes_other_scalars))
    throw UsageError(fmt::format("{}: the kernel takes {} scalars, but the call has {}; pass just those",
                                 text::shown(key_.kernel), plans.front().scalars.size(), call_.scalars.size()));
  std::erase_if(plans, takes_other_scalars);

  for (Artifact& plan : plans) {
    // The hash of a slot is no proof, and these guards are about to be read from the call.
    if (!std::ranges::equal(plan.key.tensors,
                            std::span(key_.tensors).first(std::min(plan.key.tensors.size(), key_.tensors.size())), {},
                            &TensorClass::rank, &TensorClass::rank))
      continue;
    const auto is_outside = [&](const Guard& guard) {
      if (!bounds_an_extent(guard)) return false;
      const int64_t extent = call_.tensors[guard.value.index].shape.at(guard.value.axis);
      return extent < guard.min || extent > guard.max;
    };
    if (std::ranges::any_of(plan.guards, is_outside)) continue;

    for (size_t i = 0; i < plan.scalars.size(); ++i)
      if (is_integer(plan.scalars[i].type) && !call_.scalars[i].is_integer) refuse_real_scalar(plan, call_, i);
    std::erase_if(plan.guards, [](const Guard& guard) { return guard.value.kind == Quantity::Kind::stride; });
    plan.key = key_;
    const Plan digested(std::move(plan), backend);
    digested.require_guards(call_);
    digested.check(call_, survey);
    return;
  }
}

std::string BundleSearch::explain_miss(const Target& target) const {
  if (bundles_.empty()) return "no bundle was added";
  std::vector<std::string> names;
  names.reserve(bundles_.size());
  for (const BundleReader* bundle : bundles_) names.push_back(fmt::format("'{}'", text::shown(bundle->name())));
  std::set<std::string> targets;
  for (const Artifact& plan : namesakes()) targets.insert(text::shown(plan.target));

  const std::string subject = fmt::format("{} {} {}", names.size() == 1 ? "the bundle" : "the bundles",
                                          fmt::join(names, ", "), names.size() == 1 ? "has" : "have");
  if (targets.empty()) return subject + " no kernel of this name";
  std::vector<std::string> usable = earlier_isas(target);
  usable.insert(usable.end(), {target.full_name(), isa_of(target)});
  if (std::ranges::none_of(usable, [&](const std::string& name) { return targets.contains(name); }))
    return fmt::format("{} this kernel only for {}", subject, fmt::join(targets, ", "));
  return subject + " this kernel only for other types, shapes, options or aliasing";
}

} // namespace octile::runtime
