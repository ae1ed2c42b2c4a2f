#pragma once

#include <stdexcept>

#include "octile/export.h"

namespace octile {

/// The base of everything Octile throws. A message gives the cause, the values and the remedy.
class OCTILE_API Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A mistake in a kernel or in the arguments of a call. Nothing was launched or written.
class OCTILE_API UsageError : public Error {
public:
  using Error::Error;
};

/// A missing driver or device, a driver call that failed, or a fault that the simulator found.
class OCTILE_API DeviceError : public Error {
public:
  using Error::Error;
};

/// A bug in Octile.
class OCTILE_API InternalError : public Error {
public:
  using Error::Error;
};

} // namespace octile
