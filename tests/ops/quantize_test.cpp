// quantize, dequantize and update_scale, bit for bit against their formulas in IEEE f32.

#include <algorithm>
#include <cmath>

#include "tests/devices.h"
#include "tests/ops/cases.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

/// Gives some rows, and some runs of 16 columns, the values at which a quantiser breaks.
void add_edges(HostTensor& x, Picker& pick, bool finite) {
  Reals values = x.values();
  const double largest = largest_finite(x.type());
  const double smallest = decode(x.type(), 1);
  const auto count = static_cast<int64_t>(values.size());
  for (int round = 0; round < 8; ++round) {
    const int64_t length = pick.among<int64_t>({16, 256, x.width(), x.width()});
    const int64_t begin = static_cast<int64_t>(pick.next() % count) / length * length;
    const double factor = pick.among({0.0, smallest, 300 * smallest, 1e-36, 1e-11, 1e-5, 1e3, largest / 8});
    for (int64_t index = begin; index < std::min(begin + length, count); ++index)
      values[index] = std::clamp(values[index] * factor, -largest, largest);
  }
  if (!finite)
    for (const double value : {pick.among({NAN, INFINITY}), -INFINITY}) values[pick.next() % count] = value;
  x = HostTensor::of(x.type(), x.shape, values);
}

OpCase random_quantize(Picker& pick, const std::string& granularity) {
  const int64_t rows = pick.among({1, 3, 17, 64, 131, 260});
  const int64_t width = pick.among({1, 15, 48, 129, 256, 400, rows > 17 ? 272 : 2880, rows > 17 ? 128 : 4096});
  const Shape shape = rows == 260 && pick.one_in(2) ? Shape{4, 65, width} : Shape{rows, width};
  const DType type = pick.type();
  OpCase call = randomly_quantised(unary_case("quantize", type, shape, pick.next()), granularity, pick);
  if (pick.one_in(2)) add_edges(call.inputs["x"], pick, pick.one_in(2));
  return call;
}

void check_random_cases(const std::string& granularity, uint64_t seed, int count) {
  for_each_device([&](Device device) {
    Picker pick(device, seed);
    for (int index = 0; index < case_count(device, count); ++index) {
      OpRun run(device, random_quantize(pick, granularity).with({{"transpose", index % 2 == 1 ? "true" : "false"}}));
      if (pick.one_in(3)) run.scatter(pick.next());
      run.check();
    }
  });
}

OpCase quantize_of(DType type, const Shape& shape, const Reals& values) {
  return {.op = "quantize", .inputs = {{"x", HostTensor::of(type, shape, values)}}};
}

OpCase update_of(const Reals& history, double old_scale) {
  return {.op = "update_scale",
          .inputs = {{"history", HostTensor::of(f32, {std::ssize(history)}, history)},
                     {"static_scale", HostTensor::of(f32, {1}, {old_scale})}}};
}

size_t count_nan(const HostTensor& tensor) {
  return std::ranges::count_if(tensor.values(), [](double value) { return std::isnan(value); });
}

} // namespace

TEST_CASE("quantize: random options, by group") { check_random_cases("group", 1, 8); }
TEST_CASE("quantize: random options, by row") { check_random_cases("row", 2, 4); }
TEST_CASE("quantize: random options, by block") { check_random_cases("block", 3, 2); }
TEST_CASE("quantize: random options, by tensor") { check_random_cases("tensor", 4, 4); }
TEST_CASE("quantize: random options, with a static scale") { check_random_cases("static", 5, 4); }

TEST_CASE("quantize: every granularity in every layout, with the transpose") {
  for_each_main_device([](Device device) {
    for (const std::string granularity : granularities)
      for (const char* layout : scale_layouts) {
        OpCase call = quantised(unary_case("quantize", bf16, {133, 170}), granularity);
        if (granularity == "group" || granularity == "block") call.options["group_size"] = "32";
        check_op(device, call.with({{"scale_layout", layout}, {"transpose", "true"}}));
      }
  });
}

TEST_CASE("quantize: every binade of amax, under every rule") {
  // A row's values are near ties of the format, so that a quotient or a reciprocal that is one unit off changes a code.
  for_each_device([](Device device) {
    Picker pick(device, 6);
    for (const char* apply : {"reciprocal", "divide"})
      for (const char* rounding : {"none", "pow2"}) {
        const DType format = pick.among(fp8_formats);
        const uint32_t top = encode(format, largest_finite(format));
        Reals values;
        for (int exponent = -149; exponent < 128; ++exponent)
          for (const double significand :
               {1.0, 1.75, 1.875, 2 - 0x1p-23, 1 + (static_cast<double>(pick.next() % 9973) / 9973)}) {
            const double amax = std::ldexp(significand, exponent);
            values.push_back(-amax);
            for (int column = 1; column < 16; ++column) {
              const auto code = static_cast<uint32_t>(pick.next() % top);
              values.push_back(amax * (decode(format, code) + decode(format, code + 1)) / 2 / largest_finite(format));
            }
          }
        const OpCase call = quantize_of(f32, {std::ssize(values) / 80, 80}, values)
                                .with({{"format", type_name(format)},
                                       {"group_size", "16"},
                                       {"scale_apply", apply},
                                       {"scale_rounding", rounding}});
        check_op(device, call);
        check_op(device, call.with({{"amax_floor", "0"}}));
        for (const char* limit : {"224", "1"}) check_op(device, call.with({{"amax_floor", "0"}, {"fp8_max", limit}}));
      }
  });
}

