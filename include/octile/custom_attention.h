#pragma once

// Attention with the user's own score and mask functions traced into it:
//
//     const ops::CustomAttention alibi("alibi", [](Builder& k) {
//       const View slopes = k.input("slopes", {k.dim("heads")});
//       return ops::AttentionFunctions{.score = [=](Tile score, const Place& at) {
//         return score + load(slopes[at.head]) * (at.key - at.query);
//       }};
//     });
//     alibi(stream, ops::Attention{.q = q, .k = k, .v = v, .out = out, .lse = lse}, slopes);

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "octile/attention.h"
#include "octile/attention_ops.h"
#include "octile/bundle_builder.h"
#include "octile/kernel.h"

namespace octile::ops {

/// Either may be empty. They outlive the function that makes them, so they capture its views and tiles by value.
struct AttentionFunctions {
  ScoreFunction score;
  MaskFunction mask;
};

template <class Pass>
concept AttentionPass = std::same_as<Pass, Attention> || std::same_as<Pass, AttentionBackward>;

/// It has the checks, the stages and the workspace_size of the library's op, and is compiled and cached as a Kernel is.
/// A call's extra Tensors, numbers and Constants are each taken in the order in which `functions` declares them.
class OCTILE_API CustomAttention {
public:
  CustomAttention(std::string name, std::function<AttentionFunctions(Builder&)> functions,
                  Where where = Where::current());

  template <AttentionPass Pass, class... Extras>
  void operator()(const Stream& stream, const Pass& args, const Extras&... extras) const {
    launch_call(stream, args, CallArguments<Extras...>(extras...).call());
  }

  /// Compiles and loads what a launch with such arguments needs.
  template <AttentionPass Pass, class... Extras>
  void prepare(Device device, const Pass& args, const Extras&... extras) const {
    prepare_call(device, args, CallArguments<Extras...>(extras...).call());
  }

  /// The kernels that such a launch runs, in order, to read or to compile with no device.
  template <AttentionPass Pass, class... Extras>
  std::vector<Program> trace(const Target& target, const Pass& args, const Extras&... extras) const {
    return trace_call(target, args, CallArguments<Extras...>(extras...).call());
  }

  /// Adds the kernels for calls like this one, of any lengths, strides and alignment. No memory is touched.
  template <AttentionPass Pass, class... Extras>
  void add_to(BundleBuilder& bundle, const Pass& args, const Extras&... extras) const {
    add_call(bundle, args, CallArguments<Extras...>(extras...).call());
  }

  const std::string& name() const;

private:
  void launch_call(const Stream& stream, const Attention& args, const Call& extras) const;
  void launch_call(const Stream& stream, const AttentionBackward& args, const Call& extras) const;
  void prepare_call(Device device, const Attention& args, const Call& extras) const;
  void prepare_call(Device device, const AttentionBackward& args, const Call& extras) const;
  std::vector<Program> trace_call(const Target& target, const Attention& args, const Call& extras) const;
  std::vector<Program> trace_call(const Target& target, const AttentionBackward& args, const Call& extras) const;
  void add_call(BundleBuilder& bundle, const Attention& args, const Call& extras) const;
  void add_call(BundleBuilder& bundle, const AttentionBackward& args, const Call& extras) const;

  struct State;
  std::shared_ptr<State> state_;
};

} // namespace octile::ops
