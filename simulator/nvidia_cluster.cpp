// NVIDIA's clusters, distributed shared memory and mbarriers, as the PTX ISA describes their instructions.

#include <algorithm>

#include "simulator/instructions.h"
#include "simulator/lanewise.h"

namespace octile::simulator {
namespace {

constexpr std::string_view async_store =
    "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [$0], $1, [$2];";

bool has_clusters(const Builder& builder) { return builder.target().max_cluster > 1; }

/// Clusters lie along x.
std::optional<Regs> special_register(Builder& builder, std::string_view name) {
  constexpr LaneFunction quotient = lanewise([](Lane x) { return x.a / std::max<Word>(x.b, 1); });
  constexpr LaneFunction remainder = lanewise([](Lane x) { return x.a % std::max<Word>(x.b, 1); });
  if (name == "cluster.ctarank") name = "cluster.ctaid.x";
  if (name == "cluster.nctarank") name = "cluster.nctaid.x";
  if (!name.ends_with(".x") && !name.ends_with(".y") && !name.ends_with(".z")) return std::nullopt;
  const Word axis = name.back() - 'x';
  name.remove_suffix(2);

  const Reg extent = builder.constant(axis == 0 ? builder.program().cluster : 1);
  const auto divide = [&](LaneFunction function, Preset::Kind kind) {
    return Regs{builder.compute(function, 32, {builder.preset(kind, axis), extent})};
  };
  if (name == "cluster.nctaid") return Regs{extent};
  if (name == "cluster.ctaid") return divide(remainder, Preset::Kind::block);
  if (name == "clusterid") return divide(quotient, Preset::Kind::block);
  if (name == "nclusterid") return divide(quotient, Preset::Kind::grid_size);
  return std::nullopt;
}

/// The optimiser may hoist mapa out of the branch that guards it, so a wild rank or offset is kept for the access to
/// report.
Word map_to_rank(Lane x) {
  const int64_t offset = std::clamp(sign_extend(x.a, std::min(x.bits, address_bits)), -window_reach, window_reach - 1);
  return ((std::min(x.b, last_window_rank) + 1) << window_bits) + offset;
}

Regs append(Builder& builder, OpKind kind, const Regs& inputs) {
  Regs results;
  if (kind == OpKind::mbarrier_arrive || kind == OpKind::mbarrier_wait) results = {builder.fresh()};
  builder.append({.kind = kind, .space = Space::shared}, results, inputs);
  return results;
}

/// The operations that sm_80 has too.
std::optional<Regs> basic_mbarrier(Builder& builder, const Instruction& call, std::string_view name) {
  if (name == "mbarrier.init.shared") return append(builder, OpKind::mbarrier_init, {call[0], call[1]});
  if (name == "mbarrier.inval.shared") return append(builder, OpKind::mbarrier_inval, {call[0]});
  if (name == "cp.async.mbarrier.arrive.noinc.shared") return append(builder, OpKind::mbarrier_copies, {call[0]});
  if (name == "mbarrier.arrive.shared")
    return append(builder, OpKind::mbarrier_arrive, {call[0], builder.constant(1), builder.constant(0)});
  if (name == "mbarrier.test.wait.parity.scope.cta.space.cta")
    return append(builder, OpKind::mbarrier_wait, {call[0], call[1]});
  return std::nullopt;
}

/// Only an mbarrier's own block arrives or waits there, so the two scopes order the same threads.
std::optional<Regs> scoped_mbarrier(Builder& builder, const Instruction& call, std::string_view name) {
  if (!name.ends_with(".scope.cta.space.cta") && !name.ends_with(".scope.cluster.space.cta")) return std::nullopt;
  name = name.substr(0, name.find(".scope."));
  if (name == "mbarrier.arrive")
    return append(builder, OpKind::mbarrier_arrive, {call[0], call[1], builder.constant(0)});
  if (name == "mbarrier.arrive.expect.tx")
    return append(builder, OpKind::mbarrier_arrive, {call[0], builder.constant(1), call[1]});
  if (name == "mbarrier.expect.tx") return append(builder, OpKind::mbarrier_expect, {call[0], call[1]});
  if (name == "mbarrier.try.wait.parity" || name == "mbarrier.test.wait.parity")
    return append(builder, OpKind::mbarrier_wait, {call[0], call[1]});
  return std::nullopt;
}

std::optional<Regs> cluster_instruction(Builder& builder, const Instruction& call, std::string_view name) {
  constexpr std::string_view sreg = "read.ptx.sreg.";
  if (name.starts_with(sreg)) return special_register(builder, name.substr(sreg.size()));
  if (name == "barrier.cluster.arrive.aligned") return append(builder, OpKind::cluster_arrive, {});
  if (name == "barrier.cluster.arrive.relaxed.aligned") return append(builder, OpKind::cluster_arrive_relaxed, {});
  if (name == "barrier.cluster.wait.aligned") return append(builder, OpKind::cluster_wait, {});
  if (name == "fence.mbarrier_init.release.cluster") return append(builder, OpKind::mbarrier_fence, {});
  if (name == "mapa.shared.cluster")
    return builder.map(lanewise([](Lane x) { return map_to_rank(x); }), call.type.bits, call.arguments);
  return scoped_mbarrier(builder, call, name);
}

} // namespace

std::optional<Regs> model_nvidia_cluster(Builder& builder, const Instruction& call) {
  constexpr std::string_view prefix = "llvm.nvvm.";
  if (!call.name.starts_with(prefix)) return std::nullopt;
  const std::string_view name = call.name.substr(prefix.size());
  builder.require(builder.target().vendor == Vendor::nvidia, call.name);
  if (std::optional<Regs> result = basic_mbarrier(builder, call, name)) return result;
  std::optional<Regs> result = cluster_instruction(builder, call, name);
  if (result) builder.require(has_clusters(builder), call.name);
  return result;
}

std::optional<Regs> model_async_store(Builder& builder, const Instruction& call, std::string_view constraints) {
  const auto is_remote = [&](size_t position) { return call.arguments[position].type.space == Space::cluster; };
  if (call.name != async_store || constraints != "l,r,l,~{memory}" || !is_remote(0) || !is_remote(2) ||
      call.arguments[1].type.bits != 32)
    return std::nullopt;
  builder.require(has_clusters(builder), "st.async");
  builder.append({.kind = OpKind::async_store, .space = Space::cluster, .bits = 32}, {}, {call[0], call[1], call[2]});
  return Regs{};
}

} // namespace octile::simulator
