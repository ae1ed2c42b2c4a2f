// Each feature takes registers from tiles that were chosen to fill them, so each is assembled in each pass.

#include <bit>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/custom_attention.h"
#include "octile/op_trace.h"
#include "tests/attention/run.h"
#include "tests/ops/assembly.h"

namespace octile::test {
namespace {

enum class Pass : uint8_t { forward, backward, deterministic };

struct Form {
  Pass pass;
  int64_t length;
  int64_t head_size;
};

/// The batch is such that `auto` takes short heads whole.
constexpr int64_t batch = 66;

std::vector<Form> forms(const std::vector<int64_t>& head_sizes = {64, 128, 256}) {
  if (!full_run()) return {{Pass::forward, 4096, 128}, {Pass::backward, 4096, 128}};
  std::vector<Form> all;
  for (const int64_t head_size : head_sizes) {
    for (const int64_t length : {197, 4096})
      all.insert(all.end(), {{Pass::forward, length, head_size}, {Pass::backward, length, head_size}});
    all.push_back({Pass::deterministic, 4096, head_size});
  }
  return all;
}

void check_all(const Form& form, const std::vector<Program>& programs, const Target& target) {
  REQUIRE_FALSE(programs.empty());
  for (int index = 0; const Program& program : programs) {
    INFO(fmt::format("pass {}, length {}, D={}, launch {}", fmt::underlying(form.pass), form.length, form.head_size,
                     index++));
    const Artifact artifact = program.compile(target);
    if (target.vendor == Vendor::nvidia)
      check_with_ptxas(artifact.code, target);
    else
      checked_disassembly(artifact.code, target);
  }
}

struct Features {
  bool packed = false;
  std::vector<std::string> tensors, options;
};

ops::Signature signature_of(const Features& features, const Form& form) {
  ops::Signature made{form.pass == Pass::forward ? "attention" : "attention_backward", features.tensors,
                      features.options};
  const std::string rows =
      features.packed ? fmt::to_string(batch * form.length) : fmt::format("{},{}", batch, form.length);
  made.tensors.push_back(fmt::format("q=bf16[{},16,{}]", rows, form.head_size));
  made.tensors.push_back(fmt::format("k=bf16[{},4,{}]", rows, form.head_size));
  if (features.packed)
    for (const char side : {'q', 'k'}) {
      made.tensors.push_back(fmt::format("cu_seqlens_{}=i32[{}]", side, batch + 1));
      made.options.push_back(fmt::format("max_seqlen_{}={}", side, form.length));
    }
  if (form.pass == Pass::deterministic) made.options.emplace_back("deterministic=true");
  return made;
}

/// Tracing follows no address, so these lie apart where there is no memory.
class Phantoms {
public:
  Tensor operator()(DType type, const Shape& shape) {
    next_ += uintptr_t{1} << 40;
    return {std::bit_cast<void*>(next_), type, shape};
  }

private:
  uintptr_t next_ = 0;
};

} // namespace

// The first case, since it needs a process that has linked nothing yet.
TEST_CASE("spills: a target's code is the same after another's has been compiled") {
  const auto code_for = [](const char* name) {
    const Target target = Target::named(name);
    std::string code;
    for (const Program& program : ops::trace(signature_of({}, {Pass::backward, 4096, 128}), target))
      code += program.compile(target).code;
    return code;
  };
  const std::string nvidia = code_for("sm_90a");
  const std::string amd = code_for("gfx942");
  CHECK((code_for("sm_90a") == nvidia));
  CHECK((code_for("gfx942") == amd));
}

TEST_CASE("spills: none with packed sequences, windows, a softcap, sinks or lengths on the device") {
  const Target target = Target::named("sm_90a");
  const std::string causal = "causal=bottom_right";
  std::vector<Features> sets{{true, {}, {causal, "window_left=100", "softcap=30"}}};
  if (full_run())
    sets.insert(sets.end(), {{true, {}, {causal}},
                             {true, {}, {"window_left=100", "window_right=100"}},
                             {false, {}, {causal, "window_left=100"}},
                             {false, {}, {causal, "softcap=30"}},
                             {false, {"sinks=f32[16]"}, {causal}},
                             {false, {fmt::format("seqlens_k=i32[{}]", batch)}, {}}});
  for (const Features& features : sets) {
    INFO(fmt::format("{}{} {}", features.packed ? "packed " : "", features.tensors, features.options));
    for (const Form& form : forms({32, 64, 96, 128, 192, 256}))
      check_all(form, ops::trace(signature_of(features, form), target), target);
  }
}

TEST_CASE("spills: none with a bias") {
  const Target target = Target::named("sm_90a");
  const auto check = [&](bool packed, const Form& form, const std::vector<std::string>& options) {
    INFO(fmt::format("{}{}", packed ? "packed " : "", options));
    const Features features{packed, {fmt::format("bias=bf16[1,16,{0},{0}]", form.length)}, options};
    check_all(form, ops::trace(signature_of(features, form), target), target);
  };
  const std::vector<std::string> causal{"causal=bottom_right"};
  check(false, {Pass::backward, 82, 64}, causal);
  check(false, {Pass::backward, 82, 128}, {"window_left=100", "softcap=30"});
  check(true, {Pass::forward, 128, 256}, causal);
  if (!full_run()) return;
  for (const bool packed : {false, true})
    for (const Form& form : forms({32, 64, 128})) check(packed, form, causal);
}

TEST_CASE("spills: none with a window on AMD's chips with 32 lanes") {
  const Features window{false, {}, {"causal=bottom_right", "window_left=100"}};
  std::vector<Form> all{{Pass::backward, 128, 40}, {Pass::deterministic, 197, 112}, {Pass::deterministic, 4096, 128}};
  if (full_run()) std::ranges::copy(forms({40, 64, 80, 96, 112, 128}), std::back_inserter(all));
  for (const char* name : {"gfx1100", "gfx1201"}) {
    INFO(std::string(name));
    const Target target = Target::named(name);
    for (const Form& form : all) check_all(form, ops::trace(signature_of(window, form), target), target);
  }
}

TEST_CASE("spills: none with wide or odd heads") {
  const Features causal{false, {}, {"causal=bottom_right"}};
  const auto check = [](const char* name, const Features& features, const Form& form) {
    INFO(fmt::format("{}: {}{} {}", name, features.packed ? "packed " : "", features.tensors, features.options));
    const Target target = Target::named(name);
    check_all(form, ops::trace(signature_of(features, form), target), target);
  };
  check("gfx1100", causal, {Pass::forward, 4096, 256});
  check("gfx1100", causal, {Pass::backward, 4096, 208});
  check("sm_90a", {}, {Pass::backward, 4096, 176});
  if (!full_run()) return;
  check("sm_90a", {false, {"bias=bf16[1,16,4096,4096]"}, causal.options}, {Pass::backward, 4096, 256});
  check("gfx1100", {false, {"bias=bf16[1,16,4096,4096]"}, causal.options}, {Pass::forward, 4096, 240});
  check("gfx1201", {false, {"v=bf16[66,4096,4,256]"}, {}}, {Pass::deterministic, 4096, 64});
  check("sm_80", {false, {}, {"causal=bottom_right", "window_left=100"}}, {Pass::backward, 4096, 32});
  for (const Form& form : forms({192, 208, 240})) check("sm_80", {true, {}, causal.options}, form);
  for (const char* name : {"sm_90a", "gfx1100", "gfx1201"})
    for (const Form& form : forms({48, 144, 160, 176, 192, 208, 224, 240, 256})) check(name, causal, form);
}

TEST_CASE("spills: none where warps cannot share out both head sizes") {
  struct Case {
    const char* target;
    bool packed, biased;
    int64_t length, head_size, value_size;
  };
  std::vector<Case> cases{{"gfx1100", false, false, 4096, 176, 208}, {"sm_90a", true, false, 197, 128, 96}};
  if (full_run())
    cases.insert(cases.end(), {{"gfx1100", false, false, 4096, 240, 224},
                               {"gfx1100", true, false, 4096, 208, 208},
                               {"gfx1100", false, true, 4096, 16, 16},
                               {"sm_120", true, false, 197, 112, 112},
                               {"sm_120", true, false, 197, 80, 128},
                               {"sm_120", true, true, 197, 128, 128},
                               {"sm_120", true, true, 4096, 176, 176},
                               {"sm_80", true, false, 197, 112, 128},
                               {"sm_80", true, true, 197, 112, 112},
                               {"sm_80", true, true, 4096, 208, 208},
                               {"sm_90a", true, false, 4096, 128, 224},
                               {"sm_90a", true, true, 4096, 64, 64}});
  for (const auto& [name, packed, biased, length, head_size, value_size] : cases) {
    const std::string rows = packed ? fmt::to_string(batch * length) : fmt::format("{},{}", batch, length);
    Features features{packed, {fmt::format("v=bf16[{},4,{}]", rows, value_size)}, {"causal=bottom_right"}};
    if (biased) {
      features.tensors.push_back(fmt::format("bias=bf16[1,16,{0},{0}]", length));
      features.options.insert(features.options.end(), {"window_left=100", "softcap=30"});
    }
    INFO(fmt::format("{}: {}", name, features.tensors));
    const Target target = Target::named(name);
    const Form form{Pass::backward, length, head_size};
    check_all(form, ops::trace(signature_of(features, form), target), target);
  }
}

// They wrap each kernel in a loop, for a max_seqlen that is too small.
TEST_CASE("spills: none with packed sequences on any target") {
  const Features packed{true, {}, {"causal=bottom_right"}};
  for (const Target& target : Target::all()) {
    if (!full_run() && target.name != "sm_80" && target.name != "gfx942") continue;
    INFO(target.name);
    for (const Form& form : forms({32, 64, 128}))
      check_all(form, ops::trace(signature_of(packed, form), target), target);
  }
}

TEST_CASE("spills: none with ALiBi as a score function") {
  const Target target = Target::named("sm_90a");
  const ops::CustomAttention alibi("alibi", [](Builder& k) {
    const View slopes = k.input("slopes", {k.dim("heads")});
    return ops::AttentionFunctions{
        .score = [=](Tile score, const Place& at) { return score + load(slopes[at.head]) * (at.key - at.query); }};
  });
  for (const Form& form : forms({64, 80, 128, 192, 256})) {
    Phantoms phantom;
    const auto rows = [&] { return phantom(bf16, {batch, form.length, 4, form.head_size}); };
    const Tensor lse = phantom(f32, {batch, 4, form.length});
    const Tensor slopes = phantom(f32, {4});
    const ops::Attention forward{
        .q = rows(), .k = rows(), .v = rows(), .out = rows(), .lse = lse, .causal = Causal::bottom_right};
    const ops::AttentionBackward backward{.q = rows(),
                                          .k = rows(),
                                          .v = rows(),
                                          .out = rows(),
                                          .lse = lse,
                                          .dout = rows(),
                                          .dq = rows(),
                                          .dk = rows(),
                                          .dv = rows(),
                                          .workspace = phantom(i8, {int64_t{1} << 36}),
                                          .causal = Causal::bottom_right,
                                          .deterministic = form.pass == Pass::deterministic};
    check_all(form,
              form.pass == Pass::forward ? alibi.trace(target, forward, slopes) : alibi.trace(target, backward, slopes),
              target);
  }
}

} // namespace octile::test
