// Each typed call gives the bits of the call by name: with the defaults, and with each option changed.

#include <set>

#include <doctest/doctest.h>

#include "tests/allocations.h"
#include "tests/ops/sample_call.h"

namespace octile::test {
namespace {

template <class Args> struct Op {
  std::string inputs; ///< The op's name, and then its inputs.
  void (*launch)(const Stream&, const Args&);
  Args (*tensors_of)(const SampleCall&);

  /// Returns what both calls gave.
  SampleCall::Contents compare(const std::string& options, void (*set)(Args&)) const {
    INFO(inputs, " ", options);
    SampleCall call(inputs + " " + options);
    call.request.launch(call.device.stream());
    const SampleCall::Contents by_name = call.take_outputs();

    Args args = tensors_of(call);
    set(args);
    launch(call.device.stream(), args);
    CHECK((call.take_outputs() == by_name));
    if constexpr (requires { args.workspace; })
      CHECK(ops::workspace_size(call.device, args) == call.request.workspace_size(call.device.target()));

    // The simulator allocates as it runs, so this stops short of it.
    const uint64_t before = allocations();
    ops::prepare(call.device, args);
    call.request.prepare(call.device);
    const uint64_t after = allocations();
    CHECK(after == before);
    return by_name;
  }

  SampleCall::Contents defaults() const {
    return compare("", [](Args&) {});
  }

  /// The options must change the result, or the comparison would show nothing.
  void check(const std::string& options, void (*set)(Args&)) const {
    CHECK_MESSAGE((compare(options, set) != defaults()), options);
  }
};

template <class Args> Args quantiser_tensors(const SampleCall& c) {
  return {.x = c["x"],
          .static_scale = c["static_scale"],
          .q = c["q"],
          .scale = c["scale"],
          .amax = c["amax"],
          .workspace = c["workspace"]};
}

template <class Args> Args norm_tensors(const SampleCall& c) {
  Args args = quantiser_tensors<Args>(c);
  args.weight = c["weight"];
  args.bias = c["bias"];
  args.residual = c["residual"];
  args.residual_out = c["residual_out"];
  args.y = c["y"];
  args.rstd = c["rstd"];
  args.mean = c["mean"];
  return args;
}

template <class Args> Args backward_tensors(const SampleCall& c) {
  Args args{.x = c["x"],
            .weight = c["weight"],
            .bias = c["bias"],
            .dy = c["dy"],
            .dresidual = c["dresidual"],
            .rstd = c["rstd"],
            .dx = c["dx"],
            .dweight = c["dweight"],
            .dbias = c["dbias"],
            .workspace = c["workspace"]};
  if constexpr (requires { args.mean; }) args.mean = c["mean"];
  return args;
}

const std::string norm_inputs = " x=f16[3,200] weight=f32[200] bias=f32[200] residual=f16[3,200]";
const std::string backward_inputs =
    " x=f16[3,40] weight=f32[40] bias=f16[40] dy=f16[3,40] dresidual=f32[3,40] rstd=f32[3]";

} // namespace

TEST_CASE("typed: cast") {
  using Args = ops::Cast;
  const auto tensors = [](const SampleCall& c) { return Args{.x = c["x"], .y = c["y"]}; };
  SampleCall call("cast x=f32[2] to=e5m2");
  const Array large(call.device, f32, {2}, std::vector{1e9F, 1.0F});
  ops::cast(call.device.stream(), {.x = large, .y = call["y"], .overflow = Overflow::nosat});
  CHECK((call.take_outputs().at("y") == std::vector{std::byte{0x7C}, std::byte{0x3C}}));
  ops::cast(call.device.stream(), {.x = large, .y = call["y"]});
  CHECK((call.take_outputs().at("y") == std::vector{std::byte{0x7B}, std::byte{0x3C}}));
  Op<Args>{"cast x=f32[2,3,5] to=bf16", ops::cast, tensors}.check("to=fp8", [](Args&) {});
}

TEST_CASE("typed: quantize") {
  using Args = ops::Quantize;
  const Op<Args> op{"quantize x=bf16[2,3,200]", ops::quantize, [](const SampleCall& c) {
                      Args args = quantiser_tensors<Args>(c);
                      args.q_t = c["q_t"];
                      args.scale_t = c["scale_t"];
                      return args;
                    }};
  op.check("format=e5m2", [](Args& a) { a.format = e5m2; });
  op.check("group_size=32", [](Args& a) { a.group_size = 32; });
  op.check("granularity=tensor", [](Args& a) { a.granularity = Granularity::tensor; });
  op.check("granularity=static static_scale=f32[1]", [](Args& a) { a.granularity = Granularity::static_scale; });
  op.check("scale_layout=ue8m0_packed", [](Args& a) { a.scale_layout = ScaleLayout::ue8m0_packed; });
  op.check("amax_floor=100", [](Args& a) { a.amax_floor = 100; });
  op.check("scale_rounding=pow2", [](Args& a) { a.scale_rounding = ScaleRounding::pow2; });
  op.check("amax=true transpose=true", [](Args&) {});
  const auto saturated = op.compare("fp8_max=1000", [](Args& a) { a.fp8_max = 1000; });
  CHECK((saturated != op.defaults()));
  CHECK((saturated != op.compare("fp8_max=1000 overflow=nosat", [](Args& a) {
    a.fp8_max = 1000;
    a.overflow = Overflow::nosat;
  })));
}

TEST_CASE("typed: scale_apply") {
  // 1.0625 is a tie in e4m3fn. The quotient is exactly that, and the product with the rounded reciprocal is above it.
  float scale = 3;
  while ((1.0625F * scale) * (1 / scale) <= 1.0625F) ++scale;
  SampleCall call("quantize x=f32[1] static_scale=f32[1] granularity=static");
  const Array x(call.device, f32, {1}, std::vector{1.0625F * scale});
  const Array given(call.device, f32, {1}, std::vector{scale});
  for (const auto& [name, apply, code] :
       {std::tuple("reciprocal", ScaleApply::reciprocal, 0x39), {"divide", ScaleApply::divide, 0x38}}) {
    ops::quantize(call.device.stream(), {.x = x,
                                         .static_scale = given,
                                         .q = call["q"],
                                         .granularity = Granularity::static_scale,
                                         .scale_apply = apply});
    CHECK(static_cast<int>(call.take_outputs().at("q").front()) == code);
    call.change("x", x).change("static_scale", given).change(std::string("scale_apply=") + name);
    call.request.launch(call.device.stream());
    CHECK(static_cast<int>(call.take_outputs().at("q").front()) == code);
  }
}

TEST_CASE("typed: dequantize") {
  using Args = ops::Dequantize;
  const Op<Args> op{"dequantize q=e5m2[3,200]", ops::dequantize, [](const SampleCall& c) {
                      return Args{.q = c["q"], .scale = c["scale"], .static_scale = c["static_scale"], .y = c["y"]};
                    }};
  op.compare("scale=f32[3,2] to=bf16", [](Args&) {});
  op.compare("scale=f32[3,4] group_size=64", [](Args& a) { a.group_size = 64; });
  op.compare("static_scale=f32[1] granularity=static", [](Args& a) { a.granularity = Granularity::static_scale; });
  op.compare("scale=i8[512] scale_layout=mx_swizzled", [](Args& a) { a.scale_layout = ScaleLayout::mx_swizzled; });
}

TEST_CASE("typed: update_scale") {
  using Args = ops::UpdateScale;
  const Op<Args> op{"update_scale history=f32[5] static_scale=f32[1]", ops::update_scale, [](const SampleCall& c) {
                      return Args{.history = c["history"],
                                  .static_scale = c["static_scale"],
                                  .history_out = c["history_out"],
                                  .scale = c["scale"]};
                    }};
  op.check("margin=2", [](Args& a) { a.margin = 2; });
  op.check("format=e5m2", [](Args& a) { a.format = e5m2; });
  op.check("fp8_max=224", [](Args& a) { a.fp8_max = 224; });
}

TEST_CASE("typed: silu_mul") {
  using Args = ops::SiluMul;
  const auto tensors = [](const SampleCall& c) {
    Args args = quantiser_tensors<Args>(c);
    args.y = c["y"];
    return args;
  };
  Op<Args>{"silu_mul x=bf16[3,400]", ops::silu_mul, tensors}.check("format=e5m2 keep_unquantized=true", [](Args&) {});
  Op<Args>{"silu_mul x=bf16[3,400] format=fp8", ops::silu_mul, tensors}.check(
      "round_before_quantize=true", [](Args& a) { a.round_before_quantize = true; });
}

TEST_CASE("typed: each norm has its defaults") {
  const std::array results{
      Op<ops::RmsNorm>{"rms_norm x=f32[3,8]", ops::rms_norm, norm_tensors}.defaults(),
      Op<ops::LayerNorm>{"layer_norm x=f32[3,8]", ops::layer_norm, norm_tensors}.defaults(),
      Op<ops::SwishRmsNorm>{"swish_rms_norm x=f32[3,8]", ops::swish_rms_norm, norm_tensors}.defaults(),
      Op<ops::SwishLayerNorm>{"swish_layer_norm x=f32[3,8]", ops::swish_layer_norm, norm_tensors}.defaults()};
  CHECK(std::set(results.begin(), results.end()).size() == results.size());
  const auto eps_of = [](const char* op) {
    return std::stof(std::string(ops::find_op(op).option("eps").default_value));
  };
  CHECK(eps_of("rms_norm") == ops::RmsNorm().eps);
  CHECK(eps_of("swish_layer_norm") == ops::SwishLayerNorm().eps);
}

TEST_CASE("typed: the options of a norm") {
  using Args = ops::RmsNorm;
  const Op<Args> op{"rms_norm format=fp8" + norm_inputs, ops::rms_norm, norm_tensors};
  op.check("eps=1", [](Args& a) { a.eps = 1; });
  op.check("weight_offset=1", [](Args& a) { a.weight_offset = 1; });
  op.check("gate=silu", [](Args& a) { a.gate = Gate::silu; });
  op.check("round_residual=true", [](Args& a) { a.round_residual = true; });
  op.check("round_before_weight=true", [](Args& a) { a.round_before_weight = true; });
  op.check("round_before_quantize=true", [](Args& a) { a.round_before_quantize = true; });
  op.check("fast_math=true", [](Args& a) { a.fast_math = true; });
  op.check("granularity=tensor", [](Args& a) { a.granularity = Granularity::tensor; });
  Op<ops::LayerNorm>{"layer_norm" + norm_inputs, ops::layer_norm, norm_tensors}.check(
      "format=e5m2 stats=true keep_unquantized=true amax=true", [](ops::LayerNorm&) {});
}

TEST_CASE("typed: fused_rms_fp8_group_quant") {
  using Args = ops::FusedRmsFp8GroupQuant;
  const auto tensors = [](const SampleCall& c) {
    Args args = quantiser_tensors<Args>(c);
    args.weight = c["weight"];
    args.x2 = c["x2"];
    args.weight2 = c["weight2"];
    args.y2 = c["y2"];
    return args;
  };
  const std::string second = "fused_rms_fp8_group_quant x2=bf16[3,24] weight2=f32[24]";
  const Op<Args> op{second + " x=bf16[3,200] weight=f32[200]", ops::fused_rms_fp8_group_quant, tensors};
  op.check("eps=1", [](Args& a) { a.eps = 1; });
  op.check("eps2=1", [](Args& a) { a.eps2 = 1; });
  op.check("granularity=tensor amax=true", [](Args& a) { a.granularity = Granularity::tensor; });
  op.check("scale_layout=mx_swizzled", [](Args& a) { a.scale_layout = ScaleLayout::mx_swizzled; });

  // The second input is normalised even if the first has no columns.
  const Op<Args> alone{second + " x=bf16[3,0] weight=f32[0]", ops::fused_rms_fp8_group_quant, tensors};
  CHECK((alone.defaults().at("y2") == op.defaults().at("y2")));
}

TEST_CASE("typed: the backward passes") {
  const auto check_options = []<class Args>(const Op<Args>& op) {
    op.check("weight_offset=1", [](Args& a) { a.weight_offset = 1; });
    op.check("gate=swish", [](Args& a) { a.gate = Gate::swish; });
  };
  check_options(
      Op<ops::RmsNormBackward>{"rms_norm_backward" + backward_inputs, ops::rms_norm_backward, backward_tensors});
  check_options(Op<ops::LayerNormBackward>{"layer_norm_backward mean=f32[3]" + backward_inputs,
                                           ops::layer_norm_backward, backward_tensors});
}

TEST_CASE("typed: a gradient is asked for by passing it, with or without its input") {
  const Device device = Device::open("sim:sm_90a");
  const Array x(device, f32, {2, 2}, std::vector<float>{1, -1, 2, 2});
  const Array dy(device, f32, {2, 2}, std::vector<float>{1, 2, 3, 4});
  const Array rstd(device, f32, {2}, std::vector<float>{1, 0.5});
  const Array ones(device, f16, {2}, std::vector<float>{1, 1});
  const Array dx(device, f32, {2, 2});
  const Array dweight(device, f32, {2});
  const Array dbias(device, bf16, {2});

  ops::rms_norm_backward(device.stream(), {.x = x, .weight = ones, .dy = dy, .rstd = rstd, .dx = dx});
  CHECK(dx.read() == std::vector<float>{1.5, 1.5, -0.25, 0.25});

  ops::RmsNormBackward args{.x = x, .dy = dy, .rstd = rstd, .dx = dx, .dweight = dweight, .dbias = dbias};
  const Array workspace(device, i8, {static_cast<int64_t>(ops::workspace_size(device, args))});
  args.workspace = workspace;
  ops::rms_norm_backward(device.stream(), args);
  CHECK(dweight.read() == std::vector<float>{4, 2});
  CHECK(dbias.read() == std::vector<float>{4, 6});
}

} // namespace octile::test
