#include "tools/timer.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

#include <fmt/format.h>

#include "octile/error.h"

namespace octile::tools {
namespace {

using Samples = std::array<double, 5>;

double median(Samples samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

class HostTimer final : public Timer {
public:
  explicit HostTimer(Device device) : stream_(device.stream()), simulated_(device.target().simulated) {}

  double seconds(const Work& work) override {
    const double first = time_once(work);
    if (simulated_) return first;
    Samples samples{};
    for (double& sample : samples) sample = time_once(work);
    return median(samples);
  }

  std::string_view method() const override {
    return simulated_ ? "one run in the simulator; the time means nothing about a GPU"
                      : "launches between two synchronisations, median of 5; the host may limit a small case";
  }

private:
  double time_once(const Work& work) const {
    const auto start = std::chrono::steady_clock::now();
    work(stream_);
    stream_.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  Stream stream_;
  bool simulated_;
};

/// Replays a CUDA graph, so that the host's cost of a launch is no part of the time. The command exits soon after, and
/// that frees the stream and the events.
class GraphTimer final : public Timer {
public:
  GraphTimer(Device device, int ordinal) : device_(device), library_(dlopen("libcuda.so.1", RTLD_NOW)) {
    constexpr unsigned non_blocking = 1;
    int gpu = 0;
    Handle context = nullptr;
    call("cuDeviceGet", &gpu, ordinal);
    call("cuDevicePrimaryCtxRetain", &context, gpu);
    call("cuCtxSetCurrent", context);
    call("cuStreamCreate", &stream_, non_blocking);
    for (Handle& event : events_) call("cuEventCreate", &event, 0U);
  }

  double seconds(const Work& work) override {
    constexpr int global_capture = 0;
    Handle graph = nullptr;
    Handle executable = nullptr;
    call("cuStreamBeginCapture_v2", stream_, global_capture);
    work(device_.stream(stream_));
    call("cuStreamEndCapture", stream_, &graph);
    call("cuGraphInstantiateWithFlags", &executable, graph, uint64_t{0});

    call("cuGraphLaunch", executable, stream_);
    for (Handle event : events_) {
      call("cuGraphLaunch", executable, stream_);
      call("cuEventRecord", event, stream_);
    }
    device_.stream(stream_).synchronize();
    Samples samples{};
    for (size_t index = 0; index < samples.size(); ++index) {
      float milliseconds = 0;
      call("cuEventElapsedTime", &milliseconds, events_[index], events_[index + 1]);
      samples[index] = milliseconds * 1e-3;
    }
    call("cuGraphExecDestroy", executable);
    call("cuGraphDestroy", graph);
    return median(samples);
  }

  std::string_view method() const override { return "replays of a CUDA graph, median of 5"; }

private:
  using Handle = void*;

  /// The arguments have the types of the function's parameters.
  template <class... Args> void call(const char* name, Args... args) const {
    const auto function = reinterpret_cast<int (*)(Args...)>(library_ == nullptr ? nullptr : dlsym(library_, name));
    if (function == nullptr)
      throw DeviceError(fmt::format("libcuda.so.1 has no {}; install a driver for CUDA 12 or later", name));
    if (const int status = function(args...); status != 0)
      throw DeviceError(fmt::format("{} failed with CUDA error {}; check the GPU with nvidia-smi", name, status));
  }

  Device device_;
  void* library_;
  Handle stream_ = nullptr;
  std::array<Handle, Samples().size() + 1> events_{};
};

} // namespace

std::unique_ptr<Timer> timer_for(Device device) {
  constexpr std::string_view cuda = "cuda:";
  if (const std::string name = device.name(); name.starts_with(cuda))
    return std::make_unique<GraphTimer>(device, std::stoi(name.substr(cuda.size())));
  return std::make_unique<HostTimer>(device);
}

} // namespace octile::tools
