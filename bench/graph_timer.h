#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include "bench/cuda_driver.h"
#include "octile/device.h"

namespace bench {

/// Device time, from the median of a few replays of a CUDA graph.
class GraphTimer {
  using Handle = cuda::Handle;

public:
  explicit GraphTimer(cuda::Driver& driver) : driver_(driver) {
    for (Handle& event : events_) create_event_(&event, 0);
  }

  /// The time of one of the `calls` that `launch_all` makes on the stream.
  double microseconds(const octile::Stream& stream, size_t calls, const std::function<void()>& launch_all) {
    Handle graph = nullptr;
    Handle executable = nullptr;
    driver_.begin_capture(stream.native(), cuda::global_capture);
    launch_all();
    driver_.end_capture(stream.native(), &graph);
    instantiate_(&executable, graph, 0);

    replay_(executable, stream.native());
    for (Handle event : events_) {
      replay_(executable, stream.native());
      record_(event, stream.native());
    }
    stream.synchronize();
    std::array<float, replays> times{};
    for (size_t i = 0; i < replays; ++i) elapsed_(&times[i], events_[i], events_[i + 1]);
    destroy_executable_(executable);
    destroy_graph_(graph);
    std::ranges::sort(times);
    return times[replays / 2] * 1e3 / static_cast<double>(calls);
  }

private:
  static constexpr size_t replays = 5;
  cuda::Driver& driver_;
  std::array<Handle, replays + 1> events_{};
  cuda::Function<Handle*, unsigned> create_event_{"cuEventCreate"};
  cuda::Function<Handle, Handle> record_{"cuEventRecord"};
  cuda::Function<float*, Handle, Handle> elapsed_{"cuEventElapsedTime"};
  cuda::Function<Handle*, Handle, uint64_t> instantiate_{"cuGraphInstantiateWithFlags"};
  cuda::Function<Handle, Handle> replay_{"cuGraphLaunch"};
  cuda::Function<Handle> destroy_executable_{"cuGraphExecDestroy"};
  cuda::Function<Handle> destroy_graph_{"cuGraphDestroy"};
};

} // namespace bench
