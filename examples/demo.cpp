// Runs fused_rms_fp8_group_quant, the op in every layer of a DeepSeek-style model, and checks it against f64.

#include <chrono>

#include <octile/octile.h>

#include "reference.h"

using namespace octile;

static bool demo(Device device) {
  constexpr int64_t rows = 32;
  constexpr int64_t width = 7168;
  constexpr int64_t width2 = 512;
  constexpr int64_t group_size = 128;

  const Array x = example::random_array(device, bf16, {rows, width});
  const Array weight = example::random_array(device, bf16, {width});
  const Array residual = example::random_array(device, bf16, {rows, width});
  const Array x2 = example::random_array(device, bf16, {rows, width2});
  const Array weight2 = example::random_array(device, bf16, {width2});
  const Array q = example::output_array(device, fp8, {rows, width});
  const Array scale = example::output_array(device, f32, {rows, width / group_size});
  const Array residual_out = example::output_array(device, bf16, {rows, width});
  const Array y2 = example::output_array(device, bf16, {rows, width2});
  const ops::FusedRmsFp8GroupQuant args{.x = x,
                                        .weight = weight,
                                        .residual = residual,
                                        .x2 = x2,
                                        .weight2 = weight2,
                                        .q = q,
                                        .scale = scale,
                                        .residual_out = residual_out,
                                        .y2 = y2,
                                        .group_size = group_size};
  std::printf("  fused_rms_fp8_group_quant: x %s with a residual, x2 %s -> q %s\n", args.x.describe().c_str(),
              args.x2.describe().c_str(), args.q.describe().c_str());

  const auto start = std::chrono::steady_clock::now();
  ops::prepare(device, args);
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  std::printf("  %s in %.1f ms\n", cache_counters().compiles > 0 ? "compiled" : "loaded from the disk cache",
              elapsed.count());

  ops::fused_rms_fp8_group_quant(device.stream(), args);

  std::puts("Against f64, allowing for the rounding of each output's type:");
  const std::vector<double> h = example::exact_sum(x, residual);
  bool correct = example::check_quantized(q, scale, example::exact_rms_norm(h, weight), group_size);
  correct &= example::check_bf16("residual_out", residual_out, h);
  correct &= example::check_bf16("y2", y2, example::exact_rms_norm(example::read_f64(x2), weight2));
  return correct;
}

int main(int argc, char** argv) { return example::run(argc, argv, demo); }
