// The `octile` command, run as a user runs it.

#include <cstring>

#include <doctest/doctest.h>

#include "tests/tools/command.h"

namespace octile::test {
namespace {

const std::string op = "fused_rms_fp8_group_quant";

Tensors plain_inputs() {
  return {{"x", random_tensor("BF16", {3, 200}, 1)}, {"weight", random_tensor("F32", {200}, 2)}};
}

Tensors run(const Tensors& inputs, const Words& more) { return run_op(op, inputs, more); }

/// The run fails so, and leaves its output file and the folder as they were.
void check_run_fails(const std::string& file, const Words& more, int status, const std::string& words) {
  const Scratch scratch;
  check_failed(octile({"run", op, "--in", scratch.write("in", file), "--out", scratch.write("out", "old")}, more),
               status, words);
  CHECK(scratch.read("out") == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(scratch.folder()), {}) == 2);
}

Words usable_gpus() {
  Words names;
  for (const std::string name : {"cuda:0", "hip:0"})
    if (const std::string listing = octile({"devices"}).out; contains(listing, name + " "))
      if (listing[listing.find_first_not_of(' ', listing.find(name) + name.size())] != '-') names.push_back(name);
  return names;
}

const Words simulator{"--device", "sim:sm_90a"};
const Words compile_main_job{"compile", op, "--arg", "x=bf16[?,7168]", "--arg", "weight=f32[7168]"};

} // namespace

TEST_CASE("run: every tensor and option") {
  const Tensors in{{"x", random_tensor("F16", {2, 3, 769}, 1)},
                   {"weight", random_tensor("F32", {769}, 2)},
                   {"residual", random_tensor("F16", {2, 3, 769}, 3)},
                   {"x2", random_tensor("BF16", {6, 127}, 4)},
                   {"weight2", random_tensor("BF16", {127}, 5)}};
  const Reals h = add(in.at("x").values(), in.at("residual").values());
  const Reals y = rms_norm(h, in.at("weight").values(), 0.25);
  const Reals y2 = rms_norm(in.at("x2").values(), in.at("weight2").values(), 0.5);

  Words devices = usable_gpus();
  devices.insert(devices.end(), {"sim:sm_90a", "sim:gfx942"});
  for (const std::string& device : devices) {
    CAPTURE(device);
    const Tensors out = run(in, {"--device", device, "--set", "eps=0.25", "--set", "eps2=5e-1", "--set",
                                 "keep_unquantized=true", "--set", "group_size=64", "--set", "format=e5m2"});
    REQUIRE(out.size() == 5);
    CHECK(out.at("q").dtype == "F8_E5M2");
    CHECK(out.at("q").shape == in.at("x").shape);
    CHECK(out.at("scale").shape == std::vector<size_t>{6, 13});
    CHECK(quantiser_error(out.at("q").elements(), out.at("scale").elements(), y, 769, 64) == "");
    CHECK(float_error(out.at("residual_out").elements(), h, 769) == "");
    CHECK(float_error(out.at("y").elements(), y, 769) == "");
    CHECK(float_error(out.at("y2").elements(), y2, 127) == "");
  }
}

TEST_CASE("run: the default format is the device's own") {
  const Tensors in = plain_inputs();
  const Reals y = rms_norm(in.at("x").values(), in.at("weight").values(), 1e-6);
  for (const Words& row : {Words{"sim:sm_90a", "F8_E4M3"}, Words{"sim:gfx942", "F8_E4M3FNUZ"}}) {
    const Tensors out = run(in, {"--device", row[0]});
    REQUIRE(out.size() == 2);
    CHECK(out.at("q").dtype == row[1]);
    CHECK(quantiser_error(out.at("q").elements(), out.at("scale").elements(), y, 200, 128) == "");
  }
}

TEST_CASE("run: with no GPU, the default device is the simulator, and it says so") {
  const Scratch scratch;
  const Finished finished =
      octile({"run", op, "--in", scratch.write("in", serialise(plain_inputs())), "--out", scratch.path("out")});
  CHECK(finished.status == 0);
  CHECK(contains(finished.err, "sim:sm_90a") == usable_gpus().empty());
  CHECK(parse(scratch.read("out")).size() == 2);
}

TEST_CASE("run: --rename, among tensors that the op does not take") {
  const Tensors in = plain_inputs();
  const Tensors checkpoint{{"model.layers.0.input", in.at("x")},
                           {"weight", in.at("weight")},
                           {"x", {"F64", {1}, std::string(8, '\0')}},
                           {"q", {"U8", {3}, "abc"}},
                           {"future", {"F3_E1M1", {8}, "abc"}}};
  CHECK(run(checkpoint, {"--device", "sim:sm_90a", "--rename", "x=model.layers.0.input"}).at("q").bytes ==
        run(in, simulator).at("q").bytes);
}

