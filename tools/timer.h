#pragma once

// Times work on a device, in the way that suits it.

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "octile/device.h"

namespace octile::tools {

class Timer {
public:
  /// Launches the work on a stream. It has been prepared, so that it neither compiles nor waits.
  using Work = std::function<void(const Stream&)>;

  virtual ~Timer() = default;

  /// How long one run of `work` takes.
  virtual double seconds(const Work& work) = 0;

  /// For people.
  virtual std::string_view method() const = 0;
};

std::unique_ptr<Timer> timer_for(Device device);

} // namespace octile::tools
