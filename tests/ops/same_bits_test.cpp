// Calls that must agree bit for bit: a fused op and its parts, and a row in any batch, place or company.

#include "tests/devices.h"
#include "tests/ops/cases.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

/// With round_before_quantize, `plain` with a quantiser equals `plain` and then quantize.
void check_fusion(Device device, const OpCase& plain, const std::string& granularity, Picker& pick) {
  const OpCase quantize =
      randomly_quantised({.op = "quantize", .inputs = {{"x", check_op(device, plain).at("y")}}}, granularity, pick);
  OpCase fused = plain.with(quantize.options).with({{"round_before_quantize", "true"}});
  fused.inputs.insert(quantize.inputs.begin(), quantize.inputs.end());
  INFO(fused.describe());
  check_same_bits(OpRun(device, fused).run(), check_op(device, quantize));
}

/// The last bits of a row's sums show in f32 outputs, and seldom in 16-bit ones; `stats` gives them for any type.
OpCase sensitive_norm(const std::string& op, DType type, const Shape& shape) {
  return norm_case(op, type, shape, true).with({{"stats", "true"}});
}

OpCase keeping_y(const OpCase& plain, const std::string& granularity) {
  OpCase call = quantised(plain, granularity).with({{"keep_unquantized", "true"}, {"amax", "true"}});
  if (granularity == "block") call.options["group_size"] = "16";
  return call;
}

void check_company(int64_t width) {
  for_each_main_device([&](Device device) {
    Picker pick(device, width);
    for (const char* op : {"rms_norm", "layer_norm"}) {
      const OpCase plain = sensitive_norm(op, pick.type(), {width > 20000 ? 1 : 3, width});
      const Tensors alone = check_op(device, plain);
      for (const char* granularity : granularities) {
        if (too_slow(device, granularity, width)) continue;
        INFO(plain.describe(), " by ", std::string(granularity));
        OpRun run(device, keeping_y(plain, granularity));
        if (pick.one_in(3)) run.scatter(pick.next());
        check_same_bits(run.run(), alone);
      }
    }
  });
}

} // namespace

TEST_CASE("same bits: round_before_quantize is the op and then quantize") {
  for_each_device([](Device device) {
    Picker pick(device, 1);
    for (int index = 0; index < case_count(device, 5); ++index) {
      const auto shape = pick.among<Shape>({{140, 72}, {35, 512}, {19, 770}, {3, 7168}});
      const std::string op = pick.among({"rms_norm", "layer_norm", "swish_rms_norm", "swish_layer_norm", "silu_mul"});
      const DType type = pick.type();
      const OpCase plain = op == "silu_mul" ? unary_case(op, type, shape) : norm_case(op, type, shape, pick.one_in(2));
      check_fusion(device, plain, granularities[index % granularities.size()], pick);
    }
  });
}

TEST_CASE("same bits: round_before_quantize on long rows") {
  for_each_main_device([](Device device) {
    Picker pick(device, 2);
    for (const char* granularity : granularities)
      check_fusion(device, norm_case("layer_norm", f16, {2, pick.among({20000, 65536, 140000})}), granularity, pick);
  });
}

TEST_CASE("same bits: 1.063 is code 0x38 if it is rounded to bf16 first, and 0x39 if not") {
  for_each_device([](Device device) {
    OpCase call = quantised({.op = "rms_norm", .options = {{"eps", "0"}}}, "static", "e4m3fn");
    call.inputs = {{"x", HostTensor::of(bf16, {1, 8}, Reals(8, 1))},
                   {"weight", HostTensor::of(f32, {8}, Reals(8, 1.063))},
                   {"static_scale", HostTensor::of(f32, {1}, {1})}};
    CHECK(check_op(device, call).at("q").elements.bits[0] == 0x39);
    CHECK(check_op(device, call.with({{"round_before_quantize", "true"}})).at("q").elements.bits[0] == 0x38);
  });
}

TEST_CASE("same bits: round_residual is the norm of residual_out") {
  for_each_main_device([](Device device) {
    for (const int64_t width : {769, 140000}) {
      OpCase call = sensitive_norm("swish_layer_norm", bf16, {2, width});
      const Tensors fused = check_op(device, call.with({{"round_residual", "true"}}));
      call.inputs.erase("residual");
      call.inputs["x"] = fused.at("residual_out");
      check_same_bits(OpRun(device, call).run(), fused);
    }
  });
}

TEST_CASE("same bits: round_before_weight is the bare norm times the weight") {
  for_each_main_device([](Device device) {
    for (const DType type : {f16, bf16}) {
      const OpCase call = norm_case("rms_norm", type, {5, 769});
      Reals y = check_op(device, {.op = "rms_norm", .inputs = {{"x", call.inputs.at("x")}}}).at("y").values();
      const Reals weight = call.inputs.at("weight").values();
      for (size_t index = 0; index < y.size(); ++index) y[index] *= weight[index % weight.size()];
      CHECK(bits_error(check_op(device, call.with({{"round_before_weight", "true"}})).at("y").elements,
                       Elements::rounded(type, y)) == "");
    }
  });
}

TEST_CASE("same bits: the fused op is rms_norm with a quantiser") {
  for_each_main_device([](Device device) {
    for (const int64_t width : {200, 7168}) {
      OpCase call = norm_case(fused_op, bf16, {5, width}, true).with({{"format", "fp8"}});
      const Tensors fused = check_op(device, call);
      call.op = "rms_norm";
      check_same_bits(OpRun(device, call).run(), fused);
    }
  });
}

