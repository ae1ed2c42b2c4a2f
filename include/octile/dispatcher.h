#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "octile/artifact.h"
#include "octile/device.h"

namespace octile {

/// How to get the code for one call.
struct Recipe {
  /// Tells this code from any other with the same key and target: the compiler's build, and the variant's name or a
  /// hash of the traced kernel. It is part of the disk cache's key.
  std::string identity;

  /// Called only if the disk cache misses, while the Call is still alive. The dispatcher fills in the artifact's key.
  std::function<Artifact()> compile;

  /// For a user's kernel, Program::body. Bundled code that was made from another body is passed over.
  std::string body;
};

/// The compiler, as the runtime knows it. It throws UsageError for a call that the kernel cannot serve. If it is empty,
/// only bundles have code.
using RecipeSource = std::function<Recipe(const Target&, const Call&)>;

/// Marks a kernel as one of the library's, which means the same in every release.
struct LibraryOp {
  /// The `octile compile` line that would supply a call's code.
  std::function<std::string(const Target&, const Call&)> compile_line;
};

/// Finds the code for each call of one kernel (in memory, in a bundle, on disk, or else by compiling), and launches it.
/// Any number of threads may use it at once.
class OCTILE_API Dispatcher {
public:
  Dispatcher(std::string kernel, RecipeSource source);
  Dispatcher(std::string kernel, RecipeSource source, LibraryOp op);
  ~Dispatcher();
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  /// Does all the slow work of a launch, and launches nothing. The tensors' memory is not touched.
  void prepare(Device device, const Call& call) const;

  /// Once a call like this one was prepared or launched, this never allocates, compiles or synchronises.
  void launch(const Stream& stream, const Call& call) const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Counts since the process began, over all kernels. A warm launch counts as none.
struct CacheCounters {
  uint64_t compiles = 0;
  uint64_t disk_hits = 0;
  uint64_t bundle_hits = 0;
};

OCTILE_API CacheCounters cache_counters();

} // namespace octile
