// Lesson 1: adding two vectors.
//
// It shows what a kernel is, how a grid of blocks shares the work, and when Octile compiles.
//
//   build/bin/01_vector_add               on the first GPU, or with none on the simulator
//   build/bin/01_vector_add sim:gfx942    on a simulated AMD MI300

#include <octile/octile.h>

#include "example.h"

using namespace octile;

// A kernel is a name and a C++ function. The function computes nothing: Octile calls it on the host, records what it
// does with its Views and Tiles, and compiles that record for the device.
const Kernel vector_add("vector_add", [](Builder& k) {
  // A Dim may have any value at launch. Giving all three tensors the same one says that their lengths must agree.
  Dim n = k.dim("n");

  // Tensors are declared in the order in which they are passed. Their element types come from the arguments.
  View a = k.input("a", {n});
  View b = k.input("b", {n});
  View c = k.output("c", {n});

  // The rest is the program of one block, and never of one thread. A block works on whole tiles, and Octile spreads
  // each over the block's threads. A tile's size is fixed when compiling, and need not be a power of two.
  constexpr int64_t tile = 1536;
  auto [block] = k.grid(ceil_div(n, tile));
  Tile start = block * tile;

  // The last block reaches past the end, yet needs no mask: outside a tensor, a load gives 0 and a store does nothing.
  Tile total = load(a.slice(0, start, tile)) + load(b.slice(0, start, tile));
  store(c.slice(0, start, tile), total);
});

static bool add_and_check(Device device, int64_t n) {
  // An Array owns device memory. For memory that you already have, pass Tensor(pointer, f32, {n}) instead.
  const Array a = example::random_array(device, f32, {n});
  const Array b = example::random_array(device, f32, {n});
  const Array c = example::output_array(device, f32, {n});

  // A launch returns at once, and Array::read waits for it.
  vector_add(device.stream(), a, b, c);
  const std::vector<float> got = c.read();

  // The device rounds a sum just as the host does, so there is no tolerance.
  const std::vector<float> left = a.read();
  const std::vector<float> right = b.read();
  example::Check check("c");
  for (int64_t i = 0; i < n; ++i) check.add(got[i], left[i] + right[i], 0);
  return check.report();
}

static bool lesson(Device device) {
  // The first launch compiles the kernel, or finds it in the disk cache if this program has run before.
  bool correct = add_and_check(device, 10'000);

  // The length is only a launch argument, so the same code serves another. A new element type would compile again.
  correct &= add_and_check(device, 777);
  const CacheCounters counters = cache_counters();
  std::printf("  two launches: %d compiled, %d from the disk cache\n", static_cast<int>(counters.compiles),
              static_cast<int>(counters.disk_hits));
  return correct && counters.compiles + counters.disk_hits == 1;
}

int main(int argc, char** argv) { return example::run(argc, argv, lesson); }
