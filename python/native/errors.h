#pragma once

// Each status of the C API has a class of Python exception.

#include <string>

#include <nanobind/nanobind.h>

#include "octile/c_api.h"

namespace octile::python {

namespace nb = nanobind;

void add_errors(nb::module_& module);

[[noreturn]] void raise(octile_status status, const std::string& message);

inline void check(octile_status status) {
  if (status != OCTILE_OK) raise(status, octile_last_error());
}

} // namespace octile::python
