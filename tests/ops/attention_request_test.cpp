// What a call of attention says of its outputs, its stages and its kernels. tests/attention has the arithmetic.

#include <cmath>
#include <set>

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/op_signature.h"
#include "ops/attention_calls.h"
#include "ops/host/definition.h"
#include "tests/allocations.h"
#include "tests/ops/sample_call.h"

namespace octile::test {
namespace {

using Words = std::vector<std::string>;
using Stages = std::vector<AttentionStage>;
using enum AttentionStage;

const Target& hopper() { return Device::open("sim:sm_90a").target(); }

std::string tensors_of(const ops::Signature& signature) {
  Words parts;
  for (const auto& [name, tensor] : ops::example_of(signature, hopper()).tensors)
    parts.push_back(fmt::format("{}={}", name, tensor.describe()));
  return fmt::to_string(fmt::join(parts, " "));
}

template <class Visit> void for_each_call(const ops::Signature& signature, const Visit& visit) {
  ops::example_of(signature, hopper()).request.submit(hopper(), ops::CallSink(visit));
}

Stages stages_of(const ops::Signature& signature) {
  Stages stages;
  for_each_call(signature,
                [&](const Call& call) { stages.push_back(ops::AttentionDescription::of(call.constants).stage); });
  return stages;
}

Words dense(int64_t queries, int64_t keys, int64_t batch = 2, int64_t size = 16) {
  return {fmt::format("q=f16[{},{},4,{}]", batch, queries, size), fmt::format("k=f16[{},{},2,{}]", batch, keys, size)};
}

Words operator+(Words words, const std::string& more) {
  words.push_back(more);
  return words;
}

std::vector<float> floats_in(const SampleCall::Contents& contents, const std::string& name, DType dtype) {
  const std::vector<std::byte>& bytes = contents.at(name);
  Array array(Device::open("sim:sm_90a"), dtype, {std::ssize(bytes) / size_of(dtype)});
  array.write_bytes(bytes);
  return array.read();
}

} // namespace

TEST_CASE("attention's outputs follow from its inputs and options") {
  CHECK(tensors_of({"attention", dense(20, 24) + "v=f16[?,?,?,8]", {"to=f32"}}) ==
        "q=f16[2, 20, 4, 16] k=f16[2, 24, 2, 16] v=f16[2, 24, 2, 8] out=f32[2, 20, 4, 8] lse=f32[2, 4, 20]");
  CHECK(tensors_of({"attention",
                    {"q=bf16[90,4,8]", "k=fp8[?,5,1,8]", "cu_seqlens_q=i32[4]", "page_table=i32[?,7]"},
                    {"format=fp8"}}) ==
        "q=bf16[90, 4, 8] k=e4m3fn[21, 5, 1, 8] v=e4m3fn[21, 5, 1, 8] cu_seqlens_q=i32[4] page_table=i32[3, 7] "
        "lse=f32[4, 90] out_q=e4m3fn[90, 4, 8] out_scale=f32[90, 4]");
  CHECK(tensors_of({"attention_backward", dense(20, 24) + "bias=bf16[?,1,?]" + "sinks=f32[?]", {"bias_grad=true"}})
            .ends_with("dq=f16[2, 20, 4, 16] dk=f16[2, 24, 2, 16] dv=f16[2, 24, 2, 16] dbias=bf16[4, 1, 24] "
                       "dsinks=f32[4] workspace=i8[18560]"));
  CHECK(tensors_of({"attention_backward", dense(20, 300), {"deterministic=true"}}).ends_with("workspace=i8[2176]"));
  CHECK(tensors_of({"merge_attention", {"out_a=f32[7,3,8]", "lse_a=f32[3,32]"}, {"to=f16"}})
            .ends_with("out=f16[7, 3, 8] lse=f32[3, 7]"));
}

TEST_CASE("the forward schedule depends on a sequence's queries alone") {
  for (const int64_t batch : {1, 4097}) {
    for (const int64_t keys : {0, 1, 100000}) {
      CHECK(stages_of({"attention", dense(16, keys, batch)}) == Stages{split, merge});
      CHECK(stages_of({"attention", dense(17, keys, batch)}) == Stages{whole});
    }
  }
  CHECK(stages_of({"attention", dense(1, 300), {"schedule=portable"}}) == Stages{whole});
  CHECK(stages_of({"attention", dense(300, 1), {"schedule=decode"}}) == Stages{split, merge});
  const Words packed{"q=f16[64,4,16]", "k=f16[?,99,2,16]", "cu_seqlens_q=i32[9]"};
  CHECK(stages_of({"attention", packed, {"max_seqlen_q=16"}}) == Stages{split, merge});
  CHECK(stages_of({"attention", packed, {"max_seqlen_q=17"}}) == Stages{whole});
}

TEST_CASE("decode has a part for each split_size keys, up to a limit") {
  const auto parts_of = [](const Words& tensors, const Words& options = {}) {
    int64_t parts = 0;
    for_each_call({"attention", tensors, options},
                  [&](const Call& call) { parts = call.tensors[ops::slot::part_lse].shape[3]; });
    return parts;
  };
  CHECK(parts_of(dense(1, 0)) == 1);
  CHECK(parts_of(dense(1, 257)) == 2);
  CHECK(parts_of(dense(1, 257), {"split_size=64"}) == 5);
  CHECK(parts_of(dense(1, 1 << 20)) == most_key_splits);
  CHECK(parts_of(dense(1, 1 << 20) + "seqlens_k=i32[2]", {"max_seqlen_k=513"}) == 3);
  CHECK(parts_of({"q=f16[2,1,4,16]", "k=f16[3,100,2,16]", "page_table=i32[2,8]"}) == 4);
}

TEST_CASE("FP8 queries transpose the values first, where FP8 is multiplied") {
  const Words in_fp8{"q=e4m3fn[2,99,4,16]", "k=e4m3fn[2,99,2,16]"};
  CHECK(stages_of({"attention", in_fp8}) == Stages{prepare, whole});
  CHECK(tensors_of({"attention", in_fp8}).ends_with("out=bf16[2, 99, 4, 16] lse=f32[2, 4, 99] workspace=i8[24704]"));
  CHECK(stages_of({"attention", in_fp8, {"schedule=portable"}}) == Stages{whole});
  CHECK(stages_of({"attention", in_fp8 + "v=e4m3fn[2,99,2,136]"}) == Stages{whole});
}

TEST_CASE("a named schedule is refused on a chip that lacks it") {
  const Target other = Target::named("gfx942");
  for (const char* op : {"attention", "attention_backward"})
    CHECK_THROWS_WITH(
        ops::example_of({op, dense(20, 24), {"schedule=hopper"}}, other),
        doctest::Contains("schedule is hopper, but the target is gfx942; use auto or portable, or sm_90a"));
}

TEST_CASE("a backward pass with few keys takes whole heads, if those fill the chip as well") {
  CHECK(stages_of({"attention_backward", dense(197, 197, 128)}) == Stages{head});
  CHECK(stages_of({"attention_backward", dense(9000, 128, 1)}) == Stages{head});
  CHECK(stages_of({"attention_backward", dense(9000, 197, 1)}) == Stages{prepare, keys, finish});
  CHECK(stages_of({"attention_backward", dense(197, 257, 128)}) == Stages{prepare, keys, finish});
  CHECK(stages_of({"attention_backward", dense(197, 1024, 1), {"schedule=short"}}) == Stages{head});
  CHECK(stages_of({"attention_backward", dense(197, 197, 128), {"schedule=hopper"}}) == Stages{prepare, keys, finish});
  for (const int64_t batch : {1, 67, 128})
    CHECK(stages_of({"attention_backward", dense(197, 197, batch), {"deterministic=true"}}) == Stages{head});
}

TEST_CASE("a backward pass has no atomic sum if it is deterministic, or has few keys and large heads") {
  const Words portable{"schedule=portable"};
  CHECK(stages_of({"attention_backward", dense(9000, 256, 2, 40), portable}) == Stages{queries, keys});
  CHECK(stages_of({"attention_backward", dense(9000, 257, 2, 40), portable}) == Stages{prepare, keys, finish});
  CHECK(stages_of({"attention_backward", dense(9000, 256, 2, 32), portable}) == Stages{prepare, keys, finish});
  CHECK(stages_of({"attention_backward", dense(900, 768, 2, 128)}) == Stages{queries, keys});
  CHECK(stages_of({"attention_backward", dense(900, 900, 2, 128)}) == Stages{prepare, keys, finish});
  CHECK(stages_of({"attention_backward", dense(900, 900, 2, 128), {"causal=top_left"}}) == Stages{queries, keys});
  CHECK(stages_of({"attention_backward", dense(900, 9000, 2, 256)}) == Stages{queries, keys});
  CHECK(stages_of({"attention_backward", dense(30, 9000)}) == Stages{prepare, keys, finish});
  for_each_call({"attention_backward", dense(30, 9000), {"deterministic=true"}},
                [](const Call& call) { CHECK_FALSE(call.tensors[ops::slot::dq_sum]); });
  CHECK(stages_of({"attention_backward", dense(30, 9000) + "bias=f32[1]" + "sinks=f32[4]", {"bias_grad=true"}}) ==
        Stages{prepare, keys, finish, bias, sinks});
}

TEST_CASE("lengths, windows and floats leave attention few keys") {
  for (const auto& [op, expected] : {std::pair("attention", 3), {"attention_backward", 4}}) {
    std::set<std::string> keys;
    for (int64_t length = 1; length <= 2000; ++length) {
      const Words options{fmt::format("window_left={}", length / 2), fmt::format("softcap={}", length),
                          fmt::format("softmax_scale={}", 1.0 / static_cast<double>(length))};
      for_each_call({op, dense(length, 1 + (length * 37 % 2000), 1 + (length % 5), 64), options},
                    [&](const Call& call) {
                      std::string key = fmt::to_string(fmt::join(call.constants, " "));
                      for (int position = 0; position < std::ssize(call.tensors); ++position) {
                        const TensorClass kind = classify(call, position);
                        key += fmt::format(" {},{},{}", kind.rank, kind.unit_axis, kind.alignment);
                      }
                      keys.insert(key);
                    });
    }
    CHECK(std::ssize(keys) == expected);
  }
}

TEST_CASE("a signature's unknown extents make pages and a bias agree") {
  const auto check = [](const std::string& page_size, const std::string& pages, const std::string& bias_keys,
                        const std::vector<std::string>& options = {}) {
    INFO(page_size, " ", pages, " ", bias_keys);
    const ops::Signature signature{"attention",
                                   {"q=f16[?,100,?,64]", "k=f16[?," + page_size + ",?,64]",
                                    "page_table=i32[?," + pages + "]", "bias=f32[?,?,1," + bias_keys + "]"},
                                   options};
    CHECK_NOTHROW(ops::example_of(signature, Target::named("sm_80")));
  };
  for (const char* bias_keys : {"?", "5", "100"}) {
    check("?", "?", bias_keys);
    check("3", "?", bias_keys);
    check("?", "4", bias_keys);
  }
  check("16", "10", "?", {"max_seqlen_k=50"});
}

TEST_CASE("attention on empty input writes whatever has elements") {
  const auto run = [](const std::string& text) {
    SampleCall call(text);
    call.request.launch(call.device.stream());
    return call.take_outputs();
  };
  for (const char* schedule : {"portable", "decode"}) {
    const auto outputs =
        run(fmt::format("attention q=f16[1,4,2,8] k=f16[1,0,1,8] v=f16[1,0,1,8] schedule={}", schedule));
    CHECK(floats_in(outputs, "out", f16) == std::vector<float>(64, 0));
    CHECK(floats_in(outputs, "lse", f32) == std::vector<float>(8, -INFINITY));
  }
  const auto backward = [&](int batch, int queries, int keys) {
    return run(fmt::format("attention_backward q=f16[{0},{1},2,8] k=f16[{0},{2},1,8] v=f16[{0},{2},1,8] "
                           "out=f16[{0},{1},2,8] dout=f16[{0},{1},2,8] lse=f32[{0},2,{1}] bias=f32[1] bias_grad=true",
                           batch, queries, keys));
  };
  CHECK(floats_in(backward(1, 4, 0), "dq", f16) == std::vector<float>(64, 0));
  for (const int keys : {4, 300}) {
    const auto outputs = backward(1, 0, keys);
    for (const char* name : {"dk", "dv"})
      CHECK(floats_in(outputs, name, f16) == std::vector<float>(keys * size_t{8}, 0));
    CHECK(floats_in(outputs, "dbias", f32) == std::vector<float>{0});
  }
  CHECK(floats_in(backward(0, 4, 4), "dbias", f32) == std::vector<float>{0});

  CHECK(stages_of({"attention", dense(0, 5)}).empty());
  CHECK(stages_of({"attention", dense(5, 5, 0)}).empty());
  CHECK(stages_of({"attention_backward", dense(0, 0)}).empty());
  CHECK(stages_of({"merge_attention", {"out_a=f16[2,0,3,8]"}}).empty());
}

TEST_CASE("a workspace may lie at any multiple of 4, and a warm call's checks allocate nothing") {
  for (const char* text : {"attention q=f16[1,2,2,8] k=f16[1,9,1,8] v=f16[1,9,1,8] bias=f32[9]",
                           "attention_backward q=f16[1,2,2,8] k=f16[1,9,1,8] v=f16[1,9,1,8] out=f16[1,2,2,8] "
                           "dout=f16[1,2,2,8] lse=f32[1,2,32]"}) {
    SampleCall call(text);
    call.request.launch(call.device.stream());
    const SampleCall::Contents expected = call.take_outputs();
    const CacheCounters before = cache_counters();

    const int64_t bytes = call["workspace"].shape[0];
    const Array larger(call.device, i8, {bytes + 4});
    call.change("workspace", larger.tensor().slice(0, 4, bytes + 4)).request.launch(call.device.stream());
    CHECK((call.take_outputs() == expected));
    CHECK(cache_counters().compiles + cache_counters().disk_hits == before.compiles + before.disk_hits);

    const uint64_t allocated = allocations();
    call.request.prepare(call.device);
    CHECK(allocations() == allocated);
  }
}

} // namespace octile::test
