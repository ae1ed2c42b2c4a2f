// The C API's bundles, and the users' kernels in them.

#include <algorithm>
#include <array>

#include "octile/bundle.h"
#include "ops/host/c_support.h"
#include "runtime/process.h"

struct octile_kernel { // NOLINT(readability-identifier-naming): the C API's name.
  explicit octile_kernel(const char* name) : name(name), kernel(name) {}
  std::string name;
  octile::BundledKernel kernel;
};

namespace {

using namespace octile;
using namespace octile::c_api;

/// A Call on the stack.
class Converted {
public:
  explicit Converted(const octile_arguments& given) {
    if (given.tensor_count > max_tensors || given.scalar_count > max_scalars)
      throw UsageError(fmt::format("the call has {} tensors and {} scalars; pass at most {} and {}", given.tensor_count,
                                   given.scalar_count, max_tensors, max_scalars));
    std::ranges::transform(list(given.tensors, given.tensor_count, "tensors"), tensors_.begin(),
                           [](const octile_tensor& tensor) { return from_c(tensor, "a tensor"); });
    std::ranges::transform(
        list(given.scalars, given.scalar_count, "scalars"), scalars_.begin(),
        [](const octile_scalar& s) { return s.is_integer != 0 ? Scalar(s.integer) : Scalar(s.real); });
    call_ = {.tensors = std::span(tensors_).first(given.tensor_count),
             .scalars = std::span(scalars_).first(given.scalar_count),
             .constants = list(given.constants, given.constant_count, "constants")};
  }
  Converted(const Converted&) = delete;
  Converted& operator=(const Converted&) = delete;

  const Call& call() const { return call_; }

private:
  std::array<Tensor, max_tensors> tensors_;
  std::array<Scalar, max_scalars> scalars_;
  Call call_;
};

} // namespace

octile_status octile_add_bundle(const char* path) {
  return guarded([&] { add_bundle(Bundle::open(not_null(path, "path"))); });
}

octile_status octile_add_bundle_memory(const void* data, size_t bytes, const char* name) {
  return guarded([&] {
    add_bundle(Bundle::in_memory(list(static_cast<const std::byte*>(data), bytes, "data"), not_null(name, "name")));
  });
}

octile_status octile_kernel_open(const char* name, octile_kernel** kernel) {
  static constinit runtime::GrowingList<octile_kernel> opened;
  return guarded([&] {
    *not_null(kernel, "kernel") = nullptr;
    const std::string_view wanted = not_null(name, "name");
    octile_kernel* known = opened.find([&](const octile_kernel& other) { return other.name == wanted; });
    *kernel = known ? known : &opened.append(name);
  });
}

octile_status octile_kernel_prepare(octile_device* device, octile_kernel* kernel, const octile_arguments* arguments) {
  return guarded([&] {
    not_null(kernel, "kernel")->kernel.prepare(device_of(device), Converted(*not_null(arguments, "arguments")).call());
  });
}

octile_status octile_kernel_run(octile_device* device, octile_kernel* kernel, const octile_arguments* arguments,
                                void* stream, uint32_t flags) {
  return guarded([&] {
    not_null(kernel, "kernel")
        ->kernel.launch(stream_of(device, stream, flags), Converted(*not_null(arguments, "arguments")).call());
  });
}
