// Hopper's tensor copies, wgmma and register pool, as the PTX ISA describes their instructions.

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "simulator/instructions.h"
#include "simulator/lanewise.h"

namespace octile::simulator {
namespace {

bool is_zero(const Builder& builder, Reg reg) { return builder.constant_in(reg) == 0; }

/// Appends an instruction of the copy engine. False if `name` is not one.
bool tensor_copy(Builder& builder, const Instruction& call, std::string_view name) {
  const auto append = [&](OpKind kind, const Regs& inputs, Space space = Space::shared) {
    builder.append({.kind = kind, .space = space}, {}, inputs);
    return true;
  };
  if (name == "cp.async.bulk.tensor.g2s.tile.4d") {
    if (!is_zero(builder, call[9]) || !is_zero(builder, call[10]) || !is_zero(builder, call[11]))
      builder.refuse("the simulator has no model of a tensor load with a multicast, a cache hint or a cta_group");
    return append(OpKind::tensor_load, {call[0], call[2], call[3], call[4], call[5], call[6], call[1]}, Space::cluster);
  }
  const bool adds = name == "cp.async.bulk.tensor.reduce.add.tile.4d";
  if (adds || name == "cp.async.bulk.tensor.s2g.tile.4d") {
    if (!is_zero(builder, call[7])) builder.refuse("the simulator has no model of a tensor store with a cache hint");
    return append(adds ? OpKind::tensor_add : OpKind::tensor_store,
                  {call[0], call[1], call[2], call[3], call[4], call[5]});
  }
  if (name == "cp.async.bulk.commit.group") return append(OpKind::commit_stores, {});
  if (name == "cp.async.bulk.wait.group") return append(OpKind::wait_for_stores, {call[0]});
  if (name == "cp.async.bulk.wait.group.read") return append(OpKind::wait_for_store_reads, {call[0]});
  if (name == "prefetch.tensormap" || name == "cp.async.bulk.tensor.prefetch.tile.4d")
    return append(OpKind::prefetch_map, {call[0]});
  if (name == "fence.proxy.async.shared_cta" || name == "fence.proxy.async") return append(OpKind::proxy_fence, {});
  return false;
}

void append_for_warpgroup(Builder& builder, std::string_view name, Op op, const Regs& results, const Regs& inputs) {
  builder.require(builder.target().has(Feature::warpgroups), name);
  builder.program().has_warpgroups = true;
  builder.append(op, results, inputs);
}

/// Appends an intrinsic of a warpgroup. False if `name` is not one.
bool warpgroup_intrinsic(Builder& builder, const Instruction& call, std::string_view name) {
  const auto append = [&](OpKind kind, const Regs& inputs) {
    append_for_warpgroup(builder, call.name, {.kind = kind}, {}, inputs);
    return true;
  };
  if (name == "wgmma.fence.sync.aligned") return append(OpKind::wgmma_fence, {});
  if (name == "wgmma.commit_group.sync.aligned") return append(OpKind::wgmma_commit, {});
  if (name == "wgmma.wait_group.sync.aligned") return append(OpKind::wgmma_wait, {call[0]});

  const bool takes = name == "setmaxnreg.inc.sync.aligned.u32";
  if (!takes && name != "setmaxnreg.dec.sync.aligned.u32") return false;
  append(takes ? OpKind::take_registers : OpKind::give_registers, {call[0]});
  if (const Word count = builder.constant_in(call[0]).value_or(0); count < 24 || count > 256 || count % 8 != 0)
    builder.refuse(fmt::format("setmaxnreg cannot set {} registers; give a multiple of 8 from 24 to 256", count));
  if (builder.program().thread_registers == 0)
    builder.refuse("setmaxnreg needs the count of registers that a thread starts with; give the kernel nvvm.maxnreg");
  return true;
}

constexpr std::array<std::string_view, 4> type_names{"f16", "bf16", "e4m3", "e5m2"};

bool is_fp8(FactorType type) { return type >= FactorType::e4m3; }

/// `count` operands from `first` on, each after `prefix` and before a comma.
std::string numbered(std::string_view prefix, size_t first, size_t count) {
  std::string text;
  for (size_t i = first; i < first + count; ++i) text += fmt::format("{}{},", prefix, i);
  return text;
}

std::string braced(std::string list) {
  list.back() = '}';
  return "{" + list + ",";
}

std::string opcode_of(const Wgmma& form) {
  return fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{}", form.columns, is_fp8(form.a_type) ? 32 : 16,
                     type_names[static_cast<size_t>(form.a_type)], type_names[static_cast<size_t>(form.b_type)]);
}

/// With no spaces.
std::string operands_of(const Wgmma& form) {
  const size_t results = form.columns / 2;
  const size_t a = form.accumulates ? 2 * results : results;
  std::string text = braced(numbered("$", 0, results));
  text += form.a_in_registers ? braced(numbered("$", a, 4)) + numbered("$", a + 4, 1) : numbered("$", a, 2);
  if (form.has_predicate)
    text += numbered("$", a + (form.a_in_registers ? 5 : 2), 1) + "1,1";
  else
    text += form.accumulates ? "1,1,1" : "0,1,1";
  if (!is_fp8(form.a_type) && !form.a_in_registers) text += form.a_transposed ? ",1" : ",0";
  if (!is_fp8(form.a_type)) text += form.b_transposed ? ",1" : ",0";
  return text + ";";
}

std::string constraints_of(const Wgmma& form) {
  std::string text;
  for (int i = 0; i < form.columns / 2; ++i) text += "=f,";
  if (form.accumulates) text += numbered("", 0, form.columns / 2);
  return text + (form.a_in_registers ? "r,r,r,r," : "l,") + (form.has_predicate ? "l,b," : "l,") + "~{memory}";
}

/// The form that would be written in just this way. Each choice has its default before any other value.
std::optional<Wgmma> parse_wgmma(std::string text, std::string_view constraints) {
  std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
  const size_t opcode_length = std::min(text.find('{'), text.size());
  const auto columns = 2 * std::ranges::count(constraints, '=');
  if (columns < 8 || columns > 256 || columns % 8 != 0) return std::nullopt;

  using enum FactorType;
  for (const auto& [a, b] :
       {std::pair(f16, f16), {bf16, bf16}, {e4m3, e4m3}, {e4m3, e5m2}, {e5m2, e4m3}, {e5m2, e5m2}}) {
    Wgmma form{.a_type = a, .b_type = b, .columns = static_cast<uint16_t>(columns)};
    if (text.compare(0, opcode_length, opcode_of(form)) != 0) continue;
    form.accumulates = constraints.find(",0,") != std::string_view::npos;
    form.has_predicate = form.accumulates && constraints.find(",b,") != std::string_view::npos;
    form.a_in_registers = constraints.find(",r,") != std::string_view::npos;
    for (int transposes = 0; transposes < 4; ++transposes) {
      form.a_transposed = transposes % 2 != 0;
      form.b_transposed = transposes / 2 != 0;
      if (text.substr(opcode_length) == operands_of(form) && constraints == constraints_of(form)) return form;
    }
  }
  return std::nullopt;
}

} // namespace

