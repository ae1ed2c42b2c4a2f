// octile._native, which _native.pyi describes.

#include <algorithm>

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/request.h"

namespace octile::python {
namespace {

using Numbers = std::vector<int64_t>;
using Description = std::tuple<std::string, int32_t, Numbers, Numbers>;

nb::list table() {
  nb::list ops;
  for (size_t i = 0; const octile_op_info* info = octile_op_at(i); ++i) {
    const Op op(info->name);
    nb::list tensors;
    nb::list options;
    for (const octile_tensor_info* t : op.tensors)
      tensors.append(nb::make_tuple(t->name, t->help, t->shape, t->is_output != 0, t->is_optional != 0,
                                    t->is_accumulated != 0, t->is_workspace != 0));
    for (const octile_option_info* o : op.options)
      options.append(nb::make_tuple(o->name, o->help, o->default_value, o->choices, o->type));
    ops.append(nb::make_tuple(info->name, info->help, tensors, options));
  }
  return ops;
}

nb::dict run(Op& op, const nb::tuple& inputs, const nb::dict& named) {
  Request request(op, false);
  request.add(inputs, named);
  return request.run();
}

nb::object run_directly(Op& op, const nb::tuple& inputs, const nb::dict& named) {
  Request request(op, true);
  return !is_watched() && request.add(inputs, named) ? nb::object(request.run()) : nb::none();
}

DLDevice device_of(int32_t kind, int32_t number) { return {static_cast<DLDeviceType>(kind), number}; }

nb::list outputs(Op& op, int32_t kind, int32_t number, std::vector<Description> inputs, const nb::dict& options) {
  Request request(op, false);
  for (auto& [name, dtype, shape, strides] : inputs) {
    octile_tensor tensor{};
    check(octile_tensor_dense(&tensor, name.c_str(), nullptr, dtype, static_cast<int32_t>(shape.size()), shape.data()));
    std::copy_n(strides.begin(), std::min(strides.size(), shape.size()), tensor.strides);
    request.describe(tensor, device_of(kind, number));
  }
  request.add(nb::tuple(), options);
  nb::list found;
  const Outputs written = request.outputs();
  for (const Output& output : *written) {
    const octile_tensor& t = output.tensor;
    if (request.is_wanted(output))
      found.append(nb::make_tuple(t.name, t.dtype, Numbers(t.shape, t.shape + t.rank),
                                  Numbers(t.strides, t.strides + t.rank), output.bytes));
  }
  return found;
}

} // namespace

NB_MODULE(_native, module) { // NOLINT(performance-unnecessary-value-param, readability-identifier-naming)
  // PyTorch's registry keeps the ops to the end.
  nb::set_leak_warnings(false);
  add_errors(module);
  nb::class_<Op>(module, "Op")
      .def(nb::init<const std::string&>())
      .def("run", run)
      .def("run_directly", run_directly)
      .def("outputs", outputs);
  module.def("table", table);
  module.def("connect", connect);
  module.def("simulate", simulate);
  module.def("target",
             [](int32_t kind, int32_t number) { return octile_device_target(open(device_of(kind, number))); });
  module.def("counter", octile_counter);
  module.def("add_bundle", [](const std::string& path) { check(octile_add_bundle(path.c_str())); });
}

} // namespace octile::python
