#include "tests/ops/contract.h"

#include <algorithm>
#include <cmath>

#include "tests/ops/norm_reference.h"

namespace octile::test {
namespace {

bool is_fused(const OpCase& call) { return call.op == "fused_rms_fp8_group_quant"; }

bool quantises(const OpCase& call) {
  return call.option("format", call.op == "quantize" || is_fused(call) ? "fp8" : "none") != "none";
}

/// What the quantiser, or `y`, takes.
HostTensor result_of(const OpCase& call) {
  const HostTensor& x = call.inputs.at("x");
  HostTensor y = HostTensor::blank(x.type(), x.shape);
  if (call.op == "silu_mul") y.shape.back() /= 2;
  return y;
}

Reals transposed(const Reals& values, int64_t rows, int64_t width) {
  Reals result(values.size());
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < width; ++column) result[(column * rows) + row] = values[(row * width) + column];
  return result;
}

class Judge {
public:
  Judge(const OpCase& call, const std::string& target, const Tensors& outputs)
      : call_(call), target_(target), outputs_(outputs) {}

  std::string verdict() {
    if (call_.op == "cast")
      cast();
    else if (call_.op == "quantize")
      quantize();
    else if (call_.op == "dequantize")
      dequantize();
    else if (call_.op == "update_scale")
      update_scale();
    else if (call_.op.ends_with("_backward"))
      backward();
    else
      row_op();
    return report_;
  }

private:
  const HostTensor& input(const std::string& name) const { return call_.inputs.at(name); }
  const Elements& output(const std::string& name) const { return outputs_.at(name).elements; }
  double earlier_amax() const { return call_.has("amax") ? input("amax").values().at(0) : 0; }

  void note(const std::string& name, const std::string& error) {
    if (!error.empty()) report_ += name + ": " + error + "\n";
  }
  void exactly(const std::string& name, const Elements& expected) { note(name, bits_error(output(name), expected)); }
  void exactly(const std::string& name, const Reals& values) {
    exactly(name, Elements::rounded(output(name).type, values));
  }
  void nearly(const std::string& name, const Reals& exact, size_t width) {
    if (outputs_.contains(name)) note(name, float_error(output(name), exact, width));
  }

  void cast() {
    const Reals x = input("x").values();
    Elements y = Elements::rounded(output("y").type, x);
    if (call_.option("overflow", "saturate") == "nosat")
      std::ranges::transform(x, y.bits.begin(), [&](double value) { return encode_nosat(y.type, value); });
    exactly("y", y);
  }

  void quantize() {
    const HostTensor& x = input("x");
    const Reals values = x.values();
    const Quantiser::Result straight = Quantiser(call_, target_, x.rows(), x.width()).quantise(values);
    exactly("q", straight.codes);
    exactly("scale", straight.scales.elements);
    if (call_.flag("transpose")) {
      const Quantiser::Result turned =
          Quantiser(call_, target_, x.width(), x.rows()).quantise(transposed(values, x.rows(), x.width()));
      exactly("q_t", turned.codes);
      if (outputs_.contains("scale_t")) exactly("scale_t", turned.scales.elements);
    }
    if (call_.flag("amax")) {
      double amax = earlier_amax();
      for (const double value : values) amax = max_keeping_nan(amax, std::abs(value));
      exactly("amax", Reals{amax});
    }
  }

  void dequantize() {
    const HostTensor& q = input("q");
    exactly("y", Quantiser(call_, target_, q.rows(), q.width()).dequantise(q.elements, input("scale").elements));
  }

  void update_scale() {
    Reals history = input("history").values();
    double amax = 0;
    for (const double value : history) amax = max_keeping_nan(amax, value);
    const double limit = largest_finite(type_named(call_.option("format", "fp8"), target_));
    const float scale = static_cast<float>(amax) * std::exp2(call_.number("margin", 0)) /
                        call_.number("fp8_max", static_cast<float>(limit));
    exactly("scale",
            amax == 0 || !std::isfinite(amax) ? input("static_scale").values() : Reals{std::max(scale, 0x1p-126F)});
    std::ranges::rotate(history, history.begin() + 1);
    history[0] = 0;
    exactly("history_out", history);
  }

