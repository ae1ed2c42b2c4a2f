// A user's kernel has a variant for each way that its calls of Builder::at_most can go. A variant's plan gives the
// ranges that it serves, so the calls just outside them lead to the others.

#include <algorithm>
#include <deque>
#include <optional>

#include <fmt/format.h>

#include "aot/variants.h"
#include "octile/error.h"
#include "runtime/bundle_format.h"

namespace octile::aot {
namespace {

constexpr size_t max_variants = 512;

void add(Program program, const Target& target, std::span<const int64_t> constants, std::vector<Variant>& variants) {
  const std::string body = program.body();
  Program general = program.generalised();
  for (Program* each : {&program, &general}) {
    Artifact plan = each->plan();
    plan.target = target.full_name();
    plan.key.constants.assign(constants.begin(), constants.end());
    variants.push_back(
        {.kernel = plan.key.kernel,
         .target = target,
         .constants = plan.key.constants,
         .body = body,
         .plan = plan,
         .label = runtime::serialize({.artifact = {.key = plan.key, .target = plan.target, .guards = plan.guards}}),
         .program = [shared = std::make_shared<const Program>(std::move(*each))] { return shared; }});
  }
}

/// The call with one extent changed, and those that the plan ties to it. Strides stay, and so do the tensors' classes.
OwnCall resized(OwnCall call, const Artifact& plan, Quantity extent, int64_t value) {
  const auto at = [&](Quantity quantity) -> int64_t& { return call.tensors[quantity.index].shape[quantity.axis]; };
  at(extent) = value;
  // An extent follows from Dims, and each of those is an extent that follows from nothing.
  for (const Guard& guard : plan.guards)
    if (guard.minus.kind == Quantity::Kind::extent) at(guard.value) = at(guard.minus);
  for (const Equation& equation : plan.equations) at(equation.value) = evaluate(equation.expected, call.call());
  return call;
}

/// A call to try. If the kernel refuses it, the search goes on in the same direction, in ever longer steps.
struct Probe {
  OwnCall call;
  Artifact plan; ///< Of the variant that it is a neighbour of.
  Quantity extent;
  int64_t value = 0;
  int64_t step = 0;

  void continue_in(std::deque<Probe>& probes) const {
    constexpr int64_t largest = int64_t{1} << 40;
    if (step < 0 ? value == 0 : value > largest) return;
    const int64_t next = std::max<int64_t>(value + step, 0);
    probes.push_back({call, plan, extent, next, 2 * step});
  }
};

bool is_dim(const Artifact& plan, Quantity extent) {
  const auto fixes = [&](const Guard& guard) { return guard.value == extent && guard.min == guard.max; };
  return std::ranges::none_of(plan.guards, fixes) && std::ranges::count(plan.equations, extent, &Equation::value) == 0;
}

void add_neighbours(const OwnCall& call, const Artifact& plan, std::deque<Probe>& probes) {
  for (const Guard& guard : plan.guards) {
    if (!runtime::bounds_an_extent(guard) || guard.min == guard.max) continue;
    if (guard.min > 0) probes.push_back({call, plan, guard.value, guard.min - 1, -1});
    if (guard.max < INT64_MAX) probes.push_back({call, plan, guard.value, guard.max + 1, 1});
  }
}

/// The stride of an axis of extent 1 has no say in a tensor's class, but will have in a larger call.
void add_larger(const OwnCall& call, const Artifact& plan, std::deque<Probe>& probes) {
  for (size_t position = 0; position < call.tensors.size(); ++position) {
    for (int axis = 0; axis < call.tensors[position].rank; ++axis) {
      const Quantity extent{Quantity::Kind::extent, static_cast<uint8_t>(position), static_cast<uint8_t>(axis)};
      if (call.tensors[position].shape.at(axis) <= 1 && is_dim(plan, extent))
        probes.push_back({call, plan, extent, 2, 1});
    }
  }
}

} // namespace

std::vector<Variant> variants_of(const Kernel& kernel, const Call& call, const Target& target) {
  std::vector<Variant> variants;
  std::deque<Probe> probes;
  const auto visit = [&](const OwnCall& own, Program program) {
    const Artifact plan = program.plan();
    const auto is_known = [&](const Variant& known) {
      return known.plan.guards == plan.guards && known.plan.key.tensors == plan.key.tensors;
    };
    if (std::ranges::any_of(variants, is_known)) return;
    if (variants.size() >= max_variants)
      throw UsageError(fmt::format("{}: its calls of at_most make more than {} variants; compare with fewer limits",
                                   kernel.name(), max_variants));
    if (variants.empty()) add_larger(own, plan, probes);
    add_neighbours(own, plan, probes);
    add(std::move(program), target, call.constants, variants);
  };

  OwnCall example(call);
  for (Tensor& tensor : example.tensors) tensor.dtype = target.resolve(tensor.dtype);
  visit(example, kernel.trace(target, example.call()));
  for (; !probes.empty(); probes.pop_front()) {
    const Probe& probe = probes.front();
    std::optional<OwnCall> own;
    std::optional<Program> program;
    try {
      own = resized(probe.call, probe.plan, probe.extent, probe.value);
      program = kernel.trace(target, own->call());
    } catch (const UsageError&) {
      probe.continue_in(probes);
      continue;
    }
    visit(*own, std::move(*program));
  }
  return variants;
}

std::vector<Variant> variants_of(const Program& program, const Target& target) {
  std::vector<Variant> variants;
  add(Program::parse(program.text(), program.name()), target, {}, variants);
  return variants;
}

} // namespace octile::aot