TEST_CASE("quantize: static scales from tiny to huge") {
  for_each_device([](Device device) {
    OpCase call = quantised(unary_case("quantize", f32, {16, 256}), "static");
    Picker pick(device, 7);
    add_edges(call.inputs["x"], pick, false);
    for (const char* apply : {"reciprocal", "divide"})
      for (const double scale : {1e-40, 0x1p-126, 1e-36, 1e-5, 1.0, 3.0, 1e36, 3e38}) {
        call.inputs["static_scale"] = HostTensor::of(f32, {1}, {scale});
        CAPTURE(scale);
        check_op(device, call.with({{"scale_apply", apply}}));
      }
  });
}

TEST_CASE("quantize: zeros have zero codes, and a scale with a finite reciprocal") {
  for_each_main_device([](Device device) {
    for (const char* granularity : {"group", "row", "block", "tensor"})
      for (const char* floor : {"1e-10", "0"}) {
        const OpCase call = quantised(quantize_of(bf16, {3, 300}, Reals(900, 0)), granularity);
        const Tensors got = check_op(device, call.with({{"amax_floor", floor}}));
        CHECK(std::ranges::count(got.at("q").elements.bits, 0U) == 900);
        for (const double scale : got.at("scale").values()) CHECK(std::isnormal(1 / static_cast<float>(scale)));
      }
  });
}

TEST_CASE("quantize: a NaN at any position spoils its group alone") {
  for_each_device([](Device device) {
    constexpr int64_t width = 300;
    Reals values(width * width, 1);
    for (int64_t row = 0; row < width; ++row) values[row * (width + 1)] = NAN;
    const OpCase call = quantize_of(Picker(device, 8).type(), {width, width}, values);
    const Tensors got = check_op(device, call.with({{"transpose", "true"}, {"amax", "true"}}));
    CHECK(count_nan(got.at("scale")) == width);
    CHECK(count_nan(got.at("scale_t")) == width);
    CHECK(count_nan(got.at("amax")) == 1);
    CHECK(count_nan(check_op(device, quantised(call, "row")).at("scale")) == width);
  });
}

TEST_CASE("quantize: a NaN, an infinity or the largest value reaches its scale and amax from anywhere") {
  for_each_main_device([](Device device) {
    Picker pick(device, 9);
    for (const char* granularity : {"block", "tensor"})
      for (const char* layout : {"row_major", "e8m0"}) {
        const OpCase plain = quantised(unary_case("quantize", bf16, {140, 264}), granularity)
                                 .with({{"scale_layout", layout}, {"amax", "true"}});
        const size_t count = 140 * 264;
        for (const float value : {NAN, -INFINITY, -999.0F})
          for (const size_t index : {size_t{0}, count - 1, pick.next() % count}) {
            OpCase call = plain;
            call.inputs["x"].elements.bits[index] = encode(bf16, value) | 0x8000;
            check_op(device, call);
          }
      }
  });
}

TEST_CASE("quantize: a short last group has a scale of its own") {
  for_each_device([](Device device) {
    Reals values(129, 1);
    values[128] = 7;
    const Tensors got = check_op(device, quantize_of(bf16, {1, 129}, values).with({{"format", "e4m3fn"}}));
    CHECK(got.at("scale").values() == Reals{1.0F / 448, 7.0F / 448});
  });
}

TEST_CASE("quantize: scales are equal when read through their strides") {
  for_each_main_device([](Device device) {
    Reals values(768);
    for (size_t index = 0; index < values.size(); ++index) values[index] = 448 << (index / 128);
    for (const char* layout : {"row_major", "column_major", "column_major_tma"}) {
      const OpRun run(device,
                      quantize_of(f32, {3, 256}, values).with({{"format", "e4m3fn"}, {"scale_layout", layout}}));
      const Reals memory = run.check().at("scale").values();
      for (const auto& [name, scale] : run.request().outputs(device.target()))
        for (int index = 0; index < 6 && name == "scale"; ++index)
          CHECK(memory.at((index / 2 * scale.strides[0]) + (index % 2 * scale.strides[1])) == 1 << index);
    }
  });
}

TEST_CASE("quantize: long rows") {
  for_each_main_device([](Device device) {
    Picker pick(device, 10);
    for (const char* granularity : granularities)
      for (const int64_t width : {20000, 140001}) {
        const OpCase call = randomly_quantised(unary_case("quantize", pick.type(), {2, width}), granularity, pick);
        check_op(device, call.with({{"transpose", width == 20000 ? "true" : "false"}}));
      }
    check_op(device, quantised(unary_case("quantize", bf16, {1, (1 << 20) + 1}), "row"));
  });
}

