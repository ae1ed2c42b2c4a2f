// Library ops from bundles. A process keeps the code that it has loaded, so each case has a width of its own.

#include <map>

#include "runtime/backend.h"
#include "tests/aot/support.h"
#include "tests/devices.h"
#include "tests/ops/cases.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

OpCase random_case(int number, Picker& pick, const std::string& target) {
  const int64_t width = 130 + (2 * number) + (number % 3 == 0 ? 128 - ((130 + (2 * number)) % 16) : 0);
  const Shape shape = pick.one_in(3) ? Shape{2, 3, width} : Shape{pick.among({1, 5}), width};
  const auto quantise = [&](OpCase call) {
    return randomly_quantised(std::move(call), pick.among({"group", "row", "tensor", "static"}), pick);
  };
  const char* norm = pick.among({"rms_norm", "layer_norm", "swish_rms_norm", "swish_layer_norm"});
  switch (number % 7) {
  case 0:
    return quantise(unary_case("quantize", pick.type(), shape)).with({{"transpose", pick.among({"true", "false"})}});
  case 1:
    return quantise(unary_case("silu_mul", pick.type(), shape));
  case 2:
    return norm_case(norm, pick.type(), shape, true)
        .with({{"gate", pick.among(gates)},
               {"stats", "true"},
               {"weight_offset", "0.5"},
               {"round_residual", "true"},
               {"round_before_weight", "true"}});
  case 3:
    return quantise(norm_case(norm, pick.type(), shape))
        .with({{"keep_unquantized", "true"}, {"round_before_quantize", "true"}});
  case 4:
    return backward_case(
        norm_case(pick.among({"rms_norm", "layer_norm"}), pick.type(), shape).with({{"gate", pick.among(gates)}}));
  case 5:
    return dequantize_case(quantise(unary_case("quantize", f32, shape)), target, pick.type());
  default:
    OpCase fused = norm_case(fused_op, pick.type(), shape);
    add_second_input(fused, 24);
    return quantise(fused);
  }
}

/// A device that only says which code each launch has.
class Recorder final : public runtime::Backend {
public:
  explicit Recorder(const char* target) : target_(Target::named(target)) {}

  std::string name() const override { return "recorder"; }
  const Target& target() const override { return target_; }
  std::array<uint32_t, 3> max_grid(int /*threads*/) const override { return {INT32_MAX, UINT16_MAX, UINT16_MAX}; }
  std::unique_ptr<runtime::Module> load(const Artifact& /*artifact*/) override {
    return std::make_unique<runtime::Module>();
  }
  void launch(const runtime::Module& /*module*/, const Stream& /*stream*/,
              const runtime::LaunchRequest& request) override {
    code_ += request.artifact.code;
  }
  void synchronize(const Stream& /*stream*/) override {}
  void* allocate(size_t /*bytes*/) override { return nullptr; }
  void free(void* /*memory*/) noexcept override {}
  void copy_to_device(void* /*device*/, const void* /*host*/, size_t /*bytes*/) override {}
  void copy_to_host(void* /*host*/, const void* /*device*/, size_t /*bytes*/) override {}

  size_t code_of(const ops::Request& request) {
    code_.clear();
    request.launch(Device(*this).stream());
    return std::hash<std::string>()(code_);
  }

private:
  Target target_;
  std::string code_;
};

ops::Request request_of(ops::Signature signature, int64_t rows, bool in_place, const Target& target) {
  for (std::string& tensor : signature.tensors)
    if (const size_t at = tensor.find('?'); at != std::string::npos) tensor.replace(at, 1, std::to_string(rows));
  auto [request, tensors] = ops::example_of(signature, target);
  std::map<std::string_view, uintptr_t> addresses;
  for (const ops::NamedTensor& named : tensors) {
    const auto input = addresses.find(request.op().tensor(named.name).in_place_of);
    const uintptr_t fresh = (addresses.size() + 1) << 44;
    addresses[named.name] = in_place && input != addresses.end() ? input->second : fresh;
    request.set_tensor(named.name, named.at(testing::address(addresses[named.name])));
  }
  return request;
}

} // namespace

TEST_CASE_FIXTURE(OnlyBundles, "the line that a miss prints supplies the call, with any strides") {
  for_each_main_device([&](Device device) {
    Picker pick(device, 41);
    for (int number = 0; number < case_count(device, 7); ++number) {
      const OpCase call = random_case(number, pick, device.target().name);
      INFO(call.describe());
      OpRun run(device, call);
      supply([&] { run.request().prepare(device); });
      const Tensors dense = run.check();
      for (const uint64_t seed : {1, 2}) {
        run.scatter(seed + number);
        check_same_bits(run.run(), dense);
      }
    }
  });
}

