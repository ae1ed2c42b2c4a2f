// The llvm.nvvm intrinsics, as the PTX ISA describes their instructions.

#include <algorithm>
#include <cmath>

#include "simulator/formats.h"
#include "simulator/instructions.h"

namespace octile::simulator {
namespace {

float reciprocal_root(float value) { return static_cast<float>(1 / std::sqrt(double{value})); }

/// The approximate forms are given to the host's accuracy, which is better than the chip's.
constexpr Named<LaneFunction> maths[] = {
    {"ex2.approx", lanewise([](Lane x) { return std::exp2(x.fa()); })},
    {"ex2.approx.ftz", lanewise([](Lane x) { return flush(std::exp2(flush(x.fa()))); })},
    {"lg2.approx.f", lanewise([](Lane x) { return std::log2(x.fa()); })},
    {"lg2.approx.ftz.f", lanewise([](Lane x) { return std::log2(flush(x.fa())); })},
    {"rsqrt.approx.f", lanewise([](Lane x) { return reciprocal_root(x.fa()); })},
    {"rsqrt.approx.ftz.f", lanewise([](Lane x) { return reciprocal_root(flush(x.fa())); })},
    {"rcp.approx.ftz.f", lanewise([](Lane x) { return flush(1 / flush(x.fa())); })},
    {"sqrt.approx.f", lanewise([](Lane x) { return std::sqrt(x.fa()); })},
    {"sqrt.approx.ftz.f", lanewise([](Lane x) { return std::sqrt(flush(x.fa())); })},
    {"rcp.rn.f", lanewise([](Lane x) { return 1 / x.fa(); })},
    {"div.rn.f", lanewise([](Lane x) { return x.fa() / x.fb(); })},
    {"sqrt.rn.f", lanewise([](Lane x) { return std::sqrt(x.fa()); })},
    {"add.rn.f", lanewise([](Lane x) { return x.fa() + x.fb(); })},
    {"mul.rn.f", lanewise([](Lane x) { return x.fa() * x.fb(); })},
};

/// Each nibble of c picks a byte of b:a. If its top bit is set, the byte's sign fills the byte.
Word permute_bytes(Lane x) {
  Word result = 0;
  for (int place = 0; place < 4; ++place) {
    const Word selector = x.c >> (4 * place);
    Word byte = (((x.b << 32) | x.a) >> (8 * (selector & 7))) & 0xFF;
    if ((selector & 8) != 0) byte = (byte >> 7) * 0xFF;
    result |= byte << (8 * place);
  }
  return result;
}

enum class Shuffle : uint8_t { up, down, butterfly, index };

/// Inputs: the members, the value, a lane or distance, and the segment mask over the clamp.
template <Shuffle Mode> void shuffle(const WarpOperands& warp) {
  for_each_lane(warp.active, [&](int lane) {
    const int operand = static_cast<int>(warp.in[2][lane] & 31);
    const int clamp = static_cast<int>(warp.in[3][lane] & 31);
    const int segment = static_cast<int>((warp.in[3][lane] >> 8) & 31);
    const int bound = (lane & segment) | (clamp & ~segment);
    int source = (lane & segment) | (operand & ~segment);
    if (Mode == Shuffle::up) source = lane - operand;
    if (Mode == Shuffle::down) source = lane + operand;
    if (Mode == Shuffle::butterfly) source = lane ^ operand;
    if (Mode == Shuffle::up ? source < bound : source > bound) source = lane;
    warp.out[0][lane] = has_lane(warp.active & warp.in[0][lane], source) ? warp.in[1][source] : low_bits(32);
  });
}

constexpr Named<WarpFunction> shuffles[] = {
    {"shfl.sync.up", shuffle<Shuffle::up>},
    {"shfl.sync.down", shuffle<Shuffle::down>},
    {"shfl.sync.bfly", shuffle<Shuffle::butterfly>},
    {"shfl.sync.idx", shuffle<Shuffle::index>},
};

/// Inputs: the members and the value.
template <class T, class Combine> constexpr WarpFunction reduction(Combine /*combine*/) {
  return [](const WarpOperands& warp) {
    for (LaneMask left = warp.active; left != 0;) {
      const int first = std::countr_zero(left);
      const LaneMask team = left & warp.in[0][first];
      auto total = static_cast<T>(warp.in[1][first]);
      for_each_lane(team & (team - 1), [&](int lane) { total = Combine{}(total, static_cast<T>(warp.in[1][lane])); });
      for_each_lane(team, [&](int lane) { warp.out[0][lane] = static_cast<uint32_t>(total); });
      left &= ~team;
    }
  };
}

constexpr Named<WarpFunction> reductions[] = {
    {"redux.sync.add", reduction<uint32_t>([](auto a, auto b) { return a + b; })},
    {"redux.sync.min", reduction<int32_t>([](auto a, auto b) { return std::min(a, b); })},
    {"redux.sync.max", reduction<int32_t>([](auto a, auto b) { return std::max(a, b); })},
    {"redux.sync.umin", reduction<uint32_t>([](auto a, auto b) { return std::min(a, b); })},
    {"redux.sync.umax", reduction<uint32_t>([](auto a, auto b) { return std::max(a, b); })},
    {"redux.sync.and", reduction<uint32_t>([](auto a, auto b) { return a & b; })},
    {"redux.sync.or", reduction<uint32_t>([](auto a, auto b) { return a | b; })},
    {"redux.sync.xor", reduction<uint32_t>([](auto a, auto b) { return a ^ b; })},
};

// The votes are reductions of one bit.
constexpr Named<WarpFunction> votes[] = {
    {"vote.any.sync", reduction<uint32_t>([](auto a, auto b) { return a | b; })},
    {"vote.all.sync", reduction<uint32_t>([](auto a, auto b) { return a & b; })},
};

/// Input: the members. Results: the lowest of them, and whether this is it.
void elect(const WarpOperands& warp) {
  for_each_lane(warp.active, [&](int lane) {
    const int leader = std::countr_zero(warp.in[0][lane]);
    warp.out[0][lane] = leader;
    warp.out[1][lane] = lane == leader ? 1 : 0;
  });
}

std::optional<Regs> special_register(Builder& builder, std::string_view name) {
  using enum Preset::Kind;
  if (name == "laneid") return Regs{builder.preset(lane)};
  if (name == "warpsize") return Regs{builder.constant(32)};
  if (!name.ends_with(".x") && !name.ends_with(".y") && !name.ends_with(".z")) return std::nullopt;
  const Word axis = name.back() - 'x';
  name.remove_suffix(2);
  if (name == "tid") return Regs{axis == 0 ? builder.preset(thread) : builder.constant(0)};
  if (name == "ntid") return Regs{axis == 0 ? builder.preset(block_size) : builder.constant(1)};
  if (name == "ctaid") return Regs{builder.preset(block, axis)};
  if (name == "nctaid") return Regs{builder.preset(grid_size, axis)};
  return std::nullopt;
}

template <Format F> uint32_t fp8_pair(float high, float low) {
  return (encode<F>(high, Overflow::saturate) << 8) | encode<F>(low, Overflow::saturate);
}

/// `pair` is "e4m3x2" or "e5m2x2".
template <Format F>
std::optional<Regs> fp8_convert(Builder& builder, const Instruction& call, std::string_view name,
                                const std::string& pair) {
  constexpr LaneFunction from_f32 = lanewise([](Lane x) { return fp8_pair<F>(x.fa(), x.fb()); });
  constexpr LaneFunction from_f16 =
      lanewise([](Lane x) { return fp8_pair<F>(decode<half_format>(x.b), decode<half_format>(x.a)); });
  constexpr LaneFunction to_f16 =
      lanewise([](Lane x) { return encode<half_format>(decode<F>(x.a >> x.b), Overflow::special); });

  if (name.find(pair) == std::string_view::npos) return std::nullopt;
  builder.require(builder.target().has(Feature::fp8_ocp), call.name);
  if (name == "ff.to." + pair + ".rn") return Regs{builder.compute(from_f32, 16, {call[0], call[1]})};
  if (name == "f16x2.to." + pair + ".rn") return Regs{builder.compute(from_f16, 16, call.arguments[0].regs)};
  if (name == pair + ".to.f16x2.rn")
    return builder.map(to_f16, 16, {call.arguments[0], {{}, {builder.constant(0), builder.constant(8)}}});
  return std::nullopt;
}

constexpr std::string_view four_to_i8 =
    "{ .reg .s32 i<5>; cvt.rzi.s32.f32 i0, $1; cvt.rzi.s32.f32 i1, $2; cvt.rzi.s32.f32 i2, $3; cvt.rzi.s32.f32 i3, $4; "
    "cvt.pack.sat.s8.s32.b32 i4, i3, i2, 0; cvt.pack.sat.s8.s32.b32 $0, i1, i0, i4; }";

/// cvt.rzi, and then cvt.pack.sat.s8: a goes above b, and c above both.
Word pack_i8(Lane x) {
  const auto byte = [](float value) {
    return std::isnan(value) ? 0 : static_cast<Word>(static_cast<int>(std::clamp(value, -128.0F, 127.0F)) & 0xFF);
  };
  return ((x.c << 16) | (byte(x.fa()) << 8) | byte(x.fb())) & low_bits(32);
}

/// Appends an instruction that has no result. False if `name` is not one.
bool effect(Builder& builder, const Instruction& call, std::string_view name) {
  if (name.starts_with("griddepcontrol.") || name.starts_with("cp.async.bulk."))
    builder.require(is_sm_90_or_later(builder.target()), call.name);

  if (name == "barrier.cta.sync.aligned.all")
    builder.append({.kind = OpKind::block_barrier}, {}, {});
  else if (name == "barrier.cta.sync.aligned.count")
    builder.append({.kind = OpKind::named_sync}, {}, {call[0], call[1]});
  else if (name == "barrier.cta.arrive.aligned.count")
    builder.append({.kind = OpKind::named_arrive}, {}, {call[0], call[1]});
  else if (name == "bar.warp.sync")
    builder.append({.kind = OpKind::warp_barrier, .members = Members::first_input}, {}, {call[0]});
  else if (name == "griddepcontrol.wait")
    builder.append({.kind = OpKind::wait_for_grid}, {}, {});
  else if (name.starts_with("prefetch.global.") || name == "prefetch.L2")
    builder.append({.kind = OpKind::prefetch}, {}, {call[0], builder.constant(1)});
  else if (name == "cp.async.bulk.prefetch.L2")
    builder.append({.kind = OpKind::prefetch, .alignment = 16}, {}, {call[0], call[1]});
  else
    return name == "griddepcontrol.launch.dependents"; // Launches never overlap here, so there is none to release.
  return true;
}

} // namespace

std::optional<Regs> model_assembly(Builder& builder, const Instruction& call, std::string_view constraints) {
  if (call.name != four_to_i8 || constraints != "=r,f,f,f,f") return model_async_store(builder, call, constraints);
  builder.require(builder.target().vendor == Vendor::nvidia, "cvt.pack");
  constexpr LaneFunction pack = lanewise([](Lane x) { return pack_i8(x); });
  const Reg upper = builder.compute(pack, 32, {call[3], call[2], builder.constant(0)});
  return Regs{builder.compute(pack, 32, {call[1], call[0], upper})};
}

std::optional<Regs> model_nvidia(Builder& builder, const Instruction& call) {
  constexpr std::string_view prefix = "llvm.nvvm.";
  constexpr std::string_view sreg = "read.ptx.sreg.";
  if (!call.name.starts_with(prefix)) return std::nullopt;
  builder.require(builder.target().vendor == Vendor::nvidia, call.name);
  const std::string_view name = call.name.substr(prefix.size());

  if (name.starts_with(sreg)) return special_register(builder, name.substr(sreg.size()));
  if (const LaneFunction function = find(maths, name)) return map_in_f32(builder, function, call);
  if (name == "prmt") return builder.map(lanewise([](Lane x) { return permute_bytes(x); }), 32, call.arguments);
  if (name.ends_with(".i32") || name.ends_with(".f32")) {
    if (const WarpFunction function = find(shuffles, name.substr(0, name.size() - 4)))
      return Regs{builder.exchange(function, Members::first_input, {call[0], call[1], call[2], call[3]})};
  }
  if (const WarpFunction function = find(reductions, name))
    return Regs{builder.exchange(function, Members::first_input, {call[1], call[0]})};
  if (const WarpFunction function = find(votes, name))
    return Regs{builder.exchange(function, Members::first_input, {call[0], call[1]})};
  if (name == "elect.sync") {
    builder.require(is_sm_90_or_later(builder.target()), call.name);
    Regs results{builder.fresh(), builder.fresh()};
    builder.append({.kind = OpKind::exchange, .members = Members::first_input, .warp_function = elect}, results,
                   {call[0]});
    return results;
  }
  if (auto result = fp8_convert<ocp_e4m3>(builder, call, name, "e4m3x2")) return result;
  if (auto result = fp8_convert<ocp_e5m2>(builder, call, name, "e5m2x2")) return result;
  if (effect(builder, call, name)) return Regs{};
  return std::nullopt;
}

} // namespace octile::simulator
