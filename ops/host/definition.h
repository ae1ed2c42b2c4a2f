#pragma once

// What the host half of an op provides. To add an op, write one file that defines an OpDefinition and the typed calls,
// and name the definition here and in table.cpp. The command line and the C API need nothing more.

#include <array>
#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "octile/dispatcher.h"
#include "octile/op_table.h"

namespace octile::ops {

/// Takes the Call that an op has laid out. The Call points into the op's stack frame, so it cannot be returned.
class CallSink {
public:
  template <class Function>
  explicit CallSink(const Function& function)
      : function_(&function),
        invoke_([](const void* erased, const Call& call) { (*static_cast<const Function*>(erased))(call); }) {}

  void operator()(const Call& call) const { invoke_(function_, call); }

private:
  const void* function_;
  void (*invoke_)(const void*, const Call&);
};

/// Tensors and options come in the order of the spec. A boolean is 0 or 1, and a choice is its index.
struct OpDefinition {
  OpSpec spec;

  /// Checks the inputs, and describes the outputs.
  std::vector<NamedTensor> (*outputs)(const Target&, std::span<const Tensor>, std::span<const Scalar> options);

  /// Checks everything, and gives the sink a Call unless there is nothing to compute.
  void (*submit)(const Target&, std::span<const Tensor>, std::span<const Scalar> options, const CallSink&);
};

extern const OpDefinition fused_rms_fp8_group_quant_definition;

/// An op's row in the table, with what it needs at run time.
struct OpEntry {
  explicit OpEntry(const OpDefinition& op);

  const OpDefinition& definition;
  Dispatcher dispatcher;
  std::array<Scalar, max_op_options> defaults;
};

/// Throws UsageError, listing the names, if there is no such op.
const OpEntry& find_entry(std::string_view name);

/// Reads an option's text. Throws UsageError for a value that the option cannot have.
Scalar parse_option(const OpSpec& op, const OptionSpec& option, std::string_view text);

template <size_t count> constexpr std::array<TensorSlot, count> slots_of(const std::array<TensorSpec, count>& specs) {
  static_assert(count <= max_op_tensors);
  std::array<TensorSlot, count> slots;
  for (size_t position = 0; position < count; ++position) {
    slots[position].name = specs[position].name;
    for (size_t input = 0; input < position; ++input)
      if (specs[input].name == specs[position].in_place_of) slots[position].in_place_of = static_cast<int>(input);
  }
  return slots;
}

/// The `count` tensors with which a typed call's struct begins. Copying them to an array would cost a warm launch more
/// than all its checks do.
template <size_t count, class Arguments> std::span<const Tensor, count> leading_tensors(const Arguments& arguments) {
  static_assert(std::is_standard_layout_v<Arguments> && sizeof(Arguments) >= count * sizeof(Tensor));
  return std::span<const Tensor, count>(reinterpret_cast<const Tensor*>(&arguments), count);
}

} // namespace octile::ops
