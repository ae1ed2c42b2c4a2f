// How a CustomAttention takes its extras, and when it traces. tests/attention has the arithmetic.

#include <cmath>

#include <doctest/doctest.h>

#include "octile/octile.h"
#include "tests/allocations.h"
#include "tests/ops/attention_ramp.h"
#include "tests/usage_error.h"

namespace octile::test {
namespace {

/// Its extras take names that the op also has. Key j is seen if it is below `limit` and a multiple of the constant, and
/// weighs gain * weights[j].
ops::CustomAttention weighted(int& traces) {
  return {"weighted", [&traces](Builder& k) {
            ++traces;
            const View limit = k.input("k", {1});
            const View weights = k.input("bias", {k.dim("keys")});
            const Tile gain = k.scalar("softcap");
            const int64_t step = k.constant("step");
            return ops::AttentionFunctions{
                .score = [=](Tile score, const Place& at) { return score + log(gain * load(weights[at.key], 1)); },
                .mask = [=](const Place& at) { return (at.key < load(limit[0])) & (at.key % step == 0); }};
          }};
}

} // namespace

TEST_CASE("a custom attention takes its extras in order, in both passes, and traces once") {
  const Device device = Device::open("sim:sm_90a");
  const Array limit(device, f32, {1}, std::vector<float>{3});
  const Array weights(device, f32, {5}, std::vector<float>{1, 9, 3, 9, 9});
  int traces = 0;
  const ops::CustomAttention custom = weighted(traces);

  for (const int64_t queries : {2, 20}) {
    Ramp ramp(device, queries, 5);
    for (const float gain : {1.0F, 2.0F}) {
      const int before = traces;
      custom(device.stream(), ramp.forward(), limit, weights, gain, Constant{2});
      custom(device.stream(), ramp.backward(), limit, weights, gain, Constant{2});
      CHECK((traces == before) == (gain == 2));
      CHECK(ramp.out.read().back() == doctest::Approx(1.5).epsilon(1e-3));
      CHECK(ramp.lse.read().back() == doctest::Approx(std::log(4 * gain)).epsilon(1e-4));
      const std::vector<float> dv = ramp.dv.read();
      for (size_t key = 0; const double share : {0.25, 0.0, 0.75, 0.0, 0.0})
        CHECK(dv[ramp.width * key++] == doctest::Approx(share * static_cast<double>(queries)).epsilon(2e-3));
    }
    const ops::Attention args = ramp.forward();
    const uint64_t allocated = allocations();
    custom.prepare(device, args, limit, weights, 3.0F, Constant{2});
    CHECK(allocations() == allocated);
    CHECK(custom.trace(device.target(), args, limit, weights, 3.0F, Constant{2}).size() == (queries == 2 ? 2 : 1));
  }
}

TEST_CASE("a custom attention refuses wrong extras, and whatever the op does") {
  const Device device = Device::open("sim:sm_90a");
  const Array one(device, f32, {1});
  int traces = 0;
  const ops::CustomAttention custom = weighted(traces);
  Ramp ramp(device, 20, 5);
  const auto refusal = [&](const ops::Attention& args, const auto&... extras) {
    return usage_error_of([&] { custom(device.stream(), args, extras...); });
  };
  CHECK(refusal(ramp.forward(), one, 1.0F, Constant{1})
            .ends_with("weighted: the call has no tensor for bias; pass one for each that the kernel declares"));
  CHECK(refusal(ramp.forward(), one, one, one, 1.0F, Constant{1}).ends_with("pass only those it declares"));
  CHECK(refusal(ramp.forward(), one, one, Constant{1}).ends_with("none is left for softcap; pass one"));
  CHECK(refusal(ramp.forward(), one, one, one, one, one, one, one, one, one, one, one, one, one, one, one) ==
        "weighted: the call has 15 extra tensors; pass at most 14");

  ops::Attention args = ramp.forward();
  args.softcap = -1;
  CHECK(refusal(args, one, one, 1.0F, Constant{1}).starts_with("attention: softcap is -1"));
  CHECK(usage_error_of([] { ops::CustomAttention("none", {}); }).starts_with("none: the function is empty"));
}

TEST_CASE("the hopper schedule is refused in a bundle for a chip that lacks it") {
  const ops::CustomAttention custom("plain", [](Builder&) { return ops::AttentionFunctions{}; });
  Ramp ramp(Device::open("sim:sm_90a"), 20, 5);
  ops::Attention args = ramp.forward();
  args.schedule = AttentionSchedule::hopper;
  const std::string message = usage_error_of([&] {
    BundleBuilder builder({"sim:sm_80"});
    custom.add_to(builder, args);
    builder.build();
  });
  CHECK_MESSAGE(message.find("the hopper schedule needs sm_90a; use auto or portable") != std::string::npos, message);
}

TEST_CASE("a function that gives the wrong type is blamed on its custom attention") {
  const Device device = Device::open("sim:sm_90a");
  Ramp ramp(device, 20, 5);
  const auto check = [&](const ops::AttentionFunctions& functions, const std::string& cause) {
    const auto give = [&](Builder&) { return functions; };
    const std::string line = "custom_attention_test.cpp:" + std::to_string(__LINE__ + 1);
    const ops::CustomAttention custom("mine", give);
    const std::string forward = usage_error_of([&] { custom.prepare(device, ramp.forward()); });
    CHECK_MESSAGE(forward.ends_with(line + ": mine: " + cause), forward);
    const std::string backward = usage_error_of([&] { custom.prepare(device, ramp.backward()); });
    CHECK_MESSAGE(backward.ends_with(line + ": mine_backward: " + cause), backward);
  };
  check({.mask = [](const Place& at) { return at.key & 1; }}, "the mask function gives i32[]; return one comparison");
  check({.score = [](Tile score, const Place&) { return score > 0; }},
        "the score function gives bool[]; return one number");
  check({.score = [](Tile, const Place&) { return Tile(); }},
        "the score function gives an absent tile; return one number");
}

} // namespace octile::test
