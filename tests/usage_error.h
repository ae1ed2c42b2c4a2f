#pragma once

#include <functional>
#include <string>

#include "octile/error.h"

namespace octile::test {

/// The message of the UsageError that `body` throws, or "no error".
inline std::string usage_error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const UsageError& error) {
    return error.what();
  }
  return "no error";
}

} // namespace octile::test
