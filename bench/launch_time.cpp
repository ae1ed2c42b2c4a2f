// Host time of a warm typed launch, against the driver's own launch of the same kernel with the same parameters.
// It prints microseconds a launch, as one line of JSON.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>
#include <vector>

#include <octile/runtime.h>

#include "cuda_driver.h"

namespace {

using namespace octile;
namespace cuda = bench::cuda;

constexpr int64_t width = 7168;
constexpr int rounds = 201;
// The driver's queue holds about a thousand launches. Once it is full, a launch waits for the GPU.
constexpr int launches_per_round = 200;

Array random_array(Device device, const std::vector<int64_t>& shape, std::mt19937& generator) {
  std::vector<float> values(width);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(generator);
  return {device, bf16, shape, values};
}

/// Captures a launch into a graph, and reads back what the driver was given. The graph, which owns the parameters,
/// is never destroyed.
cuda::KernelNode record(const cuda::Driver& driver, const Stream& stream, const std::function<void()>& launch) {
  cuda::Handle graph = nullptr;
  driver.begin_capture(stream.native(), cuda::global_capture);
  launch();
  driver.end_capture(stream.native(), &graph);

  size_t count = 0;
  driver.get_nodes(graph, nullptr, &count);
  if (count != 1) throw std::runtime_error("the op should be one launch, and was " + std::to_string(count));
  cuda::Handle node = nullptr;
  driver.get_nodes(graph, &node, &count);
  cuda::KernelNode kernel{};
  driver.get_kernel_node(node, &kernel);
  if (kernel.function == nullptr) kernel.function = kernel.kernel;
  return kernel;
}

struct Contender {
  std::function<void()> launch;
  std::vector<double> microseconds;

  void time_round(const Stream& stream) {
    stream.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches_per_round; ++i) launch();
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    microseconds.push_back(elapsed.count() / launches_per_round);
  }

  double median() {
    std::ranges::sort(microseconds);
    return microseconds[microseconds.size() / 2];
  }
};

void run() {
  const cuda::Driver driver;
  int ordinal = 0;
  cuda::Handle context = nullptr;
  cuda::Handle native_stream = nullptr;
  driver.init(0);
  driver.get_device(&ordinal, 0);
  driver.retain_primary_context(&context, ordinal);
  driver.set_context(context);
  driver.create_stream(&native_stream, cuda::non_blocking_stream);

  const Device device = Device::open("cuda:0");
  const Stream dependent = device.stream(native_stream);
  const Stream plain = dependent.with_dependent_launch(false);

  std::mt19937 generator(1);
  const Array x = random_array(device, {1, width}, generator);
  const Array residual = random_array(device, {1, width}, generator);
  const Array weight = random_array(device, {width}, generator);
  const Array scale(device, f32, {1, width / 128});
  const Array residual_out(device, bf16, {1, width});
  Array q(device, fp8, {1, width});
  const ops::FusedRmsFp8GroupQuant args{
      .x = x, .weight = weight, .residual = residual, .q = q, .scale = scale, .residual_out = residual_out};
  ops::prepare(device, args);

  const auto typed_plain = [&] { ops::fused_rms_fp8_group_quant(plain, args); };
  const auto typed_dependent = [&] { ops::fused_rms_fp8_group_quant(dependent, args); };
  const cuda::KernelNode kernel = record(driver, plain, typed_plain);
  const auto bare_plain = [&] {
    driver.launch(kernel.function, kernel.grid[0], kernel.grid[1], kernel.grid[2], kernel.block[0], kernel.block[1],
                  kernel.block[2], kernel.shared_bytes, native_stream, kernel.parameters, kernel.extra);
  };
  cuda::LaunchAttribute attribute{.id = cuda::programmatic_stream_serialization, .value = {1}};
  const cuda::LaunchConfig config{kernel.grid, kernel.block, kernel.shared_bytes, native_stream, &attribute, 1};
  const auto bare_dependent = [&] {
    driver.launch_with_attributes(&config, kernel.function, kernel.parameters, kernel.extra);
  };
  std::array<Contender, 4> contenders{{{typed_plain}, {bare_plain}, {typed_dependent}, {bare_dependent}}};

  const std::vector<std::byte> poison(q.bytes(), std::byte{0xFF});
  typed_plain();
  const std::vector<std::byte> expected = q.read_bytes();
  for (const Contender& contender : contenders) {
    q.write_bytes(poison);
    contender.launch();
    if (expected == poison || q.read_bytes() != expected)
      throw std::runtime_error("the typed and the bare launches do not write the same result");
  }

  // Each round starts with another contender, so that none is favoured by its place or by a drift in the host's speed.
  for (size_t round = 0; round < rounds; ++round)
    for (size_t i = 0; i < contenders.size(); ++i) contenders[(round + i) % contenders.size()].time_round(plain);
  plain.synchronize();

  std::printf(R"({"plain": {"octile_us": %.4f, "bare_us": %.4f}, "dependent": {"octile_us": %.4f, "bare_us": %.4f}})"
              "\n",
              contenders[0].median(), contenders[1].median(), contenders[2].median(), contenders[3].median());
}

} // namespace

int main() {
  try {
    run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "launch_time: %s\n", error.what());
    return 1;
  }
}
