#pragma once

// What the CUDA Driver API and HIP have in common. Both are opened at run time, so their types are restated here:
// a handle or a device address is a pointer, and an enumeration is an int.

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "octile/error.h"
#include "runtime/process.h"

namespace octile::runtime {

using Status = int;
using Handle = void*;

// The two drivers number these alike.
inline constexpr Status success = 0;
inline constexpr Status out_of_memory = 2;
inline constexpr Status no_device = 100;
inline constexpr Status invalid_device = 101;
inline constexpr Status invalid_handle = 400;
inline constexpr Status capture_unsupported = 900;
inline constexpr Status capture_implicit = 906;
inline constexpr int relaxed_capture = 2;

/// An entry of a symbol table.
template <class Signature> struct Symbol;
template <class Result, class... Args> struct Symbol<Result(Args...)> {
  Result (*function)(Args...) = nullptr;
  const char* name = "";

  explicit operator bool() const { return function != nullptr; }
  Result operator()(Args... args) const { return function(args...); }
};

/// A shared library. It is never closed.
class Library {
public:
  /// Takes the first of `names` that the process has loaded already, or else the first that loads. Throws DeviceError
  /// if there is none.
  Library(std::string_view driver, std::initializer_list<const char*> names, std::string_view remedy);

  /// Leaves the symbol empty if the library lacks it.
  template <class Signature> void bind_if_present(Symbol<Signature>& symbol, const char* name) const {
    symbol = {reinterpret_cast<Signature*>(find(name)), name};
  }

  template <class Signature> void bind(Symbol<Signature>& symbol, const char* name) const {
    bind_if_present(symbol, name);
    if (!symbol) fail_to_bind(name);
  }

private:
  void* find(const char* name) const;
  [[noreturn]] void fail_to_bind(const char* name) const;

  void* handle_ = nullptr;
  const char* name_ = "";
};

/// The part of a symbol table that differs between the drivers only in its names.
class Driver {
public:
  Symbol<Status(unsigned flags)> init;
  Symbol<Status(int* count)> device_count;
  Symbol<Status(Handle* module, const void* image)> load_module;
  Symbol<Status(Handle module)> unload_module;
  Symbol<Status(Handle* function, Handle module, const char* name)> get_function;
  Symbol<Status(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                unsigned block_z, unsigned shared_bytes, Handle stream, void** parameters, void** extra)>
      launch;
  Symbol<Status(Handle stream)> synchronize_stream;
  Symbol<Status()> synchronize_device;
  Symbol<Status(void** memory, size_t bytes)> allocate;
  Symbol<Status(void* memory)> free;
  Symbol<Status(void* device, const void* host, size_t bytes)> copy_to_device;
  Symbol<Status(void* host, const void* device, size_t bytes)> copy_to_host;
  Symbol<Status(int* mode)> exchange_capture_mode; ///< Old versions of HIP lack it.

  int devices = 0;

  /// Throws DeviceError unless the call succeeds.
  template <class Signature, class... Args> void call(const Symbol<Signature>& symbol, Args... args) const {
    if (const Status status = symbol(args...); status != success) fail(symbol.name, status);
  }

  /// `subject` says what the call was for.
  [[noreturn]] void fail(const char* function, Status status, std::string_view subject = {}) const;

  /// Throws DeviceError unless there is such a device.
  void require_device(std::string_view kind, int ordinal) const;

protected:
  Driver() = default;
  ~Driver() = default;

  /// Null if the driver does not know the status.
  virtual const char* name_of(Status status) const = 0;

  /// Initialises the driver and counts its devices. Throws DeviceError if there are none.
  void start(std::string_view driver, std::string_view remedy);
};

/// The process's one table of type D. A failure is not remembered: the next call tries again.
template <class D> const D& load_driver() {
  static constinit GrowingList<D> loaded;
  const auto any = [](const D&) { return true; };
  if (const D* driver = loaded.find(any)) return *driver;
  const Turn turn(&loaded);
  const D* driver = loaded.find(any);
  return driver ? *driver : loaded.append();
}

} // namespace octile::runtime
