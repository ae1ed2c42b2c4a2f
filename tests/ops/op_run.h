#pragma once

// An OpCase on a device, called by name. Every tensor lies in a Buffer, so a stray or missing write is seen.

#include <memory>

#include "octile/op_table.h"
#include "tests/ops/buffer.h"
#include "tests/ops/op_case.h"

namespace octile::test {

class OpRun {
public:
  /// The tensors start dense. It checks that the op describes the outputs that the contract promises.
  OpRun(Device device, OpCase call);

  Buffer& buffer(const std::string& name) const { return *buffers_.at(name); }
  Tensor tensor(const std::string& name) const;
  std::vector<std::string> names() const;

  void in_place(const std::string& output, const std::string& input);

  /// Shifts, pads, transposes or reverses each tensor, as the seed has it.
  void scatter(uint64_t seed);

  ops::Request request() const;

  /// Writes the inputs, and poisons the outputs.
  void upload() const;

  /// The outputs. It checks that nothing else changed.
  Tensors download() const;

  /// Uploads, launches and downloads.
  Tensors run() const;

  /// The same, and checks the outputs against the references.
  Tensors check() const;

private:
  Device device_;
  OpCase call_;
  Tensors outputs_;
  std::map<std::string, std::shared_ptr<Buffer>> buffers_;
  std::unique_ptr<Buffer> workspace_;
  std::string arrangement_;
};

inline Tensors check_op(Device device, const OpCase& call) { return OpRun(device, call).check(); }

/// Checks that each output in both has the same bits. Where one has more rows, they cycle through the other's.
void check_same_bits(const Tensors& got, const Tensors& expected);

/// Checks a case, and that batches which cycle through its rows give its outputs over and over. So a large batch needs
/// no large reference.
void check_batches(Device device, const OpCase& call, const std::vector<int64_t>& batches);

/// The case with dense tensors at made-up addresses, to trace or prepare. Its inputs need no elements.
ops::Request unallocated_request(const OpCase& call, const Target& target);

} // namespace octile::test
