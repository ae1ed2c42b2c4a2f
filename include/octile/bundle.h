#pragma once

// Kernels that were compiled ahead of time. A process that has added a bundle takes its kernels from there, and needs
// no compiler for them:
//
//   octile::add_bundle(octile::Bundle::open("model.octb"));
//   octile::ops::rms_norm(stream, {.x = x, .weight = w, .y = y});      // a library op, called as usual
//   octile::BundledKernel("add_norm_quant")(stream, x, res, w, q, s);  // a kernel of your own, by name

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "octile/dispatcher.h"

namespace octile {

namespace runtime {
class BundleReader;
}

/// One piece of code in a bundle.
struct BundledVariant {
  std::string kernel;
  std::string target;
  std::string signature;            ///< As `describe` gives it.
  std::vector<std::string> options; ///< What its constants stand for: "group_size=64", or "constant0=3".
  CodeFormat format = CodeFormat::ptx;
  size_t bytes = 0; ///< In the bundle.
};

/// A handle: cheap to copy, and any thread may use it. Opening reads only the header, and the rest is checked as it is
/// read. Every function throws UsageError for a bundle that is damaged, cut short or of a later format.
class OCTILE_API Bundle {
public:
  /// The file stays open. Replace it by renaming another over it, and never by writing into it.
  static Bundle open(const std::string& path);

  /// The bytes are not copied, and must outlive every use. `name` is for messages.
  static Bundle in_memory(std::span<const std::byte> bytes, const std::string& name);

  /// Checks every byte.
  void verify() const;

  /// In the order of their kernels' names.
  std::vector<BundledVariant> variants() const;

  const runtime::BundleReader& reader() const { return *reader_; }

private:
  explicit Bundle(std::shared_ptr<const runtime::BundleReader> reader) : reader_(std::move(reader)) {}
  std::shared_ptr<const runtime::BundleReader> reader_;
};

/// From now on, a call that has no code yet looks in this bundle, before the disk cache and the compiler. So it does in
/// the files that OCTILE_BUNDLES lists between colons.
OCTILE_API void add_bundle(const Bundle& bundle);

/// A user's kernel, known only by its name. It is launched as a Kernel is, and never compiles.
class OCTILE_API BundledKernel {
public:
  explicit BundledKernel(std::string name);

  /// Launches with Tensors (or Arrays), numbers and Constants.
  template <class... Args> void operator()(const Stream& stream, const Args&... args) const {
    launch(stream, CallArguments<Args...>(args...).call());
  }

  /// Loads what a launch with such arguments needs.
  template <class... Args> void prepare(Device device, const Args&... args) const {
    prepare(device, CallArguments<Args...>(args...).call());
  }

  void launch(const Stream& stream, const Call& call) const { dispatcher_->launch(stream, call); }
  void prepare(Device device, const Call& call) const { dispatcher_->prepare(device, call); }

private:
  std::shared_ptr<const Dispatcher> dispatcher_;
};

} // namespace octile
