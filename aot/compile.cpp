#include "aot/compile.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "aot/ptxas.h"
#include "runtime/artifact_validation.h"
#include "runtime/bundle_search.h"

namespace octile::aot {
namespace {

using runtime::StoredArtifact;

/// The cores that this process may use, which in a container are fewer than the machine has.
int cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

class Compiler {
public:
  Compiler(std::span<const Variant* const> variants, const BuildOptions& options)
      : variants_(variants), options_(options), results_(variants.size()), failures_(variants.size()) {
    const auto needs_ptxas = [](const Variant* variant) {
      return variant->target.vendor == Vendor::nvidia && !variant->target.simulated;
    };
    if (std::ranges::none_of(variants, needs_ptxas)) return;
    ptxas_ = Ptxas::find();
    if (!ptxas_ && !Ptxas::declined()) warn("ptxas was not found", "put it on PATH or name it in OCTILE_PTXAS");
  }

  std::vector<StoredArtifact> run() {
    const size_t jobs = std::min<size_t>(options_.jobs > 0 ? options_.jobs : cores(), variants_.size());
    {
      std::vector<std::jthread> helpers;
      for (size_t job = 1; job < jobs; ++job) helpers.emplace_back([this] { work(); });
      work();
    }
    for (const std::exception_ptr& failure : failures_)
      if (failure) std::rethrow_exception(failure);
    return std::move(results_);
  }

private:
  /// Variants that differ only in what may be in place often have the same PTX.
  struct Cubin {
    std::once_flag made;
    std::string code;
  };

  void work() {
    for (size_t index = next_++; index < variants_.size(); index = next_++) {
      try {
        results_[index] = compile(*variants_[index]);
        const std::lock_guard lock(mutex_);
        if (options_.progress) options_.progress(++done_, variants_.size(), variants_[index]->kernel);
      } catch (...) {
        failures_[index] = std::current_exception();
        next_ = variants_.size();
      }
    }
  }

  StoredArtifact compile(const Variant& variant) {
    StoredArtifact stored{.artifact = variant.program()->compile(variant.target), .body = variant.body};
    Artifact& artifact = stored.artifact;
    artifact.key.constants = variant.constants;
    std::string().swap(artifact.source);
    if (const auto flaw = runtime::find_flaw(artifact))
      throw UsageError(fmt::format("{} cannot be launched: {}; give it fewer arguments", variant.kernel, *flaw));
    if (artifact.format != CodeFormat::ptx || !ptxas_) return stored;

    if (const std::string& cubin = assemble(artifact.code, variant.target); !cubin.empty()) {
      stored.ptx = std::exchange(artifact.code, cubin);
      artifact.format = CodeFormat::cubin;
    }
    return stored;
  }

  /// Empty if ptxas fails.
  const std::string& assemble(const std::string& ptx, const Target& target) {
    Cubin* cubin = nullptr;
    {
      const std::lock_guard lock(mutex_);
      cubin = &cubins_[{target.name, ptx}];
    }
    std::call_once(cubin->made, [&] {
      try {
        cubin->code = ptxas_->assemble(ptx, target); // NOLINT(bugprone-unchecked-optional-access)
      } catch (const Error& error) {
        const std::lock_guard lock(mutex_);
        if (warned_.insert(target.name).second) warn(error.what(), "use the ptxas of a later CUDA");
      }
    });
    return cubin->code;
  }

  void warn(std::string_view cause, std::string_view remedy) const {
    const std::string message = fmt::format(
        "{}, so the bundle holds PTX, which the driver will assemble at each kernel's first launch; for cubins, {}",
        cause, remedy);
    if (options_.warn)
      options_.warn(message);
    else
      std::fputs(fmt::format("octile: warning: {}\n", message).c_str(), stderr);
  }

  std::span<const Variant* const> variants_;
  const BuildOptions& options_;
  std::optional<Ptxas> ptxas_;
  std::vector<StoredArtifact> results_;
  std::vector<std::exception_ptr> failures_;
  std::atomic<size_t> next_ = 0;

  std::mutex mutex_; ///< For the rest, and for the user's functions.
  size_t done_ = 0;
  std::map<std::pair<std::string, std::string>, Cubin> cubins_;
  std::set<std::string> warned_;
};

/// Whether `other` has the same code and plan, and serves every call that this does and more.
bool is_needless(const StoredArtifact& stored, const StoredArtifact& other) {
  const Artifact& a = stored.artifact;
  const Artifact& b = other.artifact;
  return a.target == b.target && a.guards == b.guards && a.equations == b.equations && a.launches == b.launches &&
         stored.body == other.body && runtime::covers(b, a.key) && !runtime::covers(a, b.key);
}

} // namespace

std::vector<StoredArtifact> compile_all(std::span<const Variant* const> variants, const BuildOptions& options) {
  std::vector<StoredArtifact> all = Compiler(variants, options).run();
  std::map<std::string_view, std::vector<const StoredArtifact*>> by_code;
  for (const StoredArtifact& stored : all) by_code[stored.artifact.code].push_back(&stored);

  std::vector<bool> needless;
  needless.reserve(all.size());
  for (const StoredArtifact& stored : all)
    needless.push_back(std::ranges::any_of(by_code[stored.artifact.code],
                                           [&](const StoredArtifact* other) { return is_needless(stored, *other); }));
  std::vector<StoredArtifact> kept;
  for (size_t index = 0; index < all.size(); ++index)
    if (!needless[index]) kept.push_back(std::move(all[index]));
  return kept;
}

} // namespace octile::aot
