#pragma once

// The devices that a suite runs on: every simulated target and every GPU, or those that OCTILE_TEST_DEVICES lists
// between commas ("cuda,sim:gfx942").

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "octile/device.h"

namespace octile::test {

inline const std::vector<Device>& devices() {
  static const std::vector<Device> chosen = [] {
    std::vector<Device> opened;
    const char* list = std::getenv("OCTILE_TEST_DEVICES");
    if (list != nullptr && *list != '\0') {
      std::istringstream names(list);
      for (std::string name; std::getline(names, name, ',');) opened.push_back(Device::open(name));
      return opened;
    }
    for (const DeviceInfo& info : list_devices())
      if (!info.target.empty()) opened.push_back(Device::open(info.name));
    return opened;
  }();
  return chosen;
}

inline bool is_gpu(Device device) { return !device.target().simulated; }

/// For cases too slow to simulate ten times: the GPUs, and one simulated chip of each vendor.
inline bool is_main_device(Device device) {
  return is_gpu(device) || device.target().name == "sm_90a" || device.target().name == "gfx942";
}

/// Runs `body(device)` on each device that `wanted` accepts, naming the device in any failure. If there is none, the
/// case reports itself skipped.
template <class Wanted, class Body> void for_each_device_if(Wanted wanted, Body body) {
  bool ran = false;
  for (const Device device : devices()) {
    if (!wanted(device)) continue;
    const std::string name = device.name();
    INFO("on ", name);
    body(device);
    ran = true;
  }
  if (!ran) MESSAGE("SKIPPED: this case needs a kind of device that is missing, or not in OCTILE_TEST_DEVICES");
}

template <class Body> void for_each_device(Body body) {
  for_each_device_if([](Device) { return true; }, body);
}
template <class Body> void for_each_main_device(Body body) { for_each_device_if(is_main_device, body); }
template <class Body> void for_each_gpu(Body body) { for_each_device_if(is_gpu, body); }

} // namespace octile::test
