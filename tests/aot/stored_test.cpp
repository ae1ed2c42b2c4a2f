// Bundles that a release wrote must run for ever. These files are never made again: a new format adds its own.

#include "tests/aot/support.h"
#include "tests/ops/cases.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

constexpr const char* target = "sm_90a";
const Shape shape{5, 72}; // No other case has this width.

/// Every op with a width, and every option that is compiled in.
std::vector<OpCase> stored_cases() {
  const OpCase packed = quantised(unary_case("quantize", f16, shape), "group", "e5m2")
                            .with({{"group_size", "32"}, {"scale_layout", "ue8m0_packed"}});
  OpCase fused = quantised(norm_case(fused_op, bf16, shape, true), "group").with({{"keep_unquantized", "true"}});
  add_second_input(fused, 24);
  return {packed.with({{"transpose", "true"}, {"amax", "true"}}),
          dequantize_case(packed, target, bf16),
          fused,
          quantised(unary_case("silu_mul", bf16, shape), "tensor")
              .with({{"scale_apply", "divide"}, {"overflow", "nosat"}, {"amax_floor", "0"}}),
          norm_case("rms_norm", bf16, shape, true)
              .with({{"round_residual", "true"}, {"weight_offset", "1"}, {"stats", "true"}}),
          norm_case("layer_norm", f16, shape, true)
              .with({{"round_before_weight", "true"}, {"gate", "silu"}, {"stats", "true"}}),
          quantised(norm_case("swish_rms_norm", f32, shape), "static"),
          quantised(norm_case("swish_layer_norm", bf16, shape), "row")
              .with({{"scale_rounding", "pow2"}, {"round_before_quantize", "true"}}),
          backward_case(norm_case("layer_norm", bf16, shape).with({{"gate", "swish"}}))};
}

} // namespace

TEST_CASE("a bundle of format 1 runs every op") {
  OnlyBundles only;
  const Setting stored("OCTILE_BUNDLES", OCTILE_TEST_DATA "/format1.octb");
  const Device device = Device::open(std::string("sim:") + target);
  for (const OpCase& call : stored_cases()) check_op(device, call);

  const Array history(device, f32, {2}, std::vector<float>{896, 1});
  const Array rotated(device, f32, {2});
  const Array scale(device, f32, {1});
  const Array codes(device, e5m2fnuz, {2});
  const Array halves(device, f16, {1, 72}, std::vector<float>(72, 3));
  ops::update_scale(
      device.stream(),
      {.history = history, .static_scale = Array(device, f32, {1}), .history_out = rotated, .scale = scale});
  ops::cast(device.stream(), {.x = history, .y = codes});
  ops::rms_norm(device.stream(), {.x = halves, .y = halves, .fast_math = true});
  CHECK(scale.read() == std::vector<float>{2});
  CHECK(codes.read() == std::vector<float>{896, 1});
  CHECK(halves.read().back() == doctest::Approx(1).epsilon(0.002));

  // It holds only the main launch of this one, with which today's finish must agree.
  const Setting on("OCTILE_JIT", "on");
  const uint64_t compiles = cache_counters().compiles;
  check_op(device, backward_case(norm_case("rms_norm", bf16, {9000, 72})));
  CHECK(cache_counters().compiles == compiles + 1);
}

TEST_CASE("and one of a user's kernel") {
  const Setting stored("OCTILE_BUNDLES", OCTILE_TEST_DATA "/format1_kernel.octb");
  const Device device = Device::open("sim:gfx942");
  const Array x(device, f32, {2, 64}, std::vector<float>(128, 3));
  const Array y(device, f32, {2, 64});
  BundledKernel("scale")(device.stream(), x, y, 0.5);
  CHECK(y.read() == std::vector<float>(128, 1.5));

  const Bundle bundle = Bundle::open(OCTILE_TEST_DATA "/format1_kernel.octb");
  bundle.verify();
  std::vector<CodeFormat> formats;
  for (const BundledVariant& variant : bundle.variants()) formats.push_back(variant.format);
  using enum CodeFormat;
  CHECK(formats == std::vector{amd_code_object, amd_code_object, llvm_bitcode, llvm_bitcode, cubin, cubin});
}

} // namespace octile::test
