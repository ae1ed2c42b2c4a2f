// The tiles for FP8 products fill their registers, so each row of their table is assembled.

#include <fmt/ranges.h>

#include "octile/op_trace.h"
#include "tests/attention/run.h"
#include "tests/ops/assembly.h"

namespace octile::test {

TEST_CASE("spills: none with FP8 queries, with or without lse") {
  const Target target = Target::named("sm_90a");
  const std::string causal = "causal=bottom_right";
  std::vector<ops::Signature> features{{"attention", {}, {}}};
  if (full_run())
    features.insert(features.end(), {{"attention", {}, {causal}},
                                     {"attention", {"sinks=f32[16]"}, {causal, "window_left=100"}},
                                     {"attention", {}, {causal, "softcap=30"}},
                                     {"attention", {"seqlens_k=i32[4]"}, {causal}},
                                     {"attention", {}, {"format=e4m3fn"}}});
  for (const ops::Signature& feature : features) {
    for (const auto& [length, head_size] : {std::pair(4096, 128), {4096, 64}, {1024, 128}, {82, 32}, {4096, 96}}) {
      for (const bool has_lse : {true, false}) {
        ops::Signature signature = feature;
        for (const char name : {'q', 'k', 'v'}) {
          signature.tensors.push_back(fmt::format("{}=e4m3fn[4,{},16,{}]", name, length, head_size));
          signature.tensors.push_back(fmt::format("{}_scale=f32[1]", name));
        }
        if (!has_lse) signature.tensors.emplace_back("lse=none");
        INFO(fmt::format("{} {}", signature.tensors, signature.options));
        check_with_ptxas(ops::trace(signature, target).back().compile(target).code, target);
      }
    }
  }
}

} // namespace octile::test
