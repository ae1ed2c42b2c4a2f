// Floating-point arithmetic and casts. half and bfloat are computed in f32 and then rounded: with 24 bits against their
// 11 or 8, rounding twice changes no sum, product, quotient or root. Where it could, the f32 is rounded to odd.

#include <algorithm>
#include <cmath>

#include "simulator/formats.h"
#include "simulator/instructions.h"

namespace octile::simulator {
namespace {

using Kind = Element::Kind;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

bool unordered(Lane x) { return std::isunordered(x.fa(), x.fb()); }

/// `magnitude` to 24 bits, the last of them set if any were lost.
float integer_to_odd(Word magnitude) {
  const int lost = std::max(0, 40 - std::countl_zero(magnitude));
  const Word sticky = (magnitude & low_bits(lost)) != 0 ? Word{1} << lost : 0;
  return static_cast<float>((magnitude & ~low_bits(lost)) | sticky);
}

float fma_to_odd(Lane x) {
  // The product is exact in double, and `error` is exactly what the sum lost.
  const double product = double{x.fa()} * x.fb();
  const double sum = product + x.fc();
  const double addend = sum - product;
  const double error = (product - (sum - addend)) + (x.fc() - addend);
  const auto nearest = static_cast<float>(sum);
  const double excess = (sum - nearest) + error;
  if (!std::isfinite(nearest) || excess == 0 || (bits_of(nearest) & 1) != 0) return nearest;
  return std::nextafter(nearest, excess > 0 ? HUGE_VALF : -HUGE_VALF);
}

/// NVIDIA's chips pass on neither the sign nor the payload of a NaN.
Word fma_with_one_nan(Lane x) {
  const float result = std::fma(x.fa(), x.fb(), x.fc());
  return std::isnan(result) ? low_bits(31) : bits_of(result);
}

/// Out of range, the plain casts are poison.
template <bool IsSigned, bool Saturates> Word to_integer(Lane x) {
  const float value = std::trunc(x.fa());
  const int digits = x.result_bits - int{IsSigned};
  const float limit = power_of_two(digits);
  if (std::isnan(value)) return Saturates ? 0 : garbage;
  if (value >= limit) return Saturates ? low_bits(digits) : garbage;
  if (value < (IsSigned ? -limit : 0)) {
    if (!Saturates) return garbage;
    return IsSigned ? ~low_bits(digits) : 0;
  }
  return IsSigned ? static_cast<Word>(static_cast<int64_t>(value)) : static_cast<Word>(value);
}

/// llvm.is.fpclass, for a format whose mantissa has `c` bits. The classes of `b`, from bit 0, are signalling NaN,
/// quiet NaN, -infinity, -normal, -subnormal, -0, and those four again, positive and in reverse.
bool is_in_class(Lane x) {
  const int mantissa = static_cast<int>(x.c);
  const Word magnitude = x.a & low_bits(x.bits - 1);
  const Word infinity = low_bits(x.bits - 1) & ~low_bits(mantissa);
  if (magnitude > infinity) return ((x.b >> ((magnitude >> (mantissa - 1)) & 1)) & 1) != 0;
  const int size = int{magnitude != 0} + int{magnitude > low_bits(mantissa)} + int{magnitude == infinity};
  return ((x.b >> (magnitude == x.a ? 6 + size : 5 - size)) & 1) != 0;
}

constexpr Named<LaneFunction> in_f32[] = {
    {"fadd", lanewise([](Lane x) { return x.fa() + x.fb(); })},
    {"fsub", lanewise([](Lane x) { return x.fa() - x.fb(); })},
    {"fmul", lanewise([](Lane x) { return x.fa() * x.fb(); })},
    {"fdiv", lanewise([](Lane x) { return x.fa() / x.fb(); })},
    {"frem", lanewise([](Lane x) { return std::fmod(x.fa(), x.fb()); })},
    {"llvm.fma", lanewise([](Lane x) { return std::fma(x.fa(), x.fb(), x.fc()); })},
    {"llvm.sqrt", lanewise([](Lane x) { return std::sqrt(x.fa()); })},
    {"llvm.floor", lanewise([](Lane x) { return std::floor(x.fa()); })},
    {"llvm.ceil", lanewise([](Lane x) { return std::ceil(x.fa()); })},
    {"llvm.trunc", lanewise([](Lane x) { return std::trunc(x.fa()); })},
    {"llvm.round", lanewise([](Lane x) { return std::round(x.fa()); })},
    {"llvm.rint", lanewise([](Lane x) { return std::rint(x.fa()); })},
    {"llvm.minnum", lanewise([](Lane x) { return min_number(x.fa(), x.fb()); })},
    {"llvm.maxnum", lanewise([](Lane x) { return max_number(x.fa(), x.fb()); })},
    {"llvm.minimum", lanewise([](Lane x) { return unordered(x) ? not_a_number : min_number(x.fa(), x.fb()); })},
    {"llvm.maximum", lanewise([](Lane x) { return unordered(x) ? not_a_number : max_number(x.fa(), x.fb()); })},
    {"llvm.canonicalize", lanewise([](Lane x) { return std::isnan(x.fa()) ? not_a_number : x.fa(); })},
    {"sitofp", lanewise([](Lane x) { return static_cast<float>(x.sa()); })},
    {"uitofp", lanewise([](Lane x) { return static_cast<float>(x.a); })},
    {"fptosi", lanewise([](Lane x) { return to_integer<true, false>(x); })},
    {"fptoui", lanewise([](Lane x) { return to_integer<false, false>(x); })},
    {"llvm.fptosi.sat", lanewise([](Lane x) { return to_integer<true, true>(x); })},
    {"llvm.fptoui.sat", lanewise([](Lane x) { return to_integer<false, true>(x); })},
    {"fcmp.false", lanewise([](Lane) { return false; })},
    {"fcmp.oeq", lanewise([](Lane x) { return x.fa() == x.fb(); })},
    {"fcmp.ogt", lanewise([](Lane x) { return x.fa() > x.fb(); })},
    {"fcmp.oge", lanewise([](Lane x) { return x.fa() >= x.fb(); })},
    {"fcmp.olt", lanewise([](Lane x) { return x.fa() < x.fb(); })},
    {"fcmp.ole", lanewise([](Lane x) { return x.fa() <= x.fb(); })},
    {"fcmp.one", lanewise([](Lane x) { return !unordered(x) && x.fa() != x.fb(); })},
    {"fcmp.ord", lanewise([](Lane x) { return !unordered(x); })},
    {"fcmp.uno", lanewise([](Lane x) { return unordered(x); })},
    {"fcmp.ueq", lanewise([](Lane x) { return unordered(x) || x.fa() == x.fb(); })},
    {"fcmp.ugt", lanewise([](Lane x) { return !(x.fa() <= x.fb()); })},
    {"fcmp.uge", lanewise([](Lane x) { return !(x.fa() < x.fb()); })},
    {"fcmp.ult", lanewise([](Lane x) { return !(x.fa() >= x.fb()); })},
    {"fcmp.ule", lanewise([](Lane x) { return !(x.fa() > x.fb()); })},
    {"fcmp.une", lanewise([](Lane x) { return x.fa() != x.fb(); })},
    {"fcmp.true", lanewise([](Lane) { return true; })},
};

/// These take the place of the rows above when the result is narrower than f32.
constexpr Named<LaneFunction> rounded_to_odd[] = {
    {"llvm.fma", lanewise([](Lane x) { return fma_to_odd(x); })},
    {"uitofp", lanewise([](Lane x) { return integer_to_odd(x.a); })},
    {"sitofp", lanewise([](Lane x) {
       return x.sa() < 0 ? -integer_to_odd(0 - static_cast<Word>(x.sa())) : integer_to_odd(x.a);
     })},
};

constexpr Named<LaneFunction> on_the_sign[] = {
    {"fneg", lanewise([](Lane x) { return x.a ^ ~low_bits(x.bits - 1); })},
    {"llvm.fabs", lanewise([](Lane x) { return x.a & low_bits(x.bits - 1); })},
    {"llvm.copysign", lanewise([](Lane x) { return (x.a & low_bits(x.bits - 1)) | (x.b & ~low_bits(x.bits - 1)); })},
};

std::string_view usual_name(std::string_view name) {
  if (name == "llvm.roundeven" || name == "llvm.nearbyint") return "llvm.rint";
  if (name == "llvm.minimumnum") return "llvm.minnum";
  if (name == "llvm.maximumnum") return "llvm.maxnum";
  return name == "llvm.fmuladd" ? "llvm.fma" : name;
}

bool is_narrow(Element type) { return type.kind == Kind::half || type.kind == Kind::bfloat; }

int mantissa_of(Element type) {
  if (type.kind == Kind::half) return 10;
  return type.kind == Kind::bfloat ? 7 : 23;
}

constexpr Element single{Kind::single, 32};

Value widen(Builder& builder, const Value& value) {
  constexpr LaneFunction from_half = lanewise([](Lane x) { return decode<half_format>(x.a); });
  constexpr LaneFunction from_bfloat = lanewise([](Lane x) { return decode_bfloat(x.a); });
  if (!is_narrow(value.type)) return value;
  return {single, builder.map(value.type.kind == Kind::half ? from_half : from_bfloat, 32, {value})};
}

Regs narrow(Builder& builder, const Regs& regs, Element type) {
  constexpr LaneFunction to_half = lanewise([](Lane x) { return encode<half_format>(x.fa(), Overflow::special); });
  constexpr LaneFunction to_bfloat = lanewise([](Lane x) { return encode_bfloat(x.fa()); });
  if (!is_narrow(type)) return regs;
  return builder.map(type.kind == Kind::half ? to_half : to_bfloat, 16, {{single, regs}});
}

} // namespace

float min_number(float a, float b) {
  if (a == b) return as_float(bits_of(a) | bits_of(b));
  return a < b || std::isnan(b) ? a : b;
}

float max_number(float a, float b) {
  if (a == b) return as_float(bits_of(a) & bits_of(b));
  return a > b || std::isnan(b) ? a : b;
}

Regs map_in_f32(Builder& builder, LaneFunction function, const Instruction& instruction) {
  std::vector<Value> arguments = instruction.arguments;
  for (Value& argument : arguments) argument = widen(builder, argument);
  const int bits = is_narrow(instruction.type) ? 32 : instruction.type.bits;
  return narrow(builder, builder.map(function, bits, arguments), instruction.type);
}

std::optional<Regs> model_floating(Builder& builder, const Instruction& instruction) {
  const auto& [spelling, type, arguments] = instruction;
  const std::string_view name = usual_name(spelling);
  if (const LaneFunction function = is_narrow(type) ? find(rounded_to_odd, name) : nullptr)
    return map_in_f32(builder, function, instruction);
  if (name == "llvm.fma" && builder.target().vendor == Vendor::nvidia)
    return map_in_f32(builder, lanewise([](Lane x) { return fma_with_one_nan(x); }), instruction);
  if (const LaneFunction function = find(in_f32, name)) return map_in_f32(builder, function, instruction);
  if (const LaneFunction function = find(on_the_sign, name)) return builder.map(function, type.bits, arguments);
  if (name == "fpext") return widen(builder, arguments[0]).regs;
  if (name == "fptrunc") return narrow(builder, arguments[0].regs, type);

  if (name == "llvm.is.fpclass") {
    const Value mantissa{{}, {builder.constant(mantissa_of(arguments[0].type))}};
    return builder.map(lanewise([](Lane x) { return is_in_class(x); }), 1, {arguments[0], arguments[1], mantissa});
  }
  if (name == "llvm.ldexp") {
    constexpr LaneFunction scale = lanewise([](Lane x) {
      const int64_t exponent = sign_extend(x.b, static_cast<int>(x.c));
      return std::ldexp(x.fa(), static_cast<int>(std::clamp<int64_t>(exponent, -512, 512)));
    });
    const Value width{{}, {builder.constant(arguments[1].type.bits)}};
    return map_in_f32(builder, scale, {name, type, {arguments[0], arguments[1], width}});
  }
  return std::nullopt;
}

LaneFunction floating_atomic(std::string_view operation, Element type, bool flushes) {
  if (type.kind == Kind::single && operation == "fmax") return find(in_f32, "llvm.maxnum");
  if (type.kind == Kind::single && operation == "fmin") return find(in_f32, "llvm.minnum");
  if (operation != "fadd") return nullptr;
  if (type.kind == Kind::half)
    return lanewise([](Lane x) {
      return encode<half_format>(decode<half_format>(x.a) + decode<half_format>(x.b), Overflow::special);
    });
  if (type.kind == Kind::bfloat)
    return lanewise([](Lane x) { return encode_bfloat(decode_bfloat(x.a) + decode_bfloat(x.b)); });
  return flushes ? lanewise([](Lane x) { return flush(flush(x.fa()) + flush(x.fb())); }) : find(in_f32, "fadd");
}

} // namespace octile::simulator
