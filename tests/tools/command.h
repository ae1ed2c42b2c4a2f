#pragma once

// Running the `octile` command. The safetensors files are written and read by code that it does not share.

#include <map>
#include <string>
#include <vector>

#include "tests/ops/process.h"
#include "tests/ops/reference.h"

namespace octile::test {

using Words = std::vector<std::string>;

struct Stored {
  std::string dtype;
  std::vector<size_t> shape;
  std::string bytes;

  /// Of a float tensor.
  Elements elements() const;
  Reals values() const { return elements().values(); }

  /// "F32[2, 3]"
  std::string describe() const;
};

using Tensors = std::map<std::string, Stored>;

Stored tensor_of(const std::string& dtype, const std::vector<size_t>& shape, const Reals& values);
Stored random_tensor(const std::string& dtype, const std::vector<size_t>& shape, uint64_t seed);

std::string with_header(const std::string& header, const std::string& data);
std::string serialise(const Tensors& tensors);
Tensors parse(const std::string& file);

Finished octile(Words words, const Words& more = {});

/// The outputs of an `octile run` that must succeed.
Tensors run_op(const std::string& op, const Tensors& inputs, const Words& more);

void check_failed(const Finished& finished, int status, const std::string& words);

} // namespace octile::test
