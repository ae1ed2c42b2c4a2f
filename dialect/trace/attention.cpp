// Records an attention op, with the user's functions as its regions. Its verifier checks the tensors.

#include "dialect/ir/attention_operands.h"
#include "dialect/trace/tracer.h"

namespace octile {
namespace {

using trace::fail;
using trace::Tracer;

/// `result` is f32 for a score function, which also takes one, and boolean for a mask.
void trace_function(Tracer& tracer, mlir::Region& region, DType result, const ScoreFunction& function, Where where) {
  mlir::Block& block = region.emplaceBlock();
  tracer.trace_region(block, where, [&] {
    const auto argument = [&](DType dtype) {
      return tracer.wrap(block.addArgument(tracer.type(dtype), tracer.location(where)));
    };
    const Tile score = result == f32 ? argument(f32) : Tile();
    Place place;
    for (const auto member : oct::place_members) place.*member = argument(i32);

    const auto refuse = [&](std::string_view given) {
      fail(where, "{}: the {} function gives {}; return {}", std::string_view(tracer.kernel.getSymName()),
           result == f32 ? "score" : "mask", given, result == f32 ? "one number" : "one comparison");
    };
    const Tile returned = function(score, place);
    if (!returned.present()) refuse("an absent tile");
    const mlir::Value value = tracer.unwrap(returned, where);
    const DType dtype = oct::dtype_of(value);
    if (oct::is_tile(value) || (dtype == boolean) != (result == boolean))
      refuse(fmt::format("{}{}", name_of(dtype), oct::describe(oct::shape_of(value))));
    tracer.create<oct::YieldOp>(where, tracer.cast(value, result, where));
  });
}

template <class Op> void record(const AttentionArguments& arguments, Where where) {
  Tracer& tracer = Tracer::current(where);
  if (tracer.in_region()) fail(where, "attention is the whole of its kernel; move it out of the for_range or the when");
  llvm::SmallVector<mlir::Value> values;
  llvm::SmallVector<llvm::StringRef> names;
  for (const oct::AttentionView& operand : oct::attention_views()) {
    if (!(arguments.*operand.member).present()) continue;
    const trace::IndexedView view = tracer.unwrap(arguments.*operand.member, where);
    if (!view.indices.empty())
      fail(where, "attention: {} is an indexed view; pass a whole tensor, or a slice of one", operand.name);
    names.emplace_back(operand.name);
    values.push_back(view.view);
  }
  for (const oct::AttentionNumber& operand : oct::attention_numbers()) {
    const std::optional<Operand>& number = arguments.*operand.member;
    if (!number) continue;
    names.emplace_back(operand.name);
    values.push_back(operand.type == i64 ? tracer.index_of(*number, fmt::format("attention: {}", operand.name))
                                         : tracer.cast(tracer.value_of(*number, f32), f32, where));
  }

  Op op = tracer.create<Op>(where, values, tracer.builder.getStrArrayAttr(names), oct::StageAttr(), oct::CornerAttr(),
                            arguments.lse_base == LseBase::two, arguments.scale_rounding == ScaleRounding::pow2,
                            arguments.scale_apply == ScaleApply::divide, arguments.overflow == Overflow::nosat,
                            oct::ScheduleAttr());
  if (arguments.schedule != AttentionSchedule::automatic)
    op.setSchedule(arguments.schedule == AttentionSchedule::hopper ? oct::Schedule::hopper : oct::Schedule::portable);
  if (arguments.stage != AttentionStage::whole) op.setStage(static_cast<oct::Stage>(arguments.stage));
  if (arguments.causal != Causal::none) op.setCausal(static_cast<oct::Corner>(arguments.causal));
  if (arguments.score) trace_function(tracer, op.getScore(), f32, arguments.score, where);
  if (arguments.mask)
    trace_function(tracer, op.getMask(), boolean, [&](Tile, const Place& at) { return arguments.mask(at); }, where);
}

} // namespace

void attention(const AttentionArguments& arguments, Where where) { record<oct::AttentionOp>(arguments, where); }

void attention_backward(const AttentionArguments& arguments, Where where) {
  record<oct::AttentionBackwardOp>(arguments, where);
}

} // namespace octile
