#include "runtime/driver.h"

#include <dlfcn.h>

#include <fmt/format.h>

namespace octile::runtime {
namespace {

std::string_view remedy_for(Status status) {
  if (status == out_of_memory) return "free some of the device's memory, or use smaller tensors";
  if (status == invalid_handle) return "check that the stream is alive, and belongs to this device and context";
  if (status >= capture_unsupported && status <= capture_implicit)
    return "a graph is being captured: prepare first, and only launch during the capture";
  if (status >= 700 && status < 720)
    return "an earlier kernel may have faulted: check the tensors' pointers and extents, or run on a sim: device";
  return "see the driver's documentation of that error";
}

} // namespace

Library::Library(std::string_view driver, std::initializer_list<const char*> names, std::string_view remedy) {
  std::string cause;
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const char* name : names) {
      name_ = name;
      handle_ = dlopen(name, RTLD_LAZY | RTLD_LOCAL | only_if_loaded);
      if (handle_) return;
      // A library that is there but lacks a dependency says more than the names that are not there at all.
      const char* error = dlerror();
      if (only_if_loaded == 0 && error && (cause.empty() || !std::string_view(error).starts_with(name))) cause = error;
    }
  }
  throw DeviceError(fmt::format("no {} driver was found ({}); {}, or use a sim: device", driver, cause, remedy));
}

void* Library::find(const char* name) const { return dlsym(handle_, name); }

void Library::fail_to_bind(const char* name) const {
  throw DeviceError(fmt::format("the driver {} is too old: it has no {}; install a newer one", name_, name));
}

void Driver::fail(const char* function, Status status, std::string_view subject) const {
  const char* name = name_of(status);
  throw DeviceError(fmt::format("{}{}{} failed with {} ({}); {}", subject, subject.empty() ? "" : ": ", function,
                                name ? name : "an unknown error", status, remedy_for(status)));
}

void Driver::require_device(std::string_view kind, int ordinal) const {
  if (ordinal < devices) return;
  throw DeviceError(fmt::format("there is no device {0}:{1}: the driver finds {2}; use {0}:0{3}", kind, ordinal,
                                devices, devices > 1 ? fmt::format(" to {}:{}", kind, devices - 1) : ""));
}

void Driver::start(std::string_view driver, std::string_view remedy) {
  Status status = init(0);
  if (status == success) status = device_count(&devices);
  if (status == success && devices > 0) return;
  // With no card, HIP 5 answers that the device is invalid.
  if (status == success || status == no_device || status == invalid_device) {
    throw DeviceError(
        fmt::format("the {} driver is installed, but finds no device; {}, or use a sim: device", driver, remedy));
  }
  const char* name = name_of(status);
  throw DeviceError(fmt::format("the {} driver is installed, but cannot start: {} ({}); check that it matches the "
                                "kernel's module and that this is not a forked child, or use a sim: device",
                                driver, name ? name : "an unknown error", status));
}

} // namespace octile::runtime
