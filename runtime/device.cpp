#include "octile/device.h"

#include <array>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <optional>

#include <fmt/format.h>

#include "octile/error.h"
#include "runtime/backend.h"
#include "runtime/cuda/backend.h"
#include "runtime/hip/backend.h"
#include "runtime/nearest.h"
#include "runtime/process.h"
#include "runtime/text.h"

namespace octile {
namespace {

using runtime::Backend;

struct GpuKind {
  std::string_view name;
  Backend& (*open)(int ordinal);
  std::vector<DeviceInfo> (*list)();
};

constexpr std::array<GpuKind, 2> gpu_kinds{{
    {"cuda", runtime::cuda::open, runtime::cuda::list},
    {"hip", runtime::hip::open, runtime::hip::list},
}};

/// The N of "cuda:N", which is 0 in "cuda".
std::optional<int> ordinal_in(std::string_view name, std::string_view kind) {
  if (!name.starts_with(kind)) return std::nullopt;
  name.remove_prefix(kind.size());
  if (name.empty()) return 0;
  int ordinal = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + 1, end, ordinal);
  if (name[0] != ':' || error != std::errc() || stop != end || ordinal < 0) return std::nullopt;
  return ordinal;
}

Backend& open_simulator(std::string_view name) {
  struct Simulator {
    explicit Simulator(std::string_view name) : name(name), backend(runtime::make_simulator(Target::named(name))) {}
    std::string name;
    std::unique_ptr<Backend> backend;
  };
  static constinit runtime::GrowingList<Simulator> simulators;

  const auto has_name = [&](const Simulator& simulator) { return simulator.name == name; };
  if (const Simulator* simulator = simulators.find(has_name)) return *simulator->backend;
  const runtime::Turn turn(&simulators);
  const Simulator* simulator = simulators.find(has_name);
  return *(simulator ? *simulator : simulators.append(name)).backend;
}

std::vector<DeviceInfo> list_gpus(const GpuKind& kind) {
  try {
    return kind.list();
  } catch (const DeviceError& error) {
    return {{.name = std::string(kind.name), .description = error.what()}};
  }
}

/// The number that was typed is kept, so "cuda1" is nearest to "cuda:1".
std::string suggest_device(std::string_view name) {
  const std::string_view number = name.substr(name.find_last_not_of("0123456789") + 1);
  std::vector<std::string> devices;
  for (const GpuKind& kind : gpu_kinds)
    devices.push_back(fmt::format("{}{}{}", kind.name, number.empty() ? "" : ":", number));
  std::string meant(name);
  for (const Target& target : Target::all()) {
    devices.push_back("sim:" + target.name);
    if (target.name == name) meant = devices.back();
  }
  return did_you_mean(meant, std::vector<std::string_view>(devices.begin(), devices.end()));
}

} // namespace

Device Device::open(std::string_view name) {
  const std::string tidy = text::tidied(name);
  name = tidy;
  if (name.starts_with("sim:")) return Device(open_simulator(name));
  for (const GpuKind& kind : gpu_kinds)
    if (const std::optional<int> ordinal = ordinal_in(name, kind.name)) return Device(kind.open(*ordinal));
  throw UsageError(fmt::format("'{}' is not a device; {}use cuda[:N], hip[:N] or sim:TARGET, such as sim:sm_90a",
                               text::shown(name), suggest_device(name)));
}

Device Device::open_default() {
  std::string reasons;
  for (const GpuKind& kind : gpu_kinds) {
    for (const DeviceInfo& gpu : list_gpus(kind)) {
      if (!gpu.target.empty()) return open(gpu.name);
      reasons += fmt::format("\n  {}: {}", gpu.name, gpu.description);
    }
  }
  if (!runtime::has_simulator())
    throw DeviceError("no GPU can be used, and liboctile_runtime has no simulator:" + reasons);

  static constinit std::atomic<bool> told{false};
  if (!told.exchange(true))
    std::fputs("octile: no GPU can be used ('octile devices' says why), so this runs on sim:sm_90a\n", stderr);
  return open("sim:sm_90a");
}

std::string Device::name() const { return backend_->name(); }

const Target& Device::target() const { return backend_->target(); }

Stream Device::stream(void* native) const { return {*this, native}; }

void Stream::synchronize() const { device_.backend().synchronize(*this); }

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (const GpuKind& kind : gpu_kinds)
    for (DeviceInfo& gpu : list_gpus(kind)) devices.push_back(std::move(gpu));
  if (!runtime::has_simulator()) return devices;
  for (const Target& target : Target::all())
    devices.push_back({.name = "sim:" + target.name, .target = target.name, .description = "simulated on the CPU"});
  return devices;
}

} // namespace octile
