#include "ops/host/forward.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ops/host/gate.h"
#include "ops/host/rows.h"

namespace octile::ops {
namespace {

/// One call, whose inputs and options the constructor has checked.
class ForwardCall {
public:
  ForwardCall(const ForwardOp& op, std::span<const Tensor> tensors, const ForwardOptions& options)
      : op_(op), at_(op.at), check_(op.spec, tensors), options_(options), scales_(options.quantiser.scales) {
    check_options();
    check_inputs();
  }

  std::vector<NamedTensor> outputs(const Target& target) const;
  void check_outputs(const Target& target) const;
  void submit(const Target& target, const CallSink& sink) const;

  size_t workspace_size() const { return has_survey() ? forward::tensor_amax_parts * sizeof(float) : 0; }

  ScaleGrid grid(int position) const {
    return position == at_.scale ? ScaleGrid(rows_, width_, scales_) : ScaleGrid(width_, rows_, scales_);
  }

private:
  void check_options();
  void check_inputs();
  void check_result(int position) const;
  void check_transposed(const Target& target) const;

  bool is_static() const { return scales_.granularity == Granularity::static_scale; }
  bool has_survey() const { return scales_.granularity == Granularity::tensor; }
  bool gives_y() const { return !format_ || options_.keep_unquantized || check_.has(at_.y); }
  bool gives_amax() const { return options_.quantiser.amax || check_.has(at_.amax); }
  bool gives_stats() const { return options_.stats || check_.has(at_.rstd) || check_.has(at_.mean); }
  bool gives_transposed() const { return options_.transpose || check_.has(at_.q_t) || check_.has(at_.scale_t); }

  /// A dense tensor with the shape of the formula's result.
  Tensor result(DType dtype) const;

  bool writes_anything() const;
  bool passes_as_given() const;
  void lay_out(std::span<Tensor> tensors) const;
  Description description(float fp8_limit) const;
  void send(const Target& target, std::span<const Tensor> tensors, const CallSink& sink) const;

