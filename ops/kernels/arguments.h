#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "octile/kernel.h"
#include "ops/calls.h"

namespace octile::ops {

/// Absent if the call has no slot of this name, or nothing in it.
inline Tensor tensor_named(const Call& call, std::string_view name) {
  const auto slot = std::ranges::find(call.slots, name, &TensorSlot::name);
  return slot == call.slots.end() ? Tensor() : call.tensors[slot - call.slots.begin()];
}

/// Declares a library call's constants, and those of its tensors that are there. The others give absent views.
class Arguments {
public:
  Arguments(Builder& k, const Call& call) : k_(k), call_(call) {
    for (const char* name : {"width", "width2", "group_size", "options"}) k.constant(name);
    k.precision(Precision::as_written);
  }

  Builder& builder() const { return k_; }
  Description description() const { return Description::of(call_.constants); }
  bool has(std::string_view name) const { return static_cast<bool>(tensor_named(call_, name)); }
  int rank(std::string_view name) const { return tensor_named(call_, name).rank; }

  View input(std::string_view name, const std::vector<Operand>& shape) const {
    return has(name) ? k_.input(name, shape) : View();
  }
  View output(std::string_view name, const std::vector<Operand>& shape) const {
    return has(name) ? k_.output(name, shape) : View();
  }
  View inout(std::string_view name, const std::vector<Operand>& shape) const {
    return has(name) ? k_.inout(name, shape) : View();
  }

private:
  Builder& k_;
  const Call& call_;
};

} // namespace octile::ops
