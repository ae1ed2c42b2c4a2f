// OCTILE_LOG.

#include <algorithm>
#include <fstream>
#include <regex>

#include "tests/runtime/checks.h"

using namespace octile;
using namespace octile::testing;

namespace {

/// Variants for 1..32, 33..256 and more rows.
Recipe by_rows(const Target& /*target*/, const Call& call) {
  const int64_t rows = call.tensors[0].shape[0];
  const auto [least, most] = rows <= 32    ? std::pair<int64_t, int64_t>(1, 32)
                             : rows <= 256 ? std::pair<int64_t, int64_t>(33, 256)
                                           : std::pair<int64_t, int64_t>(257, INT64_MAX);
  Artifact artifact = copy_rows();
  artifact.guards = {{.value = extent_of(0, 0), .min = least, .max = INT64_MAX},
                     {.value = extent_of(0, 0), .min = INT64_MIN, .max = most}};
  return {"build " + std::to_string(least), [artifact] { return artifact; }};
}

struct Rig : FreshCache {
  std::string log_of(const Dispatcher& with, const Call& call) {
    return standard_error_of([&] { with.prepare(backend.device(), call); });
  }

  /// In a new dispatcher, as in a new process.
  std::string first_log(const char* identity = "build body") {
    return log_of(Dispatcher("copy", always(copy_rows(), identity)), CopyCall());
  }

  /// What the log says of the variants in memory.
  std::string reason(const Call& call) {
    const std::string line = log_of(dispatcher, call);
    const size_t start = line.find(" ms: ") + 5;
    return line.substr(start, line.find(';') - start);
  }

  Setting log{"OCTILE_LOG", "compiles"};
  FakeBackend backend;
  Dispatcher dispatcher{"copy", by_rows};
};

} // namespace

TEST_CASE_FIXTURE(Rig, "the log has a line for each compile, and for each load if asked") {
  CHECK(std::regex_match(first_log(), std::regex(R"(octile: compiled copy\(f32\[4, 8\], f32\[4, 8\]\) for sim:sm_90a )"
                                                 R"(in \d+\.\d ms: it is the first call of this kernel; )"
                                                 "no bundle was added; the cache has no entry\n")));
  CHECK(first_log() == "");
  const Setting both("OCTILE_LOG", "compiles, Loads");
  CHECK(first_log().ends_with(" ms from the cache's entry " + files().at(0).string() + "\n"));
  const Setting unset("OCTILE_LOG", nullptr);
  CHECK(first_log("build other") == "");
  const Setting misspelt("OCTILE_LOG", "compile");
  CHECK_REFUSED(UsageError, "OCTILE_LOG is 'compile'; set it to 'compiles'", first_log());
}

TEST_CASE_FIXTURE(Rig, "the log names what differs from the nearest variant") {
  reason(CopyCall(4));
  CHECK(reason(CopyCall(40)) == "x.shape[0] is 40, outside 1..32");
  CHECK(reason(CopyCall(300)) == "x.shape[0] is 300, outside 33..256");

  const auto with_x = [&](const Tensor& x) {
    CopyCall call;
    call.tensors[0] = x;
    return reason(call);
  };
  CHECK(with_x(Tensor(address(0x1004), f32, {4, 8})) == "x is aligned to 4 bytes, not 16");
  CHECK(with_x(Tensor(address(0x1000), bf16, {4, 8})) == "x is bf16, not f32");
  CHECK(with_x(Tensor(address(0x1000), f32, {4, 8, 4})) == "x has rank 3, not 2");
  Tensor transposed(address(0x1000), f32, {4, 8});
  transposed.strides = {1, 4};
  CHECK(with_x(transposed) == "x has a stride of 1 on axis 0, instead of axis 1");
  CHECK(with_x(CopyCall().tensors[1]) == "y is the same as x, not separate");

  const CopyCall copy;
  std::array<Scalar, 1> scalars{1};
  std::array<int64_t, 5> constants{};
  const Call call{.tensors = copy.tensors, .scalars = scalars, .constants = constants};
  CHECK(reason(call) == "the number of scalars is 1, not 0, and the number of constants is 5, not 0");
  scalars[0] = 1.5;
  CHECK(reason(call) == "scalar 0 is floating-point, not an integer");
  constants[1] = 7;
  CHECK(reason(call) == "constant 1 is 7, not 0");
}

TEST_CASE_FIXTURE(Rig, "the log tells of another target or device") {
  reason(CopyCall());
  const auto log_on = [&](FakeBackend& other) {
    return standard_error_of([&] { dispatcher.prepare(other.device(), CopyCall()); });
  };
  FakeBackend amd("sim:gfx942");
  CHECK(log_on(amd).find("the target is sim:gfx942, not sim:sm_90a;") != std::string::npos);
  DiskCache().clear();
  FakeBackend twin;
  CHECK(log_on(twin).find("loaded only on another device") != std::string::npos);
}

TEST_CASE_FIXTURE(Rig, "the log says why the disk did not serve") {
  first_log();
  std::ofstream(files().at(0)) << "something else entirely";
  CHECK(first_log().ends_with(".oct is damaged (it is not an Octile artifact)\n"));
  CHECK(first_log("other body").ends_with("the cache's entry is from another compiler build\n"));
  backend.assembler = "2";
  CHECK(first_log().ends_with("the cache's entry is from another driver (1, not 2)\n"));
  DiskCache().clear();
  first_log();
  CHECK(first_log("build edited").ends_with("the cache's entry was traced from another body of the kernel\n"));

  DiskCache().clear();
  reason(CopyCall(4));
  CHECK(log_of(Dispatcher("copy", by_rows), CopyCall(40))
            .ends_with("the cache has no entry (against its nearest, x.shape[0] is 40, outside 1..32)\n"));
}

TEST_CASE_FIXTURE(Rig, "a kernel's name cannot break the log's line") {
  const std::string line = log_of(Dispatcher("a\n\x1B[2J", by_rows), CopyCall());
  CHECK(line.starts_with(R"(octile: compiled a\n\x1b[2J()"));
  CHECK(std::ranges::count(line, '\n') == 1);
}
