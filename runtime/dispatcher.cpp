#include "octile/dispatcher.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "octile/error.h"
#include "runtime/artifact_validation.h"
#include "runtime/backend.h"
#include "runtime/bundle_search.h"
#include "runtime/cache_log.h"
#include "runtime/disk_cache.h"
#include "runtime/hash.h"
#include "runtime/plan.h"
#include "runtime/process.h"
#include "runtime/refusals.h"
#include "runtime/survey.h"

namespace octile {

using runtime::Backend;
using runtime::Plan;
using runtime::Survey;

namespace {

constinit std::atomic<uint64_t> compiles{0};
constinit std::atomic<uint64_t> disk_hits{0};
constinit std::atomic<uint64_t> bundle_hits{0};

/// An artifact, loaded on one backend. It never moves, so its module may point into the artifact.
struct Variant {
  Variant(Backend& backend, const Survey& survey, Plan digested)
      : backend(&backend), hash(survey.hash()), words(survey.words().begin(), survey.words().end()),
        plan(std::move(digested)), module(backend.load(plan.artifact())) {}

  const Backend* backend;
  uint64_t hash;
  std::vector<uint64_t> words;
  Plan plan;
  std::unique_ptr<runtime::Module> module;
};

bool jit_allowed() {
  const char* variable = std::getenv("OCTILE_JIT");
  const std::string_view value = variable ? variable : "";
  if (value.empty() || value == "on") return true;
  if (value == "off") return false;
  throw UsageError(fmt::format("OCTILE_JIT is '{}'; set it to 'on' or 'off'", value));
}

/// Runs the compiler, and refuses the call if even the code made for it does not serve it.
Artifact compile(const Recipe& recipe, const Key& key, const Backend& backend, const Call& call) {
  Artifact artifact = recipe.compile();
  ++compiles;
  artifact.key = key;
  artifact.target = backend.target().full_name();

  if (artifact.tensors.size() > call.tensors.size() || artifact.scalars.size() > call.scalars.size()) {
    throw UsageError(fmt::format("{}: the kernel takes {} tensors and {} scalars, but the call has {} and {}; pass "
                                 "every argument",
                                 key.kernel, artifact.tensors.size(), artifact.scalars.size(), call.tensors.size(),
                                 call.scalars.size()));
  }
  for (size_t i = 0; i < artifact.scalars.size(); ++i)
    if (is_integer(artifact.scalars[i].type) && !call.scalars[i].is_integer)
      runtime::refuse_real_scalar(artifact, call, i);
  if (const auto flaw = runtime::find_flaw(artifact))
    throw InternalError(fmt::format("{}: the compiler made a bad plan: {}; please report this", key.kernel, *flaw));
  Plan(artifact, backend).require_guards(call);
  return artifact;
}

runtime::StoredArtifact build(const Recipe& recipe, const Key& key, Backend& backend, const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  runtime::StoredArtifact stored{.artifact = compile(recipe, key, backend, call), .body = recipe.body};
  if (stored.artifact.format == CodeFormat::ptx) stored.ptx = stored.artifact.code;
  backend.assemble(stored.artifact);
  stored.compile_microseconds = (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
  return stored;
}

} // namespace

struct Dispatcher::State {
  static constexpr int bucket_bits = 8;

  State(std::string kernel, RecipeSource source) : kernel(std::move(kernel)), source(std::move(source)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (auto& bucket : buckets) bucket.clear();
  }

  runtime::GrowingList<Variant>& bucket_of(const Survey& survey) {
    return buckets[survey.hash() >> (64 - bucket_bits)];
  }

  /// The oldest variant that fits, so a call keeps its code when a more general variant is added.
  [[gnu::always_inline]] const Variant* find(const Backend& backend, const Call& call, const Survey& survey) {
    return bucket_of(survey).find([&](const Variant& variant) {
      return variant.hash == survey.hash() && variant.backend == &backend &&
             std::ranges::equal(variant.words, survey.words()) && variant.plan.serves(call);
    });
  }

  [[gnu::always_inline]] const Variant& get(Backend& backend, const Call& call, const Survey& survey) {
    const Variant* variant = find(backend, call, survey);
    return variant ? *variant : add(backend, call, survey);
  }

  [[gnu::noinline]] const Variant& add(Backend& backend, const Call& call, const Survey& survey);

  std::vector<const Artifact*> loaded() const {
    std::vector<const Artifact*> all;
    for (const auto& bucket : buckets) {
      bucket.find([&](const Variant& variant) {
        all.push_back(&variant.plan.artifact());
        return false;
      });
    }
    return all;
  }

  const Variant& adopt(runtime::Bundled found, Backend& backend, const Key& key, const Survey& survey,
                       const runtime::MissLog& log);
  const Variant& keep(runtime::StoredArtifact stored, const runtime::CacheEntry& entry, Backend& backend,
                      const Survey& survey);
  [[noreturn]] void refuse_miss(const runtime::BundleSearch& bundles, const Target& target, const Call& call) const;