TEST_CASE_FIXTURE(OnlyBundles, "so it does for the ops with no width, and for what only a typed call can ask") {
  const Device device = Device::open("sim:gfx1201");
  const Stream stream = device.stream();
  const auto check = [&](const std::function<void()>& call, const Array& result, const std::vector<float>& expected) {
    supply(call);
    call();
    CHECK(result.read() == expected);
  };
  const Array x(device, f16, {2, 2}, std::vector<float>{2, -2, 4, 4});
  const Array half(device, f32, {1}, std::vector<float>{0.5});
  const Array q(device, e5m2, {2, 2});
  Tensor turned = x;
  turned.strides = {1, 2};
  check([&] { ops::cast(stream, {.x = turned, .y = q, .overflow = Overflow::nosat}); }, q, {2, 4, -2, 4});
  check(
      [&] {
        ops::quantize(stream,
                      {.x = x, .static_scale = half, .q = q, .format = e5m2, .granularity = Granularity::static_scale});
      },
      q, {4, -4, 8, 8});

  const Array history(device, f32, {2}, std::vector<float>{896, 1});
  const Array rotated(device, f32, {2});
  const Array scale(device, f32, {1});
  check(
      [&] {
        ops::update_scale(stream, {.history = history, .static_scale = half, .history_out = rotated, .scale = scale});
      },
      scale, {2});

  const Array weight(device, f16, {2}, std::vector<float>{1, 1});
  const Array rstd(device, f32, {2}, std::vector<float>{0.5, 0.25});
  const Array dx(device, f16, {2, 2});
  const Array dweight(device, f32, {2});
  ops::RmsNormBackward backward{.x = x, .weight = weight, .dy = x, .rstd = rstd, .dx = dx};
  check([&] { ops::rms_norm_backward(stream, backward); }, dx, {0, 0, 0, 0});
  backward.dweight = dweight;
  const Array workspace(device, i8, {static_cast<int64_t>(ops::workspace_size(device, backward))});
  backward.workspace = workspace;
  check([&] { ops::rms_norm_backward(stream, backward); }, dweight, {6, 6});
}

TEST_CASE_FIXTURE(OnlyBundles, "a bundle serves calls in place, and leading axes that do not merge") {
  for_each_main_device([&](Device device) {
    BundleBuilder builder({device.target().full_name()});
    builder.add(
        {"layer_norm", {"x=bf16[?,?,1000]", "weight=bf16[1000]", "bias=bf16[1000]", "residual=bf16[?,?,1000]"}});
    use(builder);
    const OpCase call = norm_case("layer_norm", bf16, {2, 3, 1000}, true);
    const Tensors expected = check_op(device, call);
    for (const Shape& strides : {Shape{}, Shape{4096, 1000, 1}, Shape{1, 2, 6}}) {
      for (const bool both : {false, true}) {
        OpRun run(device, call);
        run.buffer("residual").place(strides);
        run.in_place("residual_out", "residual");
        if (both) run.in_place("y", "x");
        check_same_bits(run.run(), expected);
      }
    }
  });
}

TEST_CASE("at every row count, a bundle has the very code that the compiler would make") {
  const std::vector<ops::Signature> signatures{
      {fused_op, {"x=bf16[?,2304]", "weight=bf16[2304]", "residual=bf16[?,2304]"}, {"scale_layout=column_major"}},
      {"quantize",
       {"x=f16[?,32]"},
       {"transpose=true", "granularity=block", "group_size=16", "scale_layout=column_major"}},
      {"rms_norm_backward", {"x=bf16[?,96]", "weight=bf16[96]", "dy=bf16[?,96]", "rstd=f32[?]"}}};
  const Setting no_cubins("OCTILE_PTXAS", "none");
  // The process knows a device by its address, so these must never give theirs up.
  static Recorder compiling("sm_90a");
  static Recorder bundled("sm_90a");
  for (const ops::Signature& signature : signatures) {
    std::map<std::pair<int64_t, bool>, size_t> expected;
    for (int64_t rows = 1; rows < 5000; rows += rows < 300 ? 1 : 37)
      for (const bool in_place : {false, true})
        expected[{rows, in_place}] = compiling.code_of(request_of(signature, rows, in_place, compiling.target()));

    BundleBuilder builder({"sm_90a"});
    builder.add(signature);
    OnlyBundles only;
    only.use(builder);
    std::vector<int64_t> different;
    for (const auto& [call, code] : expected)
      if (bundled.code_of(request_of(signature, call.first, call.second, bundled.target())) != code)
        different.push_back(call.first);
    CHECK_MESSAGE(different.empty(), signature.op, " differs at ", different.size(), " counts, from ",
                  different.empty() ? 0 : different[0]);
  }
}

TEST_CASE_FIXTURE(OnlyBundles, "a scale or an amax from the middle of an array keeps the fast variant") {
  static Recorder recorder("gfx942");
  const ops::Signature signature{
      "quantize", {"x=bf16[?,4096]", "static_scale=f32[1]"}, {"granularity=static", "amax=true"}};
  BundleBuilder builder({"gfx942"});
  builder.add(signature);
  use(builder);
  ops::Request request = request_of(signature, 64, false, recorder.target());
  const size_t fast = recorder.code_of(request);
  request.set_tensor("static_scale", Tensor(testing::address(0x1004), f32, {1}));
  request.set_tensor("amax", Tensor(testing::address(0x2008), f32, {1}));
  CHECK(recorder.code_of(request) == fast);
  request.set_tensor("x", Tensor(testing::address(0x100002), bf16, {64, 4096}));
  CHECK(recorder.code_of(request) != fast);
}