TEST_CASE("run: empty input") {
  const Tensors out = run({{"x", {"F16", {3, 0, 200}, ""}}, {"weight", random_tensor("F32", {200}, 1)}}, simulator);
  CHECK(out.at("q").shape == std::vector<size_t>{3, 0, 200});
  CHECK(out.at("scale").shape == std::vector<size_t>{0, 2});
}

TEST_CASE("run: the output may be the input, a link, or standard output") {
  const Scratch scratch;
  const std::string in = scratch.write("in", serialise(plain_inputs()));
  const std::string expected = octile({"run", op, "--in", in, "--out", "-"}, simulator).out;
  CHECK(parse(expected).size() == 2);

  std::filesystem::create_symlink("real", scratch.path("link"));
  CHECK(octile({"run", op, "--in", in, "--out", scratch.path("link")}, simulator).status == 0);
  CHECK(scratch.read("real") == expected);
  CHECK(octile({"run", op, "--in", in, "--out", in}, simulator).status == 0);
  CHECK(scratch.read("in") == expected);
}

TEST_CASE("run: a wrong command exits 2") {
  const std::string file = serialise(plain_inputs());
  check_run_fails(file, {"--set", "epsilon=1"}, 2, "no option 'epsilon'; did you mean 'eps'? Otherwise use one of eps");
  check_run_fails(file, {"--set", "eps"}, 2, "needs a name and a value");
  check_run_fails(file, {"--set", "eps=1", "--set", "eps=2"}, 2, "gives eps twice");
  check_run_fails(file, {"--set", "group_size=100"}, 2, "use one of 16, 32");
  check_run_fails(file, {"--rename", "input=x"}, 2, "no input 'input'; use one of x, weight");
  check_run_fails(file, {"--device", "tpu"}, 2, "tpu");
  check_run_fails(file, {"--device", "sim:sm_70"}, 2, "sm_70");
  check_run_fails(file, {"--fast"}, 2, "--fast");
  check_run_fails(file, {"--device", ""}, 2, "--device: the value is empty");
  check_failed(octile({"run", op, "--in", "", "--out", "b"}), 2, "--in: the value is empty");
  check_failed(octile({"run", op, "--in", "a", "--out", ""}), 2, "--out: the value is empty");
  check_failed(octile({"run", "norm", "--in", "a", "--out", "b"}), 2, "no op 'norm'; use one of");
  check_failed(octile({"run", op, "--in", "a"}), 2, "--out is required; see `octile run --help`");
  check_failed(octile({"walk"}), 2, "walk");
  check_failed(octile({}), 2, "a command is missing");
}

TEST_CASE("run: tensors that do not fit the op exit 1") {
  const auto with = [](const std::string& name, const Stored& tensor) {
    Tensors tensors = plain_inputs();
    tensors[name] = tensor;
    return serialise(tensors);
  };
  const std::string file = serialise(plain_inputs());
  check_run_fails(with("weight", random_tensor("F32", {128}, 1)), {}, 1, "pass weight with the shape [200]");
  check_run_fails(with("x2", random_tensor("F32", {3, 8}, 1)), {}, 1, "weight2 is missing");
  check_run_fails(with("x", {"F64", {1}, std::string(8, '\0')}), {}, 1, "is F64");
  check_run_fails(with("x", random_tensor("F32", std::vector<size_t>(9, 1), 1)), {}, 1, "has 9 axes");
  check_run_fails(serialise({{"x", plain_inputs().at("x")}}), {}, 1, "no tensor 'weight' (it has x)");
  check_run_fails(file, {"--rename", "residual=skip"}, 1, "no tensor 'skip'");
  check_run_fails(file, {"--device", "cuda:99"}, 1, "octile: ");
}

TEST_CASE("run: files that cannot be read or written exit 1") {
  const Scratch scratch;
  const std::string in = scratch.write("in", serialise(plain_inputs()));
  check_failed(octile({"run", op, "--in", scratch.path("absent"), "--out", scratch.path("out")}), 1, "cannot read");
  check_failed(octile({"run", op, "--in", scratch.folder(), "--out", scratch.path("out")}), 1, "not a regular file");
  check_failed(octile({"run", op, "--in", in, "--out", scratch.path("absent/out")}), 1, "cannot write");
  check_failed(octile({"run", op, "--in", in, "--out", scratch.folder()}), 1, "cannot write");

  // The write fails part of the way through.
  check_failed(
      run_process({"sh", "-c", R"(ulimit -f 1; exec "$0" "$@")", OCTILE_COMMAND, "run", op, "--in", in, "--out",
                   scratch.write("out", "old"), "--set", "keep_unquantized=true", "--device", "sim:sm_90a"}),
      1, "cannot write");
  CHECK(scratch.read("out") == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(scratch.folder()), {}) == 2);
}

