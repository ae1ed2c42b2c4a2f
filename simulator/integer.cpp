// Integer arithmetic, and whatever else only moves bits.

#include <algorithm>

#include "simulator/instructions.h"
#include "simulator/lanewise.h"

namespace octile::simulator {
namespace {

__extension__ using Wide = __int128;

bool fits_signed(Wide value, int bits) { return value == sign_extend(static_cast<Word>(value), bits); }

Word saturate_signed(Wide value, int bits) {
  if (fits_signed(value, bits)) return static_cast<Word>(value);
  return value < 0 ? ~low_bits(bits - 1) : low_bits(bits - 1);
}

// A GPU does not trap on a division, so neither may the host.
Word signed_quotient(Lane x) {
  if (x.sb() == 0) return garbage;
  return x.sb() == -1 ? 0 - x.a : static_cast<Word>(x.sa() / x.sb());
}

Word signed_remainder(Lane x) {
  if (x.sb() == 0) return garbage;
  return x.sb() == -1 ? 0 : static_cast<Word>(x.sa() % x.sb());
}

bool shift_is_defined(Lane x) { return x.b < static_cast<Word>(x.bits); }

/// The high half of a:b, shifted left by 0 to `bits` places.
Word funnel(Lane x, Word places) {
  if (places == 0) return x.a;
  return places == static_cast<Word>(x.bits) ? x.b : (x.a << places) | (x.b >> (x.bits - places));
}

Word reverse_bits(Lane x) {
  Word reversed = 0;
  for (int bit = 0; bit < x.bits; ++bit) reversed = (reversed << 1) | ((x.a >> bit) & 1);
  return reversed;
}

constexpr Named<LaneFunction> functions[] = {
    {"add", lanewise([](Lane x) { return x.a + x.b; })},
    {"sub", lanewise([](Lane x) { return x.a - x.b; })},
    {"mul", lanewise([](Lane x) { return x.a * x.b; })},
    {"udiv", lanewise([](Lane x) { return x.b == 0 ? garbage : x.a / x.b; })},
    {"urem", lanewise([](Lane x) { return x.b == 0 ? garbage : x.a % x.b; })},
    {"sdiv", lanewise([](Lane x) { return signed_quotient(x); })},
    {"srem", lanewise([](Lane x) { return signed_remainder(x); })},
    {"and", lanewise([](Lane x) { return x.a & x.b; })},
    {"or", lanewise([](Lane x) { return x.a | x.b; })},
    {"xor", lanewise([](Lane x) { return x.a ^ x.b; })},
    {"shl", lanewise([](Lane x) { return shift_is_defined(x) ? x.a << x.b : garbage; })},
    {"lshr", lanewise([](Lane x) { return shift_is_defined(x) ? x.a >> x.b : garbage; })},
    {"ashr", lanewise([](Lane x) { return shift_is_defined(x) ? static_cast<Word>(x.sa() >> x.b) : garbage; })},
    {"trunc", first_operand},
    {"sext", lanewise([](Lane x) { return x.sa(); })},
    {"select", lanewise([](Lane x) { return x.c ^ ((x.b ^ x.c) & (0 - x.a)); })},
    {"icmp.eq", lanewise([](Lane x) { return x.a == x.b; })},
    {"icmp.ne", lanewise([](Lane x) { return x.a != x.b; })},
    {"icmp.ult", lanewise([](Lane x) { return x.a < x.b; })},
    {"icmp.ule", lanewise([](Lane x) { return x.a <= x.b; })},
    {"icmp.ugt", lanewise([](Lane x) { return x.a > x.b; })},
    {"icmp.uge", lanewise([](Lane x) { return x.a >= x.b; })},
    {"icmp.slt", lanewise([](Lane x) { return x.sa() < x.sb(); })},
    {"icmp.sle", lanewise([](Lane x) { return x.sa() <= x.sb(); })},
    {"icmp.sgt", lanewise([](Lane x) { return x.sa() > x.sb(); })},
    {"icmp.sge", lanewise([](Lane x) { return x.sa() >= x.sb(); })},
    {"llvm.umin", lanewise([](Lane x) { return std::min(x.a, x.b); })},
    {"llvm.umax", lanewise([](Lane x) { return std::max(x.a, x.b); })},
    {"llvm.smin", lanewise([](Lane x) { return std::min(x.sa(), x.sb()); })},
    {"llvm.smax", lanewise([](Lane x) { return std::max(x.sa(), x.sb()); })},
    {"llvm.abs", lanewise([](Lane x) { return x.sa() < 0 ? 0 - x.a : x.a; })},
    {"llvm.ucmp", lanewise([](Lane x) { return int{x.a > x.b} - int{x.a < x.b}; })},
    {"llvm.scmp", lanewise([](Lane x) { return int{x.sa() > x.sb()} - int{x.sa() < x.sb()}; })},
    {"llvm.fshl", lanewise([](Lane x) { return funnel(x, x.c % x.bits); })},
    {"llvm.fshr", lanewise([](Lane x) { return funnel(x, x.bits - (x.c % x.bits)); })},
    {"llvm.bswap", lanewise([](Lane x) { return __builtin_bswap64(x.a) >> (64 - x.bits); })},
    {"llvm.bitreverse", lanewise([](Lane x) { return reverse_bits(x); })},
    {"llvm.ctpop", lanewise([](Lane x) { return std::popcount(x.a); })},
    {"llvm.ctlz", lanewise([](Lane x) { return std::countl_zero(x.a) - (64 - x.bits); })},
    {"llvm.cttz", lanewise([](Lane x) { return std::min(std::countr_zero(x.a), x.bits); })},
    {"llvm.uadd.sat", lanewise([](Lane x) { return x.a + std::min(x.b, low_bits(x.bits) - x.a); })},
    {"llvm.usub.sat", lanewise([](Lane x) { return x.a - std::min(x.a, x.b); })},
    {"llvm.sadd.sat", lanewise([](Lane x) { return saturate_signed(Wide{x.sa()} + x.sb(), x.bits); })},
    {"llvm.ssub.sat", lanewise([](Lane x) { return saturate_signed(Wide{x.sa()} - x.sb(), x.bits); })},
};

constexpr Named<LaneFunction> overflow_tests[] = {
    {"llvm.uadd.with.overflow", lanewise([](Lane x) { return x.b > low_bits(x.bits) - x.a; })},
    {"llvm.usub.with.overflow", lanewise([](Lane x) { return x.b > x.a; })},
    {"llvm.umul.with.overflow", lanewise([](Lane x) { return x.a != 0 && x.b > low_bits(x.bits) / x.a; })},
    {"llvm.sadd.with.overflow", lanewise([](Lane x) { return !fits_signed(Wide{x.sa()} + x.sb(), x.bits); })},
    {"llvm.ssub.with.overflow", lanewise([](Lane x) { return !fits_signed(Wide{x.sa()} - x.sb(), x.bits); })},
    {"llvm.smul.with.overflow", lanewise([](Lane x) { return !fits_signed(Wide{x.sa()} * x.sb(), x.bits); })},
};

/// The instruction or the intrinsic that is called `operation`.
LaneFunction binary(std::string_view operation) {
  const LaneFunction function = find(functions, operation);
  return function != nullptr ? function : find(functions, "llvm." + std::string(operation));
}

} // namespace

std::optional<Regs> model_integer(Builder& builder, const Instruction& instruction) {
  const auto& [name, type, arguments] = instruction;
  if (const LaneFunction function = find(functions, name)) return builder.map(function, type.bits, arguments);
  if (name == "zext" || name == "freeze") return arguments[0].regs;
  if (name == "bitcast") return repack(builder, arguments[0], type.bits);

  if (const LaneFunction overflows = find(overflow_tests, name)) {
    Regs results = builder.map(binary(name.substr(std::string_view("llvm.u").size(), 3)), type.bits, arguments);
    for (const Reg flag : builder.map(overflows, 1, arguments)) results.push_back(flag);
    return results;
  }

  constexpr std::string_view reduce = "llvm.vector.reduce.";
  if (const LaneFunction function = name.starts_with(reduce) ? binary(name.substr(reduce.size())) : nullptr) {
    Reg total = instruction[0];
    for (const Reg element : std::span(arguments[0].regs).subspan(1))
      total = builder.compute(function, type.bits, {total, element}, type.bits);
    return Regs{total};
  }
  return std::nullopt;
}

Regs repack(Builder& builder, const Value& value, int bits) {
  constexpr LaneFunction shifted_down = lanewise([](Lane x) { return x.a >> (x.b & 63); });
  constexpr LaneFunction with_field = lanewise([](Lane x) { return x.a | (x.b << (x.c & 63)); });

  const int from = value.type.bits;
  if (from == bits) return value.regs;
  Regs results;
  for (int start = 0; start < from * std::ssize(value.regs); start += bits) {
    int source = start / from;
    Reg result = value.regs[source];
    if (from > bits || start % from != 0)
      result = builder.compute(shifted_down, bits, {result, builder.constant(start % from)});
    while (++source * from < start + bits)
      result = builder.compute(with_field, bits, {result, value.regs[source], builder.constant(source * from - start)});
    results.push_back(result);
  }
  return results;
}

LaneFunction integer_atomic(std::string_view operation) {
  if (operation == "xchg") return lanewise([](Lane x) { return x.b; });
  if (operation == "max") return binary("smax");
  return binary(operation == "min" ? "smin" : operation);
}

} // namespace octile::simulator
