// A CustomAttention is the host half's Calls, with the user's extras after them, launched through a Kernel.

#include "octile/custom_attention.h"

#include <fmt/format.h>

#include "octile/error.h"
#include "ops/host/attention.h"
#include "ops/kernels/attention.h"

namespace octile::ops {
namespace {

using Functions = std::function<AttentionFunctions(Builder&)>;

/// A Kernel's body does not see its Call, so one more constant says which of the op's tensors are there.
Kernel kernel_of(std::string name, Direction direction, Functions functions, Where where) {
  return {std::move(name), [direction, where, functions = std::move(functions)](Builder& k) {
            const AttentionDescription description = declare_description(k);
            const Presence present(static_cast<uint64_t>(k.constant("tensors")));
            AttentionArguments arguments = declare_attention(k, direction, description, present, Extents::chosen);
            auto [score, mask] = functions(k);
            arguments.score = std::move(score);
            arguments.mask = std::move(mask);
            if (direction == Direction::forward)
              octile::attention(arguments, where);
            else
              octile::attention_backward(arguments, where);
          }};
}

/// The Calls of one pass, one at a time, each with the extras. They differ only in their constants.
class Extended {
public:
  Extended(std::string_view name, const Call& own, const Call& extras) {
    const auto append = [&](std::string_view kind, auto& all, const auto& first, size_t gap, const auto& second) {
      const size_t room = all.size() - first.size() - gap;
      if (second.size() > room)
        throw UsageError(fmt::format("{}: the call has {} extra {}; pass at most {}", name, second.size(), kind, room));
      std::ranges::copy(second, std::ranges::copy(first, all.begin()).out + gap);
      return std::span(all).first(first.size() + gap + second.size());
    };
    call_.tensors = append("tensors", tensors_, own.tensors, 0, extras.tensors);
    call_.scalars = append("numbers", scalars_, own.scalars, 0, extras.scalars);
    call_.constants = append("constants", constants_, own.constants, 1, extras.constants);
    constants_[own.constants.size()] = static_cast<int64_t>(presence_in(own).to_ullong());
    call_.slots = {own.slots.data(), call_.tensors.size()}; // They are the first of an AttentionSlots.
  }
  Extended(const Extended&) = delete;
  Extended& operator=(const Extended&) = delete;

  const Call& as(const Call& stage) {
    std::ranges::copy(stage.constants, constants_.begin());
    return call_;
  }

private:
  std::array<Tensor, max_tensors> tensors_;
  std::array<Scalar, max_scalars> scalars_;
  std::array<int64_t, max_constants> constants_{};
  Call call_;
};

} // namespace

struct CustomAttention::State {
  const Kernel& kernel_for(const Attention& /*args*/) const { return forward; }
  const Kernel& kernel_for(const AttentionBackward& /*args*/) const { return backward; }

  /// Calls `use(kernel, call)` for each stage.
  template <class Pass, class Use>
  void for_each_stage(const Target& target, const Pass& args, const Call& extras, Stages stages, Use use) const {
    const Kernel& kernel = kernel_for(args);
    const auto each = [&](const Call& stage) { use(kernel, Extended(kernel.name(), stage, extras).as(stage)); };
    submit(target, args, CallSink(each), stages);
  }

  template <class Pass> void launch(const Stream& stream, const Pass& args, const Call& extras) const {
    const Kernel& kernel = kernel_for(args);
    // Whatever a later stage would refuse is refused before the first one writes.
    const auto all = [&](std::span<const Call> stages) {
      Extended extended(kernel.name(), stages.front(), extras);
      for (const Call& later : stages.subspan(1)) kernel.prepare(stream.device(), extended.as(later));
      for (const Call& stage : stages) kernel.launch(stream, extended.as(stage));
    };
    submit(stream.device().target(), args, CallSink(all));
  }

  template <class Pass> void prepare(Device device, const Pass& args, const Call& extras) const {
    for_each_stage(device.target(), args, extras, Stages::chosen,
                   [&](const Kernel& kernel, const Call& call) { kernel.prepare(device, call); });
  }

  template <class Pass> std::vector<Program> trace(const Target& target, const Pass& args, const Call& extras) const {
    std::vector<Program> programs;
    for_each_stage(target, args, extras, Stages::chosen,
                   [&](const Kernel& kernel, const Call& call) { programs.push_back(kernel.trace(target, call)); });
    return programs;
  }

  template <class Pass> void add(BundleBuilder& bundle, Pass args, const Call& extras) const {
    // The target would only resolve a format of `fp8`, and out_q says which is meant.
    if constexpr (std::same_as<Pass, Attention>)
      if (args.format == fp8 && args.out_q) args.format.reset();
    bool added = false;
    for_each_stage(Target::all().front(), args, extras, Stages::possible, [&](const Kernel& kernel, const Call& call) {
      bundle.add(kernel, call);
      added = true;
    });
    if (!added)
      throw UsageError(
          fmt::format("{}: the input is empty, so there is no kernel; give extents of at least 1", forward.name()));
  }

  Kernel forward;
  Kernel backward;
};

CustomAttention::CustomAttention(std::string name, std::function<AttentionFunctions(Builder&)> functions, Where where) {
  if (!functions)
    throw UsageError(fmt::format("{}: the function is empty; pass one that returns the score and the mask", name));
  Kernel backward = kernel_of(name + "_backward", Direction::backward, functions, where);
  state_ = std::make_shared<State>(kernel_of(std::move(name), Direction::forward, std::move(functions), where),
                                   std::move(backward));
}

const std::string& CustomAttention::name() const { return state_->forward.name(); }

void CustomAttention::launch_call(const Stream& stream, const Attention& args, const Call& extras) const {
  state_->launch(stream, args, extras);
}

void CustomAttention::launch_call(const Stream& stream, const AttentionBackward& args, const Call& extras) const {
  state_->launch(stream, args, extras);
}

void CustomAttention::prepare_call(Device device, const Attention& args, const Call& extras) const {
  state_->prepare(device, args, extras);
}

void CustomAttention::prepare_call(Device device, const AttentionBackward& args, const Call& extras) const {
  state_->prepare(device, args, extras);
}

std::vector<Program> CustomAttention::trace_call(const Target& target, const Attention& args,
                                                 const Call& extras) const {
  return state_->trace(target, args, extras);
}

std::vector<Program> CustomAttention::trace_call(const Target& target, const AttentionBackward& args,
                                                 const Call& extras) const {
  return state_->trace(target, args, extras);
}

void CustomAttention::add_call(BundleBuilder& bundle, const Attention& args, const Call& extras) const {
  state_->add(bundle, args, extras);
}

void CustomAttention::add_call(BundleBuilder& bundle, const AttentionBackward& args, const Call& extras) const {
  state_->add(bundle, args, extras);
}

} // namespace octile::ops
