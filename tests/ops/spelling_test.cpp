// Names and values as people type them, and as they mistype them.

#include <doctest/doctest.h>

#include "tests/allocations.h"
#include "tests/ops/sample_call.h"

namespace octile::test {
namespace {

/// What the message of `body` suggests, or "" if it only lists the choices.
std::string suggestion_of(const std::function<void()>& body) {
  const std::string message = usage_error_of(body);
  REQUIRE(message != "no error");
  constexpr std::string_view opening = "did you mean '";
  const size_t start = message.find(opening);
  if (start == std::string::npos) return "";
  return message.substr(start + opening.size(), message.find("'? Otherwise use ") - start - opening.size());
}

using Pairs = std::initializer_list<std::pair<std::string, std::string>>;

void check_suggestions(const std::function<void(const std::string&)>& use, Pairs pairs) {
  for (const auto& pair : pairs) {
    CAPTURE(pair.first);
    CHECK(suggestion_of([&] { use(pair.first); }) == pair.second);
  }
}

/// The name and type of each output, once rms_norm has this option.
std::string outputs_with(const char* option, const char* value) {
  ops::Request request("rms_norm");
  request.set_tensor("x", Tensor(nullptr, f32, {2, 256}));
  request.set_option("format", "fp8");
  request.set_option(option, value);
  std::string text;
  for (const auto& [name, tensor] : request.outputs(Target::named("gfx942")))
    text += std::string(name) + "=" + tensor.describe() + " ";
  return text;
}

} // namespace

TEST_CASE("types may have the names that other libraries give them") {
  const std::map<DType, std::vector<const char*>> spellings{
      {f32, {"F32", "float32", "FP32", "float", "torch.float32", "np.float32"}},
      {f16, {"F16", "float16", "fp16", "half", "torch.half", "Float16"}},
      {bf16, {"BF16", "bfloat16", "BFloat16", "torch.bfloat16", "jnp.bfloat16", " bf16\r\n"}},
      {e4m3fn, {"F8_E4M3", "float8_e4m3fn", "torch.float8_e4m3fn", "f8E4M3FN", "E4M3FN", "fp8_e4m3fn"}},
      {e5m2, {"F8_E5M2", "float8_e5m2", "f8E5M2", "fp8_e5m2"}},
      {e4m3fnuz, {"F8_E4M3FNUZ", "torch.float8_e4m3fnuz"}},
      {e5m2fnuz, {"F8_E5M2FNUZ", "ml_dtypes.float8_e5m2fnuz"}},
      {i32, {"I32", "int32", "torch.int32"}},
      {fp8, {"FP8"}}};
  for (const auto& [type, names] : spellings)
    for (const std::string name : names) CHECK_MESSAGE(parse_dtype(name) == type, name);

  // The first three mean another format to someone.
  for (const std::string name : {"e4m3", "fp8_e4m3", "float8_e4m3", "float64", "uint8", "f8_f32", "torch.", ""})
    CHECK_MESSAGE(usage_error_of([&] { parse_dtype(name); }).starts_with("'" + name + "' is not a type"), name);
}

TEST_CASE("an option's value may have any case, blanks around it, and a type's other names") {
  const std::string plain = "q=e4m3fnuz[2, 256] scale=f32[2, 2] ";
  CHECK(outputs_with("format", "torch.float8_e4m3fn") == "q=e4m3fn[2, 256] scale=f32[2, 2] ");
  CHECK(outputs_with("format", "F8_E5M2") == "q=e5m2[2, 256] scale=f32[2, 2] ");
  CHECK(outputs_with("format", " FP8 ") == plain);
  CHECK(outputs_with("format", "None") == "y=f32[2, 256] ");
  CHECK(outputs_with("stats", "True") == plain + "rstd=f32[2] ");
  CHECK(outputs_with("stats", "FALSE\r") == plain);
  CHECK(outputs_with("group_size", " +64") == "q=e4m3fnuz[2, 256] scale=f32[2, 4] ");
  CHECK(outputs_with("granularity", "Row") == "q=e4m3fnuz[2, 256] scale=f32[2, 1] ");
  CHECK(outputs_with("fp8_max", "Auto") == plain);
  CHECK(outputs_with("eps", " 1E-5 ") == plain);
  for (const char* wrong : {"+-1", "++1", "1 e-5", "1,5", "NaN", " "})
    CHECK(usage_error_of([&] { outputs_with("weight_offset", wrong); }).starts_with("rms_norm: weight_offset is"));
}

TEST_CASE("an option in the table's own spelling is set with no allocation") {
  ops::Request request("quantize");
  const uint64_t before = allocations();
  request.set_option("scale_layout", "column_major_tma");
  request.set_option("amax_floor", "0.00000000010000000001");
  request.set_option("format", "e4m3fnuz");
  const uint64_t after = allocations();
  CHECK(after == before);
}

TEST_CASE("targets and devices may have any case, and blanks around them") {
  CHECK(Target::named(" SM_90A ").name == "sm_90a");
  CHECK(Target::named("Sim:GFX942").full_name() == "sim:gfx942");
  CHECK(&Device::open(" SIM:SM_80\n").backend() == &Device::open("sim:sm_80").backend());
}

TEST_CASE("an unknown name suggests the nearest, if any is near") {
  const std::string huge(1 << 22, 'r');
  check_suggestions([](const std::string& name) { ops::find_op(name); }, {{"rmsnorm", "rms_norm"},
                                                                          {"LayerNorm", "layer_norm"},
                                                                          {"quantise", "quantize"},
                                                                          {"rms_nrom_backward", "rms_norm_backward"},
                                                                          {"fused_rms", "fused_rms_fp8_group_quant"},
                                                                          {"gemm", ""},
                                                                          {"", ""},
                                                                          {huge, ""}});
  ops::Request request("rms_norm");
  check_suggestions([&](const std::string& name) { request.set_tensor(name, {}); },
                    {{"wieght", "weight"}, {"X", "x"}, {"scales", "scale"}, {"z", ""}});
  check_suggestions([&](const std::string& name) { request.set_option(name, "1"); },
                    {{"epsilon", "eps"}, {"group-size", "group_size"}, {"colour", ""}});
  check_suggestions([&](const std::string& value) { request.set_option("scale_layout", value); },
                    {{"colum_major", "column_major"}, {"row-major", "row_major"}, {"diagonal", ""}});
  check_suggestions([&](const std::string& value) { request.set_option("format", value); },
                    {{"e4m3", "e4m3fn"}, {"f16", ""}});
  check_suggestions([&](const std::string& value) { request.set_option("stats", value); }, {{"ture", "true"}});
  check_suggestions([&](const std::string& value) { request.set_option("group_size", value); }, {{"127", ""}});
  check_suggestions([](const std::string& name) { parse_dtype(name); }, {{"fb16", "f16"}, {"e5m2fnz", "e5m2fnuz"}});
  check_suggestions(
      [](const std::string& name) { Target::named(name); },
      {{"sm90a", "sm_90a"}, {"gfx924", "gfx942"}, {"sim:gfx-950", "gfx950"}, {"sm_70", ""}, {"gfx908", ""}});
  check_suggestions([](const std::string& name) { Device::open(name); },
                    {{"cuda1", "cuda:1"}, {"cdua", "cuda"}, {"sm_90a", "sim:sm_90a"}, {"tpu", ""}});
}

TEST_CASE("a message repeats a name as one short line of plain text") {
  const auto message = [](const std::string& name) { return usage_error_of([&] { ops::find_op(name); }); };
  CHECK(message("a\n\x1b[0m\xFF").starts_with(R"(Octile has no op 'a\n\x1b[0m\xff';)"));
  CHECK(message("cast\xC2\xA0").starts_with(R"(Octile has no op 'cast\xa0'; did you mean 'cast'?)"));
  CHECK(message("\"\\\xC3\xA9").starts_with("Octile has no op '\"\\\xC3\xA9';"));
  CHECK(message(std::string(1 << 22, 'r')).size() < 2000);
}

} // namespace octile::test
