// On a GPU: the small runtime alone, with a bundle that was compiled when this test was built.

#include "octile/runtime.h"
#include "tests/cuda_graph.h"
#include "tests/devices.h"
#include "tests/ops/cases.h"
#include "tests/ops/contract.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

/// Captures the first launch of a case, which loads its code, and replays that on other input.
void check_captured(Device device, const OpCase& first, const OpCase& second, bool scattered) {
  CudaGraph graph(device);
  OpRun run(device, first);
  if (scattered) run.scatter(3);
  run.upload();
  graph.capture([&] { run.request().launch(graph.stream()); });

  for (const auto& [name, input] : second.inputs) run.buffer(name).set(input.elements);
  run.upload();
  graph.replay();
  const Tensors replayed = run.download();
  CHECK(broken_promises(second, device.target().name, replayed) == "");
  check_same_bits(run.run(), replayed);
}

} // namespace

TEST_CASE("library ops run from a bundle under graph capture") {
  for_each_device_if(is_cuda, [](Device device) {
    for (const int64_t rows : {1, 100, 300}) {
      for (const bool scattered : {false, true}) {
        const auto fused = [&](uint64_t seed) {
          return norm_case(fused_op, bf16, {rows, 7168}, false, seed).with({{"format", "e4m3fn"}});
        };
        const auto backward = [&](uint64_t seed) {
          return backward_case(norm_case("rms_norm", bf16, {rows, 2880}, false, seed), seed);
        };
        check_captured(device, fused(1), fused(2), scattered);
        check_captured(device, backward(1), backward(2), scattered);
      }
    }
    CHECK(cache_counters().bundle_hits >= 7);
    CHECK(cache_counters().compiles == 0);
  });
}

TEST_CASE("so does a user's kernel") {
  for_each_device_if(is_cuda, [](Device device) {
    CudaGraph graph(device);
    const BundledKernel scale("scale");
    const Array x(device, f32, {3, 64}, std::vector<float>(192, 1));
    const Array y(device, f32, {3, 64});
    CHECK(graph.capture([&] {
      scale(graph.stream(), x, y, 3);
      scale(graph.stream(), y, x, 0.5);
    }) == 2);
    graph.replay();
    graph.replay();
    CHECK(x.read() == std::vector<float>(192, 2.25));
  });
}

} // namespace octile::test
