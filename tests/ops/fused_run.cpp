#include "tests/ops/fused_run.h"

#include <algorithm>
#include <cmath>

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace octile::test {
namespace {

/// Rows and groups get different magnitudes, so that taking another's statistic or scale is far from right.
Reals varied_rows(size_t count, size_t width, uint64_t seed) {
  Reals values = random_normal(count, seed);
  for (size_t index = 0; index < count; ++index) {
    const size_t step = ((index / width * 3) + (index % width / 16) + seed) % 7;
    values[index] *= std::ldexp(1, static_cast<int>(index / width % 5) - 3) * (1 + (0.4 * static_cast<double>(step)));
  }
  return values;
}

Elements read_output(const char* name, const std::shared_ptr<Buffer>& buffer) {
  if (!buffer) return {};
  Buffer::Snapshot snapshot = buffer->download();
  CHECK_MESSAGE(snapshot.surroundings_intact, "memory around ", std::string(name), " was written");
  return std::move(snapshot.elements);
}

/// One addition in f32 and one rounding leave no room for error.
bool is_rounded_sum(const Elements& got, const Reals& sum) {
  for (size_t index = 0; index < sum.size(); ++index)
    if (!std::isnan(sum[index]) && got.bits[index] != encode(got.type, static_cast<float>(sum[index]))) return false;
  return true;
}

} // namespace

Problem with_everything(const Shape& shape, int64_t width2) {
  Problem problem{.shape = shape, .shape2 = shape, .residual = true, .keep_unquantized = true};
  problem.shape2.back() = width2;
  return problem;
}

FusedRun::FusedRun(Device device, const Problem& problem) : device(device), problem(problem) {
  uint64_t seed = problem.seed * 8;
  const auto output = [&](DType type, const Shape& shape) { return std::make_shared<Buffer>(device, type, shape); };
  const auto rows = [&](const Shape& shape) {
    auto buffer = output(problem.type, shape);
    buffer->set(varied_rows(buffer->size(), shape.back(), seed++));
    return buffer;
  };
  const auto weights = [&](int64_t width) {
    auto buffer = output(problem.weight_type, {width});
    buffer->set(random_normal(width, seed++, 1, 0.5));
    return buffer;
  };

  const int64_t width = problem.shape.back();
  int64_t row_count = 1;
  for (size_t axis = 0; axis + 1 < problem.shape.size(); ++axis) row_count *= problem.shape[axis];
  const DType own_format = device.target().name == "gfx942" ? e4m3fnuz : e4m3fn;

  x = rows(problem.shape);
  weight = weights(width);
  q = output(problem.format == fp8 ? own_format : problem.format, problem.shape);
  scale = output(f32, {row_count, (width + problem.group_size - 1) / problem.group_size});
  if (problem.keep_unquantized) y = output(problem.type, problem.shape);
  if (problem.residual) {
    residual = rows(problem.shape);
    residual_out = output(problem.type, problem.shape);
  }
  if (!problem.shape2.empty()) {
    x2 = rows(problem.shape2);
    weight2 = weights(problem.shape2.back());
    y2 = output(problem.type, problem.shape2);
  }
}

std::vector<Buffer*> FusedRun::buffers() const {
  std::vector<Buffer*> present;
  for (const auto& buffer : {x, weight, residual, x2, weight2, q, scale, residual_out, y, y2})
    if (buffer) present.push_back(buffer.get());
  return present;
}

ops::FusedRmsFp8GroupQuant FusedRun::arguments() const {
  const auto tensor = [](const std::shared_ptr<Buffer>& buffer) { return buffer ? buffer->tensor() : Tensor(); };
  return {.x = tensor(x),
          .weight = tensor(weight),
          .residual = tensor(residual),
          .x2 = tensor(x2),
          .weight2 = tensor(weight2),
          .q = tensor(q),
          .scale = tensor(scale),
          .residual_out = tensor(residual_out),
          .y = tensor(y),
          .y2 = tensor(y2),
          .eps = problem.eps,
          .eps2 = problem.eps2,
          .keep_unquantized = problem.keep_unquantized,
          .format = problem.format,
          .group_size = problem.group_size};
}

void FusedRun::upload() const {
  for (Buffer* buffer : buffers()) buffer->upload();
}

Outputs FusedRun::verify(const std::vector<const Buffer*>& produced) const {
  const auto input = [&](const char* name, const std::shared_ptr<Buffer>& buffer) {
    if (std::ranges::find(produced, buffer.get()) != produced.end()) return buffer->download().elements.values();
    if (buffer != y && buffer != residual_out) {
      const Buffer::Snapshot snapshot = buffer->download();
      const bool unchanged = snapshot.surroundings_intact && snapshot.elements == buffer->initial();
      CHECK_MESSAGE(unchanged, "the input ", std::string(name), " was written");
    }
    return buffer->initial().values();
  };
  Outputs got{.q = read_output("q", q),
              .scale = read_output("scale", scale),
              .residual_out = read_output("residual_out", residual_out),
              .y = read_output("y", y),
              .y2 = read_output("y2", y2)};
  const auto check_accurate = [](const char* name, const std::string& error) {
    CHECK_MESSAGE(error.empty(), std::string(name), ": ", error);
  };

  const size_t width = weight->size();
  Reals h = input("x", x);
  if (residual) {
    h = add(h, input("residual", residual));
    check_accurate("residual_out", float_error(got.residual_out, h, width));
    CHECK(is_rounded_sum(got.residual_out, h));
  }
  const Reals norm = rms_norm(h, input("weight", weight), problem.eps);
  check_accurate("q and scale", quantiser_error(got.q, got.scale, norm, width, problem.group_size));
  if (y) check_accurate("y", float_error(got.y, norm, width));
  if (x2)
    check_accurate(
        "y2", float_error(got.y2, rms_norm(input("x2", x2), input("weight2", weight2), problem.eps2), weight2->size()));
  return got;
}

Outputs FusedRun::run() const {
  const std::string described =
      fmt::format("x {}[{}], x2 [{}], weights {}, residual {}, y {}, format {}, group_size {}", name_of(problem.type),
                  fmt::join(problem.shape, ", "), fmt::join(problem.shape2, ", "), name_of(problem.weight_type),
                  problem.residual, problem.keep_unquantized, name_of(problem.format), problem.group_size);
  INFO(described);
  upload();
  ops::fused_rms_fp8_group_quant(device.stream(), arguments());
  device.stream().synchronize();
  return verify();
}

} // namespace octile::test
