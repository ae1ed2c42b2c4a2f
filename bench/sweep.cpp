// Times the fused norm under many schedules, to fill the table in ops/kernels/fused_rms_quant_schedule.cpp.
//
//     sweep ROWSxWIDTH[+WIDTH2]...
//
// For each shape it prints the library's own choice and then every schedule, best first, with and without dependent
// launch. Every schedule's outputs must have the same bits as the library's. The method is that of the benchmark
// (README.md).

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "bench/cuda_driver.h"
#include "octile/octile.h"
#include "ops/kernels/fused_rms_quant.h"

namespace {

namespace op = octile::ops::fused_rms_quant;
using bench::cuda::Function;
using bench::cuda::Handle;
using octile::Tensor;

constexpr int64_t group_size = 128;
constexpr int64_t cache_bytes = 50 << 20;

constexpr std::array<octile::TensorSlot, op::tensor_count> slots{
    {{"x"}, {"weight"}, {"residual"}, {"x2"}, {"weight2"}, {"q"}, {"scale"}, {"residual_out"}, {"y"}, {"y2"}}};

/// Enough sets of tensors to pass four times through the L2 cache, cut from one array for each tensor.
class Workload {
public:
  Workload(octile::Device device, int64_t rows, int64_t n, int64_t n2) : constants_{n, n2, group_size} {
    sets_.resize(std::clamp<int64_t>(octile::ceil_div(4 * cache_bytes, rows * ((7 * n) + (4 * n2))), 2, 256));
    add(device, op::x, octile::bf16, {rows, n});
    add(device, op::weight, octile::bf16, {n});
    add(device, op::residual, octile::bf16, {rows, n});
    add(device, op::q, octile::fp8, {rows, n});
    add(device, op::scale, octile::f32, {rows, octile::ceil_div(n, group_size)});
    add(device, op::residual_out, octile::bf16, {rows, n});
    if (n2 == 0) return;
    add(device, op::x2, octile::bf16, {rows, n2});
    add(device, op::weight2, octile::bf16, {n2});
    add(device, op::y2, octile::bf16, {rows, n2});
  }

  size_t calls() const { return std::max<size_t>(sets_.size(), 8); }
  octile::Call call(size_t index) const {
    return {.tensors = sets_[index % sets_.size()], .scalars = scalars_, .constants = constants_, .slots = slots};
  }

  /// The last bytes of every output. They are then overwritten, so that the next schedule must write them again.
  std::vector<std::byte> take_outputs() {
    std::vector<std::byte> bytes;
    for (const octile::Array& array : outputs_) {
      const size_t count = std::min<size_t>(array.bytes(), 1 << 18);
      std::byte* tail = static_cast<std::byte*>(array.tensor().data) + array.bytes() - count;
      bytes.resize(bytes.size() + count);
      copy_to_host_(&bytes[bytes.size() - count], tail, count);
      fill_(tail, 0xff, count);
    }
    synchronize_();
    return bytes;
  }

private:
  void add(octile::Device device, op::TensorPosition position, octile::DType dtype, const octile::Shape& shape) {
    octile::Shape all = shape;
    all[0] *= std::ssize(sets_);
    octile::Array& array = (position < op::q ? inputs_ : outputs_).emplace_back(device, dtype, all);
    for (int64_t set = 0; set < std::ssize(sets_); ++set)
      sets_[set][position] = array.tensor().slice(0, set * shape[0], (set + 1) * shape[0]);
    if (position >= op::q) return;

    // Random signs and mantissas, with magnitudes from 1/2 to 2. The device repeats the first few.
    std::vector<uint64_t> words(100'003);
    std::mt19937_64 random(position);
    for (uint64_t& word : words) word = (random() & 0x80ff80ff80ff80ff) | 0x3f003f003f003f00;
    auto* data = static_cast<std::byte*>(array.tensor().data);
    size_t filled = std::min(array.bytes(), words.size() * sizeof(uint64_t));
    copy_to_device_(data, words.data(), filled);
    for (; filled < array.bytes(); filled *= 2) copy_(data + filled, data, std::min(filled, array.bytes() - filled));
    synchronize_();
  }

  std::vector<std::array<Tensor, op::tensor_count>> sets_;
  std::vector<octile::Array> inputs_, outputs_;
  std::array<octile::Scalar, op::scalar_count> scalars_{1e-6, 1e-6};
  std::array<int64_t, op::constant_count> constants_;
  Function<void*, const void*, size_t> copy_to_host_{"cuMemcpyDtoH_v2"};
  Function<void*, const void*, size_t> copy_to_device_{"cuMemcpyHtoD_v2"};
  Function<void*, const void*, size_t> copy_{"cuMemcpyDtoD_v2"};
  Function<void*, unsigned char, size_t> fill_{"cuMemsetD8_v2"};
  Function<> synchronize_{"cuCtxSynchronize"};
};

class Timer {
public:
  explicit Timer(bench::cuda::Driver& driver) : driver_(driver) {
    for (Handle& event : events_) create_event_(&event, 0);
  }

