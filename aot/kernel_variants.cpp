// A user's kernel has a variant for each way that its calls of Builder::at_most can go. A variant's plan gives the
// ranges that it serves, so the calls just outside them lead to the others.

#include <algorithm>
#include <deque>
#include <optional>

#include <fmt/format.h>

#include "aot/variants.h"
#include "octile/error.h"
#include "runtime/artifact_format.h"

namespace octile::aot {
namespace {

constexpr size_t max_ranges = 256;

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

void add_neighbours(const OwnCall& call, const Artifact& plan, std::deque<OwnCall>& calls) {
  for (const auto& [value, minus, min, max] : plan.guards) {
    if (value.kind != Quantity::Kind::extent || minus != Quantity() || min == max) continue;
    if (min > 1) calls.push_back(resized(call, plan, value, min - 1));
    if (max < INT64_MAX) calls.push_back(resized(call, plan, value, max + 1));
  }
}

} // namespace

std::vector<Variant> variants_of(const Kernel& kernel, const Call& call, const Target& target) {
  std::deque<OwnCall> calls{OwnCall(call)};
  for (Tensor& tensor : calls.front().tensors) tensor.dtype = target.resolve(tensor.dtype);

  std::vector<Variant> variants;
  std::vector<std::vector<Guard>> seen;
  for (; !calls.empty(); calls.pop_front()) {
    std::optional<Program> program;
    try {
      program = kernel.trace(target, calls.front().call());
    } catch (const UsageError&) {
      if (seen.empty()) throw;
      continue; // The kernel refuses calls of this size.
    }
    const Artifact plan = program->plan();
    if (std::ranges::find(seen, plan.guards) != seen.end()) continue;
    if (seen.size() == max_ranges)
      throw UsageError(fmt::format("{}: its calls of at_most make more than {} variants; compare with fewer limits",
                                   kernel.name(), max_ranges));
    seen.push_back(plan.guards);
    add_neighbours(calls.front(), plan, calls);
    add(std::move(*program), target, call.constants, variants);
  }
  return variants;
}

std::vector<Variant> variants_of(const Program& program, const Target& target) {
  std::vector<Variant> variants;
  add(Program::parse(program.text(), program.name()), target, {}, variants);
  return variants;
}

} // namespace octile::aot
