#pragma once

// A valid call by name, with memory, for tests of the host half to vary.

#include <map>
#include <string>
#include <vector>

#include "octile/octile.h"
#include "tests/usage_error.h"

namespace octile::test {

class SampleCall {
public:
  using Contents = std::map<std::string, std::vector<std::byte>>;

  /// `text` is the op, its inputs and its options: "rms_norm x=bf16[6,300] format=fp8". Inputs are random and positive,
  /// and outputs hold a pattern.
  explicit SampleCall(const std::string& text);

  /// Absent if the call has no such tensor.
  Tensor operator[](const std::string& name) const;

  /// Applies words like those of the constructor. A tensor keeps its memory if it has any, and "x=" removes one.
  SampleCall& change(const std::string& text);
  SampleCall& change(const std::string& name, const Tensor& tensor);

  /// What the outputs hold, apart from the workspace. It then restores their pattern.
  Contents take_outputs();

  /// The message with which both a launch and `prepare` refuse the call, less the op's name. It checks that nothing was
  /// written.
  std::string refusal();

  Device device = Device::open("sim:sm_90a");
  ops::Request request;

private:
  std::map<std::string, Tensor> tensors_;
  std::map<std::string, Array> memory_;
  Contents pattern_;
};

} // namespace octile::test
