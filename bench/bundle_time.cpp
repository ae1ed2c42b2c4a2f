// Host time of opening the bundle that the command line names and launching from it, and then of a warm launch. With no
// bundle it compiles. It prints microseconds, as one line of JSON.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <vector>

#include <octile/runtime.h>

#include "cuda_driver.h"

namespace {

using namespace octile;

constexpr int64_t width = 7168;
constexpr int rounds = 101;
constexpr int launches_per_round = 200;

template <class Body> double microseconds_of(const Body& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

void run(const char* bundle) {
  const Device device = Device::open("cuda:0");
  const bench::cuda::Driver driver;
  bench::cuda::Handle context = nullptr;
  bench::cuda::Handle native_stream = nullptr;
  driver.retain_primary_context(&context, 0);
  driver.set_context(context);
  driver.create_stream(&native_stream, bench::cuda::non_blocking_stream);
  const Stream stream = device.stream(native_stream);

  const Array x(device, bf16, {1, width}, std::vector<float>(width, -4));
  const Array weight(device, bf16, {width}, std::vector<float>(width, 3));
  const Array y(device, bf16, {1, width}, std::vector<float>(width, NAN));
  const ops::RmsNorm arguments{.x = x, .weight = weight, .y = y};
  const double first = microseconds_of([&] {
    if (bundle != nullptr) add_bundle(Bundle::open(bundle));
    ops::rms_norm(stream, arguments);
  });
  if (y.read() != std::vector<float>(width, -3)) throw std::runtime_error("the result is wrong");
  if (cache_counters().bundle_hits != (bundle != nullptr ? 1 : 0))
    throw std::runtime_error("the code came from elsewhere");

  std::vector<double> warm(rounds);
  for (double& time : warm) {
    time = microseconds_of([&] {
      for (int i = 0; i < launches_per_round; ++i) ops::rms_norm(stream, arguments);
    });
    stream.synchronize();
  }
  std::ranges::sort(warm);
  std::printf(R"({"first_us": %.1f, "warm_us": %.4f})"
              "\n",
              first, warm[rounds / 2] / launches_per_round);
}

} // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : nullptr);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bundle_time: %s\n", error.what());
    return 1;
  }
}
