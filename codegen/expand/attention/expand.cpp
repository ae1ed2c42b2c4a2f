// From the op to a Problem, and from its stage to a schedule.

#include "codegen/expand/attention/expand.h"

#include "codegen/analysis/range.h"
#include "codegen/expand/attention/functions.h"
#include "codegen/expand/attention/stages.h"
#include "dialect/ir/attention_operands.h"

namespace octile::codegen {
namespace {

using attention::Problem;

/// Of a tensor [..., tokens, heads, size].
int64_t most_tokens(mlir::Value view) {
  auto tensor = view.getDefiningOp<oct::TensorOp>();
  if (!tensor) return longest_sequence;
  const oct::Extents shape = oct::shape_of(view);
  const oct::Extents before = shape.drop_back(3);
  if (const int64_t length = shape[before.size()]; length != oct::dynamic) return length;
  auto dim = tensor.getExtents()[llvm::count(before, oct::dynamic)].getDefiningOp<oct::DimOp>();
  return dim ? static_cast<int64_t>(std::min<uint64_t>(dim.getMax().value_or(UINT64_MAX), longest_sequence))
             : longest_sequence;
}

bool is_aligned(mlir::Value view) {
  oct::TensorOp tensor = oct::tensor_of(view);
  return tensor.getAlign() >= 16 && tensor.getStrides().back() == 1;
}

Problem problem_of(trace::Tracer& tracer, mlir::Operation* op) {
  const oct::AttentionOperands operands(op);
  Problem p;
  p.target = &tracer.target;
  for (const oct::AttentionView& view : oct::attention_views()) {
    const mlir::Value value = operands[view.name];
    if (!value) continue;
    p.*view.member = tracer.wrap(trace::IndexedView{.view = value});
    if (view.axes.back() != '?') (view.axes.back() == 'D' ? p.head_size : p.value_size) = oct::shape_of(value).back();
  }
  for (const oct::AttentionNumber& number : oct::attention_numbers())
    if (const mlir::Value value = operands[number.name]) p.*number.member = tracer.wrap(value);

  const auto has = [&](const char* flag) { return static_cast<bool>(op->getAttr(flag)); };
  p.stage = static_cast<AttentionStage>(operands.stage);
  p.causal = static_cast<Causal>(operands.causal);
  p.lse_base = has("lse_base_2") ? LseBase::two : LseBase::e;
  p.scale_rounding = has("pow2") ? ScaleRounding::pow2 : ScaleRounding::none;
  p.scale_apply = has("divide") ? ScaleApply::divide : ScaleApply::reciprocal;
  p.overflow = has("nosat") ? Overflow::nosat : Overflow::saturate;
  p.scale_is_positive = !p.softmax_scale || range_of(operands["softmax_scale"]).low >= 0x1p-100F;
  p.backward = operands.backward;
  if (operands.schedule != oct::Schedule::automatic)
    p.schedule = operands.schedule == oct::Schedule::hopper ? AttentionSchedule::hopper : AttentionSchedule::portable;
  if (p.k.present() && !p.page_table.present()) p.most_keys = most_tokens(operands["k"]);
  for (const char* name : {"q", "k", "v", "dout"})
    if (const mlir::Value view = operands[name]) p.is_aligned &= is_aligned(view);

  if (mlir::Region& score = op->getRegion(0); !score.empty())
    p.score_of = [&tracer, &score, backward = operands.backward](const Tile& scores, const Place& at) {
      return attention::run_score_function(tracer, score.front(), scores, at, backward);
    };
  if (mlir::Region& mask = op->getRegion(1); !mask.empty())
    p.mask_of = [&tracer, &mask](const Place& at) { return attention::run_mask_function(tracer, mask.front(), at); };
  return p;
}

attention::Besides besides(mlir::Operation* op) {
  const auto look = [&](mlir::Operation* other) {
    if (other == op) return mlir::WalkResult::skip();
    return oct::needs_role(other) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  const bool found = op->getBlock()->walk<mlir::WalkOrder::PreOrder>(look).wasInterrupted();
  return found ? attention::Besides::tiles : attention::Besides::scalars;
}

} // namespace

void expand_attention(trace::Tracer& tracer, mlir::Operation* op) {
  const Problem p = problem_of(tracer, op);
  Builder k(tracer);
  attention::run_stage(k, p, {}, besides(op));
}

} // namespace octile::codegen
