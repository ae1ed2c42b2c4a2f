// A bundle's bytes: damage of every kind, and other versions.

#include <filesystem>

#include "tests/aot/support.h"

namespace octile::test {
namespace {

const std::string& sample() {
  static const std::string bytes = [] {
    BundleBuilder builder({"sim:sm_90a"});
    builder.add_file(OCTILE_TEST_DATA "/scale.mlir");
    return builder.build();
  }();
  return bytes;
}

std::string verdict_on(std::string_view bytes) {
  return usage_error_of([&] { Bundle::in_memory(std::as_bytes(std::span(bytes)), "b").verify(); });
}

/// What the kernel makes of ones, or why it could not run.
std::string outcome_of_scale() {
  const Device device = Device::open("sim:sm_90a");
  const Array x(device, f32, {1, 64}, std::vector<float>(64, 1));
  const Array y(device, f32, {1, 64});
  const std::string refusal = usage_error_of([&] { BundledKernel("scale")(device.stream(), x, y, 3); });
  return refusal == "no error" ? std::to_string(y.read().back()) : refusal;
}

} // namespace

TEST_CASE("any flipped bit, and any cut, is noticed") {
  REQUIRE(verdict_on(sample()) == "no error");
  int unnoticed = 0;
  for (size_t i = 0; i < sample().size(); ++i) {
    std::string flipped = sample();
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << (i % 8)));
    unnoticed += verdict_on(flipped) == "no error" ? 1 : 0;
    unnoticed += contains(verdict_on(sample().substr(0, i)), "the bundle 'b' is cut short") ? 0 : 1;
  }
  CHECK(unnoticed == 0);
  CHECK(contains(verdict_on(sample() + "\n"), "is damaged: it has"));
}

TEST_CASE_FIXTURE(OnlyBundles, "a launch from a damaged bundle is refused or right, never wrong") {
  int refused = 0;
  for (size_t i = 0; i < sample().size(); i += i < 160 ? 3 : 97) {
    std::string flipped = sample();
    flipped[i] = static_cast<char>(flipped[i] ^ 0x20);
    const std::string path = use(flipped);
    const std::string outcome = outcome_of_scale();
    refused += contains(outcome, path) ? 1 : 0;
    CHECK_MESSAGE((contains(outcome, path) || outcome == "3.000000"), outcome);
  }
  CHECK(refused > 50);
}

TEST_CASE("a file that is no bundle, or of a later format, is called what it is") {
  std::string later = sample();
  later[8] = 2;
  CHECK(contains(verdict_on(later), "has format version 2, but this Octile reads up to version 1"));
  CHECK(contains(verdict_on(R"({"kernels": []})"), "'b' is not an Octile bundle"));
  CHECK(contains(verdict_on("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"), "Git LFS pointer"));
  const Scratch scratch;
  CHECK(contains(usage_error_of([&] { Bundle::open(scratch.path("none")); }), "No such file"));
  CHECK(contains(usage_error_of([&] { Bundle::open(scratch.folder()); }), "Is a directory"));
  CHECK(contains(usage_error_of([&] { Bundle::open("/dev/zero"); }), "not a regular file"));
}

TEST_CASE_FIXTURE(OnlyBundles, "a bundle that changes while it is open") {
  const std::string path = use(sample());
  REQUIRE(outcome_of_scale() == "3.000000");
  SUBCASE("another is renamed over it") {
    std::filesystem::rename(scratch.write("new", "something else"), path);
    CHECK(outcome_of_scale() == "3.000000");
  }
  SUBCASE("it is cut") {
    std::filesystem::resize_file(path, 50);
    CHECK(contains(outcome_of_scale(), "shorter than when it was opened"));
  }
  SUBCASE("another is written into it") {
    BundleBuilder builder({"sim:sm_90a", "sim:sm_80"});
    builder.add_file(OCTILE_TEST_DATA "/scale.mlir");
    scratch.write(std::filesystem::path(path).filename().string(), builder.build());
    CHECK(contains(outcome_of_scale(), "damaged in its index"));
  }
}

TEST_CASE_FIXTURE(OnlyBundles, "each of many kernels is found, by name or by width") {
  const Device device = Device::open("sim:gfx1100");
  const auto fill = [](const std::string& name) {
    return Kernel(name, [=](Builder& k) {
      const int64_t width = k.static_dim("width");
      store(k.output("y", {width}), (1000 * std::ssize(name)) + width);
    });
  };
  BundleBuilder builder({"sim:gfx1100"});
  for (int64_t i = 1; i <= 70; ++i) {
    builder.add(fill("k"), Tensor(nullptr, i32, {i}));
    builder.add(fill(std::string(i, 'k')), Tensor(nullptr, i32, {1}));
  }
  use(builder);
  for (int64_t i = 1; i <= 70; ++i) {
    for (const auto& [letters, width] : {std::pair<int64_t, int64_t>(1, i), {i, 1}}) {
      const Array y(device, i32, {width});
      BundledKernel(std::string(letters, 'k'))(device.stream(), y);
      CHECK(y.read().back() == (1000 * letters) + width);
    }
  }
}

} // namespace octile::test
