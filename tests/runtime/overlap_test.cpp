#include "runtime/overlap.h"

#include <algorithm>
#include <random>

#include "tests/runtime/checks.h"

using namespace octile;
using namespace octile::testing;
using runtime::Overlap;

namespace {

/// The address of each byte of each element, sorted.
std::vector<int64_t> bytes_of(const Tensor& tensor) {
  std::vector<int64_t> bytes;
  for (int64_t element = 0; element < tensor.elements(); ++element) {
    int64_t offset = 0;
    int64_t rest = element;
    for (int axis = 0; axis < tensor.rank; rest /= tensor.shape[axis++])
      offset += rest % tensor.shape[axis] * tensor.strides[axis];
    for (int byte = 0; byte < size_of(tensor.dtype); ++byte)
      bytes.push_back(reinterpret_cast<int64_t>(tensor.data) + (offset * size_of(tensor.dtype)) + byte);
  }
  std::ranges::sort(bytes);
  return bytes;
}

bool repeats(const Tensor& tensor) {
  const std::vector<int64_t> bytes = bytes_of(tensor);
  return std::ranges::adjacent_find(bytes) != bytes.end();
}

bool share(const Tensor& a, const Tensor& b) {
  const std::vector<int64_t> theirs = bytes_of(b);
  return std::ranges::any_of(bytes_of(a), [&](int64_t byte) { return std::ranges::binary_search(theirs, byte); });
}

Tensor random_tensor(std::mt19937& random) {
  const DType type = std::array{i8, f16, f32, i64}[random() % 4];
  std::vector<int64_t> shape(random() % 5);
  std::vector<int64_t> strides(shape.size());
  const int64_t spread = std::array{3, 12, 40}[random() % 3];
  for (int64_t& extent : shape) extent = 1 + static_cast<int64_t>(random() % 5);
  for (int64_t& stride : strides) stride = static_cast<int64_t>(random() % (2 * spread + 1)) - spread;
  return {address(0x100000 + (random() % 128 / size_of(type) * size_of(type))), type, shape, strides};
}

Overlap verdict(bool overlapping) { return overlapping ? Overlap::yes : Overlap::no; }

} // namespace

TEST_CASE("the exact overlap tests agree with enumeration") {
  std::mt19937 random(1);
  constexpr int trials = 40000;
  int repeating = 0;
  int sharing = 0;
  for (int trial = 0; trial < trials; ++trial) {
    CAPTURE(trial);
    const Tensor a = random_tensor(random);
    const Tensor b = random_tensor(random);
    const Overlap itself = runtime::overlaps_itself(a);
    const Overlap both = runtime::overlaps(a, b);
    REQUIRE(itself == verdict(repeats(a)));
    REQUIRE(both == verdict(share(a, b)));
    repeating += itself == Overlap::yes ? 1 : 0;
    sharing += both == Overlap::yes ? 1 : 0;
  }
  CHECK(std::min(repeating, trials - repeating) > trials / 10);
  CHECK(std::min(sharing, trials - sharing) > trials / 10);
}

TEST_CASE_FIXTURE(FreshCache, "a launch is refused exactly when enumeration finds an overlap") {
  FakeBackend backend;
  const Artifact artifact{.tensors = {{"x", false}, {"y", true}},
                          .launches = {{.symbol = "k", .grid = {{push(1)}}, .threads = 32}}};
  const Dispatcher dispatcher("k", always(artifact));
  const std::array<TensorSlot, 2> never_in_place{{{"x"}, {"y"}}};
  std::mt19937 random(2);
  for (int trial = 0; trial < 3000; ++trial) {
    CAPTURE(trial);
    const std::array tensors{random_tensor(random), random_tensor(random)};
    const Call call{.tensors = tensors, .slots = never_in_place};
    if (repeats(tensors[1]) || share(tensors[0], tensors[1]))
      CHECK_REFUSED(UsageError, "overlaps", dispatcher.launch(backend.stream(), call));
    else
      CHECK_NOTHROW(dispatcher.launch(backend.stream(), call));
  }
}

TEST_CASE("views of huge buffers are decided") {
  const Tensor qkv(address(0x10000000), bf16, {64, 1 << 20, 48, 128});
  CHECK(runtime::overlaps(qkv.slice(2, 0, 32), qkv.slice(2, 32, 40)) == Overlap::no);
  CHECK(runtime::overlaps(qkv.slice(2, 0, 33), qkv.slice(2, 32, 40).transposed(1, 2)) == Overlap::yes);
  CHECK(runtime::overlaps(qkv.slice(3, 0, 64).slice(1, 5, 99999), qkv.slice(3, 64, 128)) == Overlap::no);
  CHECK(runtime::overlaps_itself(qkv.transposed(0, 3)) == Overlap::no);

  const auto columns = [](uintptr_t first, int64_t row_stride, int64_t step) {
    return Tensor(address(0x10000000 + (4 * first)), f32, {1 << 24, 100}, {row_stride, step});
  };
  CHECK(runtime::overlaps(columns(0, 200, 2), columns(1, 200, 2)) == Overlap::no);
  CHECK(runtime::overlaps(columns(0, 4000, 1), columns(1000, 6000, 1)) == Overlap::no);
  CHECK(runtime::overlaps(columns(0, 4000, 1), columns(1950, 6000, 1)) == Overlap::yes);
}
