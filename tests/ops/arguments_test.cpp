// The op table, and the message for each wrong argument.

#include <algorithm>
#include <cmath>

#include <doctest/doctest.h>

#include "octile/octile.h"
#include "tests/ops/fused_run.h"

namespace octile::test {
namespace {

using Arguments = ops::FusedRmsFp8GroupQuant;

const std::string op = "fused_rms_fp8_group_quant";

template <class Body> std::string usage_error(const Body& body) {
  try {
    body();
  } catch (const UsageError& error) {
    const std::string message = error.what();
    return message.starts_with(op + ": ") ? message.substr(op.size() + 2) : message;
  }
  return "no error";
}

/// The error of a valid call after `change`, less the op's name.
std::string refusal(void (*change)(Arguments&), const char* device_name = "sim:sm_90a") {
  const Device device = Device::open(device_name);
  const FusedRun run(device, with_everything({6, 300}, 64));
  run.upload();
  Arguments args = run.arguments();
  change(args);
  const std::string message = usage_error([&] { ops::fused_rms_fp8_group_quant(device.stream(), args); });
  CHECK(usage_error([&] { ops::prepare(device, args); }) == message);
  CHECK(run.q->download().elements == run.q->initial());
  return message;
}

std::string describe_outputs(const ops::Request& request, const char* target) {
  std::string text;
  for (const auto& [name, tensor] : request.outputs(Target::named(target)))
    text += std::string(name) + "=" + tensor.describe() + " ";
  return text;
}

} // namespace

TEST_CASE("a missing or unpaired tensor") {
  CHECK(refusal([](Arguments& a) { a.x = {}; }) == "x is missing; pass x with the shape [..., N]");
  CHECK(refusal([](Arguments& a) { a.weight = {}; }) == "weight is missing; pass weight with the shape [N]");
  CHECK(refusal([](Arguments& a) { a.q = {}; }) == "q is missing; pass q with the shape [..., N]");
  CHECK(refusal([](Arguments& a) { a.scale = {}; }) == "scale is missing; pass scale with the shape [M, G]");
  CHECK(refusal([](Arguments& a) { a.y = {}; }) == "y is missing; pass y with the shape [..., N]");
  CHECK(refusal([](Arguments& a) { a.weight2 = {}; }) == "x2 is given, but weight2 is missing; pass both or neither");
  CHECK(refusal([](Arguments& a) { a.x2 = {}; }) == "weight2 is given, but x2 is missing; pass both or neither");
  CHECK(refusal([](Arguments& a) { a.y2 = {}; }) == "x2 is given, but y2 is missing; pass both or neither");
  CHECK(refusal([](Arguments& a) { a.residual = {}; }) ==
        "residual_out is given, but residual is missing; pass both or neither");
}

TEST_CASE("a wrong shape") {
  CHECK(refusal([](Arguments& a) { a.x.rank = 0; }) ==
        "x has 0 axes; pass a tensor with 1 to 8, whose last axis is the row");
  CHECK(refusal([](Arguments& a) { a.x.shape[0] = -6; }) ==
        "x is bf16[-6, 300]; pass extents that are not negative, and at most 2^52 elements");
  CHECK(refusal([](Arguments& a) { a.weight.shape[0] = 256; }) ==
        "weight is f32[256], but the rows of x have 300 elements; pass weight with the shape [300]");
  CHECK(refusal([](Arguments& a) { a.residual.shape[0] = 5; }) ==
        "residual is bf16[5, 300], but x is bf16[6, 300]; pass residual with the shape [6, 300]");
  CHECK(refusal([](Arguments& a) { a.x2.shape[0] = 5; }) ==
        "x2 is bf16[5, 64], with 5 rows, but x is bf16[6, 300], with 6; pass as many rows of each");
  CHECK(refusal([](Arguments& a) { a.q.rank = 1; }) ==
        "q is e4m3fn[6], but x is bf16[6, 300]; pass q with the shape [6, 300]");
  CHECK(refusal([](Arguments& a) { a.group_size = 64; }) ==
        "scale is f32[6, 3], but x is bf16[6, 300] and group_size is 64; pass scale as f32[6, 5]");
}

TEST_CASE("leading axes that two tensors cannot share") {
  CHECK(refusal([](Arguments& a) {
          for (Tensor* tensor : {&a.x, &a.residual, &a.q, &a.residual_out, &a.y})
            *tensor = Tensor(tensor->data, tensor->dtype, {2, 3, 300}, {300, 600, 1});
          for (Tensor* tensor : {&a.x2, &a.y2}) *tensor = Tensor(tensor->data, bf16, {3, 2, 64}, {64, 192, 1});
        }) == "x is bf16[2, 3, 300] and x2 is bf16[3, 2, 64], and their strides let neither take the other's leading "
              "axes; give them the same leading axes, or make one of them contiguous");
}

TEST_CASE("a wrong type") {
  CHECK(refusal([](Arguments& a) { a.x.dtype = i32; }) == "x is i32; pass it as f32, f16 or bf16");
  CHECK(refusal([](Arguments& a) { a.weight2.dtype = e5m2; }) == "weight2 is e5m2; pass it as f32, f16 or bf16");
  CHECK(refusal([](Arguments& a) { a.y.dtype = f16; }) == "y is f16, but x is bf16; pass y as bf16");
  CHECK(refusal([](Arguments& a) { a.scale.dtype = f16; }) ==
        "scale is f16[6, 3], but x is bf16[6, 300] and group_size is 128; pass scale as f32[6, 3]");
  CHECK(refusal([](Arguments& a) { a.q.dtype = e4m3fn; }, "sim:gfx942") ==
        "q is e4m3fn, but format is fp8, which is e4m3fnuz on gfx942; pass q as e4m3fnuz, or set format to e4m3fn");
}

TEST_CASE("a wrong option") {
  CHECK(refusal([](Arguments& a) { a.group_size = 48; }) == "group_size is 48; use one of 16, 32, 64, 128, 256");
  CHECK(refusal([](Arguments& a) { a.group_size = 0; }) == "group_size is 0; use one of 16, 32, 64, 128, 256");
  CHECK(refusal([](Arguments& a) { a.format = f16; }) ==
        "format is f16; use one of fp8, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz");
  CHECK(refusal([](Arguments& a) { a.eps = -1; }) == "eps is -1; use a finite number that is at least 0");
  CHECK(refusal([](Arguments& a) { a.eps2 = NAN; }) == "eps2 is nan; use a finite number that is at least 0");
}

TEST_CASE("a null or misaligned address") {
  const Device device = Device::open("sim:sm_90a");
  const FusedRun run(device, with_everything({6, 300}, 64));
  Arguments args = run.arguments();
  const auto launch = [&] { ops::fused_rms_fp8_group_quant(device.stream(), args); };
  args.weight2.data = nullptr;
  CHECK(usage_error(launch).starts_with("weight2 is f32[64], but its pointer is null"));
  args = run.arguments();
  args.scale.data = static_cast<char*>(args.scale.data) + 1;
  CHECK(usage_error(launch).starts_with("scale "));
}

TEST_CASE("a wrong name or text in a request") {
  CHECK(usage_error([] { ops::find_op("norm"); }).starts_with("Octile has no op 'norm'; use one of "));
  ops::Request request(op);
  const auto set = [&](const char* name, const char* value) {
    return usage_error([&] { request.set_option(name, value); });
  };
  CHECK(
      usage_error([&] { request.set_tensor("w", {}); }).starts_with(op + " has no tensor 'w'; use one of x, weight, "));
  CHECK(set("epsilon", "1")
            .starts_with(op + " has no option 'epsilon'; did you mean 'eps'? Otherwise use one of eps, eps2, "));
  for (const std::string value : {"", "1e-5x", "nan", "inf", "1e39", "-1"})
    CHECK(set("eps", value.c_str()) == "eps is '" + value + "'; use a finite number that is at least 0");
  CHECK(set("keep_unquantized", "yes") == "keep_unquantized is 'yes'; use true or false");
  CHECK(set("group_size", "100") == "group_size is '100'; use one of 16, 32, 64, 128, 256");
  CHECK(set("format", "e4m3") ==
        "format is 'e4m3'; did you mean 'e4m3fn'? Otherwise use one of fp8, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz");
}

TEST_CASE("a request's outputs follow from its inputs and options") {
  ops::Request request(op);
  request.set_tensor("x", Tensor(nullptr, f16, {2, 3, 129}));
  request.set_tensor("weight", Tensor(nullptr, f32, {129}));
  CHECK(describe_outputs(request, "sm_90a") == "q=e4m3fn[2, 3, 129] scale=f32[6, 2] ");
  CHECK(describe_outputs(request, "gfx942") == "q=e4m3fnuz[2, 3, 129] scale=f32[6, 2] ");

  request.set_tensor("residual", Tensor(nullptr, f32, {2, 3, 129}));
  request.set_tensor("x2", Tensor(nullptr, bf16, {6, 8}));
  request.set_tensor("weight2", Tensor(nullptr, f32, {8}));
  request.set_option("keep_unquantized", "true");
  request.set_option("format", "e5m2");
  request.set_option("group_size", "32");
  CHECK(describe_outputs(request, "gfx942") ==
        "q=e5m2[2, 3, 129] scale=f32[6, 5] residual_out=f16[2, 3, 129] y=f16[2, 3, 129] y2=bf16[6, 8] ");
}

TEST_CASE("the table and the typed call have the same defaults") {
  const auto default_of = [](const char* name) { return std::string(ops::find_op(op).option(name).default_value); };
  const Arguments typed;
  CHECK(std::stof(default_of("eps")) == typed.eps);
  CHECK(std::stof(default_of("eps2")) == typed.eps2);
  CHECK(default_of("keep_unquantized") == (typed.keep_unquantized ? "true" : "false"));
  CHECK(parse_dtype(default_of("format")) == typed.format);
  CHECK(std::stoi(default_of("group_size")) == typed.group_size);
}

TEST_CASE("the table is in order, and describes everything") {
  CHECK(std::ranges::is_sorted(ops::all_ops(), {}, &ops::OpSpec::name));
  for (const ops::OpSpec* spec : ops::all_ops()) {
    CHECK_FALSE(spec->help.empty());
    CHECK(std::ranges::is_sorted(spec->tensors, {}, &ops::TensorSpec::output));
    for (const ops::TensorSpec& tensor : spec->tensors) CHECK_FALSE((tensor.help.empty() || tensor.shape.empty()));
    for (const ops::OptionSpec& option : spec->options) CHECK_FALSE(option.help.empty());
  }
}

} // namespace octile::test
