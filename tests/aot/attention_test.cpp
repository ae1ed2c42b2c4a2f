// Attention from bundles. A process keeps the code that it has loaded, so each case has a head size of its own.

#include "tests/aot/support.h"
#include "tests/ops/attention_ramp.h"

namespace octile::test {
namespace {

constexpr const char* chip = "sim:sm_80";

/// The last query sees every key, and the first sees Sq - 1 fewer.
void check_causal(const Ramp& ramp) {
  const std::vector<float> out = ramp.out.read();
  CHECK(out.back() == doctest::Approx(static_cast<double>(ramp.keys - 1) / 2).epsilon(2e-3));
  CHECK(out.front() == doctest::Approx(std::max(static_cast<double>(ramp.keys - ramp.queries), 0.0) / 2).epsilon(2e-3));
}

/// Lengths on both sides of each choice of schedule, tiles and passes.
constexpr std::array<std::pair<int64_t, int64_t>, 4> lengths{{{1, 300}, {18, 18}, {260, 5}, {257, 257}}};

/// It lies apart from all others, where there is no memory.
Tensor tensor(DType dtype, std::initializer_list<int64_t> shape) {
  static uintptr_t next = 0;
  return {testing::address(++next << 32), dtype, shape};
}

} // namespace

TEST_CASE_FIXTURE(OnlyBundles, "the line that attention's miss prints serves every length, and any strides") {
  const Device device = Device::open(chip);
  Ramp first(device, 3, 5);
  supply([&] { ops::prepare(device, first.forward(Causal::bottom_right)); });
  const uint64_t compiles = cache_counters().compiles;
  for (const auto [queries, keys] : lengths) {
    CAPTURE(queries);
    for (const bool strided : {false, true}) {
      Ramp ramp(device, queries, keys);
      ops::Attention args = ramp.forward(Causal::bottom_right);
      if (strided) args.v.strides[3] = 0;
      ops::attention(device.stream(), args);
      check_causal(ramp);
    }
  }
  CHECK(cache_counters().compiles == compiles);
}

TEST_CASE_FIXTURE(OnlyBundles, "so does that of its backward pass") {
  const Device device = Device::open(chip);
  constexpr int64_t width = 16;
  Ramp first(device, 3, 300, width);
  supply([&] { ops::prepare(device, first.backward(Causal::bottom_right)); });
  for (const auto [queries, keys] : lengths) {
    CAPTURE(queries);
    Ramp ramp(device, queries, keys, width);
    std::vector<float> logs;
    for (int64_t query = 0; query < queries; ++query)
      logs.push_back(std::log(static_cast<float>(std::max<int64_t>(query + 1 + keys - queries, 0))));
    ramp.lse.write_bytes(std::as_bytes(std::span(logs)));
    ramp.out = ramp.filled(queries, 0);
    for (const bool deterministic : {false, true}) {
      ramp.dv = ramp.filled(keys, NAN);
      ops::AttentionBackward args = ramp.backward(Causal::bottom_right);
      args.deterministic = deterministic;
      if (queries == 18) args.v.strides[3] = 0;
      ops::attention_backward(device.stream(), args);
      CHECK(ramp.dv.read().back() * static_cast<double>(keys) == doctest::Approx(1).epsilon(2e-3));
    }
  }
  CHECK_NOTHROW(ops::prepare(device, Ramp(device, 2000, 0, width).backward(Causal::bottom_right)));
}

TEST_CASE_FIXTURE(OnlyBundles, "a backward pass's bundle has every form, in every class of length") {
  for (const auto& [name, width] : {std::pair<const char*, int64_t>(chip, 48), {"sim:sm_90a", 72}}) {
    const Device device = Device::open(name);
    Ramp first(device, 3, 5, width);
    supply([&] { ops::prepare(device, first.backward(Causal::none)); });
    for (const int64_t queries : {20, 1100})
      for (const int64_t keys : {90, 128, 200, 256, 257, 768, 1000, 3000}) {
        INFO(name, ": ", queries, " queries, ", keys, " keys");
        Ramp ramp(device, queries, keys, width);
        CHECK_NOTHROW(ops::prepare(device, ramp.backward(Causal::none)));
      }
  }
}

TEST_CASE_FIXTURE(OnlyBundles, "a miss names all that attention compiles in") {
  const Device device = Device::open(chip);
  const ops::Attention args{.q = tensor(bf16, {5, 4, 24}),
                            .k = tensor(e5m2, {9, 3, 2, 24}),
                            .v = tensor(e5m2, {9, 3, 2, 8}),
                            .bias = tensor(f16, {4, 1, 12}),
                            .sinks = tensor(f32, {4}),
                            .cu_seqlens_q = tensor(i32, {3}),
                            .seqlens_k = tensor(i32, {2}),
                            .page_table = tensor(i32, {2, 4}),
                            .k_scale = tensor(f32, {1}),
                            .out_q = tensor(e4m3fn, {5, 4, 8}),
                            .out_scale = tensor(f32, {5, 4}),
                            .workspace = tensor(i8, {1 << 20}),
                            .softmax_scale = -1,
                            .causal = Causal::top_left,
                            .window_right = 3,
                            .softcap = 30,
                            .lse_base = LseBase::two,
                            .scale_rounding = ScaleRounding::pow2,
                            .scale_apply = ScaleApply::divide,
                            .overflow = Overflow::nosat};
  supply([&] { ops::prepare(device, args); });
  CHECK_NOTHROW(ops::prepare(device, args));

  const Tensor out = tensor(f16, {5, 4, 24});
  const Tensor lse = tensor(f32, {4, 5});
  const ops::MergeAttention in_place{out, lse, tensor(f32, {5, 4, 24}), tensor(f32, {4, 8}), out, lse, LseBase::two};
  supply([&] { ops::prepare(device, in_place); });
  CHECK_NOTHROW(ops::prepare(device, in_place));
}

// The stage for dsinks, which is looked for first, has none of these options in its key.
TEST_CASE_FIXTURE(OnlyBundles, "the first miss of a launch with sinks names the mask and the softcap") {
  const Device device = Device::open(chip);
  Ramp ramp(device, 20, 40, 32);
  const Array sinks(device, f32, {1}, std::vector<float>{0});
  const Array dsinks(device, f32, {1});
  ops::AttentionBackward args = ramp.backward(Causal::top_left);
  args.sinks = sinks;
  args.dsinks = dsinks;
  args.window_left = 7;
  args.softcap = 30;
  const std::string message = usage_error_of([&] { ops::attention_backward(device.stream(), args); });
  CHECK(message == usage_error_of([&] { ops::prepare(device, args); }));
  CHECK_MESSAGE(contains(message, "--set causal=top_left --set window_left=1 --set softcap=1"), message);
}

TEST_CASE_FIXTURE(OnlyBundles, "a bundle serves pages with a bias, and no seqlens_k") {
  const Device device = Device::open(chip);
  const auto prepare = [&](int64_t queries, int64_t pages, int64_t page_size) {
    ops::prepare(device, ops::Attention{.q = tensor(f16, {2, queries, 4, 32}),
                                        .k = tensor(f16, {50, page_size, 2, 32}),
                                        .v = tensor(f16, {50, page_size, 2, 32}),
                                        .bias = tensor(f32, {2, 4, 1, pages * page_size}),
                                        .page_table = tensor(i32, {2, pages}),
                                        .out = tensor(f16, {2, queries, 4, 32}),
                                        .workspace = tensor(i8, {1 << 20})});
  };
  supply([&] { prepare(1, 4, 16); });
  for (const int64_t queries : {1, 40}) {
    CHECK_NOTHROW(prepare(queries, 20, 16));
    CHECK_NOTHROW(prepare(queries, 7, 3));
  }
}

TEST_CASE_FIXTURE(OnlyBundles, "a custom attention's bundle serves every length") {
  const Device device = Device::open(chip);
  const ops::CustomAttention lower("lower", [](Builder& k) {
    const Tile slack = k.scalar("slack", i32);
    return ops::AttentionFunctions{
        .mask = [=](const Place& at) { return at.key <= at.query + at.key_length - at.query_length + slack; }};
  });
  BundleBuilder builder({chip});
  Ramp example(device, 20, 20);
  lower.add_to(builder, example.forward(), 0);
  use(builder);
  for (const auto [queries, keys] : lengths) {
    CAPTURE(queries);
    Ramp ramp(device, queries, keys);
    lower(device.stream(), ramp.forward(), 0);
    check_causal(ramp);
  }
}

} // namespace octile::test
