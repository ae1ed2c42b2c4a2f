#include "tests/ops/buffer.h"

#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace octile::test {

Buffer::Buffer(Device device, DType type, Shape shape) : device_(device), shape_(std::move(shape)) {
  const int64_t count = std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies());
  initial_ = {.type = type, .bits = std::vector(static_cast<size_t>(count), nan_bits(type))};
  place({});
}

void Buffer::set(const Reals& values) {
  if (values.size() != size()) throw std::invalid_argument("Buffer::set needs one value for each element");
  initial_ = Elements::rounded(initial_.type, values);
}

void Buffer::place(Shape strides, int64_t shift) {
  if (strides.empty()) {
    strides.assign(shape_.size(), 1);
    for (size_t axis = shape_.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape_[axis];
  }
  strides_ = std::move(strides);

  int64_t below = 0;
  int64_t above = 0;
  for (size_t axis = 0; axis < shape_.size() && size() > 0; ++axis)
    (strides_.at(axis) < 0 ? below : above) += std::abs(strides_[axis]) * (shape_[axis] - 1);
  constexpr int64_t margin = 256;
  origin_ = margin + ((below + margin - 1) / margin * margin) + shift;
  memory_.emplace(device_, initial_.type, Shape{origin_ + above + 1 + margin});
}

Tensor Buffer::tensor() const {
  return {static_cast<std::byte*>(memory_->tensor().data) + (origin_ * bytes_of(initial_.type)), initial_.type, shape_,
          strides_};
}

/// Calls `visit(index in row-major order, offset in bytes)`.
template <class Visit> void Buffer::for_each_element(const Visit& visit) const {
  const int64_t bytes = bytes_of(initial_.type);
  Shape position(shape_.size());
  int64_t offset = origin_;
  for (size_t index = 0; index < size(); ++index) {
    visit(index, offset * bytes);
    for (size_t axis = shape_.size(); axis-- > 0;) {
      offset += strides_[axis];
      if (++position[axis] < shape_[axis]) break;
      offset -= strides_[axis] * shape_[axis];
      position[axis] = 0;
    }
  }
}

std::vector<std::byte> Buffer::poison() const {
  const uint32_t nan = nan_bits(initial_.type);
  const size_t bytes = bytes_of(initial_.type);
  std::vector<std::byte> image(memory_->bytes());
  for (size_t offset = 0; offset < image.size(); offset += bytes) std::memcpy(&image[offset], &nan, bytes);
  return image;
}

void Buffer::upload() {
  const size_t bytes = bytes_of(initial_.type);
  std::vector<std::byte> image = poison();
  for_each_element([&](size_t index, int64_t offset) { std::memcpy(&image[offset], &initial_.bits[index], bytes); });
  memory_->write_bytes(image);
}

Buffer::Snapshot Buffer::download() const {
  const size_t bytes = bytes_of(initial_.type);
  const std::vector<std::byte> image = memory_->read_bytes();
  std::vector<std::byte> expected = poison();
  Elements elements{.type = initial_.type, .bits = std::vector<uint32_t>(size())};
  for_each_element([&](size_t index, int64_t offset) {
    std::memcpy(&elements.bits[index], &image[offset], bytes);
    std::memcpy(&expected[offset], &image[offset], bytes);
  });
  return {.elements = std::move(elements), .surroundings_intact = image == expected};
}

} // namespace octile::test
