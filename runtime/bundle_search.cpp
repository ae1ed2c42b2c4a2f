#include "runtime/bundle_search.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "octile/bundle.h"
#include "runtime/process.h"

namespace octile {
namespace runtime {
namespace {

constinit GrowingList<Bundle> added;

const BundleReader& open_listed(const std::string& path) {
  static constinit GrowingList<BundleReader> listed;
  const Turn turn(&listed);
  if (const BundleReader* known = listed.find([&](const BundleReader& reader) { return reader.name() == path; }))
    return *known;
  try {
    return listed.append(path);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("OCTILE_BUNDLES: {}", error.what()));
  }
}

std::vector<const BundleReader*> bundles_in_use() {
  std::vector<const BundleReader*> all;
  added.find([&](const Bundle& bundle) {
    all.push_back(&bundle.reader());
    return false;
  });
  const char* paths = std::getenv("OCTILE_BUNDLES");
  for (const auto path : std::views::split(std::string_view(paths ? paths : ""), ':'))
    if (!path.empty()) all.push_back(&open_listed({path.begin(), path.end()}));
  return all;
}

TensorClass class_at(const Key& key, size_t position) {
  return position < key.tensors.size() ? key.tensors[position] : TensorClass();
}

bool covers(const TensorClass& made, const TensorClass& given) {
  if (made.rank < 0 || given.rank < 0) return made.rank == given.rank;
  if (made.dtype != given.dtype || made.rank != given.rank) return false;
  if (made.unit_axis == given.unit_axis) return made.alignment <= given.alignment;
  // The alignment of a class leaves out its stride of 1, which this code takes as one more stride.
  return made.unit_axis < 0 && std::cmp_less_equal(made.alignment, size_of(made.dtype));
}

/// The more, the faster the code.
int assumptions_of(const Key& key) {
  int count = 0;
  for (const TensorClass& tensor : key.tensors)
    count +=
        (tensor.unit_axis >= 0 ? 16 : 0) + (2 * std::countr_zero(tensor.alignment)) - (tensor.same_as >= 0 ? 1 : 0);
  return count;
}

} // namespace

bool covers(const Artifact& made, const Key& given) {
  const Key& key = made.key;
  if (key.kernel != given.kernel || key.constants != given.constants ||
      key.scalar_is_integer.size() != given.scalar_is_integer.size() || made.tensors.size() > given.tensors.size())
    return false;
  for (size_t i = 0; i < key.scalar_is_integer.size(); ++i) {
    const bool takes_reals = i < made.scalars.size() && made.scalars[i].type == f32;
    if (!takes_reals && key.scalar_is_integer[i] != given.scalar_is_integer[i]) return false;
  }

  const auto memory_of = [](const Key& of, size_t position) {
    const int8_t same = class_at(of, position).same_as;
    return same < 0 ? position : static_cast<size_t>(same);
  };
  const auto is_written = [&](size_t position) {
    return position < made.tensors.size() && made.tensors[position].written;
  };
  for (size_t i = 0; i < std::max(key.tensors.size(), given.tensors.size()); ++i) {
    if (!covers(class_at(key, i), class_at(given, i))) return false;
    // The code orders a write against the accesses to another tensor only if it knows that they may be one.
    for (size_t j = 0; j < i; ++j)
      if (memory_of(given, i) == memory_of(given, j) && (is_written(i) || is_written(j)) &&
          memory_of(key, i) != memory_of(key, j))
        return false;
  }
  return true;
}

BundleSearch::BundleSearch(const Key& key, const Call& call, std::function<bool(const StoredArtifact&)> serves)
    : key_(key), call_(call), serves_(std::move(serves)), bundles_(bundles_in_use()) {}

std::optional<Bundled> BundleSearch::find(std::string_view isa, const Target& target) const {
  std::optional<Bundled> best;
  std::tuple<int, bool, bool> best_merit;
  std::string body; // The first bundle that serves says which kernel this is.
  for (const BundleReader* bundle : bundles_) {
    for (const size_t variant : bundle->candidates(isa, key_, call_)) {
      const StoredArtifact stored = bundle->read(variant, Depth::plan);
      const Artifact& artifact = stored.artifact;
      const auto fits = [&](const Launch& launch) { return launch.shared_bytes <= target.shared_bytes; };
      const std::tuple merit(assumptions_of(artifact.key), artifact.target == target.full_name(),
                             artifact.format != CodeFormat::ptx);
      if ((best && (merit <= best_merit || stored.body != body)) || !covers(artifact, key_) ||
          !std::ranges::all_of(artifact.launches, fits) || !serves_(stored))
        continue;
      best = {bundle, variant};
      best_merit = merit;
      body = stored.body;
    }
  }
  return best;
}

std::optional<Bundled> BundleSearch::find(const Target& target) const { return find(isa_of(target), target); }

std::vector<std::string> BundleSearch::earlier_isas(const Target& target) {
  std::vector<std::string> isas;
  if (target.vendor != Vendor::nvidia || target.simulated) return isas;
  const auto capability_of = [](const Target& chip) { return std::stoi(chip.name.substr(chip.name.find('_') + 1)); };
  // PTX for a target that ends in "a" runs on that chip alone.
  for (const Target& other : Target::all())
    if (other.vendor == Vendor::nvidia && !other.isa.ends_with('a') && capability_of(other) <= capability_of(target))
      isas.insert(isas.begin(), other.isa);
  return isas;
}

std::optional<Bundled> BundleSearch::find_earlier(const Target& target) const {
  for (const std::string& isa : earlier_isas(target))
    if (const std::optional<Bundled> found = find(isa, target)) return found;
  return std::nullopt;
}

} // namespace runtime

void add_bundle(const Bundle& bundle) {
  if (!runtime::added.find(
          [&](const Bundle& known) { return known.reader().contents() == bundle.reader().contents(); }))
    runtime::added.append(bundle);
}

} // namespace octile