  double microseconds(const octile::Stream& stream, const octile::Kernel& kernel, const Workload& work) {
    Handle graph = nullptr;
    Handle executable = nullptr;
    driver_.begin_capture(stream.native(), bench::cuda::global_capture);
    for (size_t i = 0; i < work.calls(); ++i) kernel.launch(stream, work.call(i));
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
    return times[replays / 2] * 1e3 / static_cast<double>(work.calls());
  }

private:
  static constexpr size_t replays = 5;
  bench::cuda::Driver& driver_;
  std::array<Handle, replays + 1> events_{};
  Function<Handle*, unsigned> create_event_{"cuEventCreate"};
  Function<Handle, Handle> record_{"cuEventRecord"};
  Function<float*, Handle, Handle> elapsed_{"cuEventElapsedTime"};
  Function<Handle*, Handle, uint64_t> instantiate_{"cuGraphInstantiateWithFlags"};
  Function<Handle, Handle> replay_{"cuGraphLaunch"};
  Function<Handle> destroy_executable_{"cuGraphExecDestroy"};
  Function<Handle> destroy_graph_{"cuGraphDestroy"};
};

struct Trial {
  op::Schedule schedule;
  std::optional<octile::Kernel> kernel;
  std::array<double, 2> microseconds{}; ///< Without dependent launch, and with it.
};

/// Blocks whose threads hold 1 to 8 vectors of the widest row, with little padding, under every choice of the flags
/// that can pay. Many narrow rows may share a block, and one of few rows may have a cluster.
std::vector<Trial> candidates(int64_t rows, int64_t n, int64_t n2) {
  const int64_t vectors = octile::ceil_div(std::max(n, n2), 8);
  std::vector<std::pair<int, int>> spreads{{1, 1}};
  if (rows > 128 && vectors <= 256) spreads.insert(spreads.end(), {{2, 1}, {4, 1}, {8, 1}});
  for (int cluster = 2; cluster <= 8; ++cluster)
    if (rows * cluster <= 512 && vectors >= int64_t{64} * cluster) spreads.emplace_back(1, cluster);

  std::vector<Trial> trials;
  for (const auto [together, cluster] : spreads) {
    int64_t previous = 0;
    for (int64_t each = 1; each <= (cluster > 1 ? 2 : 8); ++each) {
      const int64_t threads = 32 * octile::ceil_div(vectors * together, 32 * each * cluster);
      if (threads == std::exchange(previous, threads) || threads > 1024 || (threads / 32) % together != 0) continue;
      for (int flags = 0; flags < (n2 > 0 ? 16 : 8); ++flags) {
        const op::Schedule schedule{.threads = static_cast<int>(threads),
                                    .cluster = cluster,
                                    .occupancy = (flags & 4) != 0 ? 1 : 0,
                                    .rows_per_block = together,
                                    .second_apart = (flags & 8) != 0,
                                    .early_weights = (flags & 1) != 0,
                                    .prefetch = (flags & 2) != 0};
        if (rows > 512 || (schedule.early_weights && schedule.prefetch)) trials.push_back({schedule});
      }
    }
  }
  return trials;
}

void compile_all(std::vector<Trial>& trials, octile::Device device, const octile::Call& call) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(std::thread::hardware_concurrency());
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (size_t i = next++; i < trials.size(); i = next++) {
        const auto body = [schedule = trials[i].schedule, call](octile::Builder& k) { op::kernel(k, call, schedule); };
        trials[i].kernel.emplace("sweep", body).prepare(device, call);
      }
    });
  }
}

void print(const Trial& trial, std::string_view note) {
  const op::Schedule& s = trial.schedule;
  fmt::print("  {:8.2f} {:8.2f}  {:4} x{} /{}{}{}{}{}{}\n", trial.microseconds[0], trial.microseconds[1], s.threads,
             s.cluster, s.rows_per_block, s.occupancy == 1 ? " roomy" : "", s.second_apart ? " apart" : "",
             s.early_weights ? " early" : "", s.prefetch ? " prefetch" : "", note);
}

void sweep(const octile::Stream& stream, Timer& timer, const char* shape) {
  char* rest = nullptr;
  const int64_t rows = std::strtoll(shape, &rest, 10);
  const int64_t n = *rest == 'x' ? std::strtoll(rest + 1, &rest, 10) : 0;
  const int64_t n2 = *rest == '+' ? std::strtoll(rest + 1, &rest, 10) : 0;
  if (rows < 1 || n < 1 || n2 < 0 || *rest != 0)
    throw std::runtime_error(fmt::format("'{}' is no shape; write it as 128x7168 or 128x1536+512", shape));

  Workload work(stream.device(), rows, n, n2);
  std::vector<Trial> trials = candidates(rows, n, n2);
  trials.insert(trials.begin(), {op::choose_schedule(stream.device().target(), work.call(0))});
  compile_all(trials, stream.device(), work.call(0));

  std::vector<std::byte> expected;
  for (Trial& trial : trials) {
    for (const bool dependent : {false, true})
      if (trial.kernel)
        trial.microseconds[dependent] =
            timer.microseconds(stream.with_dependent_launch(dependent), *trial.kernel, work);
    const std::vector<std::byte> outputs = work.take_outputs();
    if (expected.empty()) expected = outputs;
    if (outputs != expected) throw std::runtime_error(fmt::format("{}: two schedules gave different bits", shape));
  }

  fmt::print("{}: microseconds without and with dependent launch; threads x blocks / rows\n", shape);
  print(trials[0], "  (the library's)");
  std::ranges::sort(trials, {}, [](const Trial& trial) { return trial.microseconds[0] * trial.microseconds[1]; });
  for (const Trial& trial : trials) print(trial, "");
}

} // namespace

int main(int argc, char** argv) try {
  const octile::Device device = octile::Device::open("cuda");
  bench::cuda::Driver driver;
  Handle context = nullptr;
  Handle stream = nullptr;
  driver.retain_primary_context(&context, 0);
  driver.set_context(context);
  driver.create_stream(&stream, bench::cuda::non_blocking_stream);
  Timer timer(driver);
  for (const char* shape : std::span(argv, argc).subspan(1)) sweep(device.stream(stream), timer, shape);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "sweep: %s\n", error.what());
  return 1;
}
