#include "octile/bundle_builder.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "aot/compile.h"
#include "aot/manifest.h"
#include "runtime/bodies.h"
#include "runtime/bundle_format.h"
#include "runtime/file.h"
#include "runtime/text.h"

namespace octile {
namespace {

using aot::Variant;

constexpr uint64_t max_text_bytes = uint64_t{16} << 20;

std::string read_text(const std::string& path) {
  try {
    const runtime::File file(path);
    if (file.size() > max_text_bytes)
      throw UsageError(fmt::format("{} has {} bytes, and the limit is {}; check that this is the file you meant",
                                   text::shown(path), file.size(), max_text_bytes));
    return file.read(0, file.size());
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot read {}: {}; check the path", text::shown(path), runtime::explain(error)));
  }
}

std::vector<Target> targets_named(const std::vector<std::string>& names) {
  std::vector<Target> targets(names.size());
  std::ranges::transform(names, targets.begin(), Target::named);
  return targets;
}

template <class... Source>
std::vector<Variant> for_each_of(const std::vector<Target>& targets, const Source&... source) {
  if (targets.empty()) throw UsageError("the bundle has no target; name at least one, such as sm_90a or gfx942");
  std::vector<Variant> all;
  for (const Target& target : targets) std::ranges::move(aot::variants_of(source..., target), std::back_inserter(all));
  return all;
}

/// Runs `body`, and names `place` in any refusal.
template <class Body> auto at(const std::string& place, const Body& body) {
  try {
    return body();
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", place, error.what()));
  }
}

} // namespace

struct BundleBuilder::State {
  void add(const std::vector<Variant>& more) {
    runtime::Bodies with_more = bodies;
    for (const Variant& variant : more)
      if (!with_more.admit(variant.plan, variant.body))
        throw UsageError(
            fmt::format("two different kernels are named {}, and take the same calls; rename one", variant.kernel));
    bodies = std::move(with_more);
    for (const Variant& variant : more) variants.try_emplace(variant.label, variant);
  }

  runtime::Bodies bodies;
  std::vector<Target> targets;
  std::map<std::string, Variant> variants; ///< By label.
};

BundleBuilder::BundleBuilder(const std::vector<std::string>& targets)
    : state_(std::make_unique<State>(State{.targets = targets_named(targets)})) {}
BundleBuilder::BundleBuilder(BundleBuilder&&) noexcept = default;
BundleBuilder& BundleBuilder::operator=(BundleBuilder&&) noexcept = default;
BundleBuilder::~BundleBuilder() = default;

void BundleBuilder::add(const ops::Signature& signature) { state_->add(for_each_of(state_->targets, signature)); }
void BundleBuilder::add(const Kernel& kernel, const Call& call) {
  state_->add(for_each_of(state_->targets, kernel, call));
}
void BundleBuilder::add(const Program& program) { state_->add(for_each_of(state_->targets, program)); }
void BundleBuilder::add_file(const std::string& path) { add(Program::parse(read_text(path), path)); }

void BundleBuilder::add_manifest(const std::string& path) {
  const aot::Manifest manifest = aot::parse_manifest(read_text(path), path);
  const std::vector<Target> own = at(text::shown(path), [&] { return targets_named(manifest.targets); });
  const std::vector<Target>& targets = state_->targets.empty() ? own : state_->targets;
  if (targets.empty())
    throw UsageError(
        fmt::format(R"({} names no target; add "targets": ["sm_90a"] to it, or pass --target)", text::shown(path)));

  std::vector<Variant> all;
  for (const aot::Manifest::Entry& entry : manifest.entries) {
    std::vector<Variant> variants = at(entry.place, [&] {
      if (const auto* signature = std::get_if<ops::Signature>(&entry.kernel)) return for_each_of(targets, *signature);
      const auto& file = std::get<std::string>(entry.kernel);
      return for_each_of(targets, Program::parse(read_text(file), file));
    });
    std::ranges::move(variants, std::back_inserter(all));
  }
  state_->add(all);
}

std::string BundleBuilder::build(const BuildOptions& options) const {
  if (options.jobs < 0) throw UsageError(fmt::format("jobs is {}; use 0 for every core, or a count", options.jobs));
  std::vector<const Variant*> variants;
  for (const auto& [label, variant] : state_->variants) variants.push_back(&variant);
  if (variants.empty()) throw UsageError("the bundle would be empty; add a kernel or an op first");
  std::ranges::sort(variants, {}, [](const Variant* variant) { return std::tie(variant->kernel, variant->label); });
  return runtime::write_bundle(aot::compile_all(variants, options));
}

void BundleBuilder::write(const std::string& path, const BuildOptions& options) const {
  if (const std::error_code error = runtime::replace_file(path, build(options), runtime::Durable::yes))
    throw Error(
        fmt::format("cannot write {}: {}; check the folder and its free space", text::shown(path), error.message()));
}

} // namespace octile
