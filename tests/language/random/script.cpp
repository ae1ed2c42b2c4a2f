#include "tests/language/random/script.h"

#include <sstream>

#include <fmt/ranges.h>

namespace octile::test {
namespace {

Kernel kernel_of(const Script& script) {
  return {"random", [&script](Builder& k) {
            k.precision(Precision::as_written);
            Tracing tracing;
            for (const Buffer& buffer : script.buffers) {
              const std::string name = fmt::format("t{}", tracing.views.size());
              std::vector<Operand> shape(buffer.shape.begin(), buffer.shape.end());
              for (size_t axis = 0; axis < shape.size(); ++axis)
                if (buffer.dynamic[axis]) shape[axis] = k.dim(fmt::format("{}_{}", name, axis));
              tracing.views.push_back(buffer.role == Buffer::Role::input ? k.input(name, shape, buffer.compiled)
                                                                         : k.inout(name, shape, buffer.compiled));
            }
            if (script.threads > 0) k.threads(script.threads);
            k.cluster(script.cluster);
            tracing.values = {
                {0, k.grid(script.blocks)[0]}, {1, k.scalar("v1", i64)}, {2, k.scalar("v2", i32)}, {3, k.scalar("v3")}};
            script.body.trace(tracing);
          }};
}

Tensor tensor_in(void* allocation, const Buffer& buffer) {
  const DType dtype = buffer.cells.dtype;
  return {static_cast<std::byte*>(allocation) + (buffer.origin * size_of(dtype)), dtype, buffer.shape, buffer.strides};
}

std::vector<Buffer> evaluate(const Script& script) {
  Evaluation evaluation{.buffers = script.buffers};
  for (int64_t block = 0; block < script.blocks; ++block) {
    evaluation.values = {{0, {i64, {}, {block}}},
                         {1, {i64, {}, {script.scalars[0].integer}}},
                         {2, {i32, {}, {script.scalars[1].integer}}},
                         {3, {f32, {}, {encode(script.scalars[2].real, f32)}}}};
    script.body.evaluate(evaluation);
  }
  return evaluation.buffers;
}

} // namespace

Step sequence(std::vector<Step> steps) {
  std::string text;
  for (const Step& step : steps) {
    std::istringstream lines(step.text);
    for (std::string line; std::getline(lines, line);) text += "  " + line + "\n";
  }
  const auto shared = std::make_shared<std::vector<Step>>(std::move(steps));
  return {text,
          [shared](Tracing& tracing) {
            for (const Step& step : *shared) step.trace(tracing);
          },
          [shared](Evaluation& evaluation) {
            for (const Step& step : *shared) step.evaluate(evaluation);
          }};
}

std::string Script::text() const {
  std::string result = fmt::format("threads {}, cluster {}, v0 below {}, v1 = {}, v2 = {}, v3 = {}\n", threads, cluster,
                                   blocks, scalars[0].integer, scalars[1].integer, scalars[2].real);
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    result += fmt::format("t{}: {}{} from {}, {} strides {}, Dims {::d}\n", i, name_of(buffer.cells.dtype),
                          buffer.shape, buffer.origin, buffer.compiled == Strides::fixed ? "fixed" : "dynamic",
                          buffer.strides, std::vector<int>(buffer.dynamic.begin(), buffer.dynamic.end()));
  }
  return result + body.text;
}

std::string Script::check(Device device) const {
  std::vector<Array> arrays;
  std::vector<Tensor> tensors;
  for (const Buffer& buffer : buffers) {
    arrays.push_back(upload(device, buffer.cells));
    tensors.push_back(tensor_in(arrays.back().tensor().data, buffer));
  }
  kernel_of(*this).launch(device.stream(), {.tensors = tensors, .scalars = scalars});

  const std::vector<Buffer> expected = evaluate(*this);
  for (size_t i = 0; i < buffers.size(); ++i)
    if (const std::string problem = difference(download(arrays[i]), expected[i].cells); !problem.empty())
      return fmt::format("in the allocation of t{}, {}", i, problem);
  return {};
}

Program Script::trace(const Target& target) const {
  std::vector<Array> arrays;
  std::vector<Tensor> tensors;
  for (const Buffer& buffer : buffers) {
    arrays.emplace_back(Device::open("sim:" + target.name), buffer.cells.dtype, buffer.cells.shape);
    tensors.push_back(tensor_in(arrays.back().tensor().data, buffer));
  }
  return kernel_of(*this).trace(target, Call{.tensors = tensors, .scalars = scalars});
}

} // namespace octile::test
