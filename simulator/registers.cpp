// Linear-scan allocation. The ops lie in reverse post-order, so a value lives from its first mention to its last, and
// on to the end of any loop that it enters alive.

#include <algorithm>
#include <limits>

#include "simulator/program.h"

namespace octile::simulator {
namespace {

constexpr uint32_t never = std::numeric_limits<uint32_t>::max();

struct Interval {
  uint32_t first = never;
  uint32_t last = 0;
};

std::vector<Interval> lifetimes(const Program& program) {
  std::vector<Interval> lives(program.registers);
  std::vector<Interval> loops;
  for (uint32_t at = 0; at < program.ops.size(); ++at) {
    const Op& op = program.ops[at];
    for (const Reg reg : std::span(program.operands).subspan(op.operands, op.results + op.inputs))
      lives[reg] = {std::min(lives[reg].first, at), at};
    if ((op.kind == OpKind::jump || op.kind == OpKind::branch) && op.target <= at) loops.push_back({op.target, at});
  }
  // In order of their starts, so that a life that one loop stretches into the next is stretched again.
  std::ranges::sort(loops, {}, &Interval::first);
  for (const Interval& loop : loops)
    for (Interval& life : lives)
      if (life.first < loop.first && life.last >= loop.first) life.last = std::max(life.last, loop.last);
  return lives;
}

} // namespace

void pack_registers(Program& program) {
  const std::vector<Interval> lives = lifetimes(program);
  std::vector<Reg> slot_of(program.registers, never);
  uint32_t slots = 0;

  std::erase_if(program.presets, [&](const Preset& preset) { return lives[preset.reg].first == never; });
  for (Preset& preset : program.presets) preset.reg = slot_of[preset.reg] = slots++;

  std::vector<Reg> vacant;
  std::vector<std::vector<Reg>> freed_after(program.ops.size());
  for (uint32_t at = 0; at < program.ops.size(); ++at) {
    const Op& op = program.ops[at];
    for (Reg& reg : std::span(program.operands).subspan(op.operands, op.results + op.inputs)) {
      if (slot_of[reg] == never) {
        if (vacant.empty()) vacant.push_back(slots++);
        slot_of[reg] = vacant.back();
        vacant.pop_back();
        freed_after[lives[reg].last].push_back(slot_of[reg]);
      }
      reg = slot_of[reg];
    }
    vacant.insert(vacant.end(), freed_after[at].begin(), freed_after[at].end());
  }
  program.registers = slots;
}

} // namespace octile::simulator
