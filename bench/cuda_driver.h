#pragma once

// The part of the CUDA Driver API that launch_time needs, opened at run time so that building needs no toolkit.

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace bench::cuda {

using Handle = void*;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  Handle function;
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
  Handle kernel; ///< Stands in for `function` if that is null.
  Handle context;
};

/// CUlaunchAttribute.
struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

inline constexpr int programmatic_stream_serialization = 6;
inline constexpr unsigned non_blocking_stream = 1;
inline constexpr int global_capture = 0;

/// CUlaunchConfig.
struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// One of the driver's functions. It throws if a call fails.
template <class... Args> class Function {
public:
  explicit Function(const char* name) : name_(name) {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == nullptr) throw std::runtime_error("libcuda.so.1 was not found; this benchmark needs an NVIDIA GPU");
    function_ = reinterpret_cast<int (*)(Args...)>(dlsym(library, name));
    if (function_ == nullptr) throw std::runtime_error(std::string(name) + " is missing; install a CUDA 12 driver");
  }

  void operator()(Args... args) const {
    if (const int status = function_(args...); status != 0)
      throw std::runtime_error(std::string(name_) + " failed with CUDA error " + std::to_string(status));
  }

private:
  const char* name_;
  int (*function_)(Args...) = nullptr;
};

struct Driver {
  Function<unsigned> init{"cuInit"};
  Function<int*, int> get_device{"cuDeviceGet"};
  Function<Handle*, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Function<Handle> set_context{"cuCtxSetCurrent"};
  Function<Handle*, unsigned> create_stream{"cuStreamCreate"};
  Function<Handle, int> begin_capture{"cuStreamBeginCapture_v2"};
  Function<Handle, Handle*> end_capture{"cuStreamEndCapture"};
  Function<Handle, Handle*, size_t*> get_nodes{"cuGraphGetNodes"};
  Function<Handle, KernelNode*> get_kernel_node{"cuGraphKernelNodeGetParams_v2"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**> launch{
      "cuLaunchKernel"};
  Function<const LaunchConfig*, Handle, void**, void**> launch_with_attributes{"cuLaunchKernelEx"};
};

} // namespace bench::cuda
