#include "model.h"

#include <octile/runtime.h>

bool launch(const char* kernel, int elements) {
  using namespace octile;
  const Device device = Device::open("cuda");
  const Array x(device, f32, {elements});
  const Array y(device, f32, {elements});
  const BundledKernel bundled(kernel);
  try {
    bundled(device.stream(), x, y);
    return true;
  } catch (const Error&) {
    return false;
  }
}
