// The simulator stops at LLVM IR, so instruction selection is checked here: each target's kernel is assembled, and
// inspected for the intended instructions and for anything that costs speed.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "octile/op_trace.h"
#include "tests/ops/assembly.h"

namespace octile::test {
namespace {

struct Job {
  int64_t rows;
  int64_t width;
  int64_t width2;
  DType type;
  const char* format;
};

constexpr std::array jobs{Job{16384, 7168, 0, bf16, "fp8"}, Job{16384, 7168, 0, f16, "fp8"},
                          Job{32, 128, 7168, bf16, "fp8"}, Job{32, 128, 7168, f16, "fp8"}};

Program trace_job(const Job& job, const Target& target) {
  ops::Request request("fused_rms_fp8_group_quant");
  uintptr_t address = 0;
  const auto set = [&](std::string_view name, Tensor tensor) {
    tensor.data = reinterpret_cast<void*>(address += uintptr_t{1} << 40);
    request.set_tensor(name, tensor);
  };
  request.set_option("format", job.format);
  set("x", Tensor(nullptr, job.type, {job.rows, job.width}));
  set("residual", Tensor(nullptr, job.type, {job.rows, job.width}));
  set("weight", Tensor(nullptr, f32, {job.width}));
  if (job.width2 > 0) {
    set("x2", Tensor(nullptr, job.type, {job.rows, job.width2}));
    set("weight2", Tensor(nullptr, f32, {job.width2}));
  }
  for (const auto& [name, tensor] : request.outputs(target)) set(name, tensor);
  return std::move(ops::trace(request, target).front());
}

template <class Body> void for_each_kernel(Vendor vendor, const Body& body) {
  for (const Target& target : Target::all())
    for (const Job& job : jobs) {
      if (target.vendor != vendor) continue;
      const std::string described =
          fmt::format("{}: {}[{}, {}] + {}", target.name, name_of(job.type), job.rows, job.width, job.width2);
      INFO(described);
      body(target, job, trace_job(job, target));
    }
}

} // namespace

TEST_CASE("PTX has the native convert and 16-byte accesses") {
  for_each_kernel(Vendor::nvidia, [](const Target& target, const Job& job, const Program& program) {
    const std::string ptx = program.emit(Stage::ptx, target);
    CHECK(contains(ptx, "cvt.rn.satfinite.e4m3x2.f32") == (target.name != "sm_80"));
    CHECK_FALSE(contains(ptx, "e4m3x2.f16x2")); // It would round twice.
    CHECK_FALSE(contains(ptx, ".local"));

    const std::vector<std::string_view> wide{".v4.b32", ".v4.u32", ".v4.f32", ".v2.b64", ".v2.u64"};
    CHECK(count_lines(ptx, "ld.global", wide) > 0);
    CHECK(count_lines(ptx, "st.global", wide) > 0);
    if (job.width == 7168) CHECK(count_lines(ptx, "ld.global", wide) == count_lines(ptx, "ld.global"));

    // A load through the read-only cache may run ahead of the wait for the kernel before.
    const bool waits = contains(ptx, "griddepcontrol.wait");
    CHECK(waits == (target.name != "sm_80" && target.name != "sm_89"));
    if (waits) {
      CHECK_FALSE(contains(ptx, "ld.global.nc"));
      CHECK(ptx.find("griddepcontrol.wait") < ptx.find("ld.global"));
    }
  });
}

TEST_CASE("ptxas reports no spill, stack frame or lost performance") {
  for_each_kernel(Vendor::nvidia, [](const Target& target, const Job&, const Program& program) {
    check_with_ptxas(program.compile(target).code, target);
  });
}

TEST_CASE("AMD code objects have the native convert and 16-byte accesses, and no spill or unknown instruction") {
  for_each_kernel(Vendor::amd, [](const Target& target, const Job& job, const Program& program) {
    const std::string code = checked_disassembly(program.compile(target).code, target);
    CHECK(contains(code, "v_cvt_pk_fp8_f32") == (target.name != "gfx90a" && target.name != "gfx1100"));

    const std::vector<std::string_view> wide{"_dwordx4", "_b128"};
    CHECK(count_lines(code, "global_load", wide) > 0);
    CHECK(count_lines(code, "global_store", wide) > 0);
    if (job.width == 7168) CHECK(count_lines(code, "global_load", wide) == count_lines(code, "global_load"));
  });
}

TEST_CASE("no AMD kernel fuses a product with its rounding to f16, even one element at a time") {
  for (const Target& target : Target::all())
    for (const int64_t width2 : {1, 769}) {
      if (target.vendor != Vendor::amd) continue;
      INFO(target.name, " ", width2);
      const std::string code = trace_job({3, 127, width2, f16, "fp8"}, target).emit(Stage::amdgcn, target);
      CHECK(contains(code, "s_endpgm"));
      CHECK_FALSE(contains(code, "v_fma_mix"));
    }
}

TEST_CASE("a convert instruction serves exactly the formats that the chip has") {
  for (const Target& target : Target::all())
    for (const std::string format : {"e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"}) {
      INFO(target.name, " ", format);
      const bool nvidia = target.vendor == Vendor::nvidia;
      const bool has_none = target.name == "sm_80" || target.name == "gfx90a" || target.name == "gfx1100";
      const bool native = !has_none && format.ends_with("fnuz") == (target.name == "gfx942");
      const std::string code =
          trace_job({64, 1024, 0, bf16, format.c_str()}, target).emit(nvidia ? Stage::ptx : Stage::amdgcn, target);
      CHECK(contains(code, nvidia ? "e4m3x2.f32" : "v_cvt_pk_fp8_f32") == (native && format.starts_with("e4m3")));
      CHECK(contains(code, nvidia ? "e5m2x2.f32" : "v_cvt_pk_bf8_f32") == (native && format.starts_with("e5m2")));
    }
}

TEST_CASE("the code for a huge row does not grow with it") {
  for (const char* name : {"sm_90a", "gfx942"}) {
    const Target target = Target::named(name);
    const Artifact huge = trace_job({1, (1 << 20) + 1, 0, bf16, "fp8"}, target).compile(target);
    const Artifact larger = trace_job({1, (1 << 26) + 1, 0, bf16, "fp8"}, target).compile(target);
    CHECK(larger.code.size() < huge.code.size() * 11 / 10);
    CHECK(larger.launches.at(0).shared_bytes == huge.launches.at(0).shared_bytes);
  }
}

} // namespace octile::test