  void backward() {
    const Norm norm = Norm::of(call_);
    const Norm::Statistics given{norm.centred ? input("mean").values() : Reals(norm.rows), input("rstd").values()};
    const Norm::Gradients exact = norm.backward(input("x").values(), given, input("dy").values());
    nearly("dx", call_.has("dresidual") ? add(exact.dx, input("dresidual").values()) : exact.dx, norm.width);
    nearly("dweight", exact.dweight, norm.width);
    nearly("dbias", exact.dbias, norm.width);
  }

  void row_op() {
    const HostTensor y = result_of(call_);
    Bounds exact = row_op_result(call_);
    if (outputs_.contains("y")) note("y", float_error(output("y"), exact.low, exact.high, y.width()));
    if (call_.flag("round_before_quantize")) exact = rounded_bounds(std::move(exact), y.type(), y.width());
    if (quantises(call_))
      note("q and scale", Quantiser(call_, target_, y.rows(), y.width()).error(output("q"), output("scale"), exact));
    if (call_.flag("amax")) amax_of(exact);

    if (call_.has("residual")) {
      // One addition in f32 and one rounding leave no room for error.
      Reals h = norm_input(call_);
      for (double& value : h) value = static_cast<float>(value);
      exactly("residual_out", h);
    }
    if (call_.flag("stats")) {
      const Norm::Statistics statistics = Norm::of(call_).statistics(norm_input(call_));
      nearly("mean", statistics.mean, 1);
      nearly("rstd", statistics.rstd, 1);
    }
    if (call_.has("x2"))
      nearly("y2", rms_norm(input("x2").values(), input("weight2").values(), call_.number("eps2", 1e-6F)),
             input("x2").width());
  }

  void amax_of(const Bounds& exact) {
    double least = earlier_amax();
    double most = least;
    for (size_t index = 0; index < exact.low.size(); ++index) {
      least = max_keeping_nan(least, std::max(exact.low[index], -exact.high[index]));
      most = max_keeping_nan(most, std::max(exact.high[index], -exact.low[index]));
    }
    note("amax", float_error(output("amax"), {least}, {most}, 1));
  }

  const OpCase& call_;
  const std::string& target_;
  const Tensors& outputs_;
  std::string report_;
};

} // namespace

Tensors promised_outputs(const OpCase& call, const std::string& target) {
  Tensors outputs;
  const auto like = [&](const std::string& output, const std::string& input) {
    if (call.has(input)) outputs[output] = HostTensor::blank(call.inputs.at(input).type(), call.inputs.at(input).shape);
  };
  if (call.op == "cast" || call.op == "dequantize") {
    like("y", call.op == "cast" ? "x" : "q");
    outputs["y"].elements.type = type_named(call.options.at("to"), target);
    return outputs;
  }
  if (call.op == "update_scale") {
    like("history_out", "history");
    like("scale", "static_scale");
    return outputs;
  }
  if (call.op.ends_with("_backward")) {
    like("dx", "x");
    like("dweight", "weight");
    like("dbias", "bias");
    return outputs;
  }

  const HostTensor y = result_of(call);
  if (!quantises(call) || call.flag("keep_unquantized")) outputs["y"] = y;
  if (quantises(call)) {
    const Quantiser quantiser(call, target, y.rows(), y.width());
    outputs["q"] = HostTensor::blank(quantiser.format(), y.shape);
    outputs["scale"] = quantiser.blank_scales();
    if (call.flag("transpose")) {
      outputs["q_t"] = HostTensor::blank(quantiser.format(), {y.width(), y.rows()});
      if (!quantiser.has_one_scale()) outputs["scale_t"] = Quantiser(call, target, y.width(), y.rows()).blank_scales();
    }
  }
  if (call.flag("amax")) outputs["amax"] = HostTensor::blank(f32, {1});
  if (call.has("residual")) like("residual_out", "x");
  if (call.flag("stats")) {
    outputs["rstd"] = HostTensor::blank(f32, {y.rows()});
    if (Norm::of(call).centred) outputs["mean"] = outputs["rstd"];
  }
  like("y2", "x2");
  return outputs;
}

std::string broken_promises(const OpCase& call, const std::string& target, const Tensors& outputs) {
  return Judge(call, target, outputs).verdict();
}

} // namespace octile::test
