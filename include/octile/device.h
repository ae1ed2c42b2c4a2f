#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "octile/target.h"
#include "octile/tensor.h"

namespace octile {

namespace runtime {
class Backend;
}

class Stream;

/// A GPU in one driver context, or a simulated one. A handle: cheap to copy, and valid until the process ends.
class OCTILE_API Device {
public:
  /// Takes "cuda[:N]", "hip[:N]" or "sim:TARGET". A CUDA device uses the calling thread's context if that is on the
  /// same GPU, and the GPU's primary context otherwise. Throws DeviceError, saying which, if the driver or the device
  /// is missing.
  static Device open(std::string_view name);

  /// The first GPU. With none, it is "sim:sm_90a", and a line on standard error says so; in liboctile_runtime,
  /// which has no simulator, it throws DeviceError.
  static Device open_default();

  std::string name() const;
  const Target& target() const;

  /// Wraps the caller's CUstream or hipStream_t, which belongs to this device. Null is the default stream.
  Stream stream(void* native = nullptr) const;

  runtime::Backend& backend() const { return *backend_; }
  explicit Device(runtime::Backend& backend) : backend_(&backend) {}

private:
  runtime::Backend* backend_;
};

/// Where launches go, in order. It owns nothing.
class OCTILE_API Stream {
public:
  Stream(Device device, void* native) : device_(device), native_(native) {}

  Device device() const { return device_; }
  void* native() const { return native_; }

  /// Whether a kernel may start while the one ahead of it ends, on chips that can. It still waits for that kernel
  /// before it touches memory, so results are the same. On by default.
  bool dependent_launch() const { return dependent_launch_; }
  Stream with_dependent_launch(bool on) const {
    Stream copy = *this;
    copy.dependent_launch_ = on;
    return copy;
  }

  void synchronize() const;

private:
  Device device_;
  void* native_;
  bool dependent_launch_ = true;
};

/// A dense tensor that owns its device memory, for programs that have no allocator of their own.
/// Reads and writes wait for the device, before and after.
class OCTILE_API Array {
public:
  /// The elements start undefined. `fp8` is the device's own e4m3.
  Array(Device device, DType dtype, const std::vector<int64_t>& shape);

  /// Rounds `values`, one an element, to `dtype`: to nearest even, and saturating for FP8.
  Array(Device device, DType dtype, const std::vector<int64_t>& shape, std::span<const float> values);

  const Tensor& tensor() const { return tensor_; }
  operator const Tensor&() const { return tensor_; }
  size_t bytes() const;

  void write_bytes(std::span<const std::byte> bytes);
  std::vector<std::byte> read_bytes() const;

  /// Every element, converted to float.
  std::vector<float> read() const;

private:
  Device device_;
  Tensor tensor_;
  std::shared_ptr<void> memory_;
};

/// What `octile devices` prints, a line each.
struct DeviceInfo {
  std::string name;        ///< "cuda:0", "sim:gfx942"; or just "cuda" or "hip" where that driver offers nothing.
  std::string target;      ///< Empty if the device cannot be used.
  std::string description; ///< The product's name, or why it cannot be used.
};

/// GPUs first, then the simulated devices. It creates no context.
OCTILE_API std::vector<DeviceInfo> list_devices();

} // namespace octile
