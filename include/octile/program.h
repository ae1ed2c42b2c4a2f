#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "octile/artifact.h"
#include "octile/target.h"

namespace octile {

class Builder;

/// A form that a kernel takes on its way to the device.
enum class Stage : uint8_t {
  mlir,   ///< The dialect as traced, before any pass.
  llvm,   ///< The optimised LLVM IR that the back end, or the simulator, receives.
  ptx,    ///< For NVIDIA targets.
  amdgcn, ///< Assembly, for AMD targets.
};

/// One kernel in the `oct` dialect. Compiling it needs no GPU. One thread at a time may use a Program.
class OCTILE_API Program {
public:
  /// Runs `body` to record the kernel for one call. The tensors' memory is not touched.
  static Program trace(std::string_view name, const std::function<void(Builder&)>& body, const Target& target,
                       const Call& call);

  /// Reads the dialect's text form. `file` names it in messages.
  static Program parse(std::string_view text, std::string_view file);

  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  std::string name() const;

  /// The dialect with every op's source line. `parse` reads it back.
  std::string text() const;

  /// Throws UsageError unless a call has the types, ranks, unit strides and alignment that the kernel declares.
  void check(const Call& call) const;

  /// The kernel's text at a stage. Throws UsageError if the stage is another vendor's.
  std::string emit(Stage stage, const Target& target) const;

  /// When the kernel applies, and its grid, with no code. The key is as the kernel declares it, and has no constants.
  Artifact plan() const;

  /// PTX, a linked AMD code object, or bitcode for the simulator, with its plan. The key asks for no more alignment
  /// than the code uses.
  Artifact compile(const Target& target) const;

  /// Equal for two programs that compile to the same code. Source lines count only for a simulated target.
  std::string fingerprint(const Target& target) const;

  /// The same kernel for any strides and alignment.
  Program generalised() const;

  /// Equal for two programs that differ only in source lines, and in the strides, alignment and aliasing of tensors.
  std::string body() const;

private:
  struct State;
  explicit Program(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// Differs between any two builds of the compiler.
OCTILE_API std::string_view compiler_build();

} // namespace octile
