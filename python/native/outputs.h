#pragma once

// What a call writes. Asking the library costs as much as checking the call, so its recent answers are kept.

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "python/native/errors.h"

namespace octile::python {

/// What the C API takes for one call.
struct Arguments {
  octile_device* device;
  const char* op;
  std::span<const octile_tensor_info* const> table; ///< Every tensor that the op may have.
  std::span<const octile_tensor> tensors;
  std::span<const octile_option> options;
};

inline constexpr size_t most_arguments = 32;

struct Output {
  Output(const octile_tensor_info& listed, const octile_tensor& described);

  /// A new tensor on the device of `like`.
  nb::object allocate(nb::handle like);

  const octile_tensor_info* info;
  octile_tensor tensor; ///< With null data.
  size_t bytes = 0;
  nb::str name;
  nb::object allocator; ///< Made at its first use.
};

using Outputs = std::shared_ptr<std::vector<Output>>;

/// The GIL guards it. Another thread may replace an answer that a call still uses, so answers are shared.
class RecentOutputs {
public:
  Outputs of(const Arguments& arguments);

private:
  struct Answer {
    std::string question;
    Outputs outputs;
  };

  std::array<Answer, 256> answers_;
};

} // namespace octile::python
