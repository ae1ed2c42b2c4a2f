// The forward pass with FP8 queries. The hopper schedule multiplies in FP8, and the others widen.

#include <algorithm>
#include <cmath>

#include "tests/attention/run.h"

namespace octile::test {
namespace {

using enum Causal;

Problem in_fp8(Problem problem) {
  if (!is_fp8(problem.type)) problem.type = e4m3fn;
  if (problem.scales == Scales::none) problem.scales = Scales::by_head;
  return problem;
}

/// Calls `body` with a run that writes lse, and with one that does not, and so takes coarse weights on Hopper.
template <class Body> void each_run(Device device, const Problem& problem, const Tensors& inputs, const Body& body) {
  for (const bool has_lse : {true, false}) {
    INFO(problem.describe(), ", lse: ", has_lse);
    Run run(device, problem, inputs);
    if (!has_lse) run.remove("lse");
    if (has_lse || device.target().has(Feature::warpgroups)) body(run);
  }
}

/// As they are, on the main devices.
void check_all(const std::vector<Problem>& problems) {
  for_each_broad_device([&](Device device) {
    for (const Problem& problem : problems)
      each_run(device, in_fp8(problem), make_inputs(in_fp8(problem)), [](Run& run) { run.check(); });
  });
}

template <class Body> void on_hopper(const Body& body) {
  for_each_device_if([](Device device) { return device.target().has(Feature::warpgroups); }, body);
}

void check_error(Device device, const Problem& problem, const Tensors& inputs, double bar) {
  const Reals exact = attend(problem, inputs, Arithmetic::exact, Passes::forward).at("out");
  each_run(device, problem, inputs,
           [&](Run& run) { CHECK(relative_error(run.forward().at("out").values(), exact) < bar); });
}

using ByKey = std::function<double(int64_t)>;

/// For one head of 32 with queries of all ones. A key scores `scale` times its number.
Tensors inputs_by_key(const Problem& problem, const ByKey& key, const ByKey& value, double scale = 1) {
  Tensors inputs = make_inputs(problem);
  const auto fill = [&](const std::string& name, const ByKey& number) {
    Reals values = inputs.at(name).values();
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = number(i / problem.head_size);
    inputs[name] = HostTensor::of(problem.type, inputs.at(name).shape, values);
  };
  fill("q", [](int64_t) { return 1; });
  fill("k", key);
  fill("v", value);
  for (const char* name : {"q_scale", "v_scale"}) inputs[name] = HostTensor::of(f32, {1, 1}, {1});
  inputs["k_scale"] = HostTensor::of(f32, {1, 1}, {scale});
  return inputs;
}

Problem one_head(int64_t keys) { return in_fp8({.queries = 20, .keys = keys, .heads = 1, .softmax_scale = 1.0F / 32}); }

} // namespace

TEST_CASE("fp8: every target") {
  for_each_device(
      [](Device device) { Run(device, in_fp8({.batch = 2, .keys = 197, .heads = 4, .group = 2})).check(); });
}

TEST_CASE("fp8: head sizes and formats") {
  check_all({{.queries = 200, .keys = 390, .head_size = 128, .causal = bottom_right},
             {.queries = 30, .keys = 2100, .heads = 1, .head_size = 128},
             {.type = e5m2, .head_size = 64, .scales = Scales::single},
             {.head_size = 40, .value_size = 24, .cache = e5m2},
             {.head_size = 192, .value_size = 128, .to = f32},
             {.head_size = 256},
             {.type = e4m3fnuz}});
}

TEST_CASE("fp8: options") {
  check_all({{.queries = 300, .keys = 150, .causal = top_left, .window_left = 20, .sinks = true},
             {.keys = 300, .softcap = 3, .lse_base = LseBase::two},
             {.softmax_scale = -0.2F},
             {.keys = 1500, .softmax_scale = 0.7F},
             {.bias = {82, 82}},
             {.queries = 1, .keys = 600},
             {.keys = 100, .page_size = 16},
             {.keys = 130, .layout = Layout::misaligned},
             {.keys = 0}});
}

TEST_CASE("fp8: lengths on the device, with NaN past them") {
  check_all({{.batch = 4, .keys = 500, .seqlens_k = {500, 0, 1, 385}},
             {.batch = 4,
              .queries = 300,
              .keys = 900,
              .causal = bottom_right,
              .cu_seqlens_q = {2, 200, 200, 230, 290},
              .cu_seqlens_k = {5, 389, 400, 400, 890},
              .max_seqlen_k = 20}});
}

TEST_CASE("fp8: a scale that is negative or 0") {
  for_each_broad_device([](Device device) {
    const Problem problem = in_fp8({.keys = 197, .causal = bottom_right});
    Tensors inputs = make_inputs(problem);
    inputs["k_scale"] = HostTensor::of(f32, {1, 2}, {-0.05, 0});
    each_run(device, problem, inputs, [](Run& run) { run.check(); });
  });
}

// Values of one sign show a sum that is cut short at every step.
TEST_CASE("fp8: a long context does not shrink the result") {
  on_hopper([](Device device) {
    const Problem problem = in_fp8({.queries = 20, .keys = is_gpu(device) ? 131072 : 32768, .heads = 1});
    Tensors inputs = make_inputs(problem);
    each_run(device, problem, inputs, [](Run& run) { run.check(); });
    Reals values = inputs.at("v").values();
    for (double& value : values) value = std::abs(value);
    inputs["v"] = HostTensor::of(problem.type, inputs.at("v").shape, values);
    check_error(device, problem, inputs, 0.015);
  });
}

// One key scores 11 above all the others, which together still weigh a fifth. Only those of its own run may round to
// zero, and 767 of them are 1.7% of the result.
TEST_CASE("fp8: a long context counts beside one dominant key") {
  on_hopper([](Device device) {
    for (const int64_t place : {0, 1000}) {
      INFO("key ", place);
      const auto key = [=](int64_t j) { return j == place ? 11 : 0; };
      const auto value = [=](int64_t j) { return j == place ? 1 : 2; };
      check_error(device, one_head(16384), inputs_by_key(one_head(16384), key, value), 0.02);
    }
  });
}

TEST_CASE("fp8: scores of any size, that rise or fall along the keys") {
  on_hopper([](Device device) {
    for (const double scale : {0.3, -0.3, 3.0, -3.0, 500.0, 4e4, -4e4, 1e30}) {
      INFO("scale ", scale);
      const auto key = [](int64_t j) { return j / 130; };
      const auto value = [](int64_t j) { return 1 + (j / 100); };
      check_error(device, one_head(1200), inputs_by_key(one_head(1200), key, value, scale), fp8_bar);
    }
  });
}

TEST_CASE("fp8: a key that is NaN, of either sign, shows in the result") {
  on_hopper([](Device device) {
    for (const uint32_t code : {0x7f, 0xff}) {
      const Problem problem = one_head(600);
      Tensors inputs = make_inputs(problem);
      inputs.at("k").elements.bits.at(400 * problem.head_size) = code;
      each_run(device, problem, inputs, [](Run& run) {
        CHECK(std::ranges::all_of(run.forward().at("out").values(), [](double x) { return std::isnan(x); }));
      });
    }
  });
}

} // namespace octile::test