  std::string kernel;
  RecipeSource source;
  std::optional<LibraryOp> library_op;
  std::array<runtime::GrowingList<Variant>, size_t{1} << bucket_bits> buckets;
};

const Variant& Dispatcher::State::add(Backend& backend, const Call& call, const Survey& survey) {
  // The turn belongs to the target and not the backend, so that eight equal GPUs share one compile through the disk.
  const std::string target = backend.target().full_name();
  const std::string_view words(reinterpret_cast<const char*>(survey.words().data()), survey.words().size_bytes());
  const runtime::Turn turn(this, runtime::hash_bytes(words) ^ runtime::hash_bytes(target));
  if (const Variant* added_meanwhile = find(backend, call, survey)) return *added_meanwhile;

  const Key key = runtime::key_of(kernel, call);
  const runtime::MissLog log({key, call, target, library_op.has_value()});
  const std::optional<Recipe> recipe = source ? std::optional(source(backend.target(), call)) : std::nullopt;
  const runtime::BundleSearch bundles(key, call, [&](const runtime::StoredArtifact& stored) {
    if (recipe ? stored.body != recipe->body : stored.body.empty() != library_op.has_value()) return false;
    Artifact artifact = stored.artifact;
    artifact.key = key;
    return Plan(std::move(artifact), backend).serves(call);
  });
  if (const auto found = bundles.find(backend.target())) return adopt(*found, backend, key, survey, log);

  if (recipe) {
    runtime::CacheEntry entry(key, target, recipe->identity, backend.assembler_version());
    if (std::optional<Artifact> stored = entry.read()) {
      if (Plan plan(std::move(*stored), backend); plan.serves(call)) {
        const Variant& variant = bucket_of(survey).append(backend, survey, std::move(plan));
        ++disk_hits;
        log.loaded("cache's entry", entry.path());
        return variant;
      }
    }
    if (jit_allowed()) {
      const std::string why = log.tells_of_compiles() ? log.explain(loaded(), bundles, backend.target(), entry) : "";
      runtime::StoredArtifact stored = build(*recipe, key, backend, call);
      log.compiled(std::chrono::microseconds(stored.compile_microseconds), why);
      return keep(std::move(stored), entry, backend, survey);
    }
  }
  if (const auto found = bundles.find_earlier(backend.target())) return adopt(*found, backend, key, survey, log);
  bundles.refuse_mistakes(backend, survey);
  refuse_miss(bundles, backend.target(), call);
}

const Variant& Dispatcher::State::adopt(runtime::Bundled found, Backend& backend, const Key& key, const Survey& survey,
                                        const runtime::MissLog& log) {
  const auto load = [&](Artifact artifact) -> const Variant& {
    artifact.key = key;
    backend.assemble(artifact);
    const Variant& variant = bucket_of(survey).append(backend, survey, Plan(std::move(artifact), backend));
    ++bundle_hits;
    log.loaded("bundle", found.bundle->name());
    return variant;
  };
  try {
    return load(found.bundle->read(found.variant, runtime::Depth::code).artifact);
  } catch (const DeviceError&) {
    // The cubin is for another chip, or is newer than the driver.
    runtime::StoredArtifact stored = found.bundle->read(found.variant, runtime::Depth::all);
    if (stored.ptx.empty()) throw;
    stored.artifact.format = CodeFormat::ptx;
    stored.artifact.code = std::move(stored.ptx);
    return load(std::move(stored.artifact));
  }
}

const Variant& Dispatcher::State::keep(runtime::StoredArtifact stored, const runtime::CacheEntry& entry,
                                       Backend& backend, const Survey& survey) {
  // Loading comes first, so that code which the device rejects is never stored.
  Artifact artifact = stored.artifact;
  std::string().swap(artifact.source);
  const Variant& variant = bucket_of(survey).append(backend, survey, Plan(std::move(artifact), backend));
  entry.write(std::move(stored));
  return variant;
}

void Dispatcher::State::refuse_miss(const runtime::BundleSearch& bundles, const Target& target,
                                    const Call& call) const {
  std::string cause = bundles.explain_miss(target);
  if (source)
    cause += fmt::format(", the cache in '{}' lacks it, and OCTILE_JIT=off forbids compiling it",
                         runtime::cache_directory());
  else if (library_op)
    cause += ", and liboctile_runtime has no compiler";
  const std::string remedy =
      library_op
          ? fmt::format("Make a bundle with this line, and name it in OCTILE_BUNDLES:\n  {}",
                        library_op->compile_line(target, call))
          : fmt::format("Add such a call to a bundle with BundleBuilder or octile_add_bundle, or for a kernel in "
                        "the dialect with:\n  octile compile FILE.mlir --target {} -o kernels.octb",
                        target.full_name());
  throw UsageError(fmt::format("{}: there is no code for {} on {}: {}. {}", kernel, runtime::describe_tensors(call),
                               target.full_name(), cause, remedy));
}

Dispatcher::Dispatcher(std::string kernel, RecipeSource source)
    : state_(std::make_unique<State>(std::move(kernel), std::move(source))) {}

Dispatcher::Dispatcher(std::string kernel, RecipeSource source, LibraryOp op)
    : Dispatcher(std::move(kernel), std::move(source)) {
  state_->library_op = std::move(op);
}

Dispatcher::~Dispatcher() = default;

void Dispatcher::prepare(Device device, const Call& call) const {
  const Survey survey(state_->kernel, call);
  state_->get(device.backend(), call, survey).plan.check(call, survey);
}

void Dispatcher::launch(const Stream& stream, const Call& call) const {
  Backend& backend = stream.device().backend();
  const Survey survey(state_->kernel, call);
  const Variant& variant = state_->get(backend, call, survey);
  variant.plan.launch(backend, *variant.module, stream, call, survey);
}

CacheCounters cache_counters() {
  return {.compiles = compiles.load(), .disk_hits = disk_hits.load(), .bundle_hits = bundle_hits.load()};
}

} // namespace octile
