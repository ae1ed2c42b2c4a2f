// Users' kernels in bundles.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/aot/support.h"
#include "tests/devices.h"

namespace octile::test {
namespace {

/// y = x * factor + the number of the range that the rows are in, so a result shows which variant gave it.
Kernel ranged(const std::string& name, float offset = 0) {
  return {name, [offset](Builder& k) {
            const Dim rows = k.dim("rows");
            const int64_t width = k.static_dim("width");
            const View x = k.input("x", {rows, width});
            const View y = k.output("y", {rows, width});
            k.output("spare", {ceil_div(rows, 2)});
            const Tile factor = k.scalar("factor");
            const float range = k.at_most(rows, 1) ? 0 : (k.at_most(rows, 2) ? 1 : (k.at_most(rows, 6) ? 2 : 3));
            k.require(k.at_most(rows, 100), "there are too many rows");
            const auto [row] = k.grid(rows);
            store(y[row], load(x[row]) * factor + range + offset + k.constant("more"));
          }};
}

void add_ranged(BundleBuilder& builder, const Kernel& kernel, int64_t rows, int64_t width = 8) {
  const Tensor matrix(nullptr, f32, {rows, width});
  builder.add(kernel, matrix, matrix, Tensor(nullptr, f32, {ceil_div(rows, 2)}), 1.0F, Constant{10});
}

/// The last result for x of ones, taken from every `step`-th column of a wider matrix.
template <class Launchable> float last_of(const Launchable& kernel, Device device, int64_t rows, int64_t step = 1) {
  std::vector<float> values(rows * 8 * step, NAN);
  for (size_t i = 0; i < values.size(); i += step) values[i] = 1;
  const Array wide(device, f32, {rows, 8 * step}, values);
  const Array y(device, f32, {rows, 8});
  const Tensor x(wide.tensor().data, f32, Shape{rows, 8}, Shape{8 * step, step});
  kernel(device.stream(), x, y, Array(device, f32, {ceil_div(rows, 2)}), 100, Constant{10});
  return y.read().back();
}

} // namespace

TEST_CASE_FIXTURE(OnlyBundles, "one example call brings every range of a kernel, and any strides") {
  for_each_main_device([&](Device device) {
    for (const int64_t example : {2, 50}) {
      BundleBuilder builder({device.target().full_name()});
      add_ranged(builder, ranged("ranged"), example);
      use(builder);
      const BundledKernel kernel("ranged");
      for (const auto& [rows, expected] : {std::pair(1, 110), {2, 111}, {3, 112}, {6, 112}, {7, 113}, {100, 113}})
        for (const int64_t step : {1, 3}) CHECK(last_of(kernel, device, rows, step) == expected);
      CHECK(
          contains(usage_error_of([&] { last_of(kernel, device, 101); }), "ranged: there is no code for (f32[101, 8]"));
    }
  });
}

TEST_CASE_FIXTURE(OnlyBundles, "a launch from a bundle checks what its code assumes") {
  const Device device = Device::open("sim:sm_90a");
  BundleBuilder builder({"sim:sm_90a"});
  add_ranged(builder, ranged("checked"), 4);
  use(builder);
  const BundledKernel kernel("checked");
  const Array x(device, f32, {4, 8}, std::vector<float>(32, 1));
  const Array y(device, f32, {4, 8}, std::vector<float>(32, 7));
  const Array spare(device, f32, {2});
  const auto refusal = [&](const auto&... arguments) {
    return usage_error_of([&] { kernel(device.stream(), arguments...); });
  };
  const Constant more{10};
  CHECK(contains(refusal(x, y, spare, 1, Constant{11}), "there is no code"));
  CHECK(contains(refusal(x, y, spare, more), "takes 1 scalars, but the call has 0"));
  CHECK(contains(refusal(Array(device, f16, {4, 8}), y, spare, 1, more), "there is no code"));
  CHECK(contains(refusal(Array(device, f32, {5, 8}), y, spare, 1, more), "they must be equal"));
  CHECK(contains(refusal(x, y, Array(device, f32, {1}), 1, more), "is 1, but must be 2"));
  CHECK(contains(refusal(y, y, spare, 1, more), "aliasing"));
  CHECK(contains(refusal(x, y, Tensor(y.tensor().data, f32, {2}), 1, more), "spare"));
  CHECK(y.read() == std::vector<float>(32, 7));

  builder.add(ranged("checked"), y, y, spare, 1, more);
  use(builder);
  CHECK(refusal(y, y, spare, 2, more) == "no error");
  CHECK(y.read() == std::vector<float>(32, 26));
}

TEST_CASE_FIXTURE(OnlyBundles, "a Kernel takes a bundle's code only if that was made from its body") {
  const Device device = Device::open("sim:gfx942");
  BundleBuilder builder({"sim:gfx942"});
  add_ranged(builder, ranged("edited"), 4);
  use(builder);
  for (const int64_t step : {1, 2}) CHECK(last_of(ranged("edited"), device, 4, step) == 112);
  CHECK(contains(usage_error_of([&] { last_of(ranged("edited", 0.5), device, 4); }), "OCTILE_JIT=off forbids"));
  const Setting on("OCTILE_JIT", "on");
  CHECK(last_of(ranged("edited", 0.5), device, 4) == 112.5);
}

TEST_CASE_FIXTURE(OnlyBundles, "a kernel in the dialect serves calls that its declarations would refuse") {
  for_each_main_device([&](Device device) {
    BundleBuilder builder({device.target().full_name()});
    builder.add_file(OCTILE_TEST_DATA "/scale.mlir");
    use(builder);
    std::vector<float> values(129);
    std::iota(values.begin(), values.end(), 0.0F);
    const Array x(device, f32, {129}, values);
    const Array y(device, f32, {2, 64});
    for (const int shift : {0, 1}) {
      BundledKernel("scale")(device.stream(), Tensor(static_cast<float*>(x.tensor().data) + shift, f32, {2, 64}), y,
                             0.5);
      CHECK(y.read().back() == (127 + shift) * 0.5);
    }
  });
}

TEST_CASE_FIXTURE(OnlyBundles, "the search for ranges reaches no rows at all, and passes those that are refused") {
  const Kernel gapped("gapped", [](Builder& k) {
    const Dim rows = k.dim("rows");
    k.input("x", {rows});
    const View y = k.output("y", {});
    const int range = k.at_most(rows, 0) ? 1 : (k.at_most(rows, 8) ? 2 : (k.at_most(rows, 100) ? 0 : 3));
    k.require(range != 0, "not these");
    store(y, range + k.scalar("more", i32));
  });
  const Device device = Device::open("sim:sm_80");
  const Array y(device, i32, {});
  for (const int64_t example : {4, 1000}) {
    BundleBuilder builder({"sim:sm_80"});
    builder.add(gapped, Tensor(nullptr, f32, {example}), y, 0);
    use(builder);
    const BundledKernel kernel("gapped");
    for (const auto& [rows, range] : {std::pair(0, 1), {8, 2}, {101, 3}}) {
      kernel(device.stream(), Array(device, f32, {rows}), y, 10);
      CHECK(y.read().back() == range + 10);
    }
    CHECK(
        contains(usage_error_of([&] { kernel(device.stream(), Array(device, f32, {1}), y, 0.5); }), "pass an integer"));
  }
}

TEST_CASE("an example of one row also brings the variant for a dense batch") {
  const Kernel copy("copy", [](Builder& k) {
    const Dim rows = k.dim("rows");
    const View x = k.input("x", {rows, 2884});
    const View y = k.output("y", {rows, 2884});
    const auto [row] = k.grid(rows);
    store(y[row], load(x[row]));
  });
  BundleBuilder builder({"gfx942"});
  builder.add(copy, Tensor(nullptr, bf16, {1, 2884}), Tensor(nullptr, bf16, {1, 2884}));
  const std::string bytes = builder.build();
  const auto variants = Bundle::in_memory(std::as_bytes(std::span(bytes)), "copy").variants();
  CHECK(std::ranges::count(variants, "x=bf16[?,2884](align 8) y=bf16[?,2884](align 8)", &BundledVariant::signature) ==
        1);
}

TEST_CASE_FIXTURE(OnlyBundles, "of two kernels with one name, a call never gets the one that was replaced") {
  const auto version = [](int value) {
    return Kernel("twin", [=](Builder& k) {
      const Dim rows = k.dim("rows");
      k.input("x", {rows});
      if (value == 2) k.at_most(rows, 8);
      store(k.output("y", {}), value);
    });
  };
  const Device device = Device::open("sim:sm_89");
  const Array x(device, f32, {4});
  const Array y(device, i32, {});
  const auto bundled = [&] {
    BundledKernel("twin")(device.stream(), x, y);
    return y.read().back();
  };
  for (const auto& [older, newer] : {std::pair(1, 2), {2, 1}}) {
    BundleBuilder first({"sim:sm_89"});
    first.add(version(newer), Tensor(testing::address(4), f32, {4}), Tensor(testing::address(64), i32, {}));
    CHECK(contains(usage_error_of([&] { first.add(version(older), x, y); }), "two different kernels are named twin"));

    BundleBuilder second({"sim:sm_89"});
    second.add(version(older), x, y);
    const std::string preferred = use(first);
    const std::string paths = preferred + ":" + use(second);
    const Setting both("OCTILE_BUNDLES", paths.c_str());
    CHECK(bundled() == newer);
  }
  for (const auto& [older, newer] : {std::pair(1, 2), {2, 1}}) {
    const DiskCache cache;
    cache.clear();
    {
      const Setting none("OCTILE_BUNDLES", nullptr);
      const Setting on("OCTILE_JIT", "on");
      version(older)(device.stream(), x, y);
      const std::filesystem::path entry = cache.files().at(0).path;
      last_write_time(entry, last_write_time(entry) - std::chrono::hours(1));
      version(newer)(device.stream(), x, y);
    }
    const CacheExport exported = cache.export_bundle();
    CHECK(exported.skipped.size() == 1);
    use(exported.bundle);
    CHECK(bundled() == newer);
  }
}

TEST_CASE("fp8 in an example call is each target's own") {
  const Kernel narrow("narrow", [](Builder& k) {
    const View x = k.input("x", {64});
    store(k.output("q", {64}), load(x));
  });
  BundleBuilder builder({"gfx942", "gfx950"});
  builder.add(narrow, Tensor(nullptr, f32, {64}), Tensor(nullptr, fp8, {64}));
  const std::string bytes = builder.build();
  for (const BundledVariant& variant : Bundle::in_memory(std::as_bytes(std::span(bytes)), "narrow").variants())
    CHECK(contains(variant.signature, variant.target == "gfx942" ? "q=e4m3fnuz[64]" : "q=e4m3fn[64]"));
}

TEST_CASE("the builder refuses what it cannot bundle, and stays as it was") {
  CHECK(contains(usage_error_of([] { BundleBuilder({"sm_70"}); }), "no target 'sm_70'"));
  CHECK(contains(usage_error_of([] { BundleBuilder({}).add_file(OCTILE_TEST_DATA "/scale.mlir"); }), "has no target"));
  BundleBuilder builder({"sim:sm_80"});
  CHECK(contains(usage_error_of([&] { builder.build(); }), "the bundle would be empty"));

  add_ranged(builder, ranged("twice"), 4);
  const std::string bytes = builder.build();
  add_ranged(builder, ranged("twice"), 5);
  CHECK(contains(usage_error_of([&] { add_ranged(builder, ranged("twice", 1), 4); }),
                 "two different kernels are named twice"));
  CHECK(contains(usage_error_of([&] { add_ranged(builder, ranged("large"), 101); }), "there are too many rows"));
  CHECK(contains(usage_error_of([&] { builder.add({"rms_norm", {"x=f32[?,8]", "weight=f32[9]"}}); }), "weight"));
  CHECK(contains(usage_error_of([&] { builder.add_file("/no such/file.mlir"); }), "cannot read /no such/file.mlir"));
  CHECK(builder.build() == bytes);
}

TEST_CASE("the same kernels give the same bytes, in any order and on any number of threads") {
  const ops::Signature signature{"silu_mul", {"x=bf16[?,512]"}, {"format=fp8"}};
  BundleBuilder first({"sm_90a", "gfx942", "sim:sm_80"});
  first.add(signature);
  add_ranged(first, ranged("ordered"), 1);
  BundleBuilder second({"sim:sm_80", "gfx942", "sm_90a", "gfx942"});
  add_ranged(second, ranged("ordered"), 9);
  second.add(signature);

  std::vector<size_t> steps;
  size_t variants = 0;
  const auto progress = [&](size_t done, size_t total, std::string_view) {
    steps.push_back(done);
    variants = total;
  };
  CHECK(first.build({.jobs = 1}) == second.build({.jobs = 4, .progress = progress}));
  std::vector<size_t> counted(variants);
  std::iota(counted.begin(), counted.end(), 1);
  CHECK(variants >= 30);
  CHECK(steps == counted);
}

} // namespace octile::test
