// The message for each wrong argument of the norm and FP8 ops, and that nothing is written.

#include <cmath>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/ops/sample_call.h"

namespace octile::test {
namespace {

const std::string plain_quantize = "quantize x=bf16[6,300]";
const std::string plain_norm = "layer_norm x=bf16[6,300] weight=f32[300] bias=f32[300] residual=bf16[6,300]";
const std::string plain_backward =
    "layer_norm_backward x=bf16[6,300] weight=f32[300] bias=f16[300] dy=bf16[6,300] rstd=f32[6] mean=f32[6]";

std::string refusal(const std::string& valid, const std::string& change) {
  return SampleCall(valid).change(change).refusal();
}

bool names_both(const std::string& message, const std::string& one, const std::string& other) {
  return message.find(one) != std::string::npos && message.find(other) != std::string::npos;
}

} // namespace

TEST_CASE("refused: cast") {
  const std::string call = "cast x=f32[2,3] to=f16";
  CHECK(refusal(call, "x=") == "x is missing; pass x with the shape [...]");
  CHECK(refusal(call, "y=") == "y is missing; pass y with the shape [...]");
  CHECK(refusal(call, "x=i32[2,3]") == "x is i32; pass it as one of f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz");
  CHECK(refusal(call, "y=f16[3,2]") == "y is f16[3, 2], but x is f32[2, 3]; pass y with the shape [2, 3]");
  CHECK(refusal(call, "to=bf16") == "y is f16, but to is bf16; pass y as bf16, or set to to f16");
  CHECK(refusal(call, "to=none") ==
        "the option to is not set; set it to one of f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, fp8");
}

TEST_CASE("refused: the quantiser's tensors") {
  const std::string& call = plain_quantize;
  CHECK(refusal(call, "x=e5m2[6,300]") == "x is e5m2; pass it as f32, f16 or bf16");
  CHECK(refusal(call, "format=e5m2") == "q is e4m3fn, but format is e5m2; pass q as e5m2, or set format to e4m3fn");
  CHECK(refusal(call, "scale=") == "scale is missing; pass scale with the shape [M, G]");
  CHECK(refusal(call, "amax=true") == "amax is missing; pass amax with the shape [1]");
  CHECK(refusal(call, "amax=f16[1]") == "amax is f16[1]; pass amax as f32[1]");
  CHECK(refusal(call, "granularity=static") == "static_scale is missing; pass static_scale with the shape [1]");
  CHECK(refusal(call, "granularity=static static_scale=f32[2]") ==
        "static_scale is f32[2]; pass static_scale as f32[1]");
  CHECK(refusal(call, "static_scale=f32[1]") ==
        "static_scale is given, but granularity is group; set granularity to static, or leave static_scale out");
  CHECK(refusal(call, "x=bf16[4503599627370496,2]") ==
        "x is bf16[4503599627370496, 2]; pass extents that are not negative, and at most 2^52 elements");
}

TEST_CASE("refused: scales of the wrong shape or type") {
  const auto remedy = [](const std::string& change) {
    const std::string message = refusal(plain_quantize, change);
    const std::string start = "scale is f32[6, 3], but x is bf16[6, 300] and ";
    return message.starts_with(start) ? message.substr(start.size()) : message;
  };
  CHECK(remedy("granularity=row") == "granularity is row; pass scale as f32[6, 1]");
  CHECK(remedy("granularity=block") == "granularity is block and group_size is 128; pass scale as f32[1, 3]");
  CHECK(remedy("granularity=tensor") == "granularity is tensor; pass scale as f32[1]");
  CHECK(remedy("scale_layout=e8m0") == "group_size is 128 and scale_layout is e8m0; pass scale as i8[6, 3]");
  CHECK(remedy("scale_layout=ue8m0_packed") ==
        "group_size is 128 and scale_layout is ue8m0_packed; pass scale as i32[6, 1]");
  CHECK(remedy("scale_layout=mx_swizzled") ==
        "group_size is 128 and scale_layout is mx_swizzled; pass scale as i8[512]");
}

TEST_CASE("refused: scales with another layout's strides") {
  CHECK(refusal(plain_quantize, "scale_layout=column_major") ==
        "scale is f32[6, 3] with the strides [3, 1], but scale_layout is column_major; pass scale with the strides "
        "[1, 6], in 72 bytes of memory");
  CHECK(refusal(plain_quantize + " scale_layout=column_major", "scale_layout=column_major_tma") ==
        "scale is f32[6, 3] with the strides [1, 6], but scale_layout is column_major_tma; pass scale with the strides "
        "[1, 8], in 96 bytes of memory");
  CHECK(refusal(plain_quantize + " group_size=32 scale_layout=ue8m0_packed", "scale=i32[6,3]")
            .ends_with("[1, 8], in 96 bytes of memory"));

  SampleCall swizzled(plain_quantize + " scale_layout=mx_swizzled");
  CHECK(swizzled.change("scale", Tensor(swizzled["scale"].data, i8, {512}, {2}))
            .refusal()
            .ends_with("[1], in 512 bytes of memory"));
}

TEST_CASE("refused: a tensor in the padding of a scale") {
  SampleCall call(plain_quantize + " scale_layout=column_major_tma amax=true");
  call.change("amax", Tensor(static_cast<float*>(call["scale"].data) + 23, f32, {1}));
  CHECK(names_both(call.refusal(), "scale", "amax"));
}

TEST_CASE("refused: the transposed copy") {
  const std::string call = plain_quantize + " transpose=true";
  CHECK(refusal(call, "q_t=") == "q_t is missing; pass q_t with the shape [N, M]");
  CHECK(refusal(call, "transpose=false scale_t=").starts_with("scale_t is missing"));
  CHECK(refusal(call, "q_t=e4m3fn[6,300]") ==
        "q_t is e4m3fn[6, 300], but q is e4m3fn[6, 300]; pass q_t as e4m3fn[300, 6]");
  CHECK(refusal(call, "scale_t=f32[3,6]") ==
        "scale_t is f32[3, 6], but q_t is e4m3fn[300, 6] and group_size is 128; pass scale_t as f32[300, 1]");
  CHECK(refusal(call + " granularity=tensor", "scale_t=f32[1]") ==
        "scale_t is given, but q and q_t share a single scale; set granularity to group, row or block, or leave "
        "scale_t out");
}

TEST_CASE("refused: the workspace") {
  const std::string call = plain_quantize + " granularity=tensor";
  CHECK(refusal(call, "workspace=") == "workspace is missing; pass 2048 bytes of device memory as i8[2048]");
  CHECK(refusal(call, "workspace=i8[2047]") ==
        "workspace is i8[2047], but this call needs 2048 bytes; pass it as i8[2048], or longer");
  CHECK(refusal(call, "workspace=f32[2048]").starts_with("workspace is f32[2048], but"));
  CHECK(refusal(plain_backward, "workspace=").starts_with("workspace is missing"));

  SampleCall sample(call);
  auto* memory = static_cast<std::byte*>(sample["workspace"].data);
  CHECK(sample.change("workspace", Tensor(memory, i8, {2048}, {0})).refusal() ==
        "workspace has a stride of 0; pass it with a stride of 1");
  CHECK(sample.change("workspace", Tensor(memory + 2, i8, {2048})).refusal().ends_with("a multiple of 4"));
  CHECK(names_both(sample.change("workspace", Tensor(sample["x"].data, i8, {2048})).refusal(), "workspace", "x"));

  SampleCall backward(plain_backward);
  const std::string message =
      backward.change("workspace", Tensor(backward["x"].data, i8, {backward["workspace"].shape[0]})).refusal();
  CHECK_MESSAGE(message.ends_with("give workspace memory of its own"), message);
}

TEST_CASE("refused: an option that would be ignored for want of a format") {
  for (const std::string op : {"rms_norm", "layer_norm", "swish_rms_norm", "swish_layer_norm", "silu_mul"})
    for (const auto& [name, value] : std::map<std::string, std::string>{{"group_size", "32"},
                                                                        {"granularity", "row"},
                                                                        {"scale_layout", "e8m0"},
                                                                        {"amax_floor", "0.5"},
                                                                        {"fp8_max", "224"},
                                                                        {"scale_rounding", "pow2"},
                                                                        {"scale_apply", "divide"},
                                                                        {"overflow", "nosat"}})
      CHECK(refusal(op + " x=f16[2,8]", fmt::format("{}={}", name, value)) ==
            fmt::format("{0} is {1}, but format is none, so nothing is quantised; set format, or leave {0} out", name,
                        value));
}

TEST_CASE("refused: an option's value") {
  CHECK(refusal(plain_quantize, "fp8_max=0") == "fp8_max is 0; use a finite number above 0, or leave it unset");
  ops::Request request("quantize");
  const auto set = [&](const char* name, const char* value) {
    return usage_error_of([&] { request.set_option(name, value); });
  };
  CHECK(set("fp8_max", "inf") == "quantize: fp8_max is 'inf'; use auto, or a finite number");
  CHECK(set("amax_floor", "-1") == "quantize: amax_floor is '-1'; use a finite number that is at least 0");
  CHECK(set("format", "none") == "quantize: format is 'none'; use one of fp8, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz");
  CHECK(usage_error_of([] {
          ops::Request("rms_norm").set_option("transpose", "true");
        }).starts_with("rms_norm has no option 'transpose'"));
  CHECK(usage_error_of([&] { request.scales("q"); }).starts_with("quantize: q has no scale layout"));
  CHECK(usage_error_of([] { ops::scales_for(1, 1, {.group_size = 0}); }).starts_with("scales_for: group_size is 0"));
  CHECK(usage_error_of([] { ops::scales_for(INT64_MAX, 0); }).ends_with("at most 2^52 elements"));
}

TEST_CASE("refused: a value that only a typed call can hold") {
  const SampleCall call("rms_norm x=f32[2,8] format=fp8");
  const auto error = [&](void (*change)(ops::RmsNorm&)) {
    ops::RmsNorm args{.x = call["x"], .q = call["q"], .scale = call["scale"]};
    change(args);
    return usage_error_of([&] { ops::rms_norm(call.device.stream(), args); }).substr(sizeof "rms_norm:");
  };
  using Args = ops::RmsNorm;
  // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
  CHECK(error([](Args& a) { a.gate = Gate{3}; }) == "gate is 3; use one of none, swish, silu");
  CHECK(error([](Args& a) { a.granularity = Granularity{5}; }).starts_with("granularity is 5; use one of group"));
  CHECK(error([](Args& a) { a.scale_layout = ScaleLayout{6}; }).starts_with("scale_layout is 6;"));
  CHECK(error([](Args& a) { a.scale_rounding = ScaleRounding{2}; }).starts_with("scale_rounding is 2;"));
  CHECK(error([](Args& a) { a.scale_apply = ScaleApply{2}; }).starts_with("scale_apply is 2;"));
  CHECK(error([](Args& a) { a.overflow = Overflow{2}; }).starts_with("overflow is 2;"));
  // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
  CHECK(error([](Args& a) { a.format = bf16; }).starts_with("format is bf16;"));
  CHECK(error([](Args& a) { a.weight_offset = NAN; }) == "weight_offset is nan; use a finite number");
  CHECK(error([](Args& a) { a.amax_floor = INFINITY; }).starts_with("amax_floor is inf;"));
  CHECK(error([](Args& a) { a.fp8_max = NAN; }).starts_with("fp8_max is nan;"));
  CHECK(error([](Args& a) { a.mean = a.x; }) ==
        "mean is given, but an RMS norm has none; call a layer norm, or leave mean out");
}

TEST_CASE("refused: the norms") {
  const std::string& call = plain_norm;
  CHECK(refusal(call, "bias=f32[299]") ==
        "bias is f32[299], but the rows of x have 300 elements; pass bias with the shape [300]");
  CHECK(refusal(call, "y=") == "y is missing; pass y with the shape [..., N]");
  CHECK(refusal(call, "residual_out=") == "residual is given, but residual_out is missing; pass both or neither");
  CHECK(refusal(call, "format=fp8") == "q is missing; pass q with the shape [..., N]");
  CHECK(refusal(call, "q=f16[6,300]") == "q is f16; pass it as one of e4m3fn, e5m2, e4m3fnuz, e5m2fnuz");
  CHECK(refusal(call, "scale=f32[6,3]") == "scale is given, but q is missing; pass both or neither");
  CHECK(refusal(call, "stats=true") == "rstd is missing; pass rstd with the shape [M]");
  CHECK(refusal(call, "rstd=f32[6]") == "mean is missing; pass mean with the shape [M]");
  CHECK(refusal(call, "rstd=f32[6,1]") == "rstd is f32[6, 1], but x is bf16[6, 300]; pass rstd as f32[6]");
}

TEST_CASE("refused: silu_mul") {
  const std::string call = "silu_mul x=f16[2,3,8]";
  CHECK(refusal(call, "x=f16[2,3,7]") ==
        "x is f16[2, 3, 7], whose rows have no two equal halves; pass an even number of columns");
  CHECK(refusal(call, "y=f16[2,3,8]") == "y is f16[2, 3, 8], but x is f16[2, 3, 8]; pass y with the shape [2, 3, 4]");
  CHECK(refusal(call, "y=f32[2,3,4]") == "y is f32, but x is f16; pass y as f16");
}

TEST_CASE("refused: dequantize") {
  const std::string call = "dequantize q=e5m2[6,300] scale=f32[6,3]";
  CHECK(refusal(call, "q=f16[6,300]") == "q is f16; pass it as one of e4m3fn, e5m2, e4m3fnuz, e5m2fnuz");
  CHECK(refusal(call, "scale=") == "scale is missing; pass scale with the shape [M, G]");
  CHECK(refusal(call, "group_size=64") ==
        "scale is f32[6, 3], but q is e5m2[6, 300] and group_size is 64; pass scale as f32[6, 5]");
  CHECK(refusal(call, "y=f16[6,300]") == "y is f16, but to is f32; pass y as f32, or set to to f16");
  CHECK(refusal(call, "y=f32[6,30]").starts_with("y is f32[6, 30], but q is"));
  CHECK(refusal(call, "static_scale=f32[1]").starts_with("static_scale is given, but granularity is group"));
  CHECK(refusal(call, "scale= static_scale=f32[1] granularity=static scale_layout=e8m0") ==
        "static_scale is given, but scale_layout is e8m0, which rounds the scale; pass the scale that the quantiser "
        "gave, or leave static_scale out");
}

TEST_CASE("refused: update_scale") {
  const std::string call = "update_scale history=f32[4] static_scale=f32[1]";
  for (const std::string history : {"f32[0]", "f16[4]", "f32[]"})
    CHECK(refusal(call, "history=" + history) == "history is " + history + "; pass it as f32[L], with L at least 1");
  CHECK(refusal(call, "history_out=f32[3]").starts_with("history_out is f32[3], but history is f32[4]"));
  CHECK(refusal(call, "static_scale=").starts_with("static_scale is missing"));
  CHECK(refusal(call, "scale=f16[1]") == "scale is f16[1]; pass scale as f32[1]");
  CHECK(refusal(call, "margin=128") == "margin is 128; use a number from -126 to 127");
  CHECK(refusal(call, "fp8_max=-1").starts_with("fp8_max is -1;"));
}

TEST_CASE("refused: the backward passes") {
  const std::string& call = plain_backward;
  CHECK(refusal(call, "dy=") == "dy is missing; pass dy with the shape [..., N]");
  CHECK(refusal(call, "mean=") == "mean is missing; pass mean with the shape [M]");
  CHECK(refusal(call, "dy=i32[6,300]") == "dy is i32; pass it as f32, f16 or bf16");
  CHECK(refusal(call, "dresidual=bf16[5,300]").starts_with("dresidual is bf16[5, 300], but x is bf16[6, 300]"));
  CHECK(refusal(call, "rstd=f32[5]") == "rstd is f32[5], but x is bf16[6, 300]; pass rstd as f32[6]");
  CHECK(refusal(call, "dx=f16[6,300]") == "dx is f16, but x is bf16; pass dx as bf16");
  CHECK(refusal(call, "dweight=") == "dweight is missing; pass dweight with the shape [N]");
  CHECK(refusal(call, "dbias=f32[300]") == "dbias is f32, but bias is f16; pass dbias as f16");
  CHECK(refusal(call, "dweight=f32[30]").starts_with("dweight is f32[30], but the rows of x have 300 elements"));
}

TEST_CASE("refused: any other pair in place, whichever stage would write it") {
  const auto check_refused = [](const std::string& valid, const std::string& output, const std::string& input) {
    CAPTURE(valid);
    SampleCall call(valid);
    const std::string message = call.change(output, call[input]).refusal();
    CHECK_MESSAGE(names_both(message, output, input), message);
  };
  check_refused(plain_norm, "y", "residual");
  check_refused(plain_norm, "residual_out", "x");
  check_refused(plain_backward, "dx", "x");
  check_refused(plain_backward, "dweight", "weight");
  check_refused("update_scale history=f32[4] static_scale=f32[1]", "history_out", "history");
  check_refused("quantize x=f32[8,8] granularity=row transpose=true", "q_t", "q");
  check_refused("quantize x=f32[8,8] static_scale=f32[1] granularity=static", "scale", "static_scale");

  SampleCall halves("silu_mul x=f16[2,8]");
  CHECK(names_both(halves.change("y", halves["x"].slice(1, 0, 4)).refusal(), "y", "x"));
  SampleCall square("cast x=f32[4,4] to=f32");
  CHECK(names_both(square.change("y", square["x"].transposed()).refusal(), "y", "x"));
}

TEST_CASE("refused: a null address that only a later stage would use") {
  SampleCall call(plain_backward);
  CHECK(usage_error_of([&] {
          call.change("dweight", Tensor(nullptr, f32, {300})).request.launch(call.device.stream());
        }).starts_with("layer_norm_backward: dweight is f32[300], but its pointer is null"));
  CHECK((call.take_outputs() == call.take_outputs()));
}

} // namespace octile::test