  const ForwardOp& op_;
  const ForwardPositions& at_;
  const Checker check_;
  const ForwardOptions& options_;
  const ScaleOptions& scales_;
  std::optional<DType> format_;
  int64_t rows_ = 0;
  int64_t width_ = 0; ///< Of the result.
  int64_t width2_ = 0;
};

void ForwardCall::check_options() {
  check_.not_negative("eps", options_.eps);
  check_.not_negative("eps2", options_.eps2);
  check_weight_offset(check_, options_.weight_offset);
  check_.choice("gate", options_.gate, gate_names);

  format_ = options_.quantiser.format;
  if (format_) {
    check_format(check_, *format_);
  } else if (check_.has(at_.q)) {
    format_ = check_[at_.q].dtype;
    if (!is_fp8(*format_))
      check_.fail(
          fmt::format("q is {}; pass it as one of {}", name_of(*format_), fmt::join(format_names.subspan(1), ", ")));
  }
  options_.quantiser.check_values(check_);
  if (!format_) options_.quantiser.check_defaults(check_);
}

void ForwardCall::check_inputs() {
  const int x = at_.x;
  rows_ = check_.rows(x);
  check_.wide_float(x);
  width_ = width_of(check_[x]);
  if (op_.formula == Formula::silu_mul) {
    if (width_ % 2 != 0)
      check_.fail(fmt::format("x is {}, whose rows have no two equal halves; pass an even number of columns",
                              check_[x].describe()));
    width_ /= 2;
  }

  for (const int vector : {at_.weight, at_.bias})
    if (vector >= 0 && (check_[vector] || !op_.spec.tensors[vector].optional)) check_.weight_for(vector, x);
  if (check_.has(at_.residual)) {
    check_.wide_float(at_.residual);
    check_.shape_of(at_.residual, x);
  }
  if (at_.x2 >= 0 && check_.goes_with(at_.weight2, at_.x2)) {
    if (const int64_t rows2 = check_.rows(at_.x2); rows2 != rows_) [[unlikely]]
      check_.fail(fmt::format("x2 is {}, with {} rows, but x is {}, with {}; pass as many rows of each",
                              check_[at_.x2].describe(), rows2, check_[x].describe(), rows_));
    check_.wide_float(at_.x2);
    check_.weight_for(at_.weight2, at_.x2);
    width2_ = width_of(check_[at_.x2]);
  }

  if (is_static())
    check_.exactly(at_.static_scale, f32, {1});
  else if (check_[at_.static_scale]) [[unlikely]]
    check_.fail_unwanted(at_.static_scale,
                         fmt::format("granularity is {}", granularity_names[static_cast<size_t>(scales_.granularity)]),
                         "set granularity to static");
}

Tensor ForwardCall::result(DType dtype) const {
  Tensor shaped = check_[at_.x];
  shaped.shape[shaped.rank - 1] = width_;
  return shaped_like(shaped, dtype);
}

std::vector<NamedTensor> ForwardCall::outputs(const Target& target) const {
  std::array<Tensor, ForwardOp::most_slots> made;
  const DType type = check_[at_.x].dtype;
  if (format_) {
    made[at_.q] = result(target.resolve(*format_));
    made[at_.scale] = grid(at_.scale).describe().tensor;
  }
  if (gives_transposed()) {
    made[at_.q_t] = Tensor(nullptr, made[at_.q].dtype, {width_, rows_});
    if (!is_single(scales_.granularity)) made[at_.scale_t] = grid(at_.scale_t).describe().tensor;
  }
  if (check_.has(at_.residual)) made[at_.residual_out] = result(type);
  if (gives_y()) made[at_.y] = result(type);
  if (check_.has(at_.x2)) made[at_.y2] = shaped_like(check_[at_.x2], check_[at_.x2].dtype);
  if (gives_amax()) made[at_.amax] = Tensor(nullptr, f32, {1});
  for (const int statistic : {at_.rstd, at_.mean})
    if (statistic >= 0 && gives_stats()) made[statistic] = Tensor(nullptr, f32, {rows_});

  std::vector<NamedTensor> listed;
  for (int position = 0; const Tensor& tensor : made) {
    if (tensor) listed.push_back({check_.name(position), tensor});
    ++position;
  }
  return listed;
}

void ForwardCall::check_result(int position) const {
  if (op_.formula != Formula::silu_mul) return check_.shape_of(position, at_.x);
  const Tensor& given = check_.required(position);
  const Tensor& x = check_[at_.x];
  if (given.rank == x.rank && width_of(given) == width_ &&
      std::equal(x.shape.begin(), x.shape.begin() + x.rank - 1, given.shape.begin()))
    return;
  const Tensor wanted = result(x.dtype);
  check_.fail(fmt::format("{0} is {1}, but x is {2}; pass {0} with the shape [{3}]", check_.name(position),
                          given.describe(), x.describe(), fmt::join(std::span(wanted.shape).first(x.rank), ", ")));
}

void ForwardCall::check_transposed(const Target& target) const {
  check_.exactly(at_.q_t, target.resolve(format_.value_or(fp8)), {width_, rows_}, at_.q);
  if (!is_single(scales_.granularity))
    grid(at_.scale_t).check(check_, at_.scale_t, at_.q_t);
  else if (check_[at_.scale_t])
    check_.fail_unwanted(at_.scale_t, "q and q_t share a single scale", "set granularity to group, row or block");
}

void ForwardCall::check_outputs(const Target& target) const {
  if (format_) {
    check_result(at_.q);
    check_asked_type(check_, target, at_.q, "format", *format_);
    if (!is_static() || check_[at_.scale]) grid(at_.scale).check(check_, at_.scale, at_.x);
  } else {
    check_.goes_with(at_.scale, at_.q);
  }
  if (gives_transposed()) check_transposed(target);
  if (at_.residual >= 0 && check_.goes_with(at_.residual_out, at_.residual)) check_.like(at_.residual_out, at_.x);
  if (gives_y()) {
    check_result(at_.y);
    check_.type_of(at_.y, at_.x);
  }
  if (at_.x2 >= 0 && check_.goes_with(at_.y2, at_.x2)) check_.like(at_.y2, at_.x2);
  if (gives_amax()) check_.exactly(at_.amax, f32, {1});
  if (gives_stats())
    for (const int statistic : {at_.rstd, at_.mean})
      if (statistic >= 0) check_.exactly(statistic, f32, {rows_}, at_.x);
  if (has_survey()) check_.workspace(at_.workspace, workspace_size());
}

bool ForwardCall::writes_anything() const {
  if (rows_ > 0 && width_ > 0) return true;
  for (size_t position = 0; const TensorSpec& spec : op_.spec.tensors) {
    const Tensor& tensor = check_.tensors()[position++];
    if (spec.output && !spec.scratch && tensor && tensor.elements() > 0) return true;
  }
  return false;
}

/// Copying the tensors would cost a warm launch more than all its checks do, so the usual call avoids it.
bool ForwardCall::passes_as_given() const {
  const bool matrices = check_[at_.x].rank == 2 && rows_ > 0 && width_ > 0 &&
                        (!check_.has(at_.x2) || (check_[at_.x2].rank == 2 && width2_ > 0));
  return matrices && op_.formula != Formula::silu_mul && !check_[at_.amax] && !check_[at_.workspace] &&
         (!check_[at_.scale] || grid(at_.scale).passes_as_given());
}

void ForwardCall::lay_out(std::span<Tensor> tensors) const {
  if (at_.x2 >= 0 && width2_ == 0) tensors[at_.x2] = tensors[at_.weight2] = tensors[at_.y2] = Tensor();
  const std::array row_tensors{at_.x, at_.residual, at_.x2, at_.q, at_.residual_out, at_.y, at_.y2};
  share_leading_axes(check_, tensors, row_tensors, rows_);
  if (op_.formula == Formula::silu_mul) {
    Tensor& x = tensors[at_.x];
    tensors.back() = x.slice(-1, width_, 2 * width_);
    x.shape[x.rank - 1] = width_;
  }

  for (const int scale : {at_.scale, at_.scale_t})
    if (check_.has(scale)) tensors[scale] = grid(scale).for_kernel(check_[scale]);
  tensors[at_.amax].dtype = i32;
  tensors[at_.workspace] =
      has_survey() ? Tensor(check_[at_.workspace].data, f32, {forward::tensor_amax_parts}) : Tensor();
}

Description ForwardCall::description(float fp8_limit) const {
  const QuantiserOptions& quantiser = options_.quantiser;
  const DType type = check_[at_.x].dtype;
  const bool rounds = type != f32;
  Description made{.width = width_,
                   .width2 = width2_,
                   .formula = op_.formula,
                   .gate = options_.gate,
                   .scale_rounding =
                       holds_exponents(scales_.scale_layout) ? ScaleRounding::pow2 : quantiser.scale_rounding,
                   .scale_apply = quantiser.scale_apply,
                   .overflow = quantiser.overflow,
                   .round_residual = options_.round_residual && rounds && check_.has(at_.residual),
                   .round_before_weight = options_.round_before_weight && rounds,
                   .round_before_quantize = options_.round_before_quantize && rounds && (format_ || gives_amax()),
                   .fast_math = options_.fast_math && type == f16,
                   .has_weight_offset = options_.weight_offset != 0,
                   .unusual_limits = !is_static() && !are_usual(quantiser.amax_floor, fp8_limit)};
  describe_scales(scales_, made);
  if (!check_[at_.scale]) made.scale_layout = ScaleLayout::row_major;
  return made;
}

void ForwardCall::send(const Target& target, std::span<const Tensor> tensors, const CallSink& sink) const {
  const float fp8_limit = options_.quantiser.fp8_max.value_or(fp8_max(target.resolve(format_.value_or(fp8))));
  const std::array<Scalar, forward::scalar_count> scalars{options_.eps, options_.eps2, options_.weight_offset,
                                                          options_.quantiser.amax_floor, fp8_limit};
  Description made = description(fp8_limit);
  const Description::Constants constants = made.constants();
  const Call main{.tensors = tensors, .scalars = scalars, .constants = constants, .slots = op_.slots};
  const bool has_finish = check_.has(at_.q_t) && scales_.granularity == Granularity::row;
  if (!has_survey() && !has_finish) return sink(main);

  made.stage = has_finish ? Stage::finish : Stage::survey;
  const Description::Constants other_constants = made.constants();
  Call other = main;
  other.constants = other_constants;
  sink(has_finish ? std::array{main, other} : std::array{other, main});
}

void ForwardCall::submit(const Target& target, const CallSink& sink) const {
  if (passes_as_given()) return send(target, check_.tensors(), sink);
  if (!writes_anything()) return;
  std::array<Tensor, ForwardOp::most_slots> copies;
  std::ranges::copy(check_.tensors(), copies.begin());
  const std::span<Tensor> tensors = std::span(copies).first(op_.slots.size());
  lay_out(tensors);
  send(target, tensors, sink);
}

} // namespace

std::vector<NamedTensor> ForwardOp::outputs(const Target& target, std::span<const Tensor> tensors,
                                            const ForwardOptions& options) const {
  return ForwardCall(*this, tensors, options).outputs(target);
}

[[gnu::flatten]] void ForwardOp::submit(const Target& target, std::span<const Tensor> tensors,
                                        const ForwardOptions& options, const CallSink& sink) const {
  const ForwardCall call(*this, tensors, options);
  call.check_outputs(target);
  call.submit(target, sink);
}

size_t ForwardOp::workspace_size(std::span<const Tensor> tensors, const ForwardOptions& options) const {
  return ForwardCall(*this, tensors, options).workspace_size();
}

ScaleTensor ForwardOp::scales(int position, std::span<const Tensor> tensors, const ForwardOptions& options) const {
  return ForwardCall(*this, tensors, options).grid(position).describe();
}

} // namespace octile::ops