TEST_CASE_FIXTURE(OnlyBundles, "a cast of sliced rows has a fast variant at any width") {
  static Recorder compiling("gfx90a");
  static Recorder bundled("gfx90a");
  const ops::Signature signature{"cast", {"x=bf16[?,7168]"}, {"to=fp8"}};
  BundleBuilder builder({"gfx90a"});
  builder.add(signature);
  const std::string bytes = builder.build();
  for (const int64_t width : {16, 512, 7168}) {
    ops::Request request = ops::request_with(signature.op, signature.options);
    request.set_tensor("x", Tensor(testing::address(1 << 20), bf16, Shape{9, width}, Shape{8192, 1}));
    request.set_tensor("y", Tensor(testing::address(1 << 30), e4m3fn, {9, width}));
    use(bytes);
    const size_t code = bundled.code_of(request);
    const Setting on("OCTILE_JIT", "on");
    const Setting none("OCTILE_BUNDLES", nullptr);
    CHECK(code == compiling.code_of(request));
  }
}

TEST_CASE_FIXTURE(OnlyBundles, "a call that no bundle could serve is refused for its own fault") {
  const Device device = Device::open("sim:sm_80");
  BundleBuilder builder({"sim:sm_80"});
  builder.add({"rms_norm", {"x=f32[?,1002]", "residual=f32[?,1002]"}});
  use(builder);
  const Array x(device, f32, {2, 1002});
  const Array residual(device, f32, {2, 1002});
  const Array y(device, f32, {2, 1002});
  CHECK(contains(usage_error_of([&] {
                   ops::rms_norm(device.stream(), {.x = x, .residual = residual, .residual_out = x, .y = y});
                 }),
                 "residual_out cannot be written in place of x"));
}

TEST_CASE("the extents of a signature must agree") {
  const auto verdict = [](const ops::Signature& signature) {
    return usage_error_of([&] { BundleBuilder({"sm_80"}).add(signature); });
  };
  CHECK(verdict({"dequantize", {"q=fp8[?,256]", "scale=f32[?,8]"}, {"group_size=32"}}) == "no error");
  CHECK(contains(verdict({"dequantize", {"q=fp8[?,256]", "scale=f32[?,8]"}}), "scale is f32[16384, 8]"));
  CHECK(contains(verdict({"dequantize", {"q=fp8[?,256]", "scale=f16[?,2]"}}), "scale is f16["));
  CHECK(verdict({"rms_norm", {"x=bf16[?,?,64]", "residual=bf16[4,?,64]"}}) == "no error");
  CHECK(verdict({"rms_norm_backward", {"x=bf16[3,?,64]", "dy=bf16[?,?,64]", "rstd=f32[?]"}}) == "no error");
  CHECK(contains(verdict({"rms_norm", {"x=bf16[5,?,64]", "residual=bf16[4,?,64]"}}), "residual is bf16[4, "));
}

TEST_CASE_FIXTURE(OnlyBundles, "a miss says what the bundles lack") {
  const auto miss = [&](const char* device, const OpCase& call) {
    return usage_error_of([&] { OpRun(Device::open(device), call).request().prepare(Device::open(device)); });
  };
  const OpCase call = norm_case("rms_norm", f16, {2, 1001});
  CHECK(contains(miss("sim:sm_89", call),
                 "no code for (f16[2, 1001], f16[1001], f16[2, 1001]) on sim:sm_89: no bundle was added"));
  CHECK(contains(
      miss("sim:sm_89", call),
      "\n  octile compile rms_norm --arg 'x=f16[?,1001]' --arg 'weight=f16[1001]' --target sim:sm_89 -o rms_norm-"));
  const auto file_of = [](const std::string& message) { return message.substr(message.rfind(' ')); };
  CHECK(file_of(miss("sim:sm_89", call)) != file_of(miss("sim:sm_80", call)));

  BundleBuilder builder({"sim:sm_80"});
  builder.add({"rms_norm", {"x=f16[?,1001]", "weight=f16[1001]"}});
  const std::string path = use(builder);
  CHECK(contains(miss("sim:sm_89", call), "the bundle '" + path + "' has this kernel only for sim:sm_80"));
  CHECK(
      contains(miss("sim:sm_80", call.with({{"gate", "silu"}})), "only for other types, shapes, options or aliasing"));
  CHECK(contains(miss("sim:sm_80", norm_case("layer_norm", f16, {2, 1001})), "has no kernel of this name"));
  CHECK(miss("sim:sm_80", call.with({{"eps", "0.25"}})) == "no error");
}

} // namespace octile::test
