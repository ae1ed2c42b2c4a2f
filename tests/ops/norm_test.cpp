// The norms, silu_mul and the fused op against f64, over their options, widths and edges.

#include <algorithm>
#include <cmath>
#include <functional>

#include "tests/devices.h"
#include "tests/ops/cases.h"
#include "tests/ops/norm_reference.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

constexpr std::array norms{"rms_norm", "layer_norm", "swish_rms_norm", "swish_layer_norm"};

Shape random_shape(Picker& pick) {
  const int64_t width = pick.among({1, 9, 64, 127, 128, 512, 769, 1536, 2880, 4096, 7168});
  if (width <= 128) return pick.among<Shape>({{width}, {5, width}, {2, 35, width}, {301, width}});
  return {width <= 769 ? pick.among({1, 6, 37, 133}) : pick.among({1, 3, 18}), width};
}

void set_at_random(OpCase& call, Picker& pick, std::initializer_list<const char*> flags) {
  for (const char* flag : flags)
    if (pick.one_in(3)) call.options[flag] = "true";
}

OpCase random_norm(Picker& pick, const Shape& shape) {
  const char* op = pick.among(norms);
  const DType type = pick.type();
  OpCase call = norm_case(op, type, shape, true, pick.next());
  for (const char* name : {"weight", "bias", "residual"}) {
    if (pick.one_in(name == std::string("weight") ? 5 : 2))
      call.inputs.erase(name);
    else if (pick.one_in(3))
      call.inputs[name].elements = Elements::rounded(pick.type(), call.inputs[name].values());
  }
  if (!call.op.starts_with("swish") || pick.one_in(4))
    call.options["gate"] = pick.among({"none", "none", "swish", "silu"});
  if (pick.one_in(2)) call.options["eps"] = pick.among({"1e-12", "1e-3", "0.5"});
  if (call.has("weight") && pick.one_in(3)) call.options["weight_offset"] = pick.among({"1", "-0.25"});
  if (call.has("residual")) set_at_random(call, pick, {"round_residual"});
  set_at_random(call, pick, {"round_before_weight", "stats"});
  return call;
}

OpCase with_random_quantiser(OpCase call, const std::string& granularity, Picker& pick) {
  call = randomly_quantised(std::move(call), granularity, pick);
  set_at_random(call, pick, {"keep_unquantized", "round_before_quantize"});
  return call;
}

/// Sometimes scattered, and sometimes in place.
void check_somehow(Device device, const OpCase& call, Picker& pick) {
  OpRun run(device, call);
  if (pick.one_in(3)) run.scatter(pick.next());
  if (pick.one_in(3)) {
    const std::vector<std::string> names = run.names();
    if (call.op != "silu_mul" && std::ranges::count(names, "y") > 0) run.in_place("y", "x");
    if (call.has("residual") && call.inputs.at("residual").type() == call.inputs.at("x").type())
      run.in_place("residual_out", "residual");
  }
  run.check();
}

void check_quantised_norms(const std::string& granularity, uint64_t seed, int count) {
  for_each_device([&](Device device) {
    Picker pick(device, seed);
    for (int index = 0; index < case_count(device, count); ++index)
      check_somehow(device, with_random_quantiser(random_norm(pick, random_shape(pick)), granularity, pick), pick);
  });
}

/// Without a quantiser, and then with each granularity.
void check_width(int64_t width) {
  for_each_main_device([&](Device device) {
    Picker pick(device, width);
    check_op(device, norm_case("rms_norm", bf16, {3, width}));
    check_somehow(device, norm_case("layer_norm", f16, {2, width}, true).with({{"stats", "true"}, {"amax", "true"}}),
                  pick);
    for (const char* granularity : granularities)
      if (!too_slow(device, granularity, width))
        check_somehow(device, with_random_quantiser(random_norm(pick, {2, width}), granularity, pick), pick);
  });
}

/// One f16 row of 4096 normal values, with this root mean square.
OpCase row_with_rms(const std::string& op, double rms) {
  Reals values = random_normal(4096, 1);
  double squares = 0;
  for (const double value : values) squares += value * value;
  for (double& value : values) value *= rms / std::sqrt(squares / 4096);
  return {.op = op, .options = {{"eps", "1e-12"}}, .inputs = {{"x", HostTensor::of(f16, {1, 4096}, values)}}};
}

