#include "python/native/request.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <fmt/format.h>

namespace octile::python {
namespace {

/// It lives as long as `text`.
const char* c_string(nb::handle text, const char* op) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  if (std::cmp_not_equal(std::strlen(bytes), size))
    raise(OCTILE_USAGE_ERROR, fmt::format("{}: '{}' is followed by a null character; remove that", op, bytes));
  return bytes;
}

auto find(std::span<const octile_tensor> tensors, const char* name) {
  return std::ranges::find_if(tensors, [&](const octile_tensor& each) { return std::strcmp(each.name, name) == 0; });
}

} // namespace

Op::Op(const std::string& wanted) {
  for (size_t i = 0; const octile_op_info* op = octile_op_at(i); ++i)
    if (wanted == op->name) name = op->name;
  if (name == nullptr) {
    size_t count = 0; // The library's own message lists the ops.
    check(octile_outputs(open({kDLCPU, 0}), wanted.c_str(), nullptr, 0, nullptr, 0, nullptr, 0, &count));
    raise(OCTILE_USAGE_ERROR, fmt::format("there is no op '{}'; use one of octile.ops.__all__", wanted));
  }
  for (const bool is_needed : {true, false})
    for (size_t i = 0; const octile_tensor_info* info = octile_op_tensor_at(name, i); ++i)
      if ((info->is_output == 0 && info->is_optional == 0) == is_needed) tensors.push_back(info);
  while (const octile_option_info* info = octile_op_option_at(name, options.size())) options.push_back(info);
}

const octile_tensor_info* Op::tensor(std::string_view wanted) const {
  const auto found =
      std::ranges::find_if(tensors, [&](const octile_tensor_info* info) { return wanted == info->name; });
  return found == tensors.end() ? nullptr : *found;
}

bool Op::has_option(std::string_view wanted) const {
  return std::ranges::any_of(options, [&](const octile_option_info* info) { return wanted == info->name; });
}

bool Request::add(const nb::tuple& inputs, const nb::dict& named) {
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!inputs[i].is_none() && !add(op_.tensors.at(i)->name, op_.tensors[i], inputs[i])) return false;
  bool is_taken = true;
  for (const auto [key, value] : named) {
    const char* name = c_string(key, op_.name);
    is_taken = is_taken && add(name, op_.tensor(name), value);
  }
  return is_taken;
}

bool Request::add(const char* name, const octile_tensor_info* info, nb::handle value) {
  // The dispatcher reads a number from a tensor that is passed for an option.
  if (is_tensor(value)) return (info != nullptr || !bypasses_) && add_tensor(name, value);
  if (value.is_none() && (info != nullptr || op_.has_option(name))) return true;
  if (std::strcmp(name, "deterministic") == 0 && std::strcmp(op_.name, "attention") == 0) return true; // For autograd.
  if (info == nullptr || op_.has_option(name))
    add_option(name, value);
  else if (info->is_output == 0 || !PyBool_Check(value.ptr()) || std::strcmp(name, "lse") != 0)
    throw nb::type_error(
        fmt::format("{}: {} is of type {}; pass a torch.Tensor", op_.name, name, nb::inst_name(value).c_str()).c_str());
  else if (value.is(Py_False))
    left_out_ = name;
  return true;
}

bool Request::add_tensor(const char* name, nb::handle value) {
  if (bypasses_ && !is_plain(value)) return false;
  const std::optional<DLTensor> view = view_of(value);
  if (!view && !bypasses_) throw nb::python_error();
  if (!view || (bypasses_ && is_negated(value, *view))) {
    PyErr_Clear();
    return false;
  }
  describe(to_octile(op_.name, name, *view), view->device);
  objects_[tensor_count_ - 1] = value.ptr();
  return true;
}

void Request::describe(const octile_tensor& tensor, DLDevice device) {
  make_room(tensor_count_);
  const bool is_same = device.device_type == device_.device_type &&
                       (device.device_type == kDLCPU || device.device_id == device_.device_id);
  if (tensor_count_ > 0 && !is_same)
    raise(OCTILE_USAGE_ERROR, fmt::format("{}: {} is on {}, but {} is on {}; move them to one device", op_.name,
                                          tensor.name, name_of(device), tensors_[0].name, name_of(device_)));
  device_ = device;
  tensors_[tensor_count_++] = tensor;
}

void Request::add_option(const char* name, nb::handle value) {
  make_room(option_count_);
  const char* text = nullptr;
  if (PyBool_Check(value.ptr())) {
    text = value.is(Py_True) ? "true" : "false";
  } else if (PyFloat_Check(value.ptr())) {
    std::array<char, 32>& digits = numbers_[option_count_];
    *std::to_chars(digits.data(), &digits.back(), PyFloat_AsDouble(value.ptr())).ptr = '\0';
    text = digits.data();
  } else {
    text = c_string(texts_.emplace_back(nb::str(value)), op_.name);
  }
  options_[option_count_++] = {name, text};
}

void Request::make_room(size_t count) const {
  if (count == most)
    raise(OCTILE_USAGE_ERROR, fmt::format("{}: it has no more than {} tensors or options; pass only those that "
                                          "help(octile.{}) lists",
                                          op_.name, most, op_.name));
}

octile_device* Request::device() const {
  octile_device* opened = open(device_);
  if (opened == nullptr)
    raise(OCTILE_USAGE_ERROR, fmt::format("{}: {} is on {}; move it to an NVIDIA or AMD GPU, or to the CPU", op_.name,
                                          tensors_[0].name, name_of(device_)));
  return opened;
}

Outputs Request::outputs() {
  return op_.recent.of({.device = device(),
                        .op = op_.name,
                        .table = op_.tensors,
                        .tensors = std::span(tensors_).first(tensor_count_),
                        .options = std::span(options_).first(option_count_)});
}

nb::dict Request::run() {
  const std::span<const octile_tensor> given(tensors_.data(), tensor_count_);
  nb::dict results;
  nb::list overwritten;
  nb::object workspace;
  bypasses_ = false;
  const Outputs written = outputs();
  for (Output& output : *written) {
    if (!is_wanted(output)) continue;
    const auto found = find(given, output.tensor.name);
    const nb::object tensor =
        found == given.end() ? output.allocate(objects_[0]) : nb::borrow(objects_[found - given.begin()]);
    if (found == given.end())
      add_tensor(output.tensor.name, tensor);
    else
      overwritten.append(tensor);
    if (output.info->is_workspace != 0)
      workspace = tensor;
    else
      results[output.name] = tensor;
  }

  octile_device* const opened = device();
  void* const stream = current_stream(device_);
  octile_status status = OCTILE_OK;
  {
    const nb::gil_scoped_release others_may_run;
    status = octile_run(opened, op_.name, tensors_.data(), tensor_count_, options_.data(), option_count_, stream, 0);
  }
  check(status);
  // Autograd then refuses a backward pass that saved what they held.
  if (!overwritten.empty()) torch().increment_version(overwritten);
  return results;
}

} // namespace octile::python
