// Each op and scale layout through the `octile` command.

#include <cmath>
#include <cstring>
#include <functional>

#include <doctest/doctest.h>

#include "tests/tools/command.h"

namespace octile::test {
namespace {

Words with_settings(const Words& settings) {
  Words words{"--device", "sim:sm_90a"};
  for (const std::string& setting : settings) words.insert(words.end(), {"--set", setting});
  return words;
}

Tensors run(const std::string& op, const Tensors& inputs, const Words& settings = {}) {
  return run_op(op, inputs, with_settings(settings));
}

void check_run_fails(const std::string& op, const Tensors& inputs, const Words& settings, const std::string& words,
                     int status = 1) {
  const Scratch scratch;
  const Words command{"run", op, "--in", scratch.write("in", serialise(inputs)), "--out", scratch.write("out", "old")};
  check_failed(octile(command, with_settings(settings)), status, words);
  CHECK(scratch.read("out") == "old");
}

std::string listed(const Tensors& tensors) {
  std::string text;
  for (const auto& [name, tensor] : tensors) text += (text.empty() ? "" : " ") + name + "=" + tensor.describe();
  return text;
}

double sigmoid(double value) { return 1 / (1 + std::exp(-value)); }

struct Layout {
  std::string name;
  std::string stored;
  std::string single; ///< As stored with one scale for the tensor.
  size_t bytes;
  std::function<size_t(size_t row, size_t group)> offset; ///< In scales, each a byte or an f32.
};

// For 6 rows of 5 groups.
const std::vector<Layout> layouts{
    {"row_major", "F32[6, 5]", "F32[1]", 120, [](size_t m, size_t c) { return (m * 5) + c; }},
    {"column_major", "F32[5, 6]", "F32[1]", 120, [](size_t m, size_t c) { return (c * 6) + m; }},
    {"column_major_tma", "F32[5, 8]", "F32[1, 4]", 160, [](size_t m, size_t c) { return (c * 8) + m; }},
    {"ue8m0_packed", "I32[2, 8]", "I32[1, 4]", 64,
     [](size_t m, size_t c) { return (4 * ((c / 4 * 8) + m)) + (c % 4); }},
    {"e8m0", "F8_E8M0[6, 5]", "F8_E8M0[1]", 30, [](size_t m, size_t c) { return (m * 5) + c; }},
    {"mx_swizzled", "F8_E8M0[1024]", "F8_E8M0[512]", 1024,
     [](size_t m, size_t c) { return (512 * (c / 4)) + (16 * m) + (c % 4); }},
};

} // namespace

TEST_CASE("run: scales are written, and read back, as they lie in memory") {
  // Group c of row m has the scale 2^(5m + c - 9), and every value is exact in e4m3fn.
  Reals x(size_t{6} * 72);
  for (size_t index = 0; index < x.size(); ++index)
    x[index] = std::ldexp(index % 72 % 16 == 3 ? -448 : 24, static_cast<int>((index / 72 * 5) + (index % 72 / 16)) - 9);

  for (const Layout& layout : layouts) {
    CAPTURE(layout.name);
    std::string expected(layout.bytes, '\0');
    for (size_t index = 0; index < 30; ++index) {
      const int exponent = static_cast<int>(index) - 9;
      const size_t offset = layout.offset(index / 5, index % 5);
      if (const float scale = std::ldexp(1.0F, exponent); layout.stored.starts_with("F32"))
        std::memcpy(&expected[4 * offset], &scale, 4);
      else
        expected[offset] = static_cast<char>(exponent + 127);
    }
    const Words settings{"group_size=16", "scale_layout=" + layout.name};
    Tensors out = run("quantize", {{"x", tensor_of("BF16", {2, 3, 72}, x)}}, settings);
    CHECK(listed(out) == "q=F8_E4M3[2, 3, 72] scale=" + layout.stored);
    CHECK(out.at("scale").bytes == expected);
    CHECK(run("dequantize", out, settings).at("y").values() == x);
    if (out.at("scale").dtype == "F8_E8M0") {
      out.at("scale").dtype = "U8";
      CHECK(run("dequantize", out, settings).at("y").values() == x);
    }
  }
}

TEST_CASE("run: a single scale in each layout, with the workspace and amax supplied") {
  const Reals x{1, -896, 3, 0.5, 20, 64};
  for (const Layout& layout : layouts) {
    CAPTURE(layout.name);
    const std::string arranged = "scale_layout=" + layout.name;
    const Tensors out =
        run("quantize", {{"x", tensor_of("F16", {2, 3}, x)}}, {"granularity=tensor", "amax=true", arranged});
    CHECK(listed(out) == "amax=F32[1] q=F8_E4M3[2, 3] scale=" + layout.single);
    CHECK(out.at("amax").values() == Reals{896});
    const Stored y = run("dequantize", out, {"granularity=tensor", "to=bf16", arranged}).at("y");
    CHECK(y.dtype == "BF16");
    CHECK(y.values() == x);
  }
}

TEST_CASE("run: a static scale, and the transposed copy") {
  const Stored x = tensor_of("F32", {2, 3}, {4, 8, 12, 16, 20, 24});
  const Stored scale = tensor_of("F32", {1}, {4});
  const Tensors out = run("quantize", {{"x", x}, {"static_scale", scale}}, {"granularity=static", "transpose=true"});
  CHECK(listed(out) == "q=F8_E4M3[2, 3] q_t=F8_E4M3[3, 2] scale=F32[1]");
  CHECK(out.at("q_t").values() == Reals{1, 4, 2, 5, 3, 6});
  CHECK(run("dequantize", out, {"granularity=static"}).at("y").bytes == x.bytes);
  CHECK(run("dequantize", {{"q", out.at("q")}, {"static_scale", scale}}, {"granularity=static"}).at("y").bytes ==
        x.bytes);

  CHECK(listed(run("quantize", {{"x", random_tensor("F16", {33, 70}, 1)}},
                   {"transpose=true", "group_size=32", "scale_layout=column_major_tma"})) ==
        "q=F8_E4M3[33, 70] q_t=F8_E4M3[70, 33] scale=F32[3, 36] scale_t=F32[2, 72]");
}

TEST_CASE("run: scales that were stored with other options exit 1") {
  const Tensors out = run("quantize", {{"x", random_tensor("F32", {6, 300}, 1)}});
  check_run_fails("dequantize", out, {"scale_layout=column_major"},
                  "tensor 'scale' is f32[6, 3], but these inputs and options need scale stored as f32[3, 6]");
  check_run_fails("dequantize", out, {"scale_layout=e8m0"}, "need scale stored as i8[6, 3]");
  check_run_fails("dequantize", {{"q", out.at("q")}}, {}, "scale is missing");
  check_run_fails("dequantize", {{"q", {"U8", {1}, "a"}}}, {}, "is U8");
}

TEST_CASE("run: cast") {
  const Tensors in{{"x", tensor_of("F32", {3}, {448, 500, -1e6})}};
  CHECK(run("cast", in, {"to=fp8"}).at("y").bytes == "\x7E\x7E\xFE");
  const Reals unsaturated = run("cast", in, {"to=e5m2", "overflow=nosat"}).at("y").values();
  CHECK(unsaturated == Reals{448, 512, -INFINITY});
  CHECK(listed(run("cast", {{"x", tensor_of("F16", {}, {1})}}, {"to=bf16"})) == "y=BF16[]");
}

TEST_CASE("run: options that no tensors could satisfy exit 2") {
  const Tensors in{{"x", tensor_of("F32", {2}, {1, 2})}};
  check_run_fails("cast", in, {}, "the option to is not set; set it to one of f32, f16", 2);
  check_run_fails("quantize", in, {"fp8_max=0"}, "fp8_max is 0", 2);
  check_run_fails("rms_norm", in, {"group_size=32"}, "group_size is 32, but format is none", 2);
  check_run_fails("update_scale", {{"history", in.at("x")}, {"static_scale", tensor_of("F32", {1}, {1})}},
                  {"margin=128"}, "margin is 128", 2);
  check_run_fails("quantize", in, {"granularity=static"}, "static_scale is missing", 1);
}

TEST_CASE("run: update_scale") {
  const Tensors out = run(
      "update_scale", {{"history", tensor_of("F32", {3}, {7, 896, 5})}, {"static_scale", tensor_of("F32", {1}, {1})}},
      {"margin=2"});
  CHECK(out.at("scale").values() == Reals{8});
  CHECK(out.at("history_out").values() == Reals{0, 5, 7});
}

TEST_CASE("run: silu_mul") {
  const Stored x = tensor_of("F32", {1, 4}, {1, -2, 3, 5});
  CHECK(float_error(run("silu_mul", {{"x", x}}).at("y").elements(), {3 * sigmoid(1), -10 * sigmoid(-2)}, 2) == "");
  CHECK(listed(run("silu_mul", {{"x", x}}, {"format=e5m2"})) == "q=F8_E5M2[1, 2] scale=F32[1, 1]");
  check_run_fails("silu_mul", {{"x", random_tensor("F32", {2, 5}, 1)}}, {}, "pass an even number of columns");
}

TEST_CASE("run: the four norms") {
  // The row's root mean square is 5. Its mean is 4, and its deviation 3.
  const Tensors in{{"x", tensor_of("F32", {1, 2}, {1, 7})},
                   {"weight", tensor_of("F16", {2}, {5, 5})},
                   {"bias", tensor_of("BF16", {2}, {1, -2})}};
  const auto error = [&](const std::string& op, const Reals& y) {
    return float_error(run(op, in, {"eps=0"}).at("y").elements(), y, 2);
  };
  CHECK(error("rms_norm", {2, 5}) == "");
  CHECK(error("layer_norm", {-4, 3}) == "");
  CHECK(error("swish_rms_norm", {sigmoid(2), 7 * sigmoid(5)}) == "");
  CHECK(error("swish_layer_norm", {sigmoid(-4), 7 * sigmoid(3)}) == "");
  CHECK(listed(run("layer_norm", in, {"format=fp8", "keep_unquantized=true", "stats=true", "scale_layout=e8m0"})) ==
        "mean=F32[1] q=F8_E4M3[1, 2] rstd=F32[1] scale=F8_E8M0[1, 1] y=F32[1, 2]");
}

TEST_CASE("run: the backward passes take the norms' statistics") {
  for (const std::string norm : {"rms_norm", "layer_norm"}) {
    CAPTURE(norm);
    Tensors in{{"x", tensor_of("F32", {2, 2}, {2, -2, -4, 4})},
               {"weight", tensor_of("F16", {2}, {1, 1})},
               {"bias", tensor_of("BF16", {2}, {0, 0})},
               {"dy", tensor_of("F32", {2, 2}, {1, 2, 3, 5})}};
    in.merge(run(norm, in, {"stats=true", "eps=0"}));
    const Tensors out = run(norm + "_backward", in);
    CHECK(listed(out) == "dbias=BF16[2] dweight=F16[2] dx=F32[2, 2]");
    CHECK(out.at("dweight").values() == Reals{-2, 3});
    CHECK(out.at("dbias").values() == Reals{4, 7});
  }
}

TEST_CASE("run: with no rows, the gradients of the weights are zero") {
  const Tensors out = run("rms_norm_backward", {{"x", {"F32", {3, 0, 2}, ""}},
                                                {"dy", {"F32", {3, 0, 2}, ""}},
                                                {"rstd", {"F32", {0}, ""}},
                                                {"weight", tensor_of("F32", {2}, {1, 2})}});
  CHECK(out.at("dweight").values() == Reals{0, 0});
}

TEST_CASE("compile: each op, and each kernel of an op with several") {
  const auto compile = [](const Words& words) {
    return octile({"compile", "--target", "sm_90a", "--emit", "ptx", "-o", "-"}, words);
  };
  const auto kernels = [&](const Words& words) {
    const Finished finished = compile(words);
    REQUIRE_MESSAGE(finished.status == 0, finished.err);
    int count = 0;
    for (size_t at = 0; (at = finished.out.find(".entry ", at + 1)) != std::string::npos;) ++count;
    return count;
  };
  CHECK(kernels({"cast", "--arg", "x=bf16[?]", "--set", "to=fp8"}) == 1);
  CHECK(kernels({"dequantize", "--arg", "q=fp8[?,256]", "--set", "scale_layout=ue8m0_packed"}) == 1);
  CHECK(kernels({"dequantize", "--arg", "q=fp8[?,256]", "--arg", "scale=f32[?,2]", "--set",
                 "scale_layout=column_major"}) == 1);
  CHECK(kernels({"update_scale", "--arg", "history=f32[?]", "--arg", "static_scale=f32[1]"}) == 1);
  for (const char* op : {"quantize", "silu_mul", "rms_norm", "layer_norm", "swish_rms_norm", "swish_layer_norm"})
    CHECK(kernels({op, "--arg", "x=bf16[?,256]"}) == 1);

  Words backward{"rms_norm_backward", "--arg", "x=bf16[?,256]",  "--arg", "dy=bf16[?,256]", "--arg",
                 "rstd=f32[?]",       "--arg", "weight=f32[256]"};
  CHECK(kernels(backward) == 2);
  CHECK(contains(compile(backward).out, "// Kernel 2 of 2\n"));
  backward.front() = "layer_norm_backward";
  backward.insert(backward.end(), {"--arg", "mean=f32[?]", "--kernel", "2"});
  CHECK(kernels(backward) == 1);
  backward.back() = "3";
  check_failed(compile(backward), 2, "--kernel is 3, but the call has 2 kernels");
}

} // namespace octile::test
