// `octile cache export`: from a warm-up run to a bundle.

#include "octile/octile.h"
#include "tests/cache/rig.h"

namespace octile::test {
namespace {

Kernel multiplier(float factor) {
  return {"multiply", [factor](Builder& k) {
            const Dim rows = k.dim("rows");
            const int64_t n = k.static_dim("n");
            const View x = k.input("x", {rows, n});
            const View y = k.output("y", {rows, n});
            const auto [r] = k.grid(rows);
            store(y[r], load(x[r]) * factor);
          }};
}

/// The last element of the result, for an input of ones.
template <class AnyKernel> float on_ones(const AnyKernel& kernel, int64_t rows, int64_t width) {
  const Device device = Device::open("sim:sm_90a");
  const Array x(device, f32, {rows, width}, std::vector<float>(rows * width, 1));
  const Array y(device, f32, {rows, width});
  kernel(device.stream(), x, y);
  return y.read().back();
}

} // namespace

TEST_CASE_FIXTURE(CacheRig, "an exported bundle serves the warm-up's calls, with no compiler and no cache") {
  const Run staged{"quantize", {{"x", random_tensor("BF16", {3, 200}, 2)}}, {"--set", "granularity=tensor"}};
  const std::array calls{staged, norm(2, 256), norm(2, 256, "sim:gfx942")};
  Words results;
  for (const Run& call : calls) results.push_back(run(call).result);
  REQUIRE(files().size() == 4);

  const Scratch scratch;
  const std::string bundle = scratch.write("model.octb", "old");
  check_has(output_of({"export", "-o", bundle}), "Wrote 4 variants");
  CHECK(output_of({"export", "-o", "-"}) == contents(bundle));
  output_of({"clear"});

  const Setting off("OCTILE_JIT", "off");
  CHECK(run(staged).status == 1);
  const Setting bundles("OCTILE_BUNDLES", bundle.c_str());
  const Setting log("OCTILE_LOG", "loads");
  for (size_t i = 0; i < calls.size(); ++i) {
    const Ran ran = run(calls[i]);
    CHECK(ran.status == 0);
    CHECK(ran.result == results[i]);
    check_has(ran.err, "from the bundle " + bundle);
  }
  check_failed(run(norm(2, 512)), 1, "octile compile rms_norm");
  CHECK(files().empty());

  Run other = norm(2, 512);
  other.environment = {"OCTILE_JIT=on", "OCTILE_LOG=compiles"};
  check_has(run(other).err,
            "has this kernel only for other types, shapes, options or aliasing; the cache has no entry");
}

TEST_CASE_FIXTURE(CacheRig, "of two bodies of a user's kernel, the one last used is exported") {
  CHECK(on_ones(multiplier(2), 3, 8) == 2);
  CHECK(on_ones(multiplier(3), 3, 8) == 3);
  CHECK(on_ones(multiplier(5), 3, 16) == 5);
  for (const fs::path& entry : files()) make_older(entry, std::chrono::minutes(5));
  float last = 0;
  SUBCASE("the first") { last = 2; }
  SUBCASE("the second") { last = 3; }
  on_ones(multiplier(last), 3, 8);

  const Scratch scratch;
  const std::string bundle = scratch.path("user.octb");
  check_has(output_of({"export", "-o", bundle}), "Wrote 2 variants");
  output_of({"clear"});
  const Setting off("OCTILE_JIT", "off");
  const Setting bundles("OCTILE_BUNDLES", bundle.c_str());
  const BundledKernel bundled("multiply");
  CHECK(on_ones(bundled, 70, 8) == last);
  CHECK(on_ones(bundled, 2, 16) == 5);
  CHECK(on_ones(multiplier(last), 3, 8) == last);
  CHECK(compiles() == 3);
}

TEST_CASE_FIXTURE(CacheRig, "export skips damaged entries, and fails with nothing to write") {
  const Scratch scratch;
  const std::string bundle = scratch.write("model.octb", "old");
  check_failed(cache({"export", "-o", bundle}), 1, "has no entry to export");
  const fs::path damaged = add(norm(1, 8));
  overwrite(damaged, "damaged");
  check_failed(cache({"export", "-o", bundle}), 1, "has no whole entry to export");
  CHECK(contents(bundle) == "old");

  add();
  check_failed(cache({"export", "-o", scratch.path("missing/model.octb")}), 1, "cannot write");
  const Finished exported = cache({"export", "-o", bundle});
  CHECK(exported.status == 0);
  check_has(exported.err, "warning: skipping " + damaged.string());
  const std::vector<BundledVariant> variants = Bundle::open(bundle).variants();
  REQUIRE(variants.size() == 1);
  CHECK(variants[0].kernel == "cast");
}

} // namespace octile::test
