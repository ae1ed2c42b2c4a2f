#pragma once

// What the host half of an op provides. To add an op, write one file that defines an OpDefinition and the typed calls,
// and name the definition here and in table.cpp. The command line and the C API need nothing more.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "octile/dispatcher.h"
#include "octile/error.h"
#include "octile/op_table.h"
#include "runtime/cache_constants.h"

namespace octile::ops {

/// Takes the Calls that an op has laid out, one for each stage. They point into the op's stack frame, so they cannot be
/// returned.
class CallSink {
public:
  /// `function` takes either a span of all the Calls, or each in its turn.
  template <class Function>
  explicit CallSink(const Function& function)
      : function_(&function), invoke_([](const void* erased, std::span<const Call> calls) {
          const Function& typed = *static_cast<const Function*>(erased);
          if constexpr (std::is_invocable_v<Function, std::span<const Call>>)
            typed(calls);
          else
            for (const Call& call : calls) typed(call);
        }) {}

  void operator()(std::span<const Call> calls) const { invoke_(function_, calls); }
  void operator()(const Call& call) const { invoke_(function_, {&call, 1}); }

private:
  const void* function_;
  void (*invoke_)(const void*, std::span<const Call>);
};

struct Preparer {
  const Dispatcher& dispatcher;
  Device device;

  void operator()(const Call& call) const { dispatcher.prepare(device, call); }
};

struct Launcher {
  const Dispatcher& dispatcher;
  const Stream& stream;

  /// Whatever a later stage would refuse is refused before the first one writes.
  void operator()(std::span<const Call> calls) const {
    try {
      for (const Call& later : calls.subspan(1)) dispatcher.prepare(stream.device(), later);
    } catch (const UsageError&) {
      // The first stage's refusal comes first: a later one's key may lack options that a miss has to name.
      dispatcher.prepare(stream.device(), calls.front());
      throw;
    }
    for (const Call& call : calls) dispatcher.launch(stream, call);
  }
};

struct Outline;

/// How to speak of the Calls of ops that share a layout, and how to make up such calls.
struct CallForms {
  /// The `--arg` and `--set` words of a signature whose bundle would serve the Call.
  std::vector<std::string> (*words)(const OpSpec&, const Call&);

  /// Nothing if these are not such a Call's constants.
  std::vector<runtime::NamedConstant> (*name_constants)(std::span<const int64_t> constants);

  // Row ops have neither of the next two: the first input's leading axes decide all their other extents.

  /// Gives a value to each `?`, and adds the inputs whose types and shapes follow from the others.
  void (*fill_in)(Outline&) = nullptr;

  /// Calls that between them use every kernel that any other extents would. The outline has been filled in.
  std::vector<Outline> (*variety)(const Outline&) = nullptr;
};

std::vector<std::string> row_words(const OpSpec& op, const Call& call);
std::vector<runtime::NamedConstant> name_row_constants(std::span<const int64_t> constants);
inline constexpr CallForms row_forms{row_words, name_row_constants};

/// Tensors and options come in the order of the spec. A boolean is 0 or 1, a choice is its index, and an option that is
/// unset is NaN.
struct OpDefinition {
  OpSpec spec;

  /// Checks the inputs, and describes the outputs, apart from the workspace.
  std::vector<NamedTensor> (*outputs)(const Target&, std::span<const Tensor>, std::span<const Scalar> options);

  /// Checks everything, and gives the sink its Calls unless there is nothing to compute.
  void (*submit)(const Target&, std::span<const Tensor>, std::span<const Scalar> options, const CallSink&);

  /// Null if the op has no workspace.
  size_t (*workspace_size)(const Target&, std::span<const Tensor>, std::span<const Scalar> options) = nullptr;

  /// Null if no tensor is laid_out.
  ScaleTensor (*scales)(int position, std::span<const Tensor>, std::span<const Scalar> options) = nullptr;

  /// What a launch by name must have, beyond what a typed call must. It may be null.
  void (*check_by_name)(std::span<const Tensor>, std::span<const Scalar> options) = nullptr;

  const CallForms* forms = &row_forms;
};

extern const OpDefinition attention_definition;
extern const OpDefinition attention_backward_definition;
extern const OpDefinition cast_definition;
extern const OpDefinition dequantize_definition;
extern const OpDefinition fused_rms_fp8_group_quant_definition;
extern const OpDefinition layer_norm_definition;
extern const OpDefinition layer_norm_backward_definition;
extern const OpDefinition merge_attention_definition;
extern const OpDefinition quantize_definition;
extern const OpDefinition rms_norm_definition;
extern const OpDefinition rms_norm_backward_definition;
extern const OpDefinition silu_mul_definition;
extern const OpDefinition swish_layer_norm_definition;
extern const OpDefinition swish_rms_norm_definition;
extern const OpDefinition update_scale_definition;

/// An op's row in the table, with what it needs at run time.
struct OpEntry {
  explicit OpEntry(const OpDefinition& op);

  const OpDefinition& definition;
  Dispatcher dispatcher;
  std::array<Scalar, max_op_options> defaults;
};

/// Throws UsageError, listing the names, if there is no such op.
const OpEntry& find_entry(std::string_view name);

/// For typed calls, which look their op up only once.
template <const OpDefinition& definition> const Dispatcher& dispatcher_of() {
  static const Dispatcher& instance = find_entry(definition.spec.name).dispatcher;
  return instance;
}

/// The `octile compile` line whose bundle would serve one of the op's Calls.
std::string compile_line(const OpDefinition& op, const Target& target, const Call& call);

/// Reads an option's text. Throws UsageError for a value that the option cannot have.
Scalar parse_option(const OpSpec& op, const OptionSpec& option, std::string_view text);

inline bool is_set(const Scalar& option) { return !std::isnan(option.real); }
inline bool flag_of(const Scalar& option) { return option.integer != 0; }
inline float real_of(const Scalar& option) { return static_cast<float>(option.real); }
template <class Enum> Enum choice_of(const Scalar& option) { return static_cast<Enum>(option.integer); }

constexpr OptionSpec flag_option(std::string_view name, std::string_view help) {
  return {.name = name, .type = OptionType::boolean, .default_value = "false", .help = help};
}

/// The default is the first choice.
constexpr OptionSpec choice_option(std::string_view name, std::span<const std::string_view> choices,
                                   std::string_view help) {
  return {.name = name, .type = OptionType::choice, .default_value = choices[0], .choices = choices, .help = help};
}

inline constexpr TensorSpec workspace_tensor{.name = "workspace",
                                             .shape = "[bytes]",
                                             .help = "Scratch memory, as i8, if the call needs any",
                                             .output = true,
                                             .optional = true,
                                             .compiled_axes = 0,
                                             .scratch = true};

template <class T, size_t... counts> constexpr auto joined(const std::array<T, counts>&... parts) {
  std::array<T, (counts + ...)> all;
  auto next = all.begin();
  ((next = std::ranges::copy(parts, next).out), ...);
  return all;
}

/// -1 if there is no tensor of this name.
constexpr int position_of(std::span<const TensorSpec> specs, std::string_view name) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  return found == specs.end() ? -1 : static_cast<int>(found - specs.begin());
}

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
