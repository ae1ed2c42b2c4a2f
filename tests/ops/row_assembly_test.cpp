// Instruction selection in the casts, quantisers, norms and gradients, at the shapes of large models.

#include "octile/op_trace.h"
#include "tests/ops/assembly.h"
#include "tests/ops/op_run.h"

namespace octile::test {
namespace {

struct Variant {
  OpCase call;
  std::string converts_to; ///< "e4m3", "e5m2" or nothing.
  bool stores_16_bytes = true;

  /// A cast's length is passed at launch, so it also has code for a ragged end.
  bool whole_vectors() const { return call.op != "cast"; }
};

OpCase on(const std::string& op, DType type, const Shape& shape, const Options& options,
          std::initializer_list<std::string> others = {}) {
  OpCase call{op, options, {{"x", HostTensor::blank(type, shape)}}};
  for (const std::string& name : others) {
    if (name == "weight" || name == "bias")
      call.inputs[name] = HostTensor::blank(type, {shape.back()});
    else if (name == "dy")
      call.inputs[name] = call.inputs.at("x");
    else
      call.inputs[name] = HostTensor::blank(f32, {name == "static_scale" ? 1 : shape[0]});
  }
  return call;
}

std::vector<Variant> main_variants(const Target& target) {
  const std::string own_e5m2 = target.name == "gfx942" ? "e5m2fnuz" : "e5m2";
  const Shape flat{1 << 26};
  const Shape rows{32768, 4096};
  return {
      {on("cast", f32, flat, {{"to", own_e5m2}, {"overflow", "nosat"}}), "e5m2", false},
      {on("cast", f32, flat, {{"to", own_e5m2}}), "e5m2", false},
      {on("cast", f16, flat, {{"to", "fp8"}, {"overflow", "nosat"}}), "e4m3", false},
      {on("quantize", bf16, {16384, 8192}, {{"granularity", "static"}, {"transpose", "true"}, {"amax", "true"}},
          {"static_scale"}),
       "e4m3", false},
      {on("quantize", bf16, {16384, 8192}, {{"group_size", "32"}, {"scale_layout", "mx_swizzled"}}), "e4m3", false},
      {on("quantize", bf16, {16384, 8192}, {{"granularity", "block"}}), "e4m3", false},
      {on("rms_norm", bf16, rows, {}, {"weight"})},
      {on("rms_norm", bf16, {2048, 65536}, {}, {"weight"})},
      {on("layer_norm", bf16, rows, {}, {"weight", "bias"})},
      {on("rms_norm_backward", bf16, rows, {}, {"weight", "dy", "rstd"})},
      {on("layer_norm_backward", bf16, rows, {}, {"weight", "bias", "dy", "rstd", "mean"})},
      {on("swish_layer_norm", bf16, {262144, 512}, {{"format", "fp8"}, {"granularity", "row"}}, {"weight", "bias"}),
       "e4m3", false},
      {on("silu_mul", bf16, {8192, 28672}, {{"format", "fp8"}}), "e4m3", false},
  };
}

/// The first kernel. Only the gradients have more.
Program trace(const OpCase& call, const Target& target) {
  std::vector<Program> kernels = ops::trace(unallocated_request(call, target), target);
  if (!call.op.ends_with("_backward")) CHECK(kernels.size() == 1);
  return std::move(kernels.front());
}

template <class Body> void for_each_variant(Vendor vendor, const Body& body) {
  for (const Target& target : Target::all())
    for (const Variant& variant : main_variants(target)) {
      if (target.vendor != vendor) continue;
      INFO(target.name, ": ", variant.call.describe());
      body(target, variant, trace(variant.call, target).compile(target).code);
    }
}

} // namespace

TEST_CASE("the row ops' PTX has the native convert and wide accesses, and does not spill") {
  for_each_variant(Vendor::nvidia, [](const Target& target, const Variant& variant, const std::string& ptx) {
    // The fix-up for nosat has its values in f32 already.
    const bool from_f16 = variant.call.op == "cast" && variant.call.inputs.at("x").type() == f16 &&
                          !contains(variant.call.describe(), "overflow=nosat");
    for (const std::string format : {"e4m3", "e5m2"}) {
      const bool native = target.name != "sm_80" && variant.converts_to == format;
      CHECK((count_lines(ptx, "cvt.rn.satfinite." + format + "x2.f32") > 0) == (native && !from_f16));
      CHECK((count_lines(ptx, "cvt.rn.satfinite." + format + "x2.f16x2") > 0) == (native && from_f16));
    }
    CHECK(count_lines(ptx, ".local") == 0);

    std::vector<std::string_view> wide{".v4.b32", ".v4.u32", ".v4.f32", ".v2.b64", ".v2.u64"};
    CHECK(count_lines(ptx, "ld.global", wide) > 0);
    if (variant.whole_vectors()) CHECK(count_lines(ptx, "ld.global", {".b16", ".u16", ".b8", ".u8"}) == 0);
    if (!variant.stores_16_bytes) wide.insert(wide.end(), {".v2.b32", ".v2.u32", "global.b64", "global.u64"});
    CHECK(count_lines(ptx, "st.global", wide) > 0);
    CHECK(count_lines(ptx, "atom", {".add.f32"}) + count_lines(ptx, "red.", {".add.f32"}) == 0);
    check_with_ptxas(ptx, target);
  });
}

TEST_CASE("the row ops' AMD code has the native convert and wide accesses, and does not spill") {
  for_each_variant(Vendor::amd, [](const Target& target, const Variant& variant, const std::string& object) {
    const std::string code = checked_disassembly(object, target);
    const bool native = target.name != "gfx90a" && target.name != "gfx1100";
    CHECK((count_lines(code, "v_cvt_pk_fp8_f32") > 0) == (native && variant.converts_to == "e4m3"));
    CHECK((count_lines(code, "v_cvt_pk_bf8_f32") > 0) == (native && variant.converts_to == "e5m2"));

    std::vector<std::string_view> wide{"_dwordx4", "_b128"};
    CHECK(count_lines(code, "global_load", wide) > 0);
    if (variant.whole_vectors()) CHECK(count_lines(code, "global_load", {"short", "byte", "_u16", "_b16", "_u8"}) == 0);
    if (!variant.stores_16_bytes) wide.insert(wide.end(), {"_dwordx2", "_b64"});
    CHECK(count_lines(code, "global_store", wide) > 0);
    CHECK(count_lines(code, "atomic_add_f32") == 0);
  });
}

TEST_CASE("a cast without saturation adds no branch") {
  for (const Target& target : Target::all())
    for (const char* format : {"e4m3fn", "e5m2fnuz"}) {
      const bool nvidia = target.vendor == Vendor::nvidia;
      const auto branches = [&](const char* overflow) {
        const OpCase call = on("cast", f32, {1 << 26}, {{"to", format}, {"overflow", overflow}});
        return count_lines(trace(call, target).emit(nvidia ? Stage::ptx : Stage::amdgcn, target),
                           nvidia ? "bra" : "s_cbranch");
      };
      INFO(target.name, " ", std::string(format));
      CHECK(branches("nosat") <= branches("saturate"));
    }
}

TEST_CASE("the row ops' code for a huge row does not grow with it") {
  for (const char* name : {"sm_90a", "gfx942"}) {
    const Target target = Target::named(name);
    const auto calls = [](int64_t width) {
      return std::vector{on("quantize", bf16, {1, width}, {{"granularity", "row"}}),
                         on("layer_norm", bf16, {1, width}, {{"format", "fp8"}, {"granularity", "row"}}),
                         on("rms_norm_backward", bf16, {1, width}, {}, {"weight", "dy", "rstd"})};
    };
    for (size_t index = 0; index < 2; ++index) {
      INFO(target.name, " ", index);
      const Artifact huge = trace(calls((1 << 20) + 1)[index], target).compile(target);
      const Artifact larger = trace(calls((1 << 26) + 1)[index], target).compile(target);
      CHECK(larger.code.size() < huge.code.size() * 11 / 10);
      CHECK(larger.launches.at(0).shared_bytes == huge.launches.at(0).shared_bytes);
    }
  }
}

} // namespace octile::test
