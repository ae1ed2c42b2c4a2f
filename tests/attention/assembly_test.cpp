// Attention's kernels as each target's own code: they use its matrix instruction, fit it, and spill nothing.

#include <set>

#include <fmt/format.h>

#include "octile/op_trace.h"
#include "tests/attention/run.h"
#include "tests/ops/assembly.h"

namespace octile::test {
namespace {

struct Variant {
  std::string name;
  bool backward = false;
  int64_t queries = 0;
  int64_t keys = 0;
  std::vector<std::string> stages; ///< In the order of their launches.
  std::vector<std::string> tensors, options;
};

const Variant forward_long{"forward, long", false, 4096, 4096, {"whole"}};
const Variant forward_short{"forward, short", false, 197, 197, {"whole"}};
const Variant decoding{"decode", false, 1, 4096, {"split", "merge"}, {"seqlens_k=i32[4]"}};
const Variant paged{"decode, paged", false, 1, 16, {"split", "merge"}, {"seqlens_k=i32[4]", "page_table=i32[4,256]"}};
const Variant one_pass{"backward, long", true, 4096, 4096, {"prepare", "keys", "finish"}};
const Variant two_passes{"backward, deterministic", true, 4096, 4096, {"queries", "keys"}, {}, {"deterministic=true"}};
const Variant portable{"forward, portable", false, 4096, 4096, {"whole"}, {}, {"schedule=portable"}};
const Variant portable_one_pass{"backward, portable", true, 4096, 4096, {"prepare", "keys", "finish"}, {},
                                {"schedule=portable"}};
const Variant portable_short{"backward, portable and short",
                             true,
                             197,
                             197,
                             {"queries", "keys"},
                             {},
                             {"schedule=portable", "deterministic=true"}};
const Variant backward_short{"backward, short", true, 197, 197, {"head"}, {}, {"schedule=short"}};
const Variant few_queries{"backward, short, with many keys", true, 197, 4096, {"prepare", "keys", "finish"}};
const Variant with_bias{"backward, with dbias and dsinks",
                        true,
                        4096,
                        4096,
                        {"", "", "", "bias", "sinks"}, // An empty name is a stage that is not looked at.
                        {"bias=bf16[1,16,4096,4096]", "sinks=f32[16]"},
                        {"bias_grad=true"}};
const std::vector<Variant> all_variants{forward_long, forward_short,  decoding,       paged,       one_pass,
                                        two_passes,   backward_short, portable_short, few_queries, with_bias};

/// Those that differ from the above only on a chip with the hopper schedule.
std::vector<Variant> hopper_variants() {
  std::vector<Variant> all{portable, portable_one_pass, {"forward, FP8", false, 4096, 4096, {"prepare", "whole"}}};
  for (const int64_t length : {82, 128, 256, 1024}) {
    all.push_back({fmt::format("forward, {}", length), false, length, length, {"whole"}});
    if (length <= 256)
      all.push_back({fmt::format("backward, {}", length), true, length, length, {"head"}, {}, {"schedule=short"}});
  }
  return all;
}

struct Job {
  Variant variant;
  int64_t head_size = 128;
  bool causal = true;
  std::string type = "bf16";

  Job(Variant variant, int64_t head_size, bool causal)
      : variant(std::move(variant)), head_size(head_size), causal(causal),
        type(this->variant.name.ends_with("FP8") ? "e4m3fn"
             : causal                            ? "bf16"
                                                 : "f16") {}

