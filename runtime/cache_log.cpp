#include "runtime/cache_log.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/text.h"

namespace octile::runtime {
namespace {

std::string in_brief(const std::vector<std::string>& clauses) {
  constexpr size_t most = 3;
  const std::string first = fmt::to_string(fmt::join(clauses | std::views::take(most), ", and "));
  return clauses.size() <= most ? first : fmt::format("{}, and {} more", first, clauses.size() - most);
}

/// What is stale about an entry that has the call's key and guards.
std::string staleness(const StoredArtifact& found, const StoredArtifact& label) {
  if (build_of(found.identity) != build_of(label.identity)) return "is from another compiler build";
  if (found.assembler != label.assembler)
    return fmt::format("is from another driver ({}, not {})", found.assembler, label.assembler);
  return "was traced from another body of the kernel";
}

} // namespace

std::string describe_tensors(const Call& call) {
  std::vector<std::string> tensors;
  for (const Tensor& tensor : call.tensors)
    if (tensor) tensors.push_back(tensor.describe());
  return fmt::format("({})", fmt::join(tensors, ", "));
}

MissLog::MissLog(Wanted wanted) : wanted_(std::move(wanted)) {
  const char* variable = std::getenv("OCTILE_LOG");
  for (const auto part : std::views::split(std::string_view(variable ? variable : ""), ',')) {
    const std::string word = text::tidied({part.begin(), part.end()});
    if (word == "compiles")
      compiles_ = true;
    else if (word == "loads")
      loads_ = true;
    else if (!word.empty() && word != "off")
      throw UsageError(fmt::format("OCTILE_LOG is '{}'; set it to 'compiles', 'loads', 'compiles,loads' or 'off'",
                                   text::shown(variable)));
  }
}

std::string MissLog::explain_memory(std::span<const Artifact* const> loaded) const {
  if (loaded.empty()) return "it is the first call of this kernel";
  const std::vector<std::string> clauses = differences_from_nearest(wanted_, loaded);
  return clauses.empty() ? "its code is loaded only on another device or context" : in_brief(clauses);
}

std::string MissLog::explain_disk(const CacheEntry& entry, bool with_nearest) const {
  if (!entry.fault().empty()) return fmt::format("the cache's entry {} {}", entry.path(), entry.fault());
  const std::vector<StoredArtifact> neighbours = entry.neighbours();
  std::vector<const Artifact*> others;
  const StoredArtifact* stale = nullptr;
  const auto has_our_build = [&](const StoredArtifact& stored) {
    return build_of(stored.identity) == build_of(entry.label().identity);
  };
  for (const StoredArtifact& stored : neighbours) {
    if (!differences(wanted_, stored.artifact).empty())
      others.push_back(&stored.artifact);
    else if (stored.identity == entry.label().identity && stored.assembler == entry.label().assembler)
      return "another process has only just written the cache's entry";
    else if (stale == nullptr || (!has_our_build(*stale) && has_our_build(stored)))
      stale = &stored;
  }
  if (stale != nullptr) return "the cache's entry " + staleness(*stale, entry.label());
  if (others.empty() || !with_nearest) return "the cache has no entry";
  return fmt::format("the cache has no entry (against its nearest, {})",
                     in_brief(differences_from_nearest(wanted_, others)));
}

std::string MissLog::explain(std::span<const Artifact* const> loaded, const BundleSearch& bundles, const Target& target,
                             const CacheEntry& entry) const {
  std::string of_bundles;
  try {
    of_bundles = bundles.explain_miss(target);
  } catch (const UsageError& error) {
    // The call itself read no damaged part, and must not fail because of the log.
    of_bundles = error.what();
  }
  return fmt::format("{}; {}; {}", explain_memory(loaded), of_bundles, explain_disk(entry, loaded.empty()));
}

void MissLog::compiled(std::chrono::microseconds time, std::string_view why) const {
  if (compiles_) print("compiled", time, fmt::format(": {}", why));
}

void MissLog::loaded(std::string_view kind, std::string_view name) const {
  if (loads_) print("loaded", std::chrono::steady_clock::now() - start_, fmt::format(" from the {} {}", kind, name));
}

// One write, so that the lines of threads and processes do not mix.
void MissLog::print(std::string_view verb, std::chrono::duration<double, std::milli> time,
                    std::string_view rest) const {
  const std::string line = fmt::format("octile: {} {}{} for {} in {:.1f} ms{}", verb, wanted_.key.kernel,
                                       describe_tensors(wanted_.call), wanted_.target, time.count(), rest);
  std::fputs((text::shown(line) + '\n').c_str(), stderr);
}

} // namespace octile::runtime
