#include "tests/ops/buffer.h"

#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace octile::test {
namespace {

/// Calls `body` with the type's NaN, as an unsigned integer of its size.
template <class Body> void with_poison(DType type, const Body& body) {
  const uint32_t nan = nan_bits(type);
  if (bytes_of(type) == 1) return body(static_cast<uint8_t>(nan));
  if (bytes_of(type) == 2) return body(static_cast<uint16_t>(nan));
  body(nan);
}

} // namespace

Buffer::Buffer(Device device, DType type, Shape shape) : device_(device), shape_(std::move(shape)) {
  const int64_t count = std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies());
  initial_ = {.type = type, .bits = std::vector(static_cast<size_t>(count), nan_bits(type))};
  place({});
}

void Buffer::set(const Reals& values) { set(Elements::rounded(initial_.type, values)); }

void Buffer::set(const Elements& elements) {
  if (elements.bits.size() != size() || elements.type != initial_.type)
    throw std::invalid_argument("Buffer::set needs one value of its type for each element");
  initial_ = elements;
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

/// Calls `visit(index in row-major order, offset in elements)`.
template <class Visit> void Buffer::for_each_element(const Visit& visit) const {
  const int64_t width = shape_.back();
  const int64_t step = strides_.back();
  Shape position(shape_.size());
  int64_t offset = origin_;
  for (size_t start = 0; start < size(); start += width) {
    for (int64_t column = 0; column < width; ++column) visit(start + column, offset + (column * step));
    for (size_t axis = shape_.size() - 1; axis-- > 0;) {
      offset += strides_[axis];
      if (++position[axis] < shape_[axis]) break;
      offset -= strides_[axis] * shape_[axis];
      position[axis] = 0;
    }
  }
}

void Buffer::upload() {
  with_poison(initial_.type, [&]<class Word>(Word poison) {
    std::vector<Word> image(memory_->bytes() / sizeof(Word), poison);
    for_each_element([&](size_t index, int64_t offset) { image[offset] = static_cast<Word>(initial_.bits[index]); });
    memory_->write_bytes(std::as_bytes(std::span(image)));
  });
}

Buffer::Snapshot Buffer::download() const {
  Snapshot snapshot{.elements = {.type = initial_.type, .bits = std::vector<uint32_t>(size())}};
  std::vector<std::byte> image = memory_->read_bytes();
  with_poison(initial_.type, [&]<class Word>(Word poison) {
    const auto word = [&](size_t offset) {
      Word value = 0;
      std::memcpy(&value, &image[offset * sizeof(Word)], sizeof(Word));
      return value;
    };
    for_each_element([&](size_t index, int64_t offset) { snapshot.elements.bits[index] = word(offset); });
    for_each_element(
        [&](size_t, int64_t offset) { std::memcpy(&image[offset * sizeof(Word)], &poison, sizeof(Word)); });
    Word changed = 0;
    for (size_t offset = 0; offset < image.size() / sizeof(Word); ++offset) changed |= word(offset) ^ poison;
    snapshot.surroundings_intact = changed == 0;
  });
  return snapshot;
}

} // namespace octile::test
