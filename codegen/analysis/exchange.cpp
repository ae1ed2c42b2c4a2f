#include "codegen/analysis/exchange.h"

namespace octile::codegen {
namespace {

using layout::Level;
using Part = ReductionPlan::Part;

/// 32 KiB of f32. Even as i64 they fit every chip.
constexpr int64_t partials_per_round = 8192;

/// The digits of an axis in the order in which they are combined, with lane digits cut into bits.
std::vector<Part> parts_of(const layout::Layout& layout, int axis, bool any_order) {
  std::vector<size_t> positions;
  for (const auto [position, digit] : llvm::enumerate(layout.digits()))
    if (digit.axis == axis) positions.push_back(position);
  if (!any_order) std::ranges::sort(positions, {}, [&](size_t position) { return layout.digits()[position].stride; });

  std::vector<Part> parts;
  for (const size_t position : positions) {
    const layout::Digit& digit = layout.digits()[position];
    if (digit.level == Level::lane) {
      for (int64_t bit = 1; bit < digit.size; bit *= 2)
        parts.push_back({Level::lane, 2, layout.weight(position) * bit});
    } else if (digit.level == Level::reg && !parts.empty() && parts.back().level == Level::reg) {
      parts.back().size *= digit.size;
    } else {
      parts.push_back({digit.level, digit.size, layout.weight(position)});
    }
  }
  return parts;
}

} // namespace

ReductionPlan::ReductionPlan(const layout::Layout& layout, int axis, bool any_order)
    : rest(parts_of(layout, axis, any_order)) {
  for (const Part& part : rest) axis_lanes |= part.level == Level::lane ? part.weight : 0;

  // Halving an odd digit pads it, which would shift the positions counted by any digit above it.
  const auto can_halve = [&](const Part& part) { return any_order || part.size % 2 == 0 || &part == &rest.back(); };
  const auto halve = [&](std::vector<Part>::iterator part) {
    part->size = ceil_div(part->size, 2);
    return part->size == 1 ? rest.erase(part) : part;
  };

  while (!rest.empty() && rest.front().level != Level::warp) {
    const Part first = rest.front();
    if (first.level == Level::reg) {
      if (!can_halve(rest.front())) break;
      steps.push_back({.kind = Step::Kind::pair, .size = first.size});
      halve(rest.begin());
      continue;
    }

    rest.erase(rest.begin());
    int64_t distance = 1;
    auto traded = rest.begin();
    for (; traded != rest.end() && (traded->level != Level::reg || !can_halve(*traded)); ++traded)
      distance *= traded->level == Level::reg ? traded->size : 1;
    if (traded == rest.end()) {
      steps.push_back({.kind = Step::Kind::butterfly, .lane_mask = first.weight});
      finished_lanes |= first.weight;
    } else {
      steps.push_back(
          {.kind = Step::Kind::trade, .lane_mask = first.weight, .distance = distance, .size = traded->size});
      rest.insert(halve(traded), first);
    }
  }

  for (const Part& part : rest) partials *= part.size;
  const layout::Layout result = layout.collapsed(axis);
  for (const layout::Digit& digit : result.digits())
    if (digit.level != Level::reg && digit.axis != layout::replicated) outputs_per_register *= digit.size;
  registers_per_round =
      std::clamp<int64_t>(partials_per_round / (partials * outputs_per_register), 1, result.count(Level::reg));
}

ReductionPlan::ReductionPlan(oct::ReduceOp op)
    : ReductionPlan(oct::layout_of(op.getSource()), static_cast<int>(op.getAxis()),
                    op.getCombine() != oct::Combine::add || !is_float(oct::dtype_of(op.getSource()))) {}

int64_t scratch_bytes(mlir::Operation* op) {
  if (auto reduce = llvm::dyn_cast<oct::ReduceOp>(op)) {
    const ReductionPlan plan(reduce);
    const int64_t outputs = plan.outputs_per_register * plan.registers_per_round;
    return plan.rest.empty() ? 0 : plan.partials * outputs * size_of(oct::dtype_of(reduce.getResult()));
  }
  if (auto convert = llvm::dyn_cast<oct::ConvertLayoutOp>(op)) {
    const mlir::Value from = convert.getSource();
    const mlir::Value to = convert.getResult();
    if (oct::shape_of(from) == oct::shape_of(to) && layout::same_threads(oct::layout_of(from), oct::layout_of(to)))
      return 0;
    return oct::element_count(oct::shape_of(from)) * size_of(oct::dtype_of(from));
  }
  return 0;
}

} // namespace octile::codegen
