#include <fmt/format.h>

#include "octile/device.h"
#include "octile/error.h"
#include "runtime/backend.h"
#include "runtime/elements.h"
#include "runtime/survey.h"

namespace octile {

Array::Array(Device device, DType dtype, const std::vector<int64_t>& shape)
    : device_(device), tensor_(nullptr, device.target().resolve(dtype), shape) {
  if (dtype > fp8)
    throw UsageError(fmt::format("{} is not the number of a type; pass a DType", static_cast<int>(dtype)));
  if (tensor_.elements() > runtime::max_tensor_bytes / size_of(tensor_.dtype))
    throw UsageError(fmt::format("{} is larger than any device's memory; check its extents", tensor_.describe()));
  if (bytes() == 0) return;

  runtime::Backend* backend = &device.backend();
  memory_ = std::shared_ptr<void>(backend->allocate(bytes()), [backend](void* memory) { backend->free(memory); });
  tensor_.data = memory_.get();
}

Array::Array(Device device, DType dtype, const std::vector<int64_t>& shape, std::span<const float> values)
    : Array(device, dtype, shape) {
  if (static_cast<int64_t>(values.size()) != tensor_.elements()) {
    throw UsageError(fmt::format("{} has {} elements, but {} values were given; pass one value an element",
                                 tensor_.describe(), tensor_.elements(), values.size()));
  }
  write_bytes(runtime::encode_elements(tensor_.dtype, values));
}

size_t Array::bytes() const { return static_cast<size_t>(tensor_.elements()) * size_of(tensor_.dtype); }

void Array::write_bytes(std::span<const std::byte> bytes) {
  if (bytes.size() != this->bytes()) {
    throw UsageError(fmt::format("{} takes {} bytes, but {} were given; write the whole array at once",
                                 tensor_.describe(), this->bytes(), bytes.size()));
  }
  if (!bytes.empty()) device_.backend().copy_to_device(tensor_.data, bytes.data(), bytes.size());
}

std::vector<std::byte> Array::read_bytes() const {
  std::vector<std::byte> result(bytes());
  if (!result.empty()) device_.backend().copy_to_host(result.data(), tensor_.data, result.size());
  return result;
}

std::vector<float> Array::read() const { return runtime::decode_elements(tensor_.dtype, read_bytes()); }

} // namespace octile
