// What a request says of its outputs and its kernels.

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/ops/sample_call.h"

namespace octile::test {
namespace {

std::string outputs_of(const std::string& text) {
  const SampleCall call(text);
  std::vector<std::string> parts;
  for (const auto& [name, tensor] : call.request.outputs(call.device.target()))
    parts.push_back(fmt::format("{}={}", name, tensor.describe()));
  return fmt::to_string(fmt::join(parts, " "));
}

std::string scales_of(int64_t rows, int64_t width, const ops::ScaleOptions& options) {
  const auto [tensor, stored] = ops::scales_for(rows, width, options);
  CHECK(ops::NamedTensor{.tensor = tensor}.bytes() == stored.elements() * size_of(stored.dtype));
  return fmt::format("{} by {} in {}", tensor.describe(), fmt::join(std::span(tensor.strides).first(tensor.rank), ","),
                     stored.describe());
}

size_t kernels_of(const std::string& text) {
  const SampleCall call(text);
  return ops::trace(call.request, call.device.target()).size();
}

uint64_t variants() { return cache_counters().compiles + cache_counters().disk_hits; }

} // namespace

TEST_CASE("outputs follow from the inputs and options") {
  CHECK(outputs_of("rms_norm x=f16[2,3,129]") == "y=f16[2, 3, 129]");
  CHECK(outputs_of("rms_norm x=f16[2,3,129] stats=true amax=true") == "y=f16[2, 3, 129] amax=f32[1] rstd=f32[6]");
  CHECK(outputs_of("layer_norm x=f16[6,8] residual=f32[6,8] format=e5m2 stats=true") ==
        "q=e5m2[6, 8] scale=f32[6, 1] residual_out=f16[6, 8] rstd=f32[6] mean=f32[6]");
  CHECK(outputs_of("silu_mul x=bf16[6,258] format=fp8 keep_unquantized=true") ==
        "q=e4m3fn[6, 129] scale=f32[6, 2] y=bf16[6, 129]");
  CHECK(outputs_of("quantize x=f32[130,8] granularity=block transpose=true") ==
        "q=e4m3fn[130, 8] scale=f32[2, 1] q_t=e4m3fn[8, 130] scale_t=f32[1, 2]");
  CHECK(outputs_of("quantize x=f32[6,8] granularity=tensor transpose=true") ==
        "q=e4m3fn[6, 8] scale=f32[1] q_t=e4m3fn[8, 6] workspace=i8[2048]");
  CHECK(outputs_of("quantize x=f32[6,8] static_scale=f32[1] granularity=static") == "q=e4m3fn[6, 8] scale=f32[1]");
  CHECK(outputs_of("dequantize q=e5m2[6,8] scale=f32[6,1]") == "y=f32[6, 8]");
  CHECK(outputs_of("rms_norm_backward x=f16[6,8] dy=f32[6,8] rstd=f32[6]") == "dx=f16[6, 8]");
}

TEST_CASE("each scale layout has its strides, and a size that includes its padding") {
  using enum ScaleLayout;
  const auto of = [](ScaleLayout layout, int64_t rows = 130, Granularity granularity = Granularity::group) {
    return scales_of(rows, 160, {.group_size = 32, .granularity = granularity, .scale_layout = layout});
  };
  CHECK(of(row_major) == "f32[130, 5] by 5,1 in f32[130, 5]");
  CHECK(of(column_major) == "f32[130, 5] by 1,130 in f32[5, 130]");
  CHECK(of(column_major_tma) == "f32[130, 5] by 1,132 in f32[5, 132]");
  CHECK(of(ue8m0_packed) == "i32[130, 2] by 1,132 in i32[2, 132]");
  CHECK(of(e8m0) == "i8[130, 5] by 5,1 in i8[130, 5]");
  CHECK(of(mx_swizzled) == "i8[2048] by 1 in i8[2048]");

  CHECK(of(column_major_tma, 0) == "f32[0, 5] by 1,0 in f32[5, 0]");
  CHECK(of(column_major_tma, 6, Granularity::row) == "f32[6, 1] by 1,8 in f32[1, 8]");
  CHECK(of(column_major, 6, Granularity::tensor) == "f32[1] by 1 in f32[1]");
  CHECK(of(ue8m0_packed, 0, Granularity::static_scale) == "i32[1, 1] by 1,4 in i32[1, 4]");
}

TEST_CASE("the stride of an axis of extent 1 is free in every layout") {
  for (const std::string layout : {"column_major", "column_major_tma", "ue8m0_packed"}) {
    for (const int axis : {0, 1}) {
      SampleCall call(
          fmt::format("quantize x=f32[{}] group_size=16 scale_layout={}", axis == 0 ? "1,80" : "5,16", layout));
      call.request.launch(call.device.stream());
      const SampleCall::Contents expected = call.take_outputs();
      Tensor scale = call["scale"];
      scale.strides[axis] = 77;
      call.change("scale", scale).request.launch(call.device.stream());
      CHECK((call.take_outputs() == expected));
    }
  }
}

TEST_CASE("a workspace grows with M only by a wide row's sums") {
  const auto size = [](int64_t rows, int64_t width) {
    const Tensor matrix(nullptr, bf16, {rows, width});
    return ops::workspace_size(Device::open("sim:sm_90a"), ops::RmsNormBackward{.x = matrix,
                                                                                .weight = Tensor(nullptr, f32, {width}),
                                                                                .dy = matrix,
                                                                                .rstd = Tensor(nullptr, f32, {rows})});
  };
  CHECK(size(1 << 20, 4096) == size(0, 4096));
  CHECK(size(1 << 20, 32768) == size(0, 32768) + (8 << 20));
  CHECK(size(6, 0) == 0);
}

TEST_CASE("trace gives the kernel of every stage") {
  CHECK(kernels_of("quantize x=f32[6,8] transpose=true") == 1);
  CHECK(kernels_of("quantize x=f32[6,8] transpose=true granularity=row") == 2);
  CHECK(kernels_of("rms_norm x=f32[6,8] format=fp8 granularity=tensor") == 2);
  CHECK(kernels_of("rms_norm_backward x=f32[1,8] dy=f32[1,8] rstd=f32[1]") == 1);
  CHECK(kernels_of("rms_norm_backward x=f32[1,16400] dy=f32[1,16400] rstd=f32[1] weight=f32[16400]") == 3);
}

TEST_CASE("empty input has a kernel only if some output has an element") {
  for (const char* text :
       {"cast x=f32[3,0] to=f16", "quantize x=f32[3,0,8]", "quantize x=f32[3,0]", "silu_mul x=f32[0,8]",
        "dequantize q=e5m2[0,8] scale=f32[0,1]", "rms_norm_backward x=f32[0,8] dy=f32[0,8] rstd=f32[0]",
        "rms_norm_backward x=f32[2,0] dy=f32[2,0] rstd=f32[2] weight=f32[0]"})
    CHECK_MESSAGE(usage_error_of([&] { kernels_of(text); }).ends_with("give extents of at least 1"), std::string(text));
  CHECK(kernels_of("quantize x=f32[3,0] granularity=row") == 1);
  CHECK(kernels_of("quantize x=f32[3,0,8] granularity=tensor") == 2);
  CHECK(kernels_of("rms_norm x=f32[3,0] stats=true") == 1);
}

TEST_CASE("a launch argument, or an option with no effect on the code, compiles nothing") {
  const auto check_same_variant = [](const std::string& text, const std::string& change) {
    CAPTURE(text);
    SampleCall call(text);
    call.request.prepare(call.device);
    const uint64_t before = variants();
    call.change(change).request.prepare(call.device);
    CHECK(variants() == before);
  };
  check_same_variant("rms_norm x=f32[2,8] weight=f32[8] weight_offset=1 format=fp8",
                     "eps=1 weight_offset=2 amax_floor=1e-4 fp8_max=224 round_before_weight=true fast_math=true");
  check_same_variant("quantize x=f32[2,8] scale_layout=e8m0", "scale_rounding=pow2");
  check_same_variant("quantize x=f32[2,8] granularity=row", "group_size=32");
  check_same_variant("update_scale history=f32[4] static_scale=f32[1]", "margin=3 format=e5m2 fp8_max=100");
  check_same_variant("cast x=f32[24] to=f16", "x=f32[2,1,3,4] y=f16[2,1,3,4] overflow=nosat");
}

TEST_CASE("cast merges axes in the order of the output's strides") {
  SampleCall call("cast x=f32[4,6] to=f16");
  call.request.launch(call.device.stream());
  const SampleCall::Contents expected = call.take_outputs();
  const uint64_t before = variants();
  call.change("x", call["x"].transposed()).change("y", call["y"].transposed()).request.launch(call.device.stream());
  CHECK((call.take_outputs() == expected));
  CHECK(variants() == before);
}

TEST_CASE("every option takes its own default") {
  for (const ops::OpSpec* op : ops::all_ops()) {
    ops::Request request(op->name);
    for (const ops::OptionSpec& option : op->options) {
      CHECK_NOTHROW(request.set_option(option.name, option.default_value));
      if (option.type == ops::OptionType::real) CHECK(option.launch_argument);
    }
  }
}

} // namespace octile::test
