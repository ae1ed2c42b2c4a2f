#pragma once

// What the files of the C API share.

#include <span>
#include <string_view>

#include <fmt/format.h>

#include "octile/c_api.h"
#include "octile/device.h"
#include "octile/error.h"

namespace octile::c_api {

/// Keeps the message for octile_last_error.
octile_status failed(octile_status status, const char* message) noexcept;

/// No exception may reach a C caller.
template <class Body> octile_status guarded(const Body& body) noexcept {
  try {
    body();
    return OCTILE_OK;
  } catch (const UsageError& error) {
    return failed(OCTILE_USAGE_ERROR, error.what());
  } catch (const DeviceError& error) {
    return failed(OCTILE_DEVICE_ERROR, error.what());
  } catch (const std::exception& error) {
    return failed(OCTILE_INTERNAL_ERROR, error.what());
  } catch (...) {
    return failed(OCTILE_INTERNAL_ERROR, "an exception of unknown type");
  }
}

template <class T> T* not_null(T* pointer, std::string_view what) {
  if (pointer == nullptr) throw UsageError(fmt::format("{} is null; pass a valid pointer", what));
  return pointer;
}

template <class T> std::span<T> list(T* first, size_t count, std::string_view what) {
  return {count == 0 ? first : not_null(first, what), count};
}

// A backend lives until the process ends, so its address can be the handle.
inline Device device_of(octile_device* handle) {
  return Device(*reinterpret_cast<runtime::Backend*>(not_null(handle, "device")));
}

Stream stream_of(octile_device* device, void* stream, uint32_t flags);

/// `name` is for messages.
Tensor from_c(const octile_tensor& tensor, const char* name);

} // namespace octile::c_api