TEST_CASE("quantize: long columns, transposed") {
  for_each_main_device([](Device device) {
    for (const char* granularity : granularities)
      check_op(device, quantised(unary_case("quantize", f16, {is_gpu(device) ? 70001 : 9001, 8}), granularity)
                           .with({{"transpose", "true"}, {"amax", "true"}}));
  });
}

TEST_CASE("quantize: large matrices") {
  for_each_gpu([](Device device) {
    const OpCase call = unary_case("quantize", bf16, {2176, 2048}).with({{"amax", "true"}});
    for (const char* granularity : granularities)
      check_op(device, quantised(call, granularity).with({{"transpose", "true"}}));
    check_op(device, call.with({{"group_size", "32"}, {"scale_layout", "mx_swizzled"}}));
  });
}

TEST_CASE("dequantize: random options") {
  for_each_device([](Device device) {
    Picker pick(device, 11);
    for (int index = 0; index < case_count(device, 10); ++index) {
      const OpCase quantize = random_quantize(pick, granularities[index % granularities.size()]);
      OpRun run(device, dequantize_case(quantize, device.target().name, pick.type()));
      if (pick.one_in(3)) run.scatter(pick.next());
      run.check();
    }
  });
}

TEST_CASE("dequantize: every code with every exponent byte") {
  for_each_device([](Device device) {
    Picker pick(device, 12);
    for (const DType to : {f32, bf16}) {
      HostTensor q = HostTensor::blank(pick.among(fp8_formats), {256, 256});
      HostTensor scale = HostTensor::blank(i8, {256, 1});
      for (uint32_t index = 0; index < 65536; ++index) q.elements.bits.push_back(index % 256);
      for (uint32_t byte = 0; byte < 256; ++byte) scale.elements.bits.push_back(byte);
      check_op(device, {"dequantize",
                        {{"to", type_name(to)}, {"group_size", "256"}, {"scale_layout", "e8m0"}},
                        {{"q", q}, {"scale", scale}}});
    }
  });
}

TEST_CASE("update_scale: a known step") {
  for_each_device([](Device device) {
    const Tensors got = check_op(device, update_of({7, 1, 896, 3}, 5).with({{"format", "e4m3fn"}, {"margin", "1"}}));
    CHECK(got.at("scale").values() == Reals{4});
    CHECK(got.at("history_out").values() == Reals{0, 896, 3, 7});
  });
}

TEST_CASE("update_scale: every length, margin and edge") {
  for_each_device([](Device device) {
    Picker pick(device, 13);
    for (const int64_t length : {1, 2, 16, 1024, 5001}) {
      const std::string format = pick.among({"fp8", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"});
      check_op(device, update_of(Reals(length, 0), 0.3).with({{"format", format}}));
      for (const float special : {0.0F, 77.7F, 1e-44F, 3e38F, INFINITY, NAN}) {
        Reals history = random_normal(length, pick.next());
        for (double& amax : history) amax = std::abs(amax) * (special == 1e-44F ? 1e-40 : 1);
        history[pick.among<size_t>({0, history.size() - 1, pick.next() % length})] = special;
        OpCase call = update_of(history, 0.3).with({{"format", format}, {"margin", pick.among({"0", "0", "1", "5"})}});
        if (pick.one_in(3)) call.options["fp8_max"] = "224";
        OpRun run(device, call);
        if (special == 0) run.scatter(pick.next());
        run.check();
      }
    }
  });
}

TEST_CASE("delayed scaling runs step after step without the host") {
  for_each_main_device([](Device device) {
    // Step i reads history i, into whose first slot it accumulates, and scale i.
    constexpr int steps = 5;
    const OpRun start(device, update_of({0, 0, 0}, 1));
    std::vector<OpRun> quantizes, updates;
    for (int step = 0; step < steps; ++step) {
      const Reals values(640, step == 1 ? -896 : 7 * (step + 1));
      quantizes
          .emplace_back(device,
                        quantised(quantize_of(bf16, {5, 128}, values), "static", "e4m3fn").with({{"amax", "true"}}))
          .upload();
      updates.emplace_back(device, update_of({0, 0, 0}, 1).with({{"format", "e4m3fn"}})).upload();
    }
    start.upload();
    for (int step = 0; step < steps; ++step) {
      const Tensor history = step == 0 ? start.tensor("history") : updates[step - 1].tensor("history_out");
      const Tensor scale = step == 0 ? start.tensor("static_scale") : updates[step - 1].tensor("scale");
      ops::Request quantize = quantizes[step].request();
      quantize.set_tensor("static_scale", scale);
      quantize.set_tensor("amax", history.slice(0, 0, 1));
      quantize.launch(device.stream());
      ops::Request update = updates[step].request();
      update.set_tensor("history", history);
      update.set_tensor("static_scale", scale);
      update.launch(device.stream());
    }
    Reals used;
    for (const OpRun& run : quantizes) used.push_back(run.download().at("scale").values().at(0));
    CHECK(used == Reals{1, 7.0 / 448, 2, 2, 2});
    CHECK(updates.back().download().at("scale").values() == Reals{35.0 / 448});
  });
}

} // namespace octile::test
