// Lesson 2: softmax over the rows of a matrix.
//
// It shows extents that are compiled in, tiles with two axes, reductions, scalar arguments, and what a mistake looks
// like.

#include <octile/octile.h>

#include "example.h"

using namespace octile;

const Kernel softmax("softmax", [](Builder& k) {
  // A row has to fit in a tile, so its width must be known when compiling. A static_dim is a plain C++ integer, taken
  // from the arguments, and each new value compiles a variant. That suits a model's widths, but not its batch size.
  Dim rows = k.dim("rows");
  int64_t n = k.static_dim("n");
  View x = k.input("x", {rows, n});
  View y = k.output("y", {rows, n});

  // A scalar is passed at launch, like a Dim, so changing it compiles nothing.
  Tile temperature = k.scalar("temperature");

  // Ordinary C++ runs while the kernel is recorded, and costs the device nothing. Here it lets narrow rows share a
  // block.
  const int64_t height = std::clamp<int64_t>(4096 / n, 1, 16);
  auto [block] = k.grid(ceil_div(rows, height));
  Tile top = block * height;

  // A tile keeps its tensor's type until it is cast, and a long sum needs f32.
  Tile scores = cast(load(x.window({top, 0}, {height, n})), f32) / temperature;

  // A reduction takes the place of shuffles, shared memory and barriers. With Keep::dims its result is [height, 1],
  // which broadcasts along the rows as in NumPy. Subtracting the maximum keeps exp from overflowing.
  Tile weights = exp(scores - max(scores, -1, Keep::dims));

  // The store rounds to the type of y. The matrix was read once and written once; all else stayed on the chip.
  store(y.window({top, 0}, {height, n}), weights / sum(weights, -1, Keep::dims));
});

// Neither is a multiple of anything convenient, and the kernel need not care.
constexpr int64_t row_count = 37;
constexpr int64_t width = 781;

static bool check_softmax(const Array& x, const Array& y, double temperature) {
  const std::vector<float> scores = x.read();
  const std::vector<float> got = y.read();
  example::Check check("y");
  for (int64_t row = 0; row < row_count * width; row += width) {
    double total = 0;
    for (int64_t i = row; i < row + width; ++i) total += std::exp(scores[i] / temperature);
    for (int64_t i = row; i < row + width; ++i) {
      const double exact = std::exp(scores[i] / temperature) / total;
      check.add(got[i], exact, 1e-5 * exact);
    }
  }
  return check.report();
}

static bool lesson(Device device) {
  const Array x = example::random_array(device, f16, {row_count, width});
  const Array y = example::output_array(device, f32, {row_count, width});
  softmax(device.stream(), x, y, 0.7F);
  const bool correct = check_softmax(x, y, 0.7F);

  // Arguments are checked against the declarations before anything is launched.
  const Array too_narrow(device, f32, {row_count, width - 1});
  try {
    softmax(device.stream(), x, too_narrow, 0.7F);
  } catch (const UsageError& error) {
    std::printf("  a wrong shape is refused:\n    %s\n", error.what());
    return correct;
  }
  std::puts("  a wrong shape was accepted");
  return false;
}

int main(int argc, char** argv) { return example::run(argc, argv, lesson); }
