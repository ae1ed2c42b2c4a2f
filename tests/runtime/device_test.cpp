#include <dlfcn.h>

#include "runtime/driver.h"
#include "tests/runtime/checks.h"

using namespace octile;
using namespace octile::testing;

TEST_CASE("device names") {
  const Device device = Device::open("sim:gfx942");
  CHECK(device.name() == "sim:gfx942");
  CHECK(device.target().simulated);
  CHECK(&Device::open("sim:gfx942").backend() == &device.backend());
  CHECK(&Device::open("sim:sm_80").backend() != &device.backend());

  for (const char* name : {"", "gpu", "sim", "cuda:", "cuda0", "cuda:-1", "hip:1x", "hip:99999999999"})
    CHECK_REFUSED(UsageError, "use cuda[:N], hip[:N] or sim:TARGET", Device::open(name));
  CHECK_REFUSED(UsageError, "no target 'gfx900'", Device::open("sim:gfx900"));
}

TEST_CASE("a missing driver, or a missing function, is named") {
  CHECK_REFUSED(DeviceError, "no Absent driver was found (liboctile-absent.so: cannot open",
                runtime::Library("Absent", {"liboctile-absent.so", "liboctile-absent.so.1"}, "install it"));
  const runtime::Library library("C", {"liboctile-absent.so", "libc.so.6"}, "install it");
  runtime::Symbol<int()> symbol;
  CHECK_REFUSED(DeviceError, "libc.so.6 is too old: it has no hipInit", library.bind(symbol, "hipInit"));
}

TEST_CASE("the installed HIP has every function, and says if it has no device" * doctest::skip()) {
  bool installed = false;
  for (const char* name : {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"})
    installed = installed || dlopen(name, RTLD_LAZY) != nullptr;
  if (!installed) {
    MESSAGE("skipped: no libamdhip64 is installed");
    return;
  }
  if (access("/dev/kfd", R_OK | W_OK) != 0) {
    CHECK_REFUSED(DeviceError, "the HIP driver is installed, but finds no device", Device::open("hip"));
    return;
  }
  const std::vector values{1.0F, -2.5F};
  CHECK(Array(Device::open("hip"), f16, {2}, values).read() == values);
}
