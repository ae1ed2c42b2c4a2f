// The command on what people type and save, and on files and streams that are not what they should be.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/tools/command.h"

namespace octile::test {
namespace {

const Words to_text{"--target", "sm_90a", "--emit", "mlir", "-o", "-"};

/// Runs the command in a shell, after `prelude`, which may redirect it.
Finished after(const std::string& prelude, const Words& words) {
  Words all{"bash", "-c", prelude + R"(; exec "$0" "$@")", OCTILE_COMMAND};
  all.insert(all.end(), words.begin(), words.end());
  return run_process(all);
}

Finished run_on(const Scratch& scratch, const std::string& op, const std::string& path, const Words& more = {}) {
  Finished finished =
      octile({"run", op, "--in", path, "--out", scratch.write("out", "old"), "--device", "sim:sm_90a"}, more);
  CHECK((finished.status == 0) == (scratch.read("out") != "old"));
  return finished;
}

} // namespace

TEST_CASE("a signature as people type it gives the clean one's result") {
  const Finished clean = octile({"compile", "rms_norm", "--arg", "x=bf16[?,512]", "--arg", "weight=f16[512]", "--set",
                                 "format=e4m3fn", "--set", "stats=true"},
                                to_text);
  REQUIRE(clean.status == 0);
  CHECK(octile({"compile", "rms_norm", "--arg", " x = torch.bfloat16 [ ?, 512 ] ", "--arg", "weight=HALF[512]\r",
                "--set", "format = F8_E4M3", "--set", "stats=True"},
               to_text)
            .out == clean.out);

  const Tensors in{{"input", random_tensor("F32", {4}, 1)}};
  CHECK(run_op("cast", in, {"--device", "SIM:sm_90a", "--rename", "x = input", "--set", "to=bfloat16"}).at("y").dtype ==
        "BF16");
}

TEST_CASE("an unknown command, flag or stage suggests the nearest") {
  check_failed(octile({"compiel", "cast"}), 2, "there is no command 'compiel'; did you mean 'compile'?");
  check_failed(octile({"--verison"}), 2, "there is no flag '--verison'; did you mean '--version'?");
  check_failed(octile({"run", "cast", "--in", "a", "--output", "b"}), 2,
               "there is no flag '--output'; did you mean '--out'? Otherwise see `octile run --help`");
  check_failed(octile({"compile", "cast", "--targte=sm_90a", "-o", "-"}), 2, "did you mean '--target'?");
  check_failed(octile({"compile", "cast", "--emit", "amdgpu", "-o", "-"}), 2, "did you mean 'amdgcn'?");
  check_failed(octile({"compile", "rmsnorm"}, to_text), 2, "did you mean 'rms_norm'?");
  check_failed(octile({std::string(100000, 'c')}), 2, "...'; use run");
}

TEST_CASE("a path with blanks, quotes or control characters works, and is one plain line in a message") {
  const Scratch scratch;
  const std::string name = "a \"b\" '\xC3\xA9'\n\x1b.mlir";
  const std::string shown = "a \"b\" '\xC3\xA9'\\n\\x1b.mlir";
  check_failed(octile({"compile", scratch.path(name)}, to_text), 1, shown + ": No such file");
  check_failed(octile({"compile", scratch.write(name, "oct.kernel @k {\n  oct.relaese\n}")}, to_text), 1,
               shown + ":2:3: custom op 'oct.relaese' is unknown");
  check_failed(run_on(scratch, "cast", scratch.path(name)), 1, shown + " is not a valid safetensors file");

  const std::string kernel = "oct.kernel @k {\n%x = oct.tensor output \"a\\0A\\22b\" at 0 strides [] align 4 : "
                             "!oct.view<f32>\n%c = arith.constant 1.0 : f32\noct.store %c, %x : f32, !oct.view<f32>\n}";
  for (const Words& stage : {Words{"--target", "sm_90a", "--emit", "ptx", "-o", "-"},
                             Words{"--target", "gfx942", "--emit", "amdgcn", "-o", "-"}}) {
    const Finished plain = octile({"compile", scratch.write("plain.mlir", kernel)}, stage);
    REQUIRE_MESSAGE(plain.status == 0, plain.err);
    CHECK(octile({"compile", scratch.write(name, kernel)}, stage).out == plain.out);
  }
}

TEST_CASE("a stream that nothing reads is a failure, and no signal") {
  check_failed(after("exec > >(:); wait $!", {"ops"}), 1, "cannot write standard output: Broken pipe");
  check_failed(after("exec >&-", {"ops"}), 1, "cannot write standard output");
  CHECK(after("exec 2> >(:); wait $!", {"ops", "none"}).status == 2);
}

TEST_CASE("safetensors: the limits on a header") {
  const Scratch scratch;
  const auto check_rejected = [&](const std::string& header, const std::string& words) {
    check_failed(run_on(scratch, "cast", scratch.write("in", with_header(header, ""))), 1, words);
  };
  const auto nested = [](size_t levels) {
    return R"({"x":)" + std::string(levels - 1, '[') + std::string(levels - 1, ']') + "}";
  };
  check_rejected(nested(16), "'x' is not a JSON object");
  check_rejected(nested(17), "nested too deeply, past 16 levels");
  std::string zeros = R"({"x":[)";
  for (int count = 0; count < 2'000'000; ++count) zeros += "0,";
  check_rejected(zeros + "0]}", "holds more than 2000000 values");
  check_rejected(R"({"a\u001b\nb":1})", R"(tensor 'a\x1b\nb' is not)");

  const uint64_t claimed = 100'000'001;
  const std::string path = scratch.write("in", std::string(reinterpret_cast<const char*>(&claimed), 8));
  std::filesystem::resize_file(path, 2 * claimed);
  check_failed(run_on(scratch, "cast", path), 1, "and the limit is 100000000");
}

TEST_CASE("safetensors: a checkpoint may hold a hundred thousand tensors") {
  std::string header = R"({"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]})";
  for (int index = 0; index < 100'000; ++index)
    header += fmt::format(R"(,"expert.{}":{{"dtype":"F32","shape":[0],"data_offsets":[4,4]}})", index);
  const Scratch scratch;
  const std::string path = scratch.write("in", with_header(header + "}", tensor_of("F32", {1}, {1.5}).bytes));
  REQUIRE(run_on(scratch, "cast", path, {"--set", "to=f16"}).status == 0);
  CHECK(parse(scratch.read("out")).at("y").values() == Reals{1.5});
}

TEST_CASE("safetensors: an empty tensor with huge extents ends in a result or an error") {
  const Scratch scratch;
  for (const char* shape : {"[0,4611686018427387904]", "[0,4611686018427387904,4611686018427387904]",
                            "[36028797018963968,0]", "[0,9223372036854775807]"}) {
    const std::string path = scratch.write(
        "in", with_header(fmt::format(R"({{"x":{{"dtype":"F32","shape":{},"data_offsets":[0,0]}}}})", shape), ""));
    for (const Words& call : {Words{"rms_norm", "stats=true"}, Words{"quantize", "scale_layout=mx_swizzled"},
                              Words{"quantize", "granularity=row"}, Words{"cast", "to=f16"}}) {
      const Finished finished = run_on(scratch, call[0], path, {"--set", call[1]});
      INFO(std::string(shape), call[0], finished.err);
      CHECK(finished.status <= 2);
      CHECK((finished.status == 0) == finished.err.empty());
    }
  }
}

} // namespace octile::test
