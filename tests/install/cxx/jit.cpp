// Compiles a kernel for the simulator, and prints its result and one refusal.

#include <cstdio>
#include <vector>

#include <octile/error.h>

#include "kernels.h"

int main() {
  using namespace octile;
  try {
    const Device device = Device::open("sim:sm_90a");
    const Array x(device, f32, {3}, std::vector<float>{1, 2, 3});
    const Array y(device, f32, {3});
    twice()(device.stream(), x, y);
    for (const float value : y.read()) std::printf("%g ", value);
    twice()(device.stream(), x);
  } catch (const UsageError&) {
    std::puts("refused");
  }
}
