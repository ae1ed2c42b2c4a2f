// Measures the runtime's own share of a launch, on a device that does nothing.

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "tests/runtime/fake_backend.h"

using namespace octile;
using namespace octile::testing;

namespace {

template <class Work> double nanoseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

void measure(const char* label, const NormCall& arguments) {
  FakeBackend backend;
  backend.recording = false;
  Artifact artifact = arguments.artifact();
  artifact.code.assign(32 << 10, 'c');
  const Dispatcher dispatcher("launch_cost", always(artifact));
  const Stream stream = backend.stream();
  const Call call = arguments;

  const uint64_t compiles = cache_counters().compiles;
  const double first = nanoseconds([&] { dispatcher.launch(stream, call); });

  constexpr int batch = 1000;
  std::vector<double> times(1001);
  for (double& time : times)
    time = nanoseconds([&] {
             for (int i = 0; i < batch; ++i) dispatcher.launch(stream, call);
           }) /
           batch;
  std::ranges::sort(times);
  std::printf("%-34s warm: median %4.0f ns, best %4.0f ns; first launch (%s): %.0f us\n", label,
              times[times.size() / 2], times[0], compiles == cache_counters().compiles ? "from disk" : "not cached",
              first / 1000);
}

} // namespace

int main() {
  measure("5 tensors", NormCall(false));
  NormCall call(true);
  measure("8 tensors", call);
  call.tensors[7] = call.tensors[2];
  measure("8 tensors, one in place", call);
  const Tensor buffer(call.tensors[0].data, bf16, {64, int64_t{2} * 7168});
  for (Tensor& tensor : call.tensors)
    if (tensor.rank == 2) tensor = tensor.slice(0, 0, 64);
  call.tensors[0] = buffer.slice(1, 0, 7168);
  call.tensors[8] = buffer.slice(1, 7168, buffer.shape[1]);
  measure("8 tensors, two in one buffer", call);
}