/// The largest error of y, as a share of its largest value.
double relative_error(Device device, const OpCase& call) {
  const Reals got = OpRun(device, call).run().at("y").values();
  const Reals exact = row_op_result(call).low;
  double error = 0;
  double largest = 0;
  for (size_t index = 0; index < got.size(); ++index) {
    error = max_keeping_nan(error, std::abs(got[index] - exact[index]));
    largest = std::max(largest, std::abs(exact[index]));
  }
  return error / largest;
}

} // namespace

TEST_CASE("norms: the defaults") {
  for_each_main_device([](Device device) {
    // Values this small show which eps was used.
    for (const char* op : norms)
      check_op(device, {.op = op, .inputs = {{"x", HostTensor::of(f32, {3, 200}, random_normal(600, 1, 1e-3, 2e-3))}}});
  });
}

TEST_CASE("norms: random options, unquantised") {
  for_each_device([](Device device) {
    Picker pick(device, 1);
    for (int index = 0; index < case_count(device, 8); ++index) {
      OpCase call = random_norm(pick, random_shape(pick));
      set_at_random(call, pick, {"amax"});
      check_somehow(device, call, pick);
    }
  });
}

TEST_CASE("norms: random options, by group") { check_quantised_norms("group", 2, 6); }
TEST_CASE("norms: random options, by row") { check_quantised_norms("row", 3, 3); }
TEST_CASE("norms: random options, by block") { check_quantised_norms("block", 4, 3); }
TEST_CASE("norms: random options, by tensor") { check_quantised_norms("tensor", 5, 3); }
TEST_CASE("norms: random options, with a static scale") { check_quantised_norms("static", 6, 3); }

TEST_CASE("norms: rows of 16384") { check_width(16384); }
TEST_CASE("norms: rows of 20001") { check_width(20001); }
TEST_CASE("norms: rows of 65536") { check_width(65536); }
TEST_CASE("norms: rows of 140000") { check_width(140000); }

TEST_CASE("norms: a row of 2^20 + 1") {
  for_each_main_device([](Device device) {
    const Shape shape{1, (1 << 20) + 1};
    check_op(device, norm_case("rms_norm", f32, shape));
    check_op(device, quantised(norm_case("swish_layer_norm", bf16, shape, true), "row").with({{"stats", "true"}}));
  });
}

TEST_CASE("norms: long rows on every target") {
  for_each_device_if(std::not_fn(is_main_device), [](Device device) {
    Picker pick(device, 7);
    for (const int64_t width : {20000, 65536, 140001})
      check_somehow(
          device,
          with_random_quantiser(random_norm(pick, {1, width}), pick.among({"group", "row", "tensor", "static"}), pick),
          pick);
  });
}

TEST_CASE("norms: squares of f16 values do not overflow") {
  for_each_device([](Device device) {
    for (const char* op : {"rms_norm", "layer_norm"})
      for (const double magnitude : {300, 60000}) {
        Reals x(4096, magnitude), y(4096, 1);
        for (size_t index = 0; index < x.size() && op == std::string("layer_norm"); index += 2) {
          x[index] = -magnitude;
          y[index] = -1;
        }
        CHECK(check_op(device, {.op = op, .inputs = {{"x", HostTensor::of(f16, {1, 4096}, x)}}}).at("y").values() == y);
      }
  });
}

TEST_CASE("norms: the variance is centred, so a large mean does not spoil it") {
  for_each_main_device([](Device device) {
    for (const int64_t width : {769, 20000, 140000}) {
      const OpCase call{"layer_norm",
                        {{"stats", "true"}},
                        {{"x", HostTensor::of(f32, {2, width}, random_normal(2 * width, 1, 1000))}}};
      const Norm::Statistics exact = Norm::of(call).statistics(norm_input(call));
      const Tensors got = OpRun(device, call).run();
      CAPTURE(width);
      CHECK(float_error(got.at("mean").elements, exact.mean, 1) == "");
      CHECK(float_error(got.at("rstd").elements, exact.rstd, 1) == "");

      // The sum is rounded to f32, which shifts the whole row.
      const Reals wanted = Norm::of(call).forward(norm_input(call));
      const Reals y = got.at("y").values();
      double worst = 0;
      for (size_t index = 0; index < y.size(); ++index) worst = std::max(worst, std::abs(y[index] - wanted[index]));
      CHECK(worst < 3e-7 * exact.mean[0] * exact.rstd[0]);
    }
  });
}