TEST_CASE("run: malformed safetensors files exit 1") {
  const auto check_rejected = [](const std::string& file, const std::string& words) {
    check_run_fails(file, simulator, 1, words);
  };
  const auto one = [](const std::string& fields, size_t bytes = 8) {
    return with_header(R"({"x":{)" + fields + "}}", std::string(bytes, 'a'));
  };
  const auto two = [](const std::string& name, const std::string& offsets, size_t bytes) {
    return with_header(R"({"x":{"dtype":"U8","shape":[4],"data_offsets":[0,4]},")" + name +
                           R"(":{"dtype":"U8","shape":[4],"data_offsets":)" + offsets + "}}",
                       std::string(bytes, 'a'));
  };
  const std::string valid = serialise(plain_inputs());
  check_rejected("", "only 0 bytes");
  check_rejected("1234567", "only 7 bytes");
  check_rejected("this is a text file", "its header claims");
  check_rejected(std::string(8, '\xFF') + "{}", "its header claims");
  check_rejected(valid.substr(0, 40), "its header claims");
  check_rejected(valid.substr(0, valid.size() - 1), "cut short");
  check_rejected(valid + "x", "belong to no tensor");
  for (const char* header : {"", "[]", "{", "{} {}", "{\"\xFF\":1}"})
    check_rejected(with_header(header, ""), "not a valid JSON object");
  check_rejected(with_header(std::string("{}\0x", 4), ""), "null byte");
  check_rejected(with_header(std::string(100000, '['), ""), "nested too deeply");
  check_rejected(with_header(R"({"x":7})", ""), "'x' is not a JSON object");
  check_rejected(with_header(R"({"__metadata__":{"a":1}})", ""), "__metadata__");
  check_rejected(one(R"("shape":[2],"data_offsets":[0,8])"), "needs dtype");
  check_rejected(one(R"("dtype":"F32","shape":[2])"), "needs data_offsets");
  for (const std::string shape : {"2", "[-2]", "[2.0]", "[\"2\"]", "[18446744073709551615]"})
    check_rejected(one(R"("dtype":"F32","data_offsets":[0,8],"shape":)" + shape), "needs shape");
  check_rejected(one(R"("dtype":"F32","shape":[2],"data_offsets":[8,0])"), "not a beginning and an end");
  check_rejected(one(R"("dtype":"F32","shape":[2],"data_offsets":[0,4,8])"), "not a beginning and an end");
  check_rejected(one(R"("dtype":"F32","shape":[3],"data_offsets":[0,8])"), "takes 12 bytes");
  check_rejected(one(R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0])", 0), "too large");
  check_rejected(two("y", "[2,6]", 6), "overlap");
  check_rejected(two("y", "[5,9]", 9), "before tensor 'y'");
  check_rejected(two("x", "[4,8]", 8), "'x' twice");
}

TEST_CASE("run: a file of another format is called by its name") {
  const auto check_named = [](const std::string& start, const std::string& words) {
    check_run_fails(start + std::string(100, 'a'), simulator, 1, words);
  };
  check_named("PK\x03\x04", "a zip archive, as torch.save");
  check_named("\x93NUMPY\x01", "a NumPy array");
  check_named("GGUF\x03", "a GGUF file");
  check_named("\x1F\x8B\x08", "gzip");
  check_named("version https://git-lfs.github.com/spec/v1\n", "git lfs pull");

  // A header of this length begins as gzip does.
  const std::string valid = serialise(plain_inputs());
  uint64_t length = 0;
  std::memcpy(&length, valid.data(), 8);
  std::string header = valid.substr(8, length);
  header.resize(0x088B1F, ' ');
  const Scratch scratch;
  const std::string in = scratch.write("in", with_header(header, valid.substr(8 + length)));
  CHECK(octile({"run", op, "--in", in, "--out", scratch.path("out")}, simulator).status == 0);
}

TEST_CASE("compile: each stage") {
  const auto emit = [](const std::string& stage, const std::string& target, const Words& more = {}) {
    Words words{"--emit", stage, "--target", target, "-o", "-"};
    words.insert(words.end(), more.begin(), more.end());
    const Finished finished = octile(compile_main_job, words);
    REQUIRE_MESSAGE(finished.status == 0, finished.err);
    return finished.out;
  };
  const std::string mlir = emit("mlir", "sm_90a");
  CHECK(contains(mlir, "oct.norm"));
  CHECK(contains(mlir, "oct.quantize"));
  CHECK(contains(emit("llvm", "sm_90a"), "nvptx64"));
  CHECK(contains(emit("ptx", "sm_90a"), "cvt.rn.satfinite.e4m3x2.f32"));
  CHECK(contains(emit("ptx", "sm_90a", {"--set", "format=e5m2"}), "cvt.rn.satfinite.e5m2x2.f32"));
  CHECK(contains(emit("ptx", "sm_86"), ".target sm_80"));
  CHECK(contains(emit("amdgcn", "gfx942"), "v_cvt_pk_fp8_f32"));
  CHECK(emit("ptx", "sm_90a", {"--set", "eps=0.5"}) == emit("ptx", "sm_90a"));
}

