// The message for each wrong argument of the attention ops, and that nothing is written.

#include <cmath>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/ops/sample_call.h"

namespace octile::test {
namespace {

const std::string qkv = " q=f16[2,20,4,16] k=f16[2,24,2,16] v=f16[2,24,2,8]";
const std::string dense = "attention" + qkv;
const std::string packed =
    "attention q=f16[40,4,16] k=f16[50,2,16] v=f16[50,2,8] cu_seqlens_q=i32[3] cu_seqlens_k=i32[3]";
const std::string paged = "attention q=f16[2,1,4,16] k=e4m3fn[7,4,2,16] v=e4m3fn[7,4,2,8] page_table=i32[2,3]";
const std::string backward = "attention_backward" + qkv + " out=f16[2,20,4,8] lse=f32[2,4,20] dout=f16[2,20,4,8]";
const std::string merge = "merge_attention out_a=f16[2,5,3,8] lse_a=f32[2,3,5] out_b=f32[2,5,3,8] lse_b=f32[2,3,5]";

std::string refusal(const std::string& valid, const std::string& change) {
  return SampleCall(valid).change(change).refusal();
}

/// With one tensor in the memory of another.
std::string refusal_of_overlap(const std::string& valid, const std::string& moved, const std::string& onto) {
  SampleCall call(valid);
  Tensor tensor = call[moved];
  tensor.data = call[onto].data;
  return call.change(moved, tensor).refusal();
}

bool names_both(const std::string& message, const std::string& one, const std::string& other) {
  return message.find(one) != std::string::npos && message.find(other) != std::string::npos;
}

} // namespace

TEST_CASE("refused: attention's queries, keys and values") {
  CHECK(refusal(dense, "q=") == "q is missing; pass q with the shape [B, Sq, H, D]");
  CHECK(refusal(dense, "v=") == "v is missing; pass v with the shape [B, Sk, Hk, Dv]");
  CHECK(refusal(dense, "q=f32[2,20,4,16]") == "q is f32; pass it as f16 or bf16 or, forward, in a named FP8 format");
  CHECK(refusal(dense, "q=e4m3fn[2,20,4,16]") == "k is f16, but q is e4m3fn; pass k and v in a named FP8 format too");
  CHECK(refusal(dense, "k=bf16[2,24,2,16] v=bf16[2,24,2,8]") ==
        "k is bf16, but q is f16; pass k and v as f16, or in a named FP8 format");
  CHECK(refusal(dense, "v=e5m2[2,24,2,8]") == "v is e5m2, but k is f16; pass v as f16");
  CHECK(refusal(dense, "q=f16[40,4,16]") ==
        "q is f16[40, 4, 16], but there is no cu_seqlens_q; pass q with the shape [B, Sq, H, D]");
  CHECK(refusal(dense, "k=f16[2,16]") == "k is f16[2, 16]; pass k with the shape [B, Sk, Hk, D]");
  CHECK(refusal(dense, "k=f16[1,24,2,16]") ==
        "k is f16[1, 24, 2, 16], but q is f16[2, 20, 4, 16]; pass k with a batch of 2");
  CHECK(refusal(dense, "k=f16[2,24,2,8]") ==
        "k is f16[2, 24, 2, 8], but q is f16[2, 20, 4, 16]; pass k with a head size of 16");
  CHECK(refusal(dense, "v=f16[2,23,2,8]") ==
        "v is f16[2, 23, 2, 8], but k is f16[2, 24, 2, 16]; pass v with the shape [2, 24, 2, Dv]");
  for (const int size : {0, 12, 264}) {
    CHECK(refusal(dense, fmt::format("q=f16[2,20,4,{}]", size)) ==
          fmt::format("q is f16[2, 20, 4, {0}], with a head size of {0}; use a multiple of 8 from 8 to 256", size));
    CHECK(refusal(dense, fmt::format("v=f16[2,24,2,{}]", size)).starts_with("v is f16[2, 24, 2, "));
  }
  for (const int heads : {0, 3, 8})
    CHECK(refusal(dense, fmt::format("k=f16[2,24,{},16]", heads)) ==
          fmt::format("q has 4 heads, and k has {}; give q a multiple of the heads of k, and each at least 1", heads));
  CHECK(refusal(dense, "q=f16[2,1073741825,4,16]") ==
        "q is f16[2, 1073741825, 4, 16], which makes 1073741825 queries; pass at most 2^30");
  CHECK(refusal(dense, "k=f16[2,1073741825,2,16]").ends_with("1073741825 keys; pass at most 2^30"));
}

TEST_CASE("refused: attention's bias, sinks and outputs") {
  CHECK(refusal(dense, "bias=i32[24]") == "bias is i32; pass it as f32, f16 or bf16");
  for (const char* shape : {"20", "25", "2,20,24", "1,1,1,20,24"})
    CHECK(
        refusal(dense, fmt::format("bias=f32[{}]", shape)).ends_with("pass a shape that broadcasts to [2, 4, 20, 24]"));
  CHECK(refusal(packed, "bias=f32[30,30]") ==
        "bias is f32[30, 30]; pass a shape that broadcasts to [2, 4, 40, 50], or set max_seqlen_q and max_seqlen_k");
  CHECK(refusal(packed, "bias=f32[30,30] max_seqlen_q=30 max_seqlen_k=31").ends_with("to [2, 4, 30, 31]"));
  CHECK(refusal(dense, "sinks=f32[2]") == "sinks is f32[2], but q is f16[2, 20, 4, 16]; pass sinks as f32[4]");

  CHECK(refusal(dense, "out=") == "out is missing; pass out with the shape [B, Sq, H, Dv]");
  CHECK(refusal(dense, "out=f16[2,20,4,16]") ==
        "out is f16[2, 20, 4, 16], but v is f16[2, 24, 2, 8]; pass out as f16[2, 20, 4, 8]");
  CHECK(refusal(dense, "to=f32") == "out is f16, but to is f32; pass out as f32, or set to to f16");
  CHECK(refusal(dense, "lse=f32[2,20,4]") ==
        "lse is f32[2, 20, 4], but q is f16[2, 20, 4, 16]; pass lse as f32[2, 4, 20]");
  CHECK(refusal(dense, "out_scale=f32[2,20,4]") == "out_scale is given, but out_q is missing; pass both or neither");
  CHECK(refusal(dense, "amax_floor=1").starts_with("amax_floor is 1, but format is none"));

  const std::string quantised = dense + " format=e5m2";
  CHECK(refusal(quantised, "out=f16[2,20,4,8]").starts_with("out is given, but with a format"));
  CHECK(refusal(quantised, "to=f16") == "to is f16, but with a format there is no out; leave out to or format");
  CHECK(refusal(quantised, "format=fp8").starts_with("out_q is e5m2, but format is fp8, which is e4m3fn on sm_90a"));
  CHECK(refusal(quantised, "out_scale=") == "out_scale is missing; pass out_scale with the shape [B, Sq, H]");
  CHECK(refusal(quantised, "fp8_max=0").starts_with("fp8_max is 0"));
}

TEST_CASE("refused: packed sequences and paged keys") {
  CHECK(refusal(packed, "q=f16[1,40,4,16]") ==
        "q is f16[1, 40, 4, 16], but cu_seqlens_q is given; pass q with the shape [total, H, D]");
  CHECK(refusal(packed, "cu_seqlens_k=") ==
        "k is f16[50, 2, 16], but there is no cu_seqlens_k; pass k with the shape [B, Sk, Hk, D]");
  CHECK(refusal(packed, "cu_seqlens_q=i64[3]") == "cu_seqlens_q is i64[3]; pass it as i32[B + 1]");
  CHECK(refusal(packed, "cu_seqlens_q=i32[0]") == "cu_seqlens_q is i32[0]; pass it as i32[B + 1]");
  CHECK(refusal(packed, "cu_seqlens_q=i32[1]").ends_with("which holds no sequence; pass at least two offsets"));
  CHECK(refusal(packed, "cu_seqlens_k=i32[2]") ==
        "cu_seqlens_k is i32[2], but cu_seqlens_q is i32[3]; pass cu_seqlens_k as i32[3]");
  CHECK(refusal(packed, "page_table=i32[2,3]").starts_with("cu_seqlens_k is given, but so is page_table"));
  CHECK(refusal(dense, "seqlens_k=i32[3]") ==
        "seqlens_k is i32[3], but q is f16[2, 20, 4, 16]; pass seqlens_k as i32[2]");

  CHECK(refusal(paged, "page_table=i32[6]") ==
        "page_table is i32[6], but q is f16[2, 1, 4, 16]; pass page_table as i32[2, pages]");
  CHECK(refusal(paged, "page_table=i32[2,268435457]").ends_with("1073741828 keys a sequence; pass at most 2^30"));
  CHECK(refusal(paged, "k=e4m3fn[7,0,2,16] v=e4m3fn[7,0,2,8]").ends_with("use pages of at least 1 key"));
  CHECK(refusal(paged, "k_scale=f32[2]") == "k_scale is f32[2]; pass it as f32[1] or f32[2, 2]");
  CHECK(refusal(paged, "v_scale=f16[1]") == "v_scale is f16[1]; pass it as f32[1] or f32[2, 2]");
  CHECK(refusal(paged, "q_scale=f32[1]").starts_with("q_scale is given, but q is f16; pass q in FP8"));
  CHECK(refusal(dense, "k_scale=f32[1]") ==
        "k_scale is given, but k and v are f16; pass them in FP8, or leave k_scale out");
}

TEST_CASE("refused: attention's options and workspace") {
  for (const std::string& call : {dense, backward}) {
    CHECK(refusal(call, "schedule=hopper bias=f32[24]") ==
          "schedule is hopper, which takes no bias; use auto or portable");
    CHECK(refusal(call, "schedule=short k=f16[2,1025,2,16] v=f16[2,1025,2,8]") ==
          "schedule is short, but a sequence may have 1025 keys; use auto, or at most 1024 keys");
    CHECK(refusal(call, "max_seqlen_k=1073741825").starts_with("max_seqlen_k is 1073741825; use a length"));
  }
  CHECK(refusal(backward, "schedule=short v=f16[2,24,2,136]") ==
        "schedule is short, but D is 16 and Dv is 136; use auto, or head sizes of at most 128");
  CHECK(refusal(backward, "schedule=short q=f16[2,20,4,256] k=f16[2,24,2,256]")
            .starts_with("schedule is short, but D is 256 and Dv is 8;"));
  CHECK(refusal(paged, "schedule=hopper") == "schedule is hopper, which takes no pages; use auto or portable");
  CHECK(refusal(dense, "schedule=hopper k=e5m2[2,24,2,16] v=e5m2[2,24,2,8]") ==
        "schedule is hopper, which takes FP8 only if q, k and v are all e4m3fn or e5m2; use auto or portable");
  CHECK(refusal(dense, "schedule=hopper q=e5m2[2,20,4,16] k=e5m2[2,24,2,16] v=e5m2[2,24,2,136]") ==
        "schedule is hopper, which takes FP8 values of at most 128 columns; use auto or portable");
  CHECK(refusal(dense, "split_size=1073741825") == "split_size is 1073741825; use a count of keys from 1 to 2^30");
  for (const std::string& call : {paged, backward}) {
    const int64_t bytes = SampleCall(call)["workspace"].shape[0];
    CHECK(refusal(call, "workspace=") ==
          fmt::format("workspace is missing; pass {0} bytes of device memory as i8[{0}]", bytes));
    CHECK(refusal(call, fmt::format("workspace=i8[{}]", bytes - 1)).find(fmt::format("needs {} bytes", bytes)) !=
          std::string::npos);
  }

  const SampleCall call(dense);
  const auto typed = [&](auto change) {
    ops::Attention args{.q = call["q"], .k = call["k"], .v = call["v"], .out = call["out"]};
    change(args);
    return usage_error_of([&] { ops::attention(call.device.stream(), args); });
  };
  CHECK(typed([](auto& a) { a.softmax_scale = INFINITY; }) ==
        "attention: softmax_scale is inf; use a finite number, or leave it unset");
  CHECK(typed([](auto& a) { a.softcap = -1; }) == "attention: softcap is -1; use a finite number that is at least 0");
  CHECK(typed([](auto& a) { a.softcap = NAN; }).starts_with("attention: softcap is nan"));
  CHECK(typed([](auto& a) { a.window_right = -2; }) ==
        "attention: window_right is -2; use a count of keys, or -1 for no limit");
  CHECK(typed([](auto& a) { a.max_seqlen_q = -1; }).starts_with("attention: max_seqlen_q is -1"));
  CHECK(typed([](auto& a) { a.split_size = 0; }).starts_with("attention: split_size is 0"));
  CHECK(typed([](auto& a) { a.format = f16; }).starts_with("attention: format is f16"));
  CHECK(typed([](auto& a) { a.out_q = a.out; }) == "attention: out_q is f16; pass it in an FP8 format");
  CHECK(typed([](auto& a) { a.causal = std::bit_cast<Causal>(uint8_t{3}); }) ==
        "attention: causal is 3; use one of none, bottom_right, top_left");
}

TEST_CASE("refused: attention_backward") {
  CHECK(refusal(backward, "schedule=decode") == "schedule is decode, which is forward only; use auto or portable");
  for (const char* name : {"page_table", "q_scale", "k_scale", "v_scale"})
    CHECK(refusal(backward, fmt::format("{}=f32[1]", name))
              .starts_with(fmt::format("{} is given, but it is forward only", name)));
  CHECK(refusal(backward, "k=e5m2[2,24,2,16] v=e5m2[2,24,2,8]") ==
        "k is e5m2, but FP8 keys are forward only; pass k and v as f16");
  CHECK(refusal(backward, "q=e5m2[2,20,4,16]") == "q is e5m2, but FP8 queries are forward only; pass q as f16 or bf16");
  CHECK(refusal(backward, "dout=f32[2,20,4,8]").ends_with("pass dout as f16[2, 20, 4, 8]"));
  CHECK(refusal(backward, "out=") == "out is missing; pass out with the shape [B, Sq, H, Dv]");
  CHECK(refusal(backward, "lse=f32[2,4,19]") ==
        "lse is f32[2, 4, 19], but q is f16[2, 20, 4, 16]; pass lse as f32[2, 4, 20], or with a longer last axis");
  CHECK(refusal(backward, "dk=f16[2,24,4,16]").starts_with("dk is f16[2, 24, 4, 16], but k is f16[2, 24, 2, 16]"));
  CHECK(refusal(backward, "dv=") == "dv is missing; pass dv with the shape [B, Sk, Hk, Dv]");
  CHECK(refusal(backward, "bias_grad=true") ==
        "bias_grad is true, but bias is missing; pass bias, or leave bias_grad out");
  CHECK(refusal(backward, "dbias=f32[24]") == "dbias is given, but bias is missing; pass bias, or leave dbias out");
  CHECK(refusal(backward, "bias=f32[24] bias_grad=true").starts_with("dbias is missing"));
  CHECK(refusal(backward, "bias=f32[24] dbias=f16[24]") == "dbias is f16, but bias is f32; pass dbias as f32");
  CHECK(refusal(backward, "sinks=f32[4]") == "sinks is given, but dsinks is missing; pass both or neither");
  CHECK(refusal(backward, "dsinks=f32[4]") == "dsinks is given, but sinks is missing; pass both or neither");
}

TEST_CASE("refused: merge_attention") {
  CHECK(refusal(merge, "out_a=f16[30,8]") ==
        "out_a is f16[30, 8]; pass it with the shape [B, Sq, H, Dv] or [total, H, Dv]");
  CHECK(refusal(merge, "out_a=f16[2,5,3,4]").ends_with("use a multiple of 8 from 8 to 256"));
  CHECK(refusal(merge, "out_b=e5m2[2,5,3,8]") == "out_b is e5m2; pass it as f32, f16 or bf16");
  CHECK(refusal(merge, "out_b=f16[2,4,3,8]").ends_with("pass out_b with the shape [2, 5, 3, 8]"));
  CHECK(refusal(merge, "lse_b=f32[2,5,3]").ends_with("pass lse_b as f32[2, 3, 5], or with a longer last axis"));
  CHECK(refusal(merge, "lse=f32[2,3,6]").ends_with("pass lse as f32[2, 3, 5]"));
  CHECK(refusal(merge, "lse_a=f32[2,3,6] lse=f32[2,3,6]").ends_with("pass lse as f32[2, 3, 5]"));
  CHECK(refusal(merge, "to=bf16") == "out is f16, but to is bf16; pass out as bf16, or set to to f16");
}

TEST_CASE("refused: an output of attention that shares memory") {
  CHECK(names_both(refusal_of_overlap(dense, "out", "q"), "out ", " q"));
  CHECK(names_both(refusal_of_overlap(backward, "dv", "dk"), "dv", "dk"));
  CHECK(names_both(refusal_of_overlap(backward, "dq", "q"), "dq", " q"));
  CHECK(names_both(refusal_of_overlap(merge, "lse", "lse_b"), "lse ", "lse_b"));
}

TEST_CASE("refused: a workspace that shares memory, or has none, by that name") {
  const std::string in_fp8 = "attention q=e4m3fn[2,20,4,16] k=e4m3fn[2,24,2,16] v=e4m3fn[2,24,2,16]";
  for (const std::string& call : {paged, in_fp8, backward}) {
    const std::string message = refusal_of_overlap(call, "workspace", "k");
    INFO(message);
    CHECK(message.starts_with("workspace (its part at 0x"));
    CHECK(message.ends_with("give workspace memory of its own"));

    SampleCall sample(call);
    sample.change("workspace", Tensor(nullptr, i8, {sample["workspace"].shape[0]}));
    CHECK(usage_error_of([&] {
            sample.request.launch(sample.device.stream());
          }).ends_with("the pointer of workspace is null; pass device memory"));
  }
}

} // namespace octile::test
