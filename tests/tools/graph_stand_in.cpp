// Graphs and events for the stand-in libcuda.so.1, with one H100. Its clock moves only when a graph is replayed, by two
// microseconds for each kernel in it.

#include "tests/runtime/stand_ins/stand_in.h"

extern "C" StandIn* stand_in();
extern "C" int cuCtxPushCurrent_v2(void* context);

namespace {

constexpr int invalid_value = 1;

struct Graph {
  size_t kernels = 0;
};

struct Event {
  double microseconds = 0;
};

StandIn& driver = *[] {
  stand_in()->chips = {"90"};
  return stand_in();
}();

int only_stream = 0;
double now = 0;

} // namespace

STAND_IN_API int cuCtxSetCurrent(void* context) { return cuCtxPushCurrent_v2(context); }

STAND_IN_API int cuStreamCreate(void** stream, unsigned /*flags*/) {
  *stream = &only_stream;
  return 0;
}

STAND_IN_API int cuStreamBeginCapture_v2(void* stream, int /*mode*/) {
  driver.capturing = true;
  driver.launches.clear();
  return stream == &only_stream ? 0 : invalid_value;
}

STAND_IN_API int cuStreamEndCapture(void* stream, Graph** graph) {
  driver.capturing = false;
  for (const StandIn::Launch& launch : driver.launches)
    if (launch.stream != stream) return invalid_value;
  *graph = new Graph{driver.launches.size()};
  return driver.misuses.empty() ? 0 : invalid_value;
}

STAND_IN_API int cuGraphInstantiateWithFlags(Graph** executable, const Graph* graph, uint64_t /*flags*/) {
  *executable = new Graph(*graph);
  return 0;
}

STAND_IN_API int cuGraphLaunch(const Graph* executable, void* stream) {
  now += 2 * static_cast<double>(executable->kernels);
  return stream == &only_stream ? 0 : invalid_value;
}

STAND_IN_API int cuGraphDestroy(Graph* graph) {
  delete graph;
  return 0;
}

STAND_IN_API int cuGraphExecDestroy(Graph* executable) { return cuGraphDestroy(executable); }

STAND_IN_API int cuEventCreate(Event** event, unsigned /*flags*/) {
  static std::deque<Event> events;
  *event = &events.emplace_back();
  return 0;
}

STAND_IN_API int cuEventRecord(Event* event, void* stream) {
  event->microseconds = now;
  return stream == &only_stream ? 0 : invalid_value;
}

STAND_IN_API int cuEventElapsedTime(float* milliseconds, const Event* start, const Event* end) {
  *milliseconds = static_cast<float>((end->microseconds - start->microseconds) / 1000);
  return 0;
}
