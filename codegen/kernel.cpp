#include "octile/kernel.h"

#include <fmt/format.h>

namespace octile {
namespace {

std::string identity_of(const Program& program, const Target& target) {
  return fmt::format("{} {}", compiler_build(), program.fingerprint(target));
}

} // namespace

struct Kernel::State {
  using Tracing = std::function<Program(const Target&, const Call&)>;

  State(std::string name, Tracing tracing)
      : name(name), trace(std::move(tracing)),
        dispatcher(std::move(name), [this](const Target& target, const Call& call) {
          const auto program = std::make_shared<Program>(trace(target, call));
          return Recipe{identity_of(*program, target), [program, target] { return program->compile(target); },
                        program->body()};
        }) {}

  std::string name;
  Tracing trace;
  Dispatcher dispatcher;
};

Kernel::Kernel(std::string name, std::function<void(Builder&)> body) {
  State::Tracing tracing = [name, body = std::move(body)](const Target& target, const Call& call) {
    return Program::trace(name, body, target, call);
  };
  state_ = std::make_shared<State>(std::move(name), std::move(tracing));
}

Kernel::Kernel(const Program& program)
    : state_(std::make_shared<State>(program.name(), [text = program.text()](const Target&, const Call& call) {
        // A Program serves one thread at a time, so each miss reads a copy of its own.
        Program copy = Program::parse(text, "kernel");
        copy.check(call);
        return copy;
      })) {}

const std::string& Kernel::name() const { return state_->name; }
void Kernel::launch(const Stream& stream, const Call& call) const { state_->dispatcher.launch(stream, call); }
void Kernel::prepare(Device device, const Call& call) const { state_->dispatcher.prepare(device, call); }
Program Kernel::trace(const Target& target, const Call& call) const { return state_->trace(target, call); }

} // namespace octile
