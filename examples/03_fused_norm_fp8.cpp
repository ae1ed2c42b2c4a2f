// Lesson 3: a fused norm of your own, with FP8 output.
//
// A library's fused kernels stop being useful when a model differs from them by one step. This one adds a residual in
// place, normalises, applies SiLU and quantises to FP8, in one pass over memory. It shows named ops, updates in place,
// one source for both vendors' FP8, and how to compile ahead of the first launch.

#include <octile/octile.h>

#include "reference.h"

using namespace octile;

constexpr int64_t group_size = 128;

const Kernel add_norm_quant("add_norm_quant", [](Builder& k) {
  Dim rows = k.dim("rows");
  int64_t n = k.static_dim("n");
  View x = k.input("x", {rows, n});
  View res = k.inout("res", {rows, n}); // Both read and written.
  View w = k.input("w", {n});
  View q = k.output("q", {rows, n});
  View scales = k.output("scales", {rows, ceil_div(n, group_size)});

  // One block a row; x[r] is a view of that row.
  auto [r] = k.grid(rows);

  // The store rounds the sum for memory. The norm goes on with the f32 values, which are still in registers.
  Tile h = cast(load(x[r]), f32) + load(res[r]);
  store(res[r], h);

  // rms_norm and quantize are named ops. They take tiles and give tiles, so anything may come between them. They are
  // written in this same language, and the library's own kernels use nothing more.
  //
  // Each group of 128 values gets a scale that maps its largest magnitude to the format's maximum. The format is that
  // of q, and Octile picks the chip's convert instruction for it, or integer arithmetic on a chip that has none.
  auto [codes, s] = quantize(silu(rms_norm(h, load(w))), {.format = q.dtype(), .group_size = group_size});
  store(q[r], codes);
  store(scales[r], s);
});

static bool lesson(Device device) {
  // 2880 is 22 groups and a half. The short one gets a scale of its own.
  constexpr int64_t rows = 8;
  constexpr int64_t n = 2880;
  const Array x = example::random_array(device, bf16, {rows, n});
  const Array res = example::random_array(device, bf16, {rows, n});
  const Array w = example::random_array(device, bf16, {n});

  // `fp8` is the device's own e4m3: e4m3fnuz on an MI300, and e4m3fn elsewhere. Try sim:gfx942 and sim:sm_90a.
  const Array q = example::output_array(device, fp8, {rows, n});
  const Array scales = example::output_array(device, f32, {rows, ceil_div(n, group_size)});
  std::printf("  q is %s\n", q.tensor().describe().c_str());

  // The exact answer comes first, since the kernel overwrites res.
  const std::vector<double> h = example::exact_sum(x, res);
  std::vector<double> y = example::exact_rms_norm(h, w);
  for (double& value : y) value /= 1 + std::exp(-value);

  // prepare does the slow work and launches nothing. After it, a launch never compiles, allocates or waits, so it can
  // go in a serving loop or be captured in a graph.
  add_norm_quant.prepare(device, x, res, w, q, scales);
  add_norm_quant(device.stream(), x, res, w, q, scales);

  const bool residual_is_right = example::check_bf16("res", res, h);
  return example::check_quantized(q, scales, y, group_size) && residual_is_right;
}

int main(int argc, char** argv) { return example::run(argc, argv, lesson); }
