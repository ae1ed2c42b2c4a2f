#pragma once

// One call of an op, from Python's arguments to the C API's.

#include <array>
#include <span>
#include <vector>

#include "python/native/outputs.h"
#include "python/native/tensors.h"

namespace octile::python {

struct Op {
  explicit Op(const std::string& wanted);

  /// Null if it has none of this name.
  const octile_tensor_info* tensor(std::string_view wanted) const;
  bool has_option(std::string_view wanted) const;

  const char* name = nullptr;
  std::vector<const octile_tensor_info*> tensors; ///< Inputs first, and of those the ones that every call has.
  std::vector<const octile_option_info*> options;
  RecentOutputs recent;
};

/// It borrows its arguments, so it lives within one call from Python.
class Request {
public:
  /// If `bypasses`, it takes only plain tensors.
  Request(Op& op, bool bypasses) : op_(op), bypasses_(bypasses) {}

  /// False if the call is one for PyTorch's dispatcher. An output may be a tensor to write, or False to leave it out.
  bool add(const nb::tuple& inputs, const nb::dict& named);

  /// A tensor with no memory, for `outputs`.
  void describe(const octile_tensor& tensor, DLDevice device);

  /// All that the call may write.
  Outputs outputs();
  bool is_wanted(const Output& output) const { return left_out_ != output.tensor.name; }

  /// Allocates the outputs that were not given, launches, and gives them all by name.
  nb::dict run();

private:
  static constexpr size_t most = most_arguments;

  bool add(const char* name, const octile_tensor_info* info, nb::handle value);
  bool add_tensor(const char* name, nb::handle value);
  void add_option(const char* name, nb::handle value);
  void make_room(size_t count) const;
  octile_device* device() const;

  Op& op_;
  bool bypasses_;
  DLDevice device_{kDLCPU, 0};
  std::string_view left_out_;

  size_t tensor_count_ = 0, option_count_ = 0;
  std::array<octile_tensor, most> tensors_;
  std::array<PyObject*, most> objects_;
  std::array<octile_option, most> options_;
  std::array<std::array<char, 32>, most> numbers_;
  std::vector<nb::object> texts_;
};

} // namespace octile::python
