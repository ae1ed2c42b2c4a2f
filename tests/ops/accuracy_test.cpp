// fused_rms_fp8_group_quant against the f64 reference, over shapes, types and options.

#include <cmath>

#include "tests/devices.h"
#include "tests/ops/cases.h"
#include "tests/ops/fused_run.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

/// With and without the residual and the second input, in f16 and bf16.
void run_combinations(Device device, int64_t rows, int64_t width, int64_t width2) {
  for (const DType type : {f16, bf16})
    for (const bool residual : {false, true})
      for (const bool second : {false, true})
        FusedRun(device, {.shape = {rows, width},
                          .shape2 = second ? Shape{rows, width2} : Shape{},
                          .type = type,
                          .residual = residual,
                          .keep_unquantized = second})
            .run();
}

} // namespace

TEST_CASE("32 rows of 128, with a second input of 7168") {
  for_each_device([](Device device) { run_combinations(device, 32, 128, 7168); });
}

TEST_CASE("128 rows of 7168, with a second input of 7168") {
  for_each_main_device([](Device device) { run_combinations(device, 128, 7168, 7168); });
}

TEST_CASE("widths that are no power of two") {
  for_each_device([](Device device) {
    run_combinations(device, 5, 1, 127);
    run_combinations(device, 5, 127, 1);
    run_combinations(device, 5, 769, 2880);
    run_combinations(device, 3, 2880, 769);
    run_combinations(device, 3, 5120, 5120);
  });
}

TEST_CASE("many rows, of the widths of real models") {
  for_each_gpu([](Device device) { check_batches(device, norm_case(fused_op, bf16, {61, 7168}, true), {4097}); });
}

TEST_CASE("many rows, with no residual") {
  for_each_gpu([](Device device) { check_batches(device, norm_case(fused_op, bf16, {61, 5120}), {4097}); });
}

TEST_CASE("many rows, with a second input") {
  for_each_gpu([](Device device) {
    OpCase call = norm_case(fused_op, bf16, {61, 1536}, true).with({{"keep_unquantized", "true"}});
    add_second_input(call, 512);
    check_batches(device, call, {16384});
  });
}

TEST_CASE("enough rows for the schedules of large batches") {
  for_each_device([](Device device) {
    for (const int64_t width : {1, 127, 769}) FusedRun(device, with_everything({301, width}, 40)).run();
    FusedRun(device, {.shape = {301, 1536}, .shape2 = {301, 512}, .type = f16, .group_size = 32}).run();
    if (is_main_device(device)) FusedRun(device, {.shape = {301, 7168}, .residual = true}).run();
  });
}

TEST_CASE("every format") {
  for_each_device([](Device device) {
    for (const DType format : {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz}) {
      FusedRun run(device, {.shape = {4, 1000}, .format = format});
      // Weights over 40 binades reach each format's subnormals, and the values that round to zero.
      Reals weights = run.weight->initial().values();
      for (size_t column = 0; column < weights.size(); ++column)
        weights[column] = std::ldexp(weights[column], -static_cast<int>(column % 40));
      run.weight->set(weights);
      run.run();
    }
  });
}

TEST_CASE("every group size") {
  for_each_device([](Device device) {
    for (const int64_t group_size : {16, 32, 64, 128, 256})
      for (const int64_t width : {9, 1000, 2048})
        FusedRun(device, {.shape = {3, width}, .group_size = group_size}).run();
  });
}

TEST_CASE("every type of input with every type of weight") {
  for_each_main_device([](Device device) {
    for (const DType type : {f32, f16, bf16})
      for (const DType weight_type : {f32, f16, bf16}) {
        Problem problem = with_everything({3, 520}, 264);
        problem.type = type;
        problem.weight_type = weight_type;
        FusedRun(device, problem).run();
      }
  });
}

TEST_CASE("the residual and the second input may have types of their own") {
  for_each_main_device([](Device device) {
    FusedRun run(device, with_everything({3, 520}, 264));
    const auto retype = [&](std::shared_ptr<Buffer>& buffer, DType type) {
      const Reals values = buffer->initial().values();
      buffer = std::make_shared<Buffer>(device, type, buffer->shape());
      buffer->set(values);
    };
    retype(run.residual, f32);
    retype(run.x2, f16);
    retype(run.y2, f16);
    retype(run.weight2, bf16);
    run.run();
  });
}

TEST_CASE("eps and eps2 each reach their own norm") {
  for_each_device([](Device device) {
    FusedRun run(device, with_everything({3, 520}, 264));
    for (const auto& [eps, eps2] : {std::pair(0.5F, 0.0F), std::pair(0.0F, 3.0F)}) {
      run.problem.eps = eps;
      run.problem.eps2 = eps2;
      run.run();
    }
  });
}

} // namespace octile::test
