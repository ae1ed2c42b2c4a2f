#include "python/native/tensors.h"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>

namespace octile::python {
namespace {

Torch connected;
PyObject* requires_grad = nullptr;
PyObject* is_neg = nullptr;
PyObject* current_level = nullptr;

/// The GIL guards it.
std::map<std::pair<DLDeviceType, int32_t>, octile_device*> devices;

struct Type {
  uint8_t code, bits;
  int32_t own;
};

/// Scales in e8m0 are bytes to Octile, whichever type holds them.
constexpr std::array<Type, 14> types{{{kDLBfloat, 16, OCTILE_BF16},
                                      {kDLFloat, 16, OCTILE_F16},
                                      {kDLFloat, 32, OCTILE_F32},
                                      {kDLFloat8_e4m3fn, 8, OCTILE_E4M3FN},
                                      {kDLFloat8_e5m2, 8, OCTILE_E5M2},
                                      {kDLFloat8_e4m3fnuz, 8, OCTILE_E4M3FNUZ},
                                      {kDLFloat8_e5m2fnuz, 8, OCTILE_E5M2FNUZ},
                                      {kDLInt, 32, OCTILE_I32},
                                      {kDLInt, 64, OCTILE_I64},
                                      {kDLInt, 16, OCTILE_I16},
                                      {kDLInt, 8, OCTILE_I8},
                                      {kDLUInt, 8, OCTILE_I8},
                                      {kDLFloat8_e8m0fnu, 8, OCTILE_I8},
                                      {kDLBool, 8, OCTILE_BOOL}}};

octile_device* open_named(const std::string& name) {
  octile_device* device = nullptr;
  check(octile_device_open(name.c_str(), &device));
  return device;
}

} // namespace

const Torch& torch() { return connected; }

void connect(nb::handle pytorch, nb::handle allocator) {
  const auto kept = [](nb::object object) { return object.release(); };
  const nb::object core = pytorch.attr("_C");
  const nb::handle tensor = kept(pytorch.attr("Tensor"));
  const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
  const DLPackExchangeAPIHeader* header = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0)
    header = static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  if (header == nullptr) throw nb::import_error("this PyTorch lacks DLPack's C exchange; install 2.11 or later");
  connected = {.tensor = tensor,
               .parameter = kept(pytorch.attr("nn").attr("Parameter")),
               .is_grad_enabled = kept(pytorch.attr("is_grad_enabled")),
               .increment_version = kept(core.attr("_increment_version")),
               .allocator = allocator.inc_ref(),
               .dispatch_modes = kept(core.attr("_len_torch_dispatch_stack")),
               .is_tracing = kept(core.attr("_is_tracing")),
               .forward_ad = kept(pytorch.attr("autograd").attr("forward_ad")),
               .exchange = reinterpret_cast<const DLPackExchangeAPI*>(header)};
  current_level = PyUnicode_InternFromString("_current_level");
  requires_grad = PyUnicode_InternFromString("requires_grad");
  is_neg = PyUnicode_InternFromString("is_neg");
}

bool is_watched() {
  return nb::cast<int64_t>(connected.dispatch_modes()) > 0 || connected.is_tracing().is(Py_True) ||
         nb::cast<int64_t>(nb::getattr(connected.forward_ad, nb::handle(current_level))) >= 0;
}

bool is_tensor(nb::handle value) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(connected.tensor.ptr())) != 0;
}

bool is_plain(nb::handle tensor) {
  if (!tensor.type().is(connected.tensor) && !tensor.type().is(connected.parameter)) return false;
  return !nb::getattr(tensor, nb::handle(requires_grad)).is(Py_True) || !connected.is_grad_enabled().is(Py_True);
}

// PyTorch makes such a view for the imaginary part of a conjugate, and that has no dense rows.
bool is_negated(nb::handle tensor, const DLTensor& view) {
  const bool has_dense_rows = view.ndim > 0 && view.shape[view.ndim - 1] > 1 && view.strides[view.ndim - 1] == 1;
  return !has_dense_rows && tensor.attr(nb::handle(is_neg))().is(Py_True);
}

std::optional<DLTensor> view_of(nb::handle tensor) {
  DLTensor view{.device = {kDLCPU, 0}};
  if (connected.exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &view) != 0) return std::nullopt;
  return view;
}

octile_tensor to_octile(const char* op, const char* name, const DLTensor& view) {
  const auto* type = std::ranges::find_if(
      types, [&](const Type& each) { return each.code == view.dtype.code && each.bits == view.dtype.bits; });
  if (type == types.end() || view.dtype.lanes != 1)
    raise(OCTILE_USAGE_ERROR, fmt::format("{}: {} has a {}-bit type that Octile lacks; convert it to float32, float16, "
                                          "bfloat16, FP8 or int32",
                                          op, name, view.dtype.bits));
  if (view.ndim > OCTILE_MAX_RANK)
    raise(OCTILE_USAGE_ERROR,
          fmt::format("{}: {} has {} axes; reshape it to at most {}", op, name, view.ndim, OCTILE_MAX_RANK));
  octile_tensor tensor{
      .name = name, .data = static_cast<char*>(view.data) + view.byte_offset, .dtype = type->own, .rank = view.ndim};
  std::copy_n(view.shape, view.ndim, tensor.shape);
  std::copy_n(view.strides, view.ndim, tensor.strides);
  return tensor;
}

std::string name_of(DLDevice device) {
  if (device.device_type == kDLCPU) return "cpu";
  const bool is_gpu = device.device_type == kDLCUDA || device.device_type == kDLROCM;
  return is_gpu ? fmt::format("cuda:{}", device.device_id)
                : fmt::format("a device of DLPack's kind {}", fmt::underlying(device.device_type));
}

octile_device* open(DLDevice device) {
  const bool is_cpu = device.device_type == kDLCPU;
  if (!is_cpu && device.device_type != kDLCUDA && device.device_type != kDLROCM) return nullptr;
  octile_device*& opened = devices[{device.device_type, is_cpu ? 0 : device.device_id}];
  if (opened == nullptr)
    opened = open_named(
        is_cpu ? "sim:sm_90a" : fmt::format("{}:{}", device.device_type == kDLCUDA ? "cuda" : "hip", device.device_id));
  return opened;
}

void simulate(const std::string& target) { devices[{kDLCPU, 0}] = open_named("sim:" + target); }

void* current_stream(DLDevice device) {
  void* stream = nullptr;
  if (device.device_type != kDLCPU &&
      connected.exchange->current_work_stream(device.device_type, device.device_id, &stream) != 0)
    throw nb::python_error();
  return stream;
}

} // namespace octile::python