TEST_CASE("same bits: a row of 200 whatever else is computed") { check_company(200); }
TEST_CASE("same bits: a row of 2880 whatever else is computed") { check_company(2880); }
TEST_CASE("same bits: a row of 20000 whatever else is computed") { check_company(20000); }
TEST_CASE("same bits: a row of 65536 whatever else is computed") { check_company(65536); }
TEST_CASE("same bits: a row of 140000 whatever else is computed") { check_company(140000); }

TEST_CASE("same bits: a short row in any batch") {
  for_each_device([](Device device) {
    Picker pick(device, 3);
    for (const char* granularity : {"group", "row"}) {
      const char* op = pick.among({"rms_norm", "swish_layer_norm"});
      const OpCase call = quantised(sensitive_norm(op, pick.type(), {7, 200}), granularity);
      check_batches(device, call, is_main_device(device) ? Shape{1, 300, 4097} : Shape{1, 300});
    }
  });
}

TEST_CASE("same bits: blocks and tensors in any batch") {
  for_each_main_device([](Device device) {
    for (const char* granularity : {"block", "tensor"})
      for (const int64_t width : {200, 2880})
        check_batches(device, keeping_y(sensitive_norm("layer_norm", bf16, {16, width}), granularity),
                      {48, width == 200 ? 2064 : 304});
  });
}

TEST_CASE("same bits: a long row in any batch") {
  for_each_main_device([](Device device) {
    for (const int64_t width : {4096, 20000, 65536, 140000}) {
      const int64_t most = (is_gpu(device) ? 20'000'000 : 1'400'000) / std::max<int64_t>(width, 10000);
      const OpCase call =
          norm_case(width == 20000 ? "rms_norm" : "layer_norm", bf16, {3, width}).with({{"stats", "true"}});
      check_batches(device, width == 65536 ? call : quantised(call, "row"), {1, most});
    }
  });
}

TEST_CASE("same bits: many rows of the norms") {
  for_each_gpu([](Device device) {
    check_batches(device, norm_case("rms_norm", bf16, {61, 4096}), {4097});
    check_batches(device, quantised(norm_case("swish_layer_norm", bf16, {61, 512}), "row"), {33000});
  });
}

TEST_CASE("same bits: many rows of silu_mul, and many blocks") {
  for_each_gpu([](Device device) {
    check_batches(device, quantised(unary_case("silu_mul", bf16, {7, 28672}), "group"), {600});
    check_batches(device, quantised(norm_case("layer_norm", bf16, {128, 4096}), "block"), {4096});
  });
}

TEST_CASE("same bits: any strides and alignment, and in place") {
  for_each_device([](Device device) {
    Picker pick(device, 4);
    for (int index = 0; index < case_count(device, 2); ++index) {
      const char* op = pick.among({"rms_norm", "swish_layer_norm"});
      const auto shape = pick.among<Shape>({{2, 9, 64}, {5, 1536}, {3, 5120}, {2, 20000}});
      const OpCase plain = sensitive_norm(op, pick.type(), shape);
      const OpCase call = keeping_y(plain, pick.among(granularities));
      INFO(call.describe());
      OpRun run(device, call);
      const Tensors dense = run.check();
      run.scatter(pick.next());
      check_same_bits(run.run(), dense);
      run.in_place("y", "x");
      run.in_place("residual_out", "residual");
      check_same_bits(run.run(), dense);
    }
  });
}

TEST_CASE("same bits: long rows in place, at every granularity") {
  for_each_main_device([](Device device) {
    for (const char* granularity : granularities) {
      if (too_slow(device, granularity, 140000)) continue;
      INFO(std::string(granularity));
      OpRun run(device, keeping_y(sensitive_norm("layer_norm", bf16, {1, 140000}), granularity));
      const Tensors apart = run.run();
      run.in_place("y", "x");
      run.in_place("residual_out", "residual");
      check_same_bits(run.run(), apart);
    }
  });
}

TEST_CASE("same bits: after an aligned call, each tensor in turn is shifted") {
  for_each_main_device([](Device device) {
    for (const OpCase& call :
         {norm_case("layer_norm", bf16, {3, 1024}, true),
          unary_case("quantize", bf16, {32, 256}).with({{"transpose", "true"}}), unary_case("silu_mul", f16, {3, 1024}),
          unary_case("cast", f32, {4096}).with({{"to", "fp8"}})}) {
      const OpRun run(device, call);
      const Tensors aligned = run.check();
      for (const std::string& name : run.names()) {
        INFO(call.op, " ", name);
        run.buffer(name).place({}, 1);
        check_same_bits(run.run(), aligned);
        run.buffer(name).place({});
      }
    }
  });
}

TEST_CASE("same bits: a transposed view, and 1536 columns cut from rows of 2112") {
  for_each_main_device([](Device device) {
    for (const char* op : {"quantize", "layer_norm", "silu_mul"}) {
      const OpRun run(device, quantised(unary_case(op, bf16, {8, 1536}), "group"));
      const Tensors dense = run.check();
      for (const Shape& strides : {Shape{1, 8}, Shape{2112, 1}}) {
        run.buffer("x").place(strides);
        check_same_bits(run.run(), dense);
      }
    }
  });
}

TEST_CASE("same bits: transposed views in blocks that exceed shared memory") {
  for_each_device([](Device device) {
    for (const int64_t width : {129, 300}) {
      OpCase call = norm_case(fused_op, f32, {9, width});
      add_second_input(call, 131);
      const OpRun run(device, quantised(call, "block").with({{"group_size", "256"}, {"keep_unquantized", "true"}}));
      const Tensors dense = run.check();
      for (const std::string name : {"x", "x2", "y", "y2", "q"}) {
        CAPTURE(name);
        run.buffer(name).place({1, 9});
        check_same_bits(run.run(), dense);
      }
    }
  });
}

} // namespace octile::test
