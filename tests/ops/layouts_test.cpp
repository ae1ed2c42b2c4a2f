// fused_rms_fp8_group_quant gives the same bits wherever its tensors lie, and whatever rows lie beside a row.

#include <algorithm>
#include <memory>

#include "octile/error.h"
#include "runtime/backend.h"
#include "tests/devices.h"
#include "tests/ops/fused_run.h"

namespace octile::test {
namespace {

/// Runs the problem on dense tensors, then again after `rearrange`.
template <class Rearrange> void check_same_bits(Device device, const Problem& problem, const Rearrange& rearrange) {
  FusedRun run(device, problem);
  const Outputs dense = run.run();
  rearrange(run);
  CHECK(run.run() == dense);
}

/// `values` over and over, to `count` elements.
template <class T> std::vector<T> repeated(const std::vector<T>& values, size_t count) {
  std::vector<T> result(count);
  for (size_t index = 0; index < count; ++index) result[index] = values[index % values.size()];
  return result;
}

/// A batch that cycles through a few rows gives, for each, the bits that it gives alone.
void check_batches(Device device, int64_t width, int64_t width2, const std::vector<int64_t>& batches) {
  constexpr int distinct = 7;
  const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
  Reals x, residual, x2;
  std::vector<uint32_t> q, scale, y, y2;
  const FusedRun alone(device, with_everything({1, width}, width2));
  for (uint64_t row = 0; row < distinct; ++row) {
    alone.x->set(random_normal(width, 100 + row));
    alone.residual->set(random_normal(width, 200 + row));
    alone.x2->set(random_normal(width2, 300 + row));
    append(x, alone.x->initial().values());
    append(residual, alone.residual->initial().values());
    append(x2, alone.x2->initial().values());
    const Outputs got = alone.run();
    append(q, got.q.bits);
    append(scale, got.scale.bits);
    append(y, got.y.bits);
    append(y2, got.y2.bits);
  }
  for (const int64_t rows : batches) {
    CAPTURE(width);
    CAPTURE(rows);
    const FusedRun batch(device, with_everything({rows, width}, width2));
    batch.x->set(repeated(x, batch.x->size()));
    batch.residual->set(repeated(residual, batch.x->size()));
    batch.x2->set(repeated(x2, batch.x2->size()));
    const Outputs got = batch.run();
    CHECK(got.scale.bits == repeated(scale, batch.scale->size()));
    CHECK(got.q.bits == repeated(q, batch.q->size()));
    CHECK(got.y.bits == repeated(y, batch.y->size()));
    CHECK(got.y2.bits == repeated(y2, batch.y2->size()));
  }
}

} // namespace

TEST_CASE("1536 columns cut from rows of 2112") {
  for_each_device([](Device device) {
    check_same_bits(device, with_everything({5, 1536}, 512), [](FusedRun& run) {
      run.x->place({2112, 1});
      run.x2->place({2112, 1});
      run.q->place({1600, 1});
    });
  });
}

TEST_CASE("transposed tensors, and a column-major scale") {
  for_each_device([](Device device) {
    check_same_bits(device, with_everything({3, 520}, 264), [](FusedRun& run) {
      for (Buffer* buffer : run.buffers()) buffer->place(buffer->shape().size() == 2 ? Shape{1, 3} : Shape{2});
    });
  });
}

TEST_CASE("negative strides") {
  for_each_main_device([](Device device) {
    check_same_bits(device, with_everything({3, 520}, 264), [](FusedRun& run) {
      run.x->place({-520, 1});
      run.residual->place({520, -1});
      run.weight->place({-1});
      run.q->place({-520, -1});
      run.scale->place({-5, 1});
      run.y2->place({-528, 2});
    });
  });
}

TEST_CASE("inputs with a stride of zero") {
  for_each_main_device([](Device device) {
    const FusedRun run(device, with_everything({3, 520}, 264));
    run.residual->set(repeated(random_normal(520, 7), run.residual->size()));
    run.residual->place({0, 1});
    run.weight->set(Reals(520, 1.5));
    run.weight->place({0});
    run.run();
  });
}

TEST_CASE("every tensor shifted by one element") {
  for_each_device([](Device device) {
    for (const int64_t width : {520, 2880})
      check_same_bits(device, with_everything({3, width}, 264), [](FusedRun& run) {
        for (Buffer* buffer : run.buffers()) buffer->place({}, 1);
      });
  });
}

TEST_CASE("after an aligned call, each tensor in turn is shifted") {
  for_each_main_device([](Device device) {
    const FusedRun run(device, with_everything({3, 1024}, 256));
    const Outputs aligned = run.run();
    for (int64_t position = 0; Buffer* buffer : run.buffers()) {
      CAPTURE(position);
      buffer->place({}, 1);
      CHECK(run.run() == aligned);
      buffer->place({});
      ++position;
    }
    for (const int64_t shift : {2, 4}) {
      for (Buffer* buffer : run.buffers()) buffer->place({}, shift);
      CHECK(run.run() == aligned);
    }
  });
}

TEST_CASE("ranks 1 to 4") {
  for_each_device([](Device device) {
    CHECK(FusedRun(device, with_everything({200}, 72)).run() == FusedRun(device, with_everything({1, 200}, 72)).run());
    const Outputs flat = FusedRun(device, with_everything({24, 200}, 72)).run();
    for (const Shape& shape : {Shape{4, 6, 200}, Shape{2, 3, 4, 200}, Shape{1, 24, 1, 200}})
      CHECK(FusedRun(device, with_everything(shape, 72)).run() == flat);
  });
}

TEST_CASE("leading axes that cannot be merged") {
  for_each_device([](Device device) {
    check_same_bits(device, with_everything({4, 6, 200}, 72), [](FusedRun& run) { run.x->place({200, 800, 1}); });
    check_same_bits(device, with_everything({2, 3, 4, 200}, 72), [](FusedRun& run) {
      run.x->place({4000, 800, 200, 1});
      run.y2->place({1080, 360, 72, 1});
      run.scale->place({1, 24});
    });
  });
}

TEST_CASE("a second input with other leading axes") {
  for_each_main_device([](Device device) {
    check_same_bits(device, {.shape = {4, 6, 200}, .shape2 = {24, 72}},
                    [](FusedRun& run) { run.x->place({1400, 200, 1}); });
    check_same_bits(device, {.shape = {4, 6, 200}, .shape2 = {12, 2, 72}}, [](FusedRun& run) {
      run.x->place({1400, 200, 1});
      run.x2->place({216, 72, 1});
    });
  });
}

TEST_CASE("in place") {
  for_each_device([](Device device) {
    for (const Shape& shape : {Shape{3, 520}, Shape{1, 70001}})
      if (shape[1] == 520 || is_main_device(device))
        check_same_bits(device, with_everything(shape, 264), [](FusedRun& run) {
          run.y = run.x;
          run.residual_out = run.residual;
        });
  });
}

TEST_CASE("an output that overlaps another tensor is refused, and nothing is written") {
  for_each_main_device([](Device device) {
    const FusedRun run(device, with_everything({3, 520}, 520));
    run.upload();
    const auto check_refused = [&](const auto& change) {
      ops::FusedRmsFp8GroupQuant args = run.arguments();
      change(args);
      CHECK_THROWS_AS(ops::fused_rms_fp8_group_quant(device.stream(), args), UsageError);
    };
    check_refused([](auto& args) { args.y.data = static_cast<char*>(args.x.data) + 2; });
    check_refused([](auto& args) { args.y = args.residual; });
    check_refused([](auto& args) { args.residual_out = args.x; });
    check_refused([](auto& args) { args.y2 = args.y; });
    check_refused([](auto& args) { args.q.data = args.x.data; });
    check_refused([](auto& args) { args.q.strides[0] = 0; });
    for (const Buffer* buffer : run.buffers()) CHECK(buffer->download().elements == buffer->initial());
  });
}

TEST_CASE("disjoint slices of one buffer") {
  for_each_main_device([](Device device) {
    const FusedRun run(device, {.shape = {3, 256}, .keep_unquantized = true});
    const Outputs dense = run.run();

    // Each row holds x and then y.
    Buffer both(device, bf16, {3, 512});
    const Reals x = run.x->initial().values();
    for (size_t index = 0; index < x.size(); ++index) both.set((index / 256 * 512) + (index % 256), x[index]);
    both.upload();
    ops::FusedRmsFp8GroupQuant args = run.arguments();
    args.x = both.tensor().slice(1, 0, 256);
    args.y = both.tensor().slice(1, 256, 512);
    ops::fused_rms_fp8_group_quant(device.stream(), args);

    std::vector<uint32_t> expected = both.initial().bits;
    for (size_t index = 0; index < x.size(); ++index)
      expected[(index / 256 * 512) + 256 + (index % 256)] = dense.y.bits[index];
    CHECK(both.download().elements.bits == expected);
  });
}

TEST_CASE("rows 2^30 elements apart") {
  for_each_main_device([](Device device) {
    constexpr int64_t stride = int64_t{1} << 30;
    constexpr int64_t width = 520;
    const FusedRun run(device, {.shape = {3, width}, .keep_unquantized = true});
    const Outputs dense = run.run();

    // x and y share 4 GiB, of which only their rows are touched. The simulator fills an Array, but also takes host
    // memory, whose pages cost nothing until they are used.
    constexpr int64_t count = (2 * stride) + (2 * width);
    const Array on_gpu(device, bf16, {is_gpu(device) ? count : 0});
    const auto on_host = std::make_unique_for_overwrite<uint16_t[]>(is_gpu(device) ? 0 : count);
    uint16_t* base = is_gpu(device) ? static_cast<uint16_t*>(on_gpu.tensor().data) : on_host.get();
    const std::vector<uint16_t> x(run.x->initial().bits.begin(), run.x->initial().bits.end());
    for (int64_t row = 0; row < 3; ++row)
      device.backend().copy_to_device(base + (row * stride), &x[row * width], width * sizeof(uint16_t));

    run.upload();
    ops::FusedRmsFp8GroupQuant args = run.arguments();
    args.x = Tensor(base, bf16, {3, width}, {stride, 1});
    args.y = Tensor(base + width, bf16, {3, width}, {stride, 1});
    ops::fused_rms_fp8_group_quant(device.stream(), args);

    std::vector<uint16_t> y(x.size());
    for (int64_t row = 0; row < 3; ++row)
      device.backend().copy_to_host(&y[row * width], base + (row * stride) + width, width * sizeof(uint16_t));
    CHECK(std::ranges::equal(y, dense.y.bits));
    CHECK(run.q->download().elements == dense.q);
    CHECK(run.scale->download().elements == dense.scale);
  });
}

TEST_CASE("a row has the same bits alone and in any batch") {
  for_each_device([](Device device) {
    check_batches(device, 200, 72, is_main_device(device) ? Shape{3, 300, 4097} : Shape{3, 300});
  });
}

TEST_CASE("a long row has the same bits under every schedule") {
  for_each_main_device([](Device device) {
    check_batches(device, 2880, 512, {3, 40, 100, 130});
    check_batches(device, 7168, 1536, {3, 40, 100, 130});
    check_batches(device, 12288, 8, {3, 40, 130});
  });
}

TEST_CASE("a row has the same bits whatever else the call computes") {
  for_each_device([](Device device) {
    for (const int64_t width : {200, 2880}) {
      const Outputs plain = FusedRun(device, {.shape = {7, width}}).run();
      const Outputs full = FusedRun(device, {.shape = {7, width}, .shape2 = {7, 7168}, .keep_unquantized = true}).run();
      CHECK(plain.q == full.q);
      CHECK(plain.scale == full.scale);
    }
  });
}

} // namespace octile::test