TEST_CASE("compile: a file in the dialect") {
  const Scratch scratch;
  const std::string file = scratch.path("kernel.mlir");
  REQUIRE(octile(compile_main_job, {"--emit", "mlir", "--target", "sm_90a", "-o", file}).status == 0);
  CHECK(contains(octile({"compile", file, "--emit", "ptx", "--target", "sm_90a", "-o", "-"}).out, "e4m3x2.f32"));
  CHECK(
      contains(octile({"compile", file, "--emit", "amdgcn", "--target", "gfx950", "-o", "-"}).out, "v_cvt_pk_fp8_f32"));
  check_failed(octile({"compile", file, "--set", "eps=1", "--emit", "ptx", "--target", "sm_90a", "-o", "-"}), 2,
               "leave out");

  const Words to_file{"--emit", "ptx", "--target", "sm_90a", "-o", scratch.write("out", "old")};
  check_failed(octile({"compile", scratch.write("bad.mlir", "\nnot a kernel")}, to_file), 1, "bad.mlir:2:1: ");
  check_failed(octile({"compile", scratch.path("absent.mlir")}, to_file), 1, "cannot read");
  CHECK(scratch.read("out") == "old");
  CHECK(octile({"compile", scratch.write("KERNEL.MLIR", scratch.read("kernel.mlir"))}, to_file).status == 0);
}

TEST_CASE("compile: a wrong command exits 2") {
  const auto check_x = [](const std::string& x, const std::string& words) {
    check_failed(octile({"compile", op, "--arg", "weight=f32[64]", "--arg", x, "--emit", "ptx", "--target", "sm_90a",
                         "-o", "-"}),
                 2, words);
  };
  check_x("x=bf16[8,?]", "axis 1 of x is compiled in");
  check_x("x=bf16", "not a type and a shape");
  check_x("x=double[8,64]", "'double' is not a type");
  check_x("x=bf16[8,,64]", "'' is not an extent");
  check_x("x=bf16[-8,64]", "'-8' is not an extent");
  check_x("x=bf16[8,32]", "pass weight with the shape [32]");
  check_x("x=bf16[0,64]", "the input is empty");
  check_x("x=bf16[1000000000000000,64]", "no device could hold");
  check_x("input=bf16[8,64]", "no tensor 'input'");
  check_x("residual=bf16[8,64]", "x is missing; add --arg");
  check_failed(octile(compile_main_job, {"--emit", "ptx", "--target", "gfx942", "-o", "-"}), 2, "use --emit amdgcn");
  check_failed(octile(compile_main_job, {"--emit", "ptx", "--target", "sm_75", "-o", "-"}), 2, "no target 'sm_75'");
  check_failed(octile(compile_main_job, {"--emit", "sass", "--target", "sm_90a", "-o", "-"}), 2, "sass");
  check_failed(octile(compile_main_job, {"--emit", "ptx", "--target", "sm_80", "--target", "sm_89", "-o", "-"}), 2,
               "one target");
}

TEST_CASE("ops, devices and help") {
  CHECK(contains(octile({"ops"}).out, op + "  "));
  const Finished described = octile({"ops", op});
  CHECK(described.status == 0);
  for (const char* words :
       {"weight2", "residual_out", "eps=1e-6", "at launch", "group_size=128", "16, 32, 64, 128, 256"})
    CHECK(contains(described.out, words));
  check_failed(octile({"ops", "norm"}), 2, "no op 'norm'");

  const Finished devices = octile({"devices"});
  CHECK(devices.status == 0);
  for (const char* name : {"cuda", "hip", "sim:sm_80", "sim:sm_90a", "sim:gfx942", "sim:gfx1201"})
    CHECK(contains(devices.out, name));

  CHECK(octile({"--version"}).out.starts_with("octile "));
  const Finished help = octile({"run", "--help"});
  CHECK(help.status == 0);
  CHECK(contains(help.out, "--rename"));

  check_failed(octile({"execute", op}), 2, "there is no command 'execute'; use run, compile");
  for (const char* word : {"ops", "devices", "--help", "--version"})
    check_failed(run_process({"sh", "-c", R"(exec "$0" "$1" >/dev/full)", OCTILE_COMMAND, word}), 1,
                 "cannot write standard output");
}

} // namespace octile::test
