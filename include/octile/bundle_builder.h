#pragma once

// Compiling ahead of time. It needs no GPU.
//
//   octile::BundleBuilder builder({"sm_90a", "gfx942"});
//   builder.add({.op = "rms_norm", .tensors = {"x=bf16[?,7168]", "weight=bf16[7168]"}, .options = {"format=fp8"}});
//   builder.add(my_kernel, Tensor(nullptr, bf16, {64, 7168}), Tensor(nullptr, bf16, {64, 7168}), 1e-5f);
//   builder.write("model.octb");

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "octile/kernel.h"
#include "octile/op_signature.h"

namespace octile {

struct BuildOptions {
  /// Threads; 0 is one for each core.
  int jobs = 0;

  /// Told of each variant that is done, by one thread at a time.
  std::function<void(size_t done, size_t total, std::string_view kernel)> progress;

  /// Told why NVIDIA code is left as PTX. By default that goes to standard error.
  std::function<void(std::string_view message)> warn;
};

/// Each `add` checks its arguments for every target, and throws UsageError having added nothing.
class OCTILE_API BundleBuilder {
public:
  /// Names for Target::named. With none, only a manifest that lists its own can be added.
  explicit BundleBuilder(const std::vector<std::string>& targets);
  BundleBuilder(BundleBuilder&&) noexcept;
  BundleBuilder& operator=(BundleBuilder&&) noexcept;
  ~BundleBuilder();

  /// A library op: its variants for every row count, in place or not, and one for any strides and alignment.
  void add(const ops::Signature& signature);

  /// A kernel for calls like this one, whose memory is not touched: its variants for every value of its Dims, and the
  /// same for any strides and alignment. Null data stands for separate, aligned memory, and `fp8` for each target's
  /// own. For a call in place, give the two tensors one address.
  template <class... Args> void add(const Kernel& kernel, const Args&... args) {
    add(kernel, CallArguments<Args...>(args...).call());
  }
  void add(const Kernel& kernel, const Call& call);

  /// A kernel in the dialect: as it is declared, and for any strides and alignment.
  void add(const Program& program);

  /// The same, from a .mlir file.
  void add_file(const std::string& path);

  /// All that a JSON manifest lists (docs/deployment.md). The builder's targets, if it has any, replace the manifest's.
  void add_manifest(const std::string& path);

  /// Compiles everything. The same kernels and targets give the same bytes, in whatever order they were added.
  std::string build(const BuildOptions& options = {}) const;

  /// Builds, and replaces the file only once all of it is written.
  void write(const std::string& path, const BuildOptions& options = {}) const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace octile
