// Lesson 5, continued: the program that you ship. It uses only what <octile/runtime.h> declares.

#include <octile/runtime.h>

#include "../reference.h"

using namespace octile;

static bool step(Device device, int64_t rows) {
  constexpr int64_t n = 2880;
  const Array x = example::random_array(device, bf16, {rows, n});
  const Array sum = example::random_array(device, bf16, {rows, n});
  const Array weight = example::random_array(device, bf16, {n});
  const Array q = example::output_array(device, fp8, {rows, n});
  const Array scale = example::output_array(device, f32, {rows, ceil_div(n, 128)});
  const std::vector<double> exact = example::exact_sum(x, sum);

  // A kernel of your own is now known by its name. Each launch still checks what the code assumes.
  static const BundledKernel add_rows("add_rows");
  add_rows(device.stream(), x, sum);

  // A library op is called as it always was.
  ops::rms_norm(device.stream(), {.x = sum, .weight = weight, .q = q, .scale = scale});

  const bool sum_is_right = example::check_bf16("sum", sum, exact);
  return example::check_quantized(q, scale, example::exact_rms_norm(example::read_f64(sum), weight), 128) &&
         sum_is_right;
}

static bool lesson(Device device) {
  // The bundle is linked into this program, and was added before main. For a file, call
  // add_bundle(Bundle::open(path)), or set OCTILE_BUNDLES.
  const bool correct = step(device, 1) && step(device, 70);
  std::printf("  %d variants came from the bundle, and %d were compiled\n",
              static_cast<int>(cache_counters().bundle_hits), static_cast<int>(cache_counters().compiles));
  return correct && cache_counters().compiles == 0;
}

int main(int argc, char** argv) { return example::run(argc, argv, lesson); }
