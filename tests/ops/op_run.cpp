#include "tests/ops/op_run.h"

#include <algorithm>
#include <random>

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/ops/contract.h"

namespace octile::test {
namespace {

ops::Request request_with_options(const OpCase& call) {
  ops::Request request(call.op);
  for (const auto& [name, value] : call.options) request.set_option(name, value);
  return request;
}

/// With the strides that matter.
std::string describe(const Tensor& tensor, size_t bytes) {
  std::string text = fmt::format("{} in {} bytes", tensor.describe(), bytes);
  for (int axis = 0; axis < tensor.rank && tensor.elements() > 0; ++axis)
    if (tensor.shape[axis] > 1) text += fmt::format(" /{}", tensor.strides[axis]);
  return text;
}

/// Rows `pitch` apart, and columns `step` apart.
Shape strides_of(const Shape& shape, int64_t pitch, int64_t step) {
  Shape strides(shape.size(), step);
  for (size_t axis = shape.size() - 1; axis-- > 0;)
    strides[axis] = axis + 2 == shape.size() ? pitch : strides[axis + 1] * shape[axis + 1];
  return strides;
}

} // namespace

OpRun::OpRun(Device device, OpCase call)
    : device_(device), call_(std::move(call)), outputs_(promised_outputs(call_, device.target().name)) {
  const std::string described = call_.describe();
  INFO(described);
  const auto allocate = [&](const std::string& name, const HostTensor& tensor) -> Buffer& {
    const Shape shape = tensor.strides.empty() ? tensor.shape : Shape{std::ssize(tensor.elements.bits)};
    return *(buffers_[name] = std::make_shared<Buffer>(device, tensor.type(), shape));
  };
  for (const auto& [name, output] : outputs_) allocate(name, output);
  if (outputs_.contains("amax")) buffer("amax").set(Reals{0});
  for (const auto& [name, input] : call_.inputs) allocate(name, input).set(input.elements);

  std::map<std::string, std::string> promised, offered;
  for (const auto& [name, output] : outputs_)
    promised[name] = describe(tensor(name), buffer(name).size() * bytes_of(output.type()));
  for (const ops::NamedTensor& output : request().outputs(device.target())) {
    if (output.name != "workspace") {
      offered[std::string(output.name)] = describe(output.tensor, output.bytes());
      continue;
    }
    // Huge as f32 and as i32, so that stale scratch spoils a maximum as well as a sum.
    workspace_ = std::make_unique<Buffer>(device, i8, Shape{output.tensor.elements()});
    workspace_->set(Elements{i8, std::vector<uint32_t>(workspace_->size(), 0x7F)});
  }
  REQUIRE(fmt::format("{}", offered) == fmt::format("{}", promised));
}

Tensor OpRun::tensor(const std::string& name) const {
  const HostTensor& host = outputs_.contains(name) ? outputs_.at(name) : call_.inputs.at(name);
  const Tensor whole = buffer(name).tensor();
  return host.strides.empty() ? whole : Tensor(whole.data, whole.dtype, host.shape, host.strides);
}

std::vector<std::string> OpRun::names() const {
  std::vector<std::string> all;
  for (const auto& [name, buffer] : buffers_) all.push_back(name);
  return all;
}

void OpRun::in_place(const std::string& output, const std::string& input) {
  buffers_.at(output) = buffers_.at(input);
  arrangement_ += fmt::format(", {} in place", output);
}

void OpRun::scatter(uint64_t seed) {
  std::mt19937_64 engine(seed);
  for (const auto& [name, buffer] : buffers_) {
    const Shape& shape = buffer->shape();
    const int64_t width = shape.back();
    const int64_t rows = HostTensor::blank(f32, shape).rows();
    const std::vector<Shape> choices{{},
                                     strides_of(shape, (width + 31) / 16 * 16, 1),
                                     strides_of(shape, width + 3, 1),
                                     strides_of(shape, 1, rows + 1),
                                     strides_of(shape, -width, 1),
                                     strides_of(shape, 2 * width, -2)};
    // A scale's strides belong to its layout.
    const Shape strides = name == "scale" || name == "scale_t" ? Shape{} : choices[engine() % choices.size()];
    const int64_t shift = engine() % 3 == 0 ? 1 : 0;
    buffer->place(strides, shift);
    arrangement_ += fmt::format(", {} at {} with strides {}", name, shift, strides);
  }
}

ops::Request OpRun::request() const {
  ops::Request request = request_with_options(call_);
  for (const std::string& name : names()) request.set_tensor(name, tensor(name));
  if (workspace_) request.set_tensor("workspace", workspace_->tensor());
  return request;
}

void OpRun::upload() const {
  for (const auto& [name, buffer] : buffers_) buffer->upload();
  if (workspace_) workspace_->upload();
}

Tensors OpRun::download() const {
  Tensors got = outputs_;
  for (const auto& [name, memory] : buffers_) {
    Buffer::Snapshot snapshot = memory->download();
    CHECK_MESSAGE(snapshot.surroundings_intact, "memory around ", name, " was written");
    if (got.contains(name))
      got[name].elements = std::move(snapshot.elements);
    else if (memory.use_count() == 1)
      CHECK_MESSAGE((snapshot.elements == memory->initial()), "the input ", name, " was written");
  }
  if (workspace_) CHECK(workspace_->download().surroundings_intact);
  return got;
}

Tensors OpRun::run() const {
  const std::string described = call_.describe() + arrangement_;
  INFO(described);
  upload();
  CHECK_NOTHROW(request().launch(device_.stream()));
  return download();
}

Tensors OpRun::check() const {
  Tensors got = run();
  const std::string broken = broken_promises(call_, device_.target().name, got);
  CHECK_MESSAGE(broken.empty(), call_.describe(), arrangement_, "\n", broken);
  return got;
}

void check_same_bits(const Tensors& got, const Tensors& expected) {
  int compared = 0;
  for (const auto& [name, tensor] : got) {
    if (!expected.contains(name)) continue;
    const std::string error =
        bits_error(tensor.elements, cycled(expected.at(name).elements, tensor.elements.bits.size()));
    CHECK_MESSAGE(error.empty(), name, ": ", error);
    ++compared;
  }
  CHECK(compared > 0);
}

void check_batches(Device device, const OpCase& call, const std::vector<int64_t>& batches) {
  const Tensors few = check_op(device, call);
  for (const int64_t rows : batches) {
    INFO(call.describe(), " in ", rows, " rows");
    check_same_bits(OpRun(device, call.with_rows(rows)).run(), few);
  }
}

ops::Request unallocated_request(const OpCase& call, const Target& target) {
  ops::Request request = request_with_options(call);
  uintptr_t address = 0;
  const auto set = [&](std::string_view name, Tensor tensor) {
    tensor.data = reinterpret_cast<void*>(address += uintptr_t{1} << 40);
    request.set_tensor(name, tensor);
  };
  for (const auto& [name, input] : call.inputs) set(name, Tensor(nullptr, input.type(), input.shape, input.strides));
  for (const auto& [name, output] : request.outputs(target)) set(name, output);
  return request;
}

} // namespace octile::test
