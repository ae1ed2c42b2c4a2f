// Takes the simulator's place in liboctile_runtime.

#include <fmt/format.h>

#include "octile/error.h"
#include "runtime/backend.h"

namespace octile::runtime {

bool has_simulator() { return false; }

std::unique_ptr<Backend> make_simulator(const Target& target) {
  throw DeviceError(fmt::format("{} needs the simulator, which liboctile_runtime lacks; use a GPU, or link liboctile",
                                target.full_name()));
}

} // namespace octile::runtime
