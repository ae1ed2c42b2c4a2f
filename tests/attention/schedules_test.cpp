// What differs between the schedules: each class of length, the dealing of tiles to persistent blocks, the softmax that
// keeps its origin, and a head's sums of dq.

#include <cmath>

#include "tests/attention/run.h"

namespace octile::test {
namespace {

using enum Causal;
using enum AttentionSchedule;

/// On each device that has the hopper schedule, as they are.
void check_on_hopper(const std::vector<Problem>& problems, Passes passes = Passes::both) {
  for_each_device_if([](Device device) { return device.target().has(Feature::warpgroups); },
                     [&](Device device) {
                       for (const Problem& problem : problems) {
                         INFO(problem.describe());
                         Run(device, problem).check(passes);
                       }
                     });
}

} // namespace

TEST_CASE("schedules: every forward one feeds every backward one") {
  for_each_broad_device([](Device device) {
    for (const AttentionSchedule forward : {AttentionSchedule::decode, portable, hopper, short_sequences})
      for (const AttentionSchedule backward : {portable, hopper, short_sequences})
        for (const bool deterministic : {false, true}) {
          if ((forward == hopper || backward == hopper) && !device.target().has(Feature::warpgroups)) continue;
          const Problem problem{.queries = deterministic ? 40 : 7,
                                .keys = 300,
                                .causal = bottom_right,
                                .schedule = forward,
                                .backward_schedule = backward,
                                .deterministic = deterministic};
          INFO(problem.describe());
          Run(device, problem).check();
        }
  });
}

TEST_CASE("schedules: each class of length, at its edge") {
  std::vector<Problem> problems;
  for (const int64_t head_size : {64, 128})
    for (const int64_t keys : {96, 97, 128, 208, 209, 256})
      problems.push_back(
          {.batch = 2, .queries = keys - 3, .keys = keys, .head_size = head_size, .deterministic = true});
  for (const int64_t keys : {77, 96})
    problems.push_back({.batch = 2, .queries = (2 * keys) - 77, .keys = keys, .head_size = 64, .causal = bottom_right});
  check_on_hopper(problems);
}

TEST_CASE("schedules: long keys at head size 128") {
  check_on_hopper({{.type = bf16, .queries = 200, .keys = 2049, .heads = 1, .head_size = 128},
                   {.queries = 140, .keys = 2100, .heads = 1, .head_size = 128, .causal = bottom_right}});
}

TEST_CASE("schedules: each way to share a tile of keys between warpgroups") {
  std::vector<Problem> problems;
  for (const auto& [head_size, value_size] : {std::pair(32, 32), {64, 48}, {96, 80}, {192, 128}, {256, 256}}) {
    Problem problem{.queries = 200, .keys = 530, .group = 2, .head_size = head_size, .value_size = value_size};
    problems.push_back(problem);
    if (head_size > widest_short_attention) continue;
    problem.backward_schedule = short_sequences;
    problems.push_back(problem);
    if (!full_run()) continue;
    problem.queries = 600;
    problem.causal = bottom_right;
    problems.push_back(problem);
    problem.softcap = 5;
    problems.push_back(problem);
  }
  check_on_hopper(problems);
}

// The simulator has three processors, and an H100 has 132.
TEST_CASE("schedules: persistent blocks take every tile once") {
  for_each_device_if([](Device device) { return device.target().has(Feature::warpgroups); },
                     [](Device device) {
                       for (const Causal causal : {none, bottom_right})
                         for (const auto& [heads, length] : {std::pair(1, 300), {5, 260}, {11, 520}, {23, 20}}) {
                           const Problem problem{.batch = is_gpu(device) ? 41 : 1,
                                                 .queries = length,
                                                 .keys = length,
                                                 .heads = heads,
                                                 .head_size = 8,
                                                 .causal = causal,
                                                 .schedule = hopper,
                                                 .backward_schedule = hopper,
                                                 .deterministic = heads == 5};
                           INFO(problem.describe());
                           Run(device, problem).check();
                         }
                     });
}

TEST_CASE("schedules: weights that are subnormal in f16 count, where products flush such factors") {
  for_each_device_if(
      [](Device device) { return device.target().has(Feature::dot_flushes); },
      [](Device device) {
        for (const bool deterministic : {false, true}) {
          INFO("deterministic: ", deterministic);
          Run(device, {.queries = 16, .keys = 20000, .heads = 1, .head_size = 16, .deterministic = deterministic})
              .check();

          // These leave ds no room to grow.
          const Problem few{.queries = 40, .keys = 5, .deterministic = deterministic};
          Tensors inputs = make_inputs(few);
          Reals dout = inputs.at("dout").values();
          for (double& value : dout) value *= 128;
          inputs["dout"] = HostTensor::of(f16, inputs.at("dout").shape, dout);
          Run(device, few, inputs).check();
        }

        // The first key weighs e^10 times as much as each of the others, which together have a twelfth of the weight.
        const Problem led{.queries = 20, .keys = 2000, .heads = 1, .softmax_scale = 1};
        Tensors inputs = make_inputs(led);
        Reals k(led.keys * led.head_size, 0);
        k[0] = 10;
        for (const auto& [name, values] :
             {std::pair("k", k), {"q", Reals(led.queries * led.head_size, 1)}, {"v", Reals(k.size(), 1)}})
          inputs[name] = HostTensor::of(f16, inputs.at(name).shape, values);
        Run(device, led, inputs).check(Passes::forward);
      });
}

TEST_CASE("schedules: scores that keep rising, by a little or a lot") {
  std::vector<Problem> problems;
  for (const DType type : {f16, bf16})
    problems.push_back({.type = type, .queries = 40, .keys = 700, .softmax_scale = 1});
  for_each_broad_device([&](Device device) {
    for (const Problem& problem : problems)
      for (const double step : {0.03125, 0.25, 8.0}) {
        INFO(problem.describe(), ", rising by ", step);
        // Each score is the step times its key's position, or for every other query the opposite.
        Tensors inputs = make_inputs(problem);
        Reals q(inputs.at("q").elements.bits.size(), 0);
        Reals k(inputs.at("k").elements.bits.size(), 0);
        for (int64_t row = 0; row < problem.queries * problem.heads; ++row) {
          q[row * problem.head_size] = row / problem.heads % 2 == 0 ? step : -step;
          q[(row * problem.head_size) + 1] = 32 * q[row * problem.head_size];
        }
        for (int64_t row = 0; row < problem.keys * problem.heads; ++row) {
          const int64_t key = row / problem.heads;
          k[row * problem.head_size] = static_cast<double>(key % 32);
          k[(row * problem.head_size) + 1] = std::floor(static_cast<double>(key) / 32);
        }
        inputs["q"] = HostTensor::of(problem.type, inputs.at("q").shape, q);
        inputs["k"] = HostTensor::of(problem.type, inputs.at("k").shape, k);
        Run(device, problem, inputs).check(Passes::forward);
      }
  });
}

TEST_CASE("schedules: a head's tiles of keys each meet their own run of queries") {
  std::vector<Problem> problems;
  for (const auto& [queries, keys] : {std::pair(500, 400), {130, 1000}, {700, 260}})
    for (const auto& [left, right] : {std::pair(-1, 0), {30, 10}, {200, -1}})
      problems.push_back({.batch = 2,
                          .queries = queries,
                          .keys = keys,
                          .heads = 4,
                          .group = 2,
                          .head_size = 16,
                          .window_left = left,
                          .window_right = right,
                          .sinks = true,
                          .seqlens_k = {keys, keys / 3},
                          .backward_schedule = short_sequences});
  check_each(problems);
}

TEST_CASE("schedules: on AMD's chips with 32 lanes, the count of warps follows the head's size") {
  const auto wanted = [](Device device) {
    const Target& target = device.target();
    return target.vendor == Vendor::amd && target.wave_size == 32 && (takes_all(device) || target.name == "gfx1100");
  };
  for_each_device_if(wanted, [](Device device) {
    const Problem base{.queries = 37, .keys = 50, .group = 2, .causal = bottom_right};
    for (size_t turn = 0;
         const auto& [head_size, value_size] :
         {std::pair(40, 40), {128, 112}, {112, 112}, {80, 80}, {176, 176}, {208, 224}, {240, 240}, {40, 256}}) {
      std::vector<Problem> forms(3, base);
      if (std::max(head_size, value_size) <= widest_short_attention) forms[0].backward_schedule = short_sequences;
      forms[1].keys = 270;
      forms[2].backward_schedule = portable;
      if (!full_run()) forms = {forms[++turn % 3]};
      for (Problem& problem : forms) {
        problem.head_size = head_size;
        problem.value_size = value_size;
        INFO(problem.describe());
        CHECK_NOTHROW(Run(device, problem).check());
      }
    }
  });
}

TEST_CASE("schedules: the tiles that a bias makes smaller") {
  const Problem head{
      .queries = 40, .keys = 70, .head_size = 64, .bias = {2, 40, 70}, .backward_schedule = short_sequences};
  const Problem packed{
      .batch = 2, .queries = 70, .keys = 40, .head_size = 192, .bias = {40}, .cu_seqlens_q = {0, 30, 70}};
  const Device device = Device::open("sim:sm_90a");
  CHECK_NOTHROW(Run(device, head).check());
  CHECK_NOTHROW(Run(device, packed).check(Passes::forward));
  if (!full_run()) return;
  for (const int64_t head_size : {128, 256}) {
    INFO(head_size);
    const int64_t keys = head_size == 128 ? 70 : 270;
    CHECK_NOTHROW(Run(device, {.queries = 40, .keys = keys, .head_size = head_size, .bias = {2, 40, keys}}).check());
  }
}

TEST_CASE("schedules: the tiles that wide packed heads make smaller") {
  Problem problem{.batch = 2,
                  .queries = 70,
                  .keys = 300,
                  .causal = bottom_right,
                  .cu_seqlens_q = {0, 33, 70},
                  .cu_seqlens_k = {0, 270, 300}};
  for (const int64_t head_size : {208, 240, 256})
    for (const bool deterministic : {false, true}) {
      problem.head_size = problem.value_size = head_size;
      problem.deterministic = deterministic;
      INFO(problem.describe());
      CHECK_NOTHROW(Run(Device::open("sim:sm_80"), problem).check());
    }
}

TEST_CASE("schedules: packed heads whose columns the warps cannot share out evenly") {
  struct Case {
    const char* device;
    int64_t keys, head_size, value_size;
    bool biased = false;
  };
  std::vector<Case> cases{{"sim:sm_80", 70, 112, 72}, {"sim:sm_90a", 300, 128, 224}};
  if (full_run())
    cases.insert(cases.end(), {{"sim:sm_120", 70, 112, 112},
                               {"sim:sm_120", 70, 80, 128},
                               {"sim:sm_120", 70, 128, 128, true},
                               {"sim:sm_90a", 200, 128, 96},
                               {"sim:sm_90a", 300, 64, 64, true},
                               {"sim:sm_80", 70, 112, 112, true},
                               {"sim:sm_80", 300, 176, 176, true},
                               {"sim:sm_80", 300, 208, 200, true},
                               {"sim:gfx1100", 300, 176, 200},
                               {"sim:gfx1100", 300, 16, 16, true}});
  for (const auto& [device, keys, head_size, value_size, biased] : cases) {
    const Problem problem{.batch = 2,
                          .queries = 110,
                          .keys = keys,
                          .head_size = head_size,
                          .value_size = value_size,
                          .causal = bottom_right,
                          .bias = biased ? Shape{keys} : Shape{},
                          .cu_seqlens_q = {0, 75, 110},
                          .cu_seqlens_k = {0, keys - 30, keys},
                          .backward_schedule = keys < 256 ? short_sequences : AttentionSchedule::automatic};
    INFO(std::string(device), ": ", problem.describe());
    CHECK_NOTHROW(Run(Device::open(device), problem).check());
  }
}

TEST_CASE("schedules: a narrow head with a window shares out the columns of dq") {
  const Problem problem{
      .queries = 150, .keys = 300, .causal = bottom_right, .window_left = 100, .backward_schedule = portable};
  CHECK_NOTHROW(Run(Device::open("sim:sm_80"), problem).check());
}

} // namespace octile::test
