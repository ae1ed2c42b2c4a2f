#include "tests/ops/cases.h"

#include <cstdlib>

#include "tests/devices.h"
#include "tests/ops/norm_reference.h"

namespace octile::test {
namespace {

bool full_run() {
  const char* full = std::getenv("OCTILE_TEST_FULL");
  return full != nullptr && std::string_view(full) == "1";
}

} // namespace

Picker::Picker(Device device, uint64_t seed) {
  for (const char letter : device.target().full_name()) seed = (seed * 131) + letter;
  engine_.seed(seed);
}

int case_count(Device device, int count) { return count * (is_main_device(device) ? 2 : 1) * (full_run() ? 5 : 1); }

bool too_slow(Device device, const std::string& granularity, int64_t width) {
  return granularity == "block" && width > 65536 && !is_gpu(device) && !full_run();
}

OpCase quantised(OpCase call, const std::string& granularity, const std::string& format) {
  call.options["format"] = format;
  call.options["granularity"] = granularity;
  if (granularity == "static") call.inputs["static_scale"] = HostTensor::of(f32, {1}, {0.0123});
  return call;
}

OpCase randomly_quantised(OpCase call, const std::string& granularity, Picker& pick) {
  call = quantised(std::move(call), granularity, pick.among({"fp8", "fp8", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"}));
  Options& options = call.options;
  if (granularity == "group" || granularity == "block")
    options["group_size"] = pick.among({"16", "32", "64", "128", "256"});
  // A kernel works on a whole block's rows however few exist, which is slow to simulate if they are long.
  if (granularity == "block" && call.inputs.at("x").width() > 2048) options["group_size"] = "16";
  if (granularity == "static") {
    // The first two take the larger values past the format's maximum.
    call.inputs["static_scale"] = HostTensor::of(f32, {1}, {pick.among({3.1e-5, 0.0047, 0.25, 3.7})});
  } else {
    if (pick.one_in(2)) options["amax_floor"] = pick.among({"0", "1e-12", "1e-4", "2.5"});
    if (pick.one_in(3)) options["fp8_max"] = pick.among({"224", "1"});
  }
  options["scale_layout"] = pick.one_in(4) ? "row_major" : pick.among(scale_layouts);
  if (pick.one_in(4)) options["scale_rounding"] = "pow2";
  if (pick.one_in(3)) options["scale_apply"] = "divide";
  if (pick.one_in(3)) options["overflow"] = "nosat";
  if (pick.one_in(3)) {
    options["amax"] = "true";
    call.inputs["amax"] = HostTensor::of(f32, {1}, {pick.among({0.0, 0.0, 0.5, 1000.0})});
  }
  return call;
}

OpCase unary_case(const std::string& op, DType type, const Shape& shape, uint64_t seed) {
  return {.op = op, .inputs = {{"x", varied_tensor(type, shape, seed % 1000000 * 8)}}};
}

OpCase norm_case(const std::string& op, DType type, const Shape& shape, bool full, uint64_t seed) {
  OpCase call = unary_case(op, type, shape, seed);
  seed = seed % 1000000 * 8;
  const int64_t width = shape.back();
  call.inputs["weight"] = HostTensor::of(type, {width}, random_normal(width, seed + 1, 1, 0.5));
  if (!full) return call;
  call.inputs["residual"] = varied_tensor(type, shape, seed + 2);
  if (op != fused_op) call.inputs["bias"] = HostTensor::of(type, {width}, random_normal(width, seed + 3, 0, 0.5));
  return call;
}

void add_second_input(OpCase& call, int64_t width) {
  Shape shape = call.inputs.at("x").shape;
  shape.back() = width;
  const OpCase second = norm_case("rms_norm", call.inputs.at("x").type(), shape, false, 2);
  call.inputs["x2"] = second.inputs.at("x");
  call.inputs["weight2"] = second.inputs.at("weight");
}

OpCase backward_case(const OpCase& forward, uint64_t seed) {
  const Norm norm = Norm::of(forward);
  const HostTensor& x = forward.inputs.at("x");
  const Norm::Statistics statistics = norm.statistics(x.values());
  OpCase call = forward;
  call.op += "_backward";
  call.inputs["dy"] = HostTensor::of(x.type(), x.shape, random_normal(x.elements.bits.size(), ~seed, 0.25));
  call.inputs["rstd"] = HostTensor::of(f32, {x.rows()}, statistics.rstd);
  if (norm.centred) call.inputs["mean"] = HostTensor::of(f32, {x.rows()}, statistics.mean);
  call.options.erase("eps");
  return call;
}

OpCase dequantize_case(const OpCase& quantize, const std::string& target, DType to) {
  const HostTensor& x = quantize.inputs.at("x");
  const auto [codes, scales] = Quantiser(quantize, target, x.rows(), x.width()).quantise(x.values());
  OpCase call{.op = "dequantize",
              .options = {{"to", type_name(to)}},
              .inputs = {{"q", {.shape = x.shape, .elements = codes}}, {"scale", scales}}};
  for (const char* name : {"granularity", "group_size", "scale_layout"})
    if (quantize.options.contains(name)) call.options[name] = quantize.options.at(name);
  return call;
}

} // namespace octile::test
