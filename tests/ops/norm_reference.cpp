#include "tests/ops/norm_reference.h"

#include <algorithm>
#include <cmath>

namespace octile::test {
namespace {

double sigmoid(double z) { return 1 / (1 + std::exp(-z)); }
double round_to(DType type, double value) { return decode(type, encode(type, value)); }

Reals slack_of(const Reals& values, size_t rows, size_t width, bool cancels) {
  Reals slack(rows);
  for (size_t row = 0; row < rows && cancels; ++row)
    for (size_t index = row * width; index < (row + 1) * width; ++index)
      if (std::isfinite(values[index])) slack[row] = std::max(slack[row], 2e-6 * std::abs(values[index]));
  return slack;
}

Reals normalised(const Norm& norm, const Reals& h, const Norm::Statistics& statistics) {
  const auto& [mean, rstd] = statistics;
  Reals n(h.size());
  for (size_t row = 0; row < norm.rows; ++row)
    for (size_t index = row * norm.width; index < (row + 1) * norm.width; ++index)
      n[index] = (h[index] - mean[row]) * rstd[row];
  return n;
}

Reals finished(const Norm& norm, const Reals& h, Reals n) {
  for (size_t start = 0; start < h.size(); start += norm.width)
    for (size_t column = 0; column < norm.width; ++column)
      n[start + column] = norm.finish(h[start + column], n[start + column], column);
  return n;
}

Bounds silu_mul_result(const HostTensor& x) {
  const Reals values = x.values();
  const int64_t half = x.width() / 2;
  Reals y;
  for (int64_t row = 0; row < x.rows(); ++row)
    for (int64_t index = row * 2 * half; index < ((row * 2) + 1) * half; ++index)
      y.push_back(values[index] * sigmoid(values[index]) * values[index + half]);
  return {y, y, Reals(x.rows())};
}

} // namespace

Norm Norm::of(const OpCase& call) {
  const HostTensor& x = call.inputs.at("x");
  const bool centred = call.op.find("layer_norm") != std::string::npos;
  Norm norm{.rows = static_cast<size_t>(x.rows()),
            .width = static_cast<size_t>(x.width()),
            .centred = centred,
            .gate = call.option("gate", call.op.starts_with("swish") ? "swish" : "none"),
            .eps = call.number("eps", centred ? 1e-5F : 1e-6F),
            .weight = call.has("weight") ? call.inputs.at("weight").values() : Reals(x.width(), 1),
            .bias = call.has("bias") ? call.inputs.at("bias").values() : Reals(x.width(), -0.0)};
  const double offset = call.number("weight_offset", 0);
  for (double& weight : norm.weight) weight += offset;
  return norm;
}

Norm::Statistics Norm::statistics(const Reals& h) const {
  Statistics result{Reals(rows), Reals(rows)};
  const auto count = static_cast<double>(std::max<size_t>(width, 1));
  for (size_t row = 0; row < rows; ++row) {
    double sum = 0;
    for (size_t index = row * width; index < (row + 1) * width && centred; ++index) sum += h[index];
    const double mean = sum / count;
    double squares = 0;
    for (size_t index = row * width; index < (row + 1) * width; ++index)
      squares += (h[index] - mean) * (h[index] - mean);
    result.mean[row] = mean;
    result.rstd[row] = 1 / std::sqrt((squares / count) + eps);
  }
  return result;
}

double Norm::finish(double h, double n, size_t column) const {
  using namespace std::string_view_literals;
  const double z = (n * weight[column]) + bias[column];
  if (gate == "none"sv) return z;
  return (gate == "swish"sv ? h : z) * sigmoid(z);
}

Reals Norm::forward(const Reals& h) const { return finished(*this, h, normalised(*this, h, statistics(h))); }

Norm::Gradients Norm::backward(const Reals& h, const Statistics& given, const Reals& dy) const {
  const Reals n = normalised(*this, h, given);
  const bool swish = gate == "swish";
  const bool silu = gate == "silu";
  Gradients result{Reals(h.size()), Reals(width), Reals(width)};
  Reals dn(width);
  for (size_t row = 0; row < rows; ++row) {
    double mean_dn = 0;
    double mean_dn_n = 0;
    for (size_t column = 0; column < width; ++column) {
      const size_t index = (row * width) + column;
      double dz = dy[index];
      if (swish || silu) {
        const double z = (n[index] * weight[column]) + bias[column];
        const double open = sigmoid(z);
        const double slope = open * sigmoid(-z);
        dz *= swish ? h[index] * slope : open + (z * slope);
        if (swish) result.dx[index] = dy[index] * open;
      }
      result.dweight[column] += dz * n[index];
      result.dbias[column] += dz;
      dn[column] = dz * weight[column];
      if (centred) mean_dn += dn[column] / static_cast<double>(width);
      mean_dn_n += dn[column] * n[index] / static_cast<double>(width);
    }
    for (size_t column = 0; column < width; ++column)
      result.dx[(row * width) + column] +=
          given.rstd[row] * (dn[column] - mean_dn - (n[(row * width) + column] * mean_dn_n));
  }
  return result;
}

Reals norm_input(const OpCase& call) {
  const HostTensor& x = call.inputs.at("x");
  if (!call.has("residual")) return x.values();
  Reals h = add(x.values(), call.inputs.at("residual").values());
  if (call.flag("round_residual"))
    for (double& value : h) value = round_to(x.type(), static_cast<float>(value));
  return h;
}

Bounds rounded_bounds(Bounds bounds, DType type, size_t width) {
  if (type == f32) return bounds;
  for (size_t row = 0; row < bounds.slack.size(); ++row)
    for (size_t index = row * width; index < (row + 1) * width; ++index) {
      if (!std::isfinite(bounds.low[index])) continue;
      const double margin = std::max(2e-6 * std::abs(bounds.low[index]), bounds.slack[row]);
      bounds.low[index] = round_to(type, bounds.low[index] - margin);
      bounds.high[index] = round_to(type, bounds.high[index] + margin);
    }
  return bounds;
}

Bounds row_op_result(const OpCase& call) {
  const HostTensor& x = call.inputs.at("x");
  if (call.op == "silu_mul") return silu_mul_result(x);

  const Norm norm = Norm::of(call);
  const Reals h = norm_input(call);
  Bounds y;
  if (call.flag("round_before_weight")) {
    const Reals exact = normalised(norm, h, norm.statistics(h));
    const Bounds n =
        rounded_bounds({exact, exact, slack_of(exact, norm.rows, norm.width, norm.centred)}, x.type(), norm.width);
    y = {.low = finished(norm, h, n.low), .high = finished(norm, h, n.high)};
    for (size_t index = 0; index < h.size(); ++index)
      if (y.low[index] > y.high[index]) std::swap(y.low[index], y.high[index]);
  } else {
    y.low = y.high = norm.forward(h);
  }
  y.slack = slack_of(y.low, norm.rows, norm.width, norm.centred || call.has("bias"));
  return y;
}

} // namespace octile::test
