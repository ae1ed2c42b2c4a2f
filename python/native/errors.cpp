#include "python/native/errors.h"

#include <array>

namespace octile::python {
namespace {

/// By status. The place of OCTILE_OK has their base.
std::array<PyObject*, 4> classes;

} // namespace

void add_errors(nb::module_& module) {
  const auto add = [&](octile_status status, const std::string& name, const char* help, nb::handle bases) {
    classes.at(status) = PyErr_NewExceptionWithDoc(("octile." + name).c_str(), help, bases.ptr(), nullptr);
    if (classes.at(status) == nullptr) throw nb::python_error();
    module.attr(name.c_str()) = nb::handle(classes.at(status));
  };
  const auto with = [](PyObject* builtin) { return nb::make_tuple(nb::handle(classes[0]), nb::handle(builtin)); };
  add(OCTILE_OK, "Error", "The base of Octile's errors.", PyExc_Exception);
  add(OCTILE_USAGE_ERROR, "UsageError", "A wrong argument. Nothing was written.", with(PyExc_ValueError));
  add(OCTILE_DEVICE_ERROR, "DeviceError", "The driver or the simulator failed a call.", with(PyExc_RuntimeError));
  add(OCTILE_INTERNAL_ERROR, "InternalError", "A bug in Octile, or no host memory.", with(PyExc_RuntimeError));
}

void raise(octile_status status, const std::string& message) {
  const auto text = nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  if (text.is_valid()) PyErr_SetObject(classes.at(status), text.ptr());
  throw nb::python_error();
}

} // namespace octile::python
