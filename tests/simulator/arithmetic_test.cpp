// Ordinary instructions, against LLVM's constant folder.

#include <cmath>
#include <random>

#include "tests/simulator/harness.h"

namespace octile::test {
namespace {

/// Every pair of edges, and then random bits.
std::vector<Operands> cases_from(const std::vector<uint64_t>& edges) {
  std::mt19937_64 random(1);
  std::vector<Operands> cases;
  for (const uint64_t a : edges)
    for (const uint64_t b : edges) cases.push_back({a, b, edges[random() % edges.size()]});
  for (int i = 0; i < 1000; ++i) cases.push_back({random(), random(), random()});
  return cases;
}

/// `$` stands for the type, in the result and in the instruction.
void check_against_llvm(const std::string& type, const std::string& result, const std::string& pattern,
                        const std::vector<Operands>& cases) {
  const std::string instruction = replaced(pattern, "$", type);
  const std::string result_type = replaced(result, "$", type);
  CAPTURE(instruction);
  const std::vector<Folded> expected = fold(type, instruction, cases);
  const std::vector<uint64_t> actual = evaluate("sm_90a", type, result_type, "%r = " + instruction, cases);

  const uint64_t magnitude = result_type == "float" ? 0x7FFFFFFF : 0x7FFF;
  const uint64_t infinity = result_type == "float" ? 0x7F800000 : (result_type == "half" ? 0x7C00 : 0x7F80);
  int compared = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (!expected[i].is_defined) continue;
    ++compared;
    if (expected[i].is_nan ? (actual[i] & magnitude) > infinity : actual[i] == expected[i].bits) continue;
    FAIL_CHECK(fmt::format("{:#x}, {:#x}, {:#x} gave {:#x}, not {:#x}", cases[i][0], cases[i][1], cases[i][2],
                           actual[i], expected[i].bits));
    return;
  }
  CHECK(compared > 50);
}

std::vector<Operands> integer_cases(int width) {
  const uint64_t sign = uint64_t{1} << (width - 1);
  // 0x1010001 is just past a tie of bfloat, and on it once rounded to f32.
  return cases_from(
      {0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 0x1010001, sign - 1, sign, sign + 1, ~uint64_t{1}, ~uint64_t{0}});
}

std::vector<Operands> float_cases(const std::string& type) {
  std::vector<uint64_t> edges;
  for (const float value : {0.0F, 0.5F, 1.0F, 1.5F, 2.5F, 127.5F, 128.0F, 256.0F, 65504.0F, 65520.0F, 0x1p-25F,
                            0x1p-24F, 0x1p-14F, 0x1p-130F, 0x1p31F, 0x1p63F, 3.4e38F, HUGE_VALF, std::nanf("")})
    for (const float number : {value, -value}) {
      if (type == "half")
        edges.push_back(reference_encode(f16, number));
      else
        edges.push_back(bits(number) >> (type == "bfloat" ? 16 : 0));
    }
  return cases_from(edges);
}

TEST_CASE("integer instructions agree with LLVM") {
  for (const int width : {1, 8, 16, 32, 64}) {
    const std::vector<Operands> cases = integer_cases(width);
    const auto check = [&](const std::string& result, const std::string& pattern) {
      check_against_llvm(fmt::format("i{}", width), result, pattern, cases);
    };
    for (const std::string op :
         {"add", "sub", "mul", "udiv", "urem", "sdiv", "srem", "and", "or", "xor", "shl", "lshr", "ashr"})
      check("$", op + " $ %a, %b");
    for (const std::string test : {"eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"})
      check("i1", "icmp " + test + " $ %a, %b");
    for (const std::string op : {"umin", "umax", "smin", "smax", "uadd.sat", "usub.sat", "sadd.sat", "ssub.sat"})
      check("$", "call $ @llvm." + op + "($ %a, $ %b)");
    for (const std::string op : {"ucmp", "scmp"}) check("i8", "call i8 @llvm." + op + "($ %a, $ %b)");
    for (const std::string op : {"fshl", "fshr"}) check("$", "call $ @llvm." + op + "($ %a, $ %b, $ %c)");
    for (const std::string op : {"abs", "ctlz", "cttz"}) check("$", "call $ @llvm." + op + "($ %a, i1 false)");
    for (const std::string op : {"ctpop", "bitreverse"}) check("$", "call $ @llvm." + op + "($ %a)");
    for (const std::string to : {"half", "bfloat", "float"})
      for (const std::string op : {"sitofp", "uitofp"}) check(to, fmt::format("{} $ %a to {}", op, to));
    if (width == 1) check("$", "select $ %a, $ %b, $ %c");
    if (width > 8) check("$", "call $ @llvm.bswap($ %a)");
    if (width > 8) check("i5", "trunc $ %a to i5");
    if (width < 64) check("i64", "sext $ %a to i64");
    if (width < 64) check("i64", "zext $ %a to i64");
  }
}

TEST_CASE("floating-point instructions agree with LLVM") {
  for (const std::string type : {"half", "bfloat", "float"}) {
    const std::vector<Operands> cases = float_cases(type);
    const auto check = [&](const std::string& result, const std::string& pattern) {
      check_against_llvm(type, result, pattern, cases);
    };
    for (const std::string op : {"fadd", "fsub", "fmul", "fdiv", "frem"}) check("$", op + " $ %a, %b");
    for (const std::string test :
         {"oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une"})
      check("i1", "fcmp " + test + " $ %a, %b");
    for (const std::string op : {"minimum", "maximum", "minimumnum", "maximumnum", "copysign"})
      check("$", "call $ @llvm." + op + "($ %a, $ %b)");
    for (const std::string op : {"fabs", "floor", "ceil", "trunc", "round", "rint", "roundeven"})
      if (type != "bfloat") check("$", "call $ @llvm." + op + "($ %a)"); // LLVM does not fold these for bfloat.
    for (const std::string to : {"i8", "i32", "i64"})
      for (const std::string op : {"fptosi", "fptoui"}) {
        check(to, fmt::format("{} $ %a to {}", op, to));
        check(to, fmt::format("call {} @llvm.{}.sat($ %a)", to, op));
      }
    for (int bit = 0; bit < 10; ++bit) check("i1", fmt::format("call i1 @llvm.is.fpclass($ %a, i32 {})", 1 << bit));
    for (const int exponent : {-140, -12, 9}) check("$", fmt::format("call $ @llvm.ldexp($ %a, i32 {})", exponent));
    check("$", "fneg $ %a");
    check("$", "call $ @llvm.fma($ %a, $ %b, $ %c)");
    if (type != "float") check("float", "fpext $ %a to float");
    if (type == "float") check("$", "call $ @llvm.sqrt($ %a)");
    if (type == "float")
      for (const std::string to : {"half", "bfloat"}) check(to, "fptrunc $ %a to " + to);
  }
}

TEST_CASE("a narrow fma rounds once") {
  // 1.5 x 1.0078125 is a tie of bfloat, which an addend too small for f32 must break downward.
  CHECK(evaluate("sm_90a", "bfloat", "bfloat", "%r = call bfloat @llvm.fma(bfloat %a, bfloat %b, bfloat %c)",
                 {{0x3FC0, 0x3F81, 0}, {0x3FC0, 0x3F81, 0x8080}}) == std::vector<uint64_t>{0x3FC2, 0x3FC1});
}

TEST_CASE("a division that would trap on the host does not") {
  const uint64_t least = uint64_t{1} << 63;
  for (const std::string op : {"sdiv", "srem", "udiv", "urem"}) {
    const auto results =
        evaluate("sm_90a", "i64", "i64", "%r = " + op + " i64 %a, %b", {{7, 0}, {least, ~uint64_t{0}}, {7, 2}});
    CHECK(results[2] == (op.ends_with("div") ? 3 : 1));
  }
}

TEST_CASE("nor does one in a lane that is switched off") {
  // The registers of lane 0 are left holding 2^32, which is zero as an i32.
  CHECK(across_lanes("sm_80", R"(
    %wide = or <2 x i64> splat (i64 4294967296), zeroinitializer
    %wider = or <2 x i64> %wide, %wide
    %on = icmp ne i32 %t, 0
    %widest = or <2 x i64> %wide, %wider
    br i1 %on, label %divide, label %done
  divide:
    %first = insertelement <4 x i32> splat (i32 1), i32 %t, i32 3
    %divisors = add <4 x i32> %first, zeroinitializer
    %quotients = sdiv <4 x i32> splat (i32 64), %divisors
    %quotient = extractelement <4 x i32> %quotients, i32 3
    br label %done
  done:
    %r = phi i32 [0, %entry], [%quotient, %divide])") == tabulate(32, [](int t) { return t == 0 ? 0 : 64 / t; }));
}

TEST_CASE("an overflow intrinsic gives the value and the flag") {
  const auto flags_and_values = [](const std::string& op) {
    return evaluate("sm_90a", "i8", "i16", "%both = call {i8, i1} @llvm." + op + R"(.with.overflow(i8 %a, i8 %b)
      %value = extractvalue {i8, i1} %both, 0
      %flag = extractvalue {i8, i1} %both, 1
      %byte = zext i1 %flag to i8
      %low = insertelement <2 x i8> poison, i8 %value, i32 0
      %pair = insertelement <2 x i8> %low, i8 %byte, i32 1
      %r = bitcast <2 x i8> %pair to i16)",
                    {{0x7F, 2}, {0xFF, 2}, {1, 2}, {0x80, 2}});
  };
  CHECK(flags_and_values("uadd") == std::vector<uint64_t>{0x081, 0x101, 0x003, 0x082});
  CHECK(flags_and_values("sadd") == std::vector<uint64_t>{0x181, 0x001, 0x003, 0x082});
  CHECK(flags_and_values("usub") == std::vector<uint64_t>{0x07D, 0x0FD, 0x1FF, 0x07E});
  CHECK(flags_and_values("ssub") == std::vector<uint64_t>{0x07D, 0x0FD, 0x0FF, 0x17E});
  CHECK(flags_and_values("umul") == std::vector<uint64_t>{0x0FE, 0x1FE, 0x002, 0x100});
  CHECK(flags_and_values("smul") == std::vector<uint64_t>{0x1FE, 0x0FE, 0x002, 0x100});
}

TEST_CASE("vectors") {
  const auto of = [](const std::string& type, const std::string& result, const std::string& code) {
    return evaluate("gfx942", type, result, code, {{0x0807060504030201, 0x1817161514131211, 2}})[0];
  };
  CHECK(of("<4 x i16>", "<2 x i32>", "%r = bitcast <4 x i16> %a to <2 x i32>") == 0x0807060504030201);
  CHECK(of("i64", "i8", "%v = bitcast i64 %a to <8 x i8>\n%r = extractelement <8 x i8> %v, i32 5") == 6);
  CHECK(of("i64", "i8", "%v = bitcast i64 %a to <8 x i8>\n%r = extractelement <8 x i8> %v, i64 %c") == 3);
  CHECK(of("i64", "<4 x i16>", "%v = bitcast i64 %a to <4 x i16>\n%r = insertelement <4 x i16> %v, i16 -1, i64 %c") ==
        0x0807FFFF04030201);
  CHECK(of("<4 x i8>", "<2 x i8>", "%r = shufflevector <4 x i8> %a, <4 x i8> %b, <2 x i32> <i32 7, i32 1>") == 0x0214);
  CHECK(of("<8 x i8>", "i8", "%v = icmp ugt <8 x i8> %a, splat (i8 5)\n%r = bitcast <8 x i1> %v to i8") == 0xE0);
  CHECK(of("<2 x i8>", "<2 x i8>", "%r = select i1 false, <2 x i8> %a, <2 x i8> %b") == 0x1211);
  CHECK(of("<8 x i8>", "i8", "%r = call i8 @llvm.vector.reduce.add(<8 x i8> %a)") == 36);
  CHECK(of("i8", "<2 x half>", "%r = fptrunc <2 x float> <float 1.0, float -2.0> to <2 x half>") == 0xC0003C00);
  CHECK(of("i8", "<2 x bfloat>", "%r = fptrunc <2 x float> <float 1.0, float -2.0> to <2 x bfloat>") == 0xC0003F80);
  CHECK(std::isnan(real(of("i8", "float", "%r = freeze float poison"))));
}

} // namespace
} // namespace octile::test
