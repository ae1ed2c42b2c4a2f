// Lesson 4: delayed scaling, with no trip to the host.
//
// One scale for a whole tensor needs the tensor's largest magnitude, its amax, and so a second pass over memory. FP8
// training avoids that pass: each step uses a scale made from the amax of earlier steps, and records its own for later
// ones. This lesson calls the library's ops. The scale and the history stay on the device, so the host only queues
// launches, and could capture them in a graph.

#include <array>

#include <octile/octile.h>

#include "example.h"

using namespace octile;

constexpr int64_t rows = 24;
constexpr int64_t n = 200;
constexpr int64_t history_length = 3;
constexpr float margin = 1; // Leaves room for the values to double before the scale catches up.

/// What delayed scaling remembers of one tensor.
struct Memory {
  explicit Memory(Device device)
      : history(device, f32, {history_length}, std::array<float, history_length>{}),
        scale(device, f32, {1}, std::array{1.0F}) {}

  Array history;
  Array scale;
};

struct Batch {
  Array x;
  Array q;     ///< For the forward product.
  Array q_t;   ///< Its transpose, for the gradient of the weights.
  Array scale; ///< x ~ q * scale
};

static void launch_step(const Stream& stream, const Batch& step, const Memory& now, const Memory& next) {
  // One read of x gives the codes both ways round, and the amax. That is merged by max into slot 0 of the history,
  // which the last update left at zero. The step keeps a copy of the scale, since it belongs with these codes.
  ops::quantize(stream, {.x = step.x,
                         .static_scale = now.scale,
                         .q = step.q,
                         .scale = step.scale,
                         .q_t = step.q_t,
                         .amax = now.history.tensor().slice(0, 0, 1),
                         .granularity = Granularity::static_scale});

  // The next scale comes from the largest amax in the history. This op does not work in place, so two Memories take
  // turns, and a graph would hold two steps.
  ops::update_scale(stream, {.history = now.history,
                             .static_scale = now.scale,
                             .history_out = next.history,
                             .scale = next.scale,
                             .margin = margin});
}

static Batch make_step(Device device, float size) {
  std::vector<float> values = example::random_array(device, f32, {rows, n}).read();
  for (float& value : values) value *= size;
  return {.x = Array(device, bf16, {rows, n}, values),
          .q = example::output_array(device, fp8, {rows, n}),
          .q_t = example::output_array(device, fp8, {n, rows}),
          .scale = example::output_array(device, f32, {1})};
}

static bool check(const std::vector<Batch>& steps, double limit) {
  example::Check scales("scale");
  example::Check codes("q");
  example::Check transposed("q_t");
  std::vector<double> amaxes;
  for (const Batch& step : steps) {
    const auto remembered = amaxes.end() - std::min(std::ssize(amaxes), history_length);
    const double exact = amaxes.empty() ? 1 : *std::max_element(remembered, amaxes.end()) * std::exp2(margin) / limit;
    const double scale = step.scale.read().front();
    scales.add(scale, exact, 1e-6 * exact);

    const std::vector<float> x = step.x.read();
    const std::vector<float> q = step.q.read();
    const std::vector<float> q_t = step.q_t.read();
    double amax = 0;
    int saturated = 0;
    for (size_t index = 0; index < x.size(); ++index) {
      // An e4m3 code is within 2^-4 of its value, or within 2^-10 where it is subnormal.
      const double wanted = std::clamp(x[index] / scale, -limit, limit);
      codes.add(q[index], wanted, std::max(std::abs(wanted) / 16, 0x1p-10));
      transposed.add(q_t[(index % n * rows) + (index / n)], q[index], 0);
      amax = std::max<double>(amax, std::abs(x[index]));
      saturated += std::abs(x[index] / scale) > limit ? 1 : 0;
    }
    std::printf("  step %zu: amax %7.2f, scale %.4f, %4d values saturated\n", amaxes.size(), amax, scale, saturated);
    amaxes.push_back(amax);
  }
  const std::array right{scales.report(), codes.report(), transposed.report()};
  return std::ranges::count(right, false) == 0;
}

static bool lesson(Device device) {
  // Step 3 is a spike. Its scale was made before it, so it saturates: the price of a single pass. The scale then stays
  // large until the spike leaves the history.
  std::vector<Batch> steps;
  for (const float size : {1.0F, 1.2F, 1.4F, 10.0F, 1.0F, 1.0F, 1.0F, 1.0F}) steps.push_back(make_step(device, size));
  const std::array memories{Memory(device), Memory(device)};

  // Nothing in this loop reads from the device or waits for it.
  const Stream stream = device.stream();
  for (size_t index = 0; index < steps.size(); ++index)
    launch_step(stream, steps[index], memories[index % 2], memories[(index + 1) % 2]);
  stream.synchronize();

  return check(steps, fp8_max(device.target().resolve(fp8)));
}

int main(int argc, char** argv) { return example::run(argc, argv, lesson); }
