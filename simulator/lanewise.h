#pragma once

// Turns a formula for one lane into a loop over a warp that the host's compiler can vectorise:
//
//     lanewise([](Lane x) { return x.a + x.b; })

#include <string_view>
#include <type_traits>

#include "simulator/program.h"

namespace octile::simulator {

constexpr float as_float(Word bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
constexpr uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

/// One lane's operands: as they are, signed, and as f32.
struct Lane {
  Word a, b, c;
  int bits;
  int result_bits;

  int64_t sa() const { return sign_extend(a, bits); }
  int64_t sb() const { return sign_extend(b, bits); }
  float fa() const { return as_float(a); }
  float fb() const { return as_float(b); }
  float fc() const { return as_float(c); }
};

/// A formula returns a float, or an integer that is then cut to the result's width.
template <class Formula> constexpr LaneFunction lanewise(Formula /*formula*/) {
  return [](Word* __restrict out, const Word* a, const Word* b, const Word* c, int bits, int result_bits, int lanes) {
    [[maybe_unused]] const Word mask = low_bits(result_bits);
    for (int lane = 0; lane < lanes; ++lane) {
      const auto result = Formula{}(Lane{a[lane], b[lane], c[lane], bits, result_bits});
      if constexpr (std::is_floating_point_v<decltype(result)>)
        out[lane] = std::bit_cast<uint32_t>(result);
      else
        out[lane] = static_cast<Word>(result) & mask;
    }
  };
}

inline constexpr LaneFunction first_operand = lanewise([](Lane x) { return x.a; });

/// A row of a table of instructions.
template <class Function> struct Named {
  std::string_view name;
  Function function;
};

/// Null if the table has no such row.
template <class Function, size_t Rows> Function find(const Named<Function> (&table)[Rows], std::string_view name) {
  for (const auto& row : table)
    if (row.name == name) return row.function;
  return nullptr;
}

} // namespace octile::simulator
