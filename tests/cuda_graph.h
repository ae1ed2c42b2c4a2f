#pragma once

#include <dlfcn.h>

#include <string>

#include <doctest/doctest.h>

#include "octile/device.h"

namespace octile::test {

inline bool is_cuda(Device device) { return device.name().starts_with("cuda"); }

/// A stream of the test's own in the device's primary context, and a graph captured from it.
class CudaGraph {
public:
  explicit CudaGraph(Device device) : device_(device), driver_(dlopen("libcuda.so.1", RTLD_NOW)) {
    REQUIRE(driver_ != nullptr);
    const std::string name = device.name();
    void* context = nullptr;
    call("cuDeviceGet", &gpu_, std::stoi(name.substr(name.find(':') + 1)));
    call("cuDevicePrimaryCtxRetain", &context, gpu_);
    call("cuCtxPushCurrent_v2", context);
    call("cuStreamCreate", &stream_, non_blocking);
  }

  ~CudaGraph() {
    void* context = nullptr;
    if (executable_ != nullptr) try_call("cuGraphExecDestroy", executable_);
    try_call("cuStreamDestroy_v2", stream_);
    try_call("cuCtxPopCurrent_v2", &context);
    try_call("cuDevicePrimaryCtxRelease_v2", gpu_);
    dlclose(driver_);
  }

  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  Stream stream() const { return device_.stream(stream_); }

  /// Returns the number of nodes.
  template <class Body> size_t capture(const Body& body) {
    void* graph = nullptr;
    call("cuStreamBeginCapture_v2", stream_, strictest_capture_mode);
    CHECK_NOTHROW(body());
    call("cuStreamEndCapture", stream_, &graph);
    size_t nodes = 0;
    call("cuGraphGetNodes", graph, static_cast<void*>(nullptr), &nodes);
    call("cuGraphInstantiateWithFlags", &executable_, graph, 0ULL);
    call("cuGraphDestroy", graph);
    return nodes;
  }

  void replay() {
    call("cuGraphLaunch", executable_, stream_);
    call("cuStreamSynchronize", stream_);
  }

private:
  static constexpr unsigned non_blocking = 1;
  static constexpr int strictest_capture_mode = 0; // CU_STREAM_CAPTURE_MODE_GLOBAL

  template <class... Args> int try_call(const char* name, Args... args) {
    const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(driver_, name));
    return function == nullptr ? -1 : function(args...);
  }

  template <class... Args> void call(const char* name, Args... args) {
    REQUIRE_MESSAGE(try_call(name, args...) == 0, std::string(name));
  }

  Device device_;
  void* driver_;
  int gpu_ = 0;
  void* stream_ = nullptr;
  void* executable_ = nullptr;
};

} // namespace octile::test