TEST_CASE("norms: 16-bit rows with a large mean keep the full accuracy") {
  for_each_main_device([](Device device) {
    for (const int64_t width : {769, 2880})
      check_op(device,
               {"layer_norm", {}, {{"x", HostTensor::of(f16, {16, width}, random_normal(16 * width, 1, 1000))}}});
    check_op(device, {"layer_norm", {}, {{"x", HostTensor::of(bf16, {2, 20000}, random_normal(40000, 2, 1000, 4))}}});
  });
}

TEST_CASE("norms: a row of zeros, or with a NaN or an infinity, affects no other") {
  for_each_main_device([](Device device) {
    for (const char* op : norms) {
      OpCase call = norm_case(op, bf16, {7, 200}).with({{"stats", "true"}, {"keep_unquantized", "true"}});
      std::vector<uint32_t>& x = call.inputs["x"].elements.bits;
      std::fill_n(x.begin() + 200, 200, 0);
      x[(3 * 200) + 199] = encode(bf16, NAN);
      x[(5 * 200) + 7] = encode(bf16, -INFINITY);
      for (const char* granularity : {"group", "row"})
        check_op(device, quantised(call, granularity).with({{"amax", "true"}}));
    }
  });
}

TEST_CASE("norms and silu_mul: gates far from zero") {
  for_each_device([](Device device) {
    const Reals extremes{-3e4, -200, -104, -89, -87, -20, -0.0, 0, 20, 87, 89, 200, 3e4};
    const auto width = std::ssize(extremes);
    OpCase norm = norm_case("rms_norm", f32, {3, width});
    norm.inputs["bias"] = HostTensor::of(f32, {width}, extremes);
    for (const char* gate : {"swish", "silu"}) check_op(device, norm.with({{"gate", gate}}));

    Reals pairs;
    for (const double u : extremes) pairs.insert(pairs.end(), {u, 1, 1.5, -2});
    check_op(device, {.op = "silu_mul", .inputs = {{"x", HostTensor::of(bf16, {width, 4}, pairs)}}});
  });
}

TEST_CASE("norms: fast_math holds from a root mean square of 0.05 to 250") {
  for_each_device([](Device device) {
    for (const char* op : {"rms_norm", "layer_norm"})
      for (const double rms : {0.05, 1.0, 250.0}) {
        INFO(std::string(op), " ", rms);
        CHECK(relative_error(device, row_with_rms(op, rms).with({{"fast_math", "true"}})) < 0x1p-9);
      }
  });
}

TEST_CASE("norms: fast_math fails beyond both ends, where the default holds") {
  for_each_main_device([](Device device) {
    for (const double rms : {0.002, 12000.0}) {
      CAPTURE(rms);
      check_op(device, row_with_rms("rms_norm", rms));
      CHECK_FALSE(relative_error(device, row_with_rms("rms_norm", rms).with({{"fast_math", "true"}})) < 0.1);
    }
    for (const DType type : {bf16, f32})
      check_op(device, norm_case("rms_norm", type, {3, 4096}).with({{"fast_math", "true"}}));
  });
}

TEST_CASE("silu_mul: random options") {
  for_each_device([](Device device) {
    Picker pick(device, 8);
    for (int index = 0; index < case_count(device, 6); ++index) {
      Shape shape = random_shape(pick);
      shape.back() *= 2;
      OpCase call = unary_case("silu_mul", pick.type(), shape);
      if (index % 6 < 5)
        call = with_random_quantiser(call, granularities[index % 6], pick);
      else
        set_at_random(call, pick, {"amax"});
      check_somehow(device, call, pick);
    }
  });
}

TEST_CASE("silu_mul: long rows") {
  for_each_main_device([](Device device) {
    check_op(device, unary_case("silu_mul", bf16, {3, 28672}).with({{"amax", "true"}}));
    for (const char* granularity : {"group", "row"})
      for (const int64_t half : {14336, 140001})
        check_op(device, quantised(unary_case("silu_mul", bf16, {2, 2 * half}), granularity));
  });
}

TEST_CASE("the fused op: random options of the quantiser") {
  for_each_device([](Device device) {
    Picker pick(device, 9);
    for (int index = 0; index < case_count(device, 5); ++index) {
      const Shape shape = random_shape(pick);
      const DType type = pick.type();
      OpCase call = norm_case(fused_op, type, shape, pick.one_in(2));
      if (!pick.one_in(3)) {
        add_second_input(call, pick.among({40, 512, 1001}));
        call.options["eps2"] = "0.01";
      }
      set_at_random(call, pick, {"keep_unquantized"});
      check_somehow(device, randomly_quantised(call, granularities[index % granularities.size()], pick), pick);
    }
  });
}

} // namespace octile::test