std::optional<Regs> model_nvidia_hopper(Builder& builder, const Instruction& call) {
  constexpr std::string_view prefix = "llvm.nvvm.";
  if (!call.name.starts_with(prefix)) return std::nullopt;
  const std::string_view name = call.name.substr(prefix.size());
  if (warpgroup_intrinsic(builder, call, name)) return Regs{};
  if (!tensor_copy(builder, call, name)) return std::nullopt;
  builder.require(is_sm_90_or_later(builder.target()), call.name);
  return Regs{};
}

std::optional<Regs> model_wgmma(Builder& builder, const Instruction& call, std::string_view constraints) {
  const std::optional<Wgmma> form = parse_wgmma(std::string(call.name), constraints);
  if (!form) return std::nullopt;
  Regs inputs;
  for (const Value& argument : call.arguments) {
    if (argument.regs.size() != 1) return std::nullopt;
    inputs.push_back(argument.regs[0]);
  }
  Regs results(form->columns / 2);
  for (Reg& reg : results) reg = builder.fresh();
  std::vector<Wgmma>& forms = builder.program().wgmmas;
  forms.push_back(*form);
  append_for_warpgroup(
      builder, "wgmma",
      {.kind = OpKind::wgmma, .space = Space::shared, .target = static_cast<uint32_t>(forms.size() - 1)}, results,
      inputs);
  return results;
}

} // namespace octile::simulator
