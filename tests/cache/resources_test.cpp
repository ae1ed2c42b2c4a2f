// Registers and spills, against what the assemblers print.

#include "octile/resources.h"

#include <regex>

#include "octile/octile.h"
#include "tests/cache/rig.h"

namespace octile::test {
namespace {

/// It holds a whole row in the registers of 1024 threads, which a long row overflows.
Program divide_by_sum(const Target& target, int64_t width) {
  const Kernel kernel("divide_by_sum", [](Builder& k) {
    const int64_t n = k.static_dim("n");
    const View x = k.inout("x", {n});
    k.threads(1024);
    const Tile row = load(x);
    store(x, row * sum(row, 0));
  });
  return kernel.trace(target, Tensor(nullptr, f32, {width}));
}

int64_t number_in(const std::string& text, const char* pattern) {
  std::smatch match;
  REQUIRE_MESSAGE(std::regex_search(text, match, std::regex(pattern)), pattern);
  return std::stoll(match[1]);
}

constexpr int64_t short_row = 8192;
constexpr int64_t long_row = 163840;

} // namespace

TEST_CASE("a code object's registers and spills are those of its assembly") {
  for (const auto& [chip, width] : {std::pair("gfx942", short_row), {"gfx942", long_row}, {"gfx1100", short_row}}) {
    const Target target = Target::named(chip);
    const Program program = divide_by_sum(target, width);
    const std::string assembly = program.emit(Stage::amdgcn, target);
    const Resources found = resources_of(program.compile(target)).at(0);
    CHECK(found.registers == number_in(assembly, R"(\.vgpr_count: +(\d+))"));
    CHECK(found.scalar_registers == number_in(assembly, R"(\.sgpr_count: +(\d+))"));
    CHECK(found.spilled_bytes == number_in(assembly, R"(\.private_segment_fixed_size: +(\d+))"));
    CHECK((found.spilled_bytes > 0) == (width == long_row));
  }
}

TEST_CASE("a cubin's registers and spills are those that ptxas reports") {
  const std::optional<std::string> ptxas = find_ptxas();
  if (!ptxas) {
    MESSAGE("SKIPPED: there is no ptxas");
    return;
  }
  const Setting same("OCTILE_PTXAS", ptxas->c_str());
  for (const auto& [chip, width] : {std::pair("sm_90a", short_row), {"sm_90a", long_row}, {"sm_80", short_row}}) {
    const Program program = divide_by_sum(Target::named(chip), width);
    Artifact artifact = program.compile(Target::named(chip));
    const Scratch scratch;
    const Finished assembled = run_process(
        {*ptxas, "-v", std::string("-arch=") + chip, "-o", scratch.path("cubin"), scratch.write("ptx", artifact.code)});
    artifact.format = CodeFormat::cubin;
    artifact.code = scratch.read("cubin");
    const Resources found = resources_of(artifact).at(0);
    CHECK(found.registers == number_in(assembled.err, R"(Used (\d+) registers)"));
    CHECK(found.spilled_bytes == number_in(assembled.err, R"((\d+) bytes stack frame)"));
    CHECK((found.spilled_bytes > 0) == (width == long_row));
    if (width == long_row) continue;
    const Artifact simulated = program.compile(Target::named(std::string("sim:") + chip));
    CHECK(resources_of(simulated).at(0).registers == found.registers);
  }
}

TEST_CASE("code that is cut short is refused") {
  const Target target = Target::named("gfx942");
  const Artifact whole = divide_by_sum(target, short_row).compile(target);
  for (size_t size = 0; size < whole.code.size() / 2; size += 37) {
    Artifact cut = whole;
    cut.code.resize(size);
    CHECK_REFUSED(Error, "its code cannot be read", resources_of(cut));
  }
}

} // namespace octile::test
