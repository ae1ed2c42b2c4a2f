// How fused_rms_fp8_group_quant launches: what compiles, what allocates, the order in a stream, and CUDA graphs.

#include <cmath>

#include "octile/dispatcher.h"
#include "tests/allocations.h"
#include "tests/cuda_graph.h"
#include "tests/devices.h"
#include "tests/ops/fused_run.h"

namespace octile::test {
namespace {

uint64_t variants_made() { return cache_counters().compiles + cache_counters().disk_hits; }

/// Launches in which each takes the outputs of the one before. A launch that starts too early reads poison.
class Chain {
public:
  Chain(Device device, const Shape& shape) {
    Problem problem = with_everything(shape, shape.back());
    problem.weight_type = problem.type;
    for (size_t index = 0; index < length; ++index) {
      problem.seed = index;
      FusedRun& link = links_.emplace_back(device, problem);
      if (index == 0) continue;
      const FusedRun& previous = links_[index - 1];
      link.x = previous.y;
      link.residual = previous.residual_out;
      (shape.size() == 1 ? link.weight : link.x2) = previous.y2; // A single row can be a weight.
      produced_.insert(produced_.end(), {previous.y.get(), previous.residual_out.get(), previous.y2.get()});
    }
  }

  void upload(uint64_t seed) const {
    links_[0].x->set(random_normal(links_[0].x->size(), seed));
    links_[0].x2->set(random_normal(links_[0].x2->size(), seed + 1000));
    for (const FusedRun& link : links_) link.upload();
  }

  void launch(const Stream& stream) const {
    for (const FusedRun& link : links_) ops::fused_rms_fp8_group_quant(stream, link.arguments());
  }

  /// Checks every link, and returns the outputs of the last.
  Outputs verify() const {
    Outputs last;
    for (const FusedRun& link : links_) last = link.verify(produced_);
    CHECK(std::isfinite(last.scale.values().back()));
    return last;
  }

  /// The outputs of the last link, which depend on those of all the others.
  Outputs last_outputs() const {
    const FusedRun& last = links_.back();
    return {last.q->download().elements, last.scale->download().elements, last.residual_out->download().elements,
            last.y->download().elements, last.y2->download().elements};
  }

private:
  static constexpr size_t length = 6;
  std::vector<FusedRun> links_;
  std::vector<const Buffer*> produced_;
};

} // namespace

TEST_CASE("rows 1 to 2000, with varied eps, need at most four variants") {
  for_each_device([](Device device) {
    // No other case has this width.
    const FusedRun run(device, {.shape = {2000, 1664}, .residual = true});
    const uint64_t before = variants_made();
    for (int64_t rows = 1; rows <= 2000; ++rows) {
      ops::FusedRmsFp8GroupQuant args = run.arguments();
      for (Tensor* tensor : {&args.x, &args.residual, &args.q, &args.scale, &args.residual_out})
        tensor->shape[0] = rows;
      args.eps = 1e-8F * static_cast<float>(rows);
      ops::prepare(device, args);
    }
    const uint64_t prepared = variants_made();
    CHECK(prepared - before >= 1);
    CHECK(prepared - before <= 4);

    for (const int64_t rows : {1, 2, 33})
      FusedRun(device, {.shape = {rows, 1664}, .residual = true, .eps = 0.01F * static_cast<float>(rows)}).run();
    CHECK(variants_made() == prepared);
  });
}

TEST_CASE("prepare writes nothing, and what follows it allocates nothing") {
  for_each_main_device([](Device device) {
    for (const Shape& shape : {Shape{6, 392}, Shape{2, 3, 408}}) {
      const FusedRun run(device, with_everything(shape, 72));
      const ops::FusedRmsFp8GroupQuant args = run.arguments();
      run.upload();
      const uint64_t cold = allocations();
      ops::prepare(device, args);
      REQUIRE(allocations() > cold);
      CHECK(run.q->download().elements == run.q->initial());

      // Simulating a kernel does allocate.
      const uint64_t before = allocations();
      ops::prepare(device, args);
      if (is_gpu(device)) ops::fused_rms_fp8_group_quant(device.stream(), args);
      const uint64_t after = allocations();
      CHECK(after == before);
      device.stream().synchronize();
    }
  });
}

TEST_CASE("a chain of launches, with and without dependent launch") {
  for_each_main_device([](Device device) {
    for (const Shape& shape : {Shape{2048}, Shape{is_gpu(device) ? 300 : 3, 2048}}) {
      const Chain chain(device, shape);
      std::vector<Outputs> results;
      for (const bool dependent : {false, true}) {
        chain.upload(1);
        chain.launch(device.stream().with_dependent_launch(dependent));
        results.push_back(chain.verify());
      }
      CHECK(results[0] == results[1]);
    }
  });
}

TEST_CASE("a chain in a CUDA graph, replayed on new input") {
  for_each_device_if(is_cuda, [](Device device) {
    for (const Shape& shape : {Shape{7168}, Shape{32, 7168}, Shape{600, 1024}}) {
      CudaGraph graph(device);
      const Chain chain(device, shape);
      chain.upload(1);
      chain.launch(graph.stream());
      graph.stream().synchronize();
      CHECK(graph.capture([&] { chain.launch(graph.stream()); }) == 6);

      for (const uint64_t seed : {2, 3}) {
        chain.upload(seed);
        graph.replay();
        const Outputs replayed = chain.verify();
        chain.upload(seed);
        chain.launch(graph.stream());
        CHECK(chain.last_outputs() == replayed);
      }
    }
  });
}

TEST_CASE("a cold call under graph capture") {
  for_each_device_if(is_cuda, [](Device device) {
    CudaGraph graph(device);
    const FusedRun run(device, with_everything({9, 1416}, 88)); // No other case has this width.
    run.upload();
    const uint64_t before = variants_made();
    CHECK(graph.capture([&] { ops::fused_rms_fp8_group_quant(graph.stream(), run.arguments()); }) == 1);
    CHECK(variants_made() == before + 1);
    CHECK(run.q->download().elements == run.q->initial());

    graph.replay();
    const Outputs replayed = run.verify();
    CHECK(run.run() == replayed);
  });
}

} // namespace octile::test
