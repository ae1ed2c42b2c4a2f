#pragma once

#include <vector>

#include "runtime/backend.h"

namespace octile::runtime::hip {

// Both throw DeviceError if the driver is missing, or finds no device.

Backend& open(int ordinal);

std::vector<DeviceInfo> list();

} // namespace octile::runtime::hip