  ops::Signature signature() const {
    ops::Signature made{variant.backward ? "attention_backward" : "attention", variant.tensors, variant.options};
    made.tensors.push_back(fmt::format("q={}[4,{},16,{}]", type, variant.queries, head_size));
    made.tensors.push_back(fmt::format("k={}[4,{},4,{}]", type, variant.keys, head_size));
    if (causal) made.options.emplace_back("causal=bottom_right");
    return made;
  }
};

std::string matrix_instruction(const Target& target, const Job& job, const std::string& stage) {
  const std::string& type = job.type;
  const bool is_portable =
      stage == "split" || stage == "bias" || job.variant.name.find("portable") != std::string::npos;
  if (target.has(Feature::warpgroups) && !is_portable) return "wgmma.mma_async.sync.aligned.m64n";
  if (target.vendor == Vendor::nvidia) return fmt::format("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32", type);
  // These stages sum only over the head, or over 16 keys.
  const bool sums_by_16 = job.head_size % 32 != 0 && (stage == "split" || stage == "bias");
  if (target.name == "gfx950" && !sums_by_16) return "v_mfma_f32_16x16x32_" + type;
  if (target.name == "gfx950" || target.name == "gfx942") return "v_mfma_f32_16x16x16_" + type;
  if (target.name == "gfx90a") return "v_mfma_f32_16x16x16" + type;
  return "v_wmma_f32_16x16x16_" + type;
}

/// Compiles each stage, checks that it fits the target, and calls `inspect(stage, artifact)`.
template <class Inspect> void for_each_stage(const Target& target, const Job& job, const Inspect& inspect) {
  const std::vector<Program> programs = ops::trace(job.signature(), target);
  REQUIRE(programs.size() == job.variant.stages.size());
  for (size_t index = 0; index < programs.size(); ++index) {
    const std::string& stage = job.variant.stages[index];
    if (stage.empty()) continue;
    INFO(fmt::format("{}: {}, stage {}, {} D={}{}", target.name, job.variant.name, stage, job.type, job.head_size,
                     job.causal ? " causal" : ""));
    Artifact artifact;
    CHECK_NOTHROW(artifact = programs[index].compile(target));
    for (const Launch& launch : artifact.launches) {
      CHECK(launch.shared_bytes <= target.shared_bytes);
      CHECK(launch.threads <= target.max_threads);
      inspect(stage, artifact);
    }
  }
}

void check_clean(const Target& target, const Job& job) {
  for_each_stage(target, job, [&](const std::string& stage, const Artifact& artifact) {
    const bool nvidia = target.vendor == Vendor::nvidia;
    if (nvidia) check_with_ptxas(artifact.code, target);
    const std::string code = nvidia ? artifact.code : checked_disassembly(artifact.code, target);
    const bool multiplies = !std::set<std::string>{"merge", "prepare", "finish", "sinks"}.contains(stage);
    CHECK((count_lines(code, matrix_instruction(target, job, stage)) > 0) == multiplies);
  });
}

/// The largest heads may take other stages.
void check_fits(const Target& target, const Job& job) {
  INFO(target.name, ": ", job.variant.name);
  for (const Program& program : ops::trace(job.signature(), target))
    for (const Launch& launch : program.compile(target).launches) CHECK(launch.shared_bytes <= target.shared_bytes);
}

} // namespace

TEST_CASE("assembly: every target's forward pass has its matrix instruction, and no spill") {
  bool causal = false;
  for (const Target& target : Target::all()) check_clean(target, {forward_long, 128, causal = !causal});
}

TEST_CASE("assembly: no stage spills, on one target of each vendor") {
  for (const char* name : {"sm_90a", "gfx942"})
    for (const Variant& variant : {decoding, one_pass, backward_short, portable_short})
      check_clean(Target::named(name), {variant, 128, true});
}

TEST_CASE("assembly: heads that 4 warps cannot share spill nothing on the chip with the fewest registers") {
  check_clean(Target::named("gfx1100"), {one_pass, 80, true});
  check_clean(Target::named("gfx1100"), {backward_short, 112, true});
}

TEST_CASE("assembly: head size 256 fits the targets with the least shared memory") {
  for (const char* name : {"sm_89", "gfx942"})
    for (const Variant& variant : {forward_long, one_pass}) check_fits(Target::named(name), {variant, 256, true});
}

TEST_CASE("assembly: every variant, on every target") {
  if (!full_run()) {
    MESSAGE("SKIPPED: this case needs OCTILE_TEST_FULL");
    return;
  }
  for (const Target& target : Target::all()) SUBCASE(target.name.c_str()) {
      std::vector<Variant> variants = all_variants;
      if (target.has(Feature::warpgroups)) std::ranges::copy(hopper_variants(), std::back_inserter(variants));
      for (const Variant& variant : variants) {
        for (const int64_t head_size : {128, 64})
          for (const bool causal : {true, false}) check_clean(target, {variant, head_size, causal});
        for (const int64_t head_size : {32, 80, 96, 112}) check_clean(target, {variant, head_size, true});
        if (variant.stages.front() != "head") check_fits(target, {variant, 256, true});
      }
    }
}

} // namespace octile::test
