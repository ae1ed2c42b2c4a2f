// The attention ops in the words of the command line: from a Call to a signature, and from a signature to calls.

#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ops/host/attention.h"
#include "ops/host/constant_names.h"
#include "ops/host/quantiser.h"
#include "ops/host/signature.h"

namespace octile::ops {
namespace {

constexpr int64_t unknown = Argument::unknown;

std::vector<runtime::NamedConstant> name_constants(std::span<const int64_t> constants) {
  using D = AttentionDescription;
  if (constants.size() != D::Constants().size()) return {};
  ConstantNames<D> names{D::of(constants)};
  names.add("stage", &D::stage,
            std::array<std::string_view, 10>{"whole", "split", "merge", "prepare", "queries", "keys", "finish", "bias",
                                             "sinks", "head"});
  names.add("head_size", &D::head_size);
  names.add("value_size", &D::value_size);
  names.add("causal", &D::causal, causal_names);
  names.add("lse_base", &D::lse_base, lse_base_names);
  names.add("scale_rounding", &D::scale_rounding, scale_rounding_names);
  names.add("scale_apply", &D::scale_apply, scale_apply_names);
  names.add("overflow", &D::overflow, overflow_names);
  names.add("has_window", &D::has_window);
  names.add("has_softcap", &D::has_softcap);
  names.add("unusual_scale", &D::unusual_scale);
  names.add("schedule", &D::schedule, schedule_names);
  return names.named;
}

std::string argument_word(const TensorSpec& spec, const Tensor& given) {
  std::vector<std::string> extents;
  for (int axis = 0; axis < given.rank; ++axis) {
    // Which of a bias's axes repeat decides its class.
    const bool repeats = spec.name == "bias" && given.strides[axis] == 0;
    const bool compiled = axis >= given.rank - spec.compiled_axes;
    extents.push_back(compiled || repeats ? fmt::to_string(repeats ? 1 : given.shape[axis]) : "?");
  }
  return fmt::format("--arg '{}={}[{}]'", spec.name, name_of(given.dtype), fmt::join(extents, ","));
}

std::vector<std::string> words(const OpSpec& op, const Call& call) {
  const auto tensor = [&](std::string_view name) {
    const auto found = std::ranges::find(call.slots, name, &TensorSlot::name);
    return found == call.slots.end() ? Tensor() : call.tensors[found - call.slots.begin()];
  };
  std::vector<std::string> all;
  const auto set = [&](std::string_view name, std::string_view value) {
    const auto option = std::ranges::find(op.options, name, &OptionSpec::name);
    if (option != op.options.end() && option->default_value != value)
      all.push_back(fmt::format("--set {}={}", name, value));
  };
  const auto choose = [&](std::string_view name, std::span<const std::string_view> names, auto value) {
    set(name, names[static_cast<size_t>(value)]);
  };

  for (const TensorSpec& spec : op.tensors) {
    const Tensor given = tensor(spec.name);
    if (given && !spec.output) all.push_back(argument_word(spec, given));
    if (!given && (spec.name == "lse" || (spec.name == "dsinks" && tensor("sinks"))))
      all.push_back(fmt::format("--arg {}=none", spec.name));
  }
  const AttentionDescription d = AttentionDescription::of(call.constants);
  if (d.unusual_scale) set("softmax_scale", "0");
  choose("causal", causal_names, d.causal);
  if (d.has_window) set("window_left", "1");
  if (d.has_softcap) set("softcap", "1");
  choose("lse_base", lse_base_names, d.lse_base);
  choose("schedule", schedule_names, d.schedule);
  const DType usual = is_fp8(call.tensors.front().dtype) ? bf16 : call.tensors.front().dtype;
  if (tensor("out") && tensor("out").dtype != usual) set("to", name_of(tensor("out").dtype));
  if (tensor("out_q")) set("format", name_of(tensor("out_q").dtype));
  choose("scale_rounding", scale_rounding_names, d.scale_rounding);
  choose("scale_apply", scale_apply_names, d.scale_apply);
  choose("overflow", overflow_names, d.overflow);
  if (tensor("dbias")) set("bias_grad", "true");
  return all;
}

/// What an extent that is a launch argument counts.
enum class Size : uint8_t {
  fixed, ///< None of these: it stays as it is.
  batch,
  offsets,
  heads,
  key_heads,
  queries,
  keys,
  all_queries,
  all_keys,
  page_size,
  pages,
  all_pages,
  paged_bias_keys, ///< Unless seqlens_k is given, a bias covers every key of a sequence's pages.
};

using Sizes = std::map<Size, int64_t>;

const Argument* find(const Outline& outline, std::string_view name) {
  const auto found = std::ranges::find(outline.arguments, name, [](const Argument& each) { return each.spec->name; });
  return found == outline.arguments.end() ? nullptr : &*found;
}

/// One for each axis of the argument. A wrong rank is for the op to refuse.
std::vector<Size> sizes_of(const Outline& outline, const Argument& argument) {
  using enum Size;
  const std::string_view name = argument.spec->name;
  const size_t rank = argument.shape.size();
  const auto is = [&](std::initializer_list<std::string_view> names) { return std::ranges::count(names, name) > 0; };
  std::vector<Size> sizes;
  if (is({"k", "v", "dk", "dv"})) {
    if (find(outline, "page_table") != nullptr)
      sizes = {all_pages, page_size, key_heads};
    else
      sizes = rank == 3 ? std::vector{all_keys, key_heads} : std::vector{batch, keys, key_heads};
  } else if (argument.spec->compiled_axes > 0 || name == "out_scale") {
    sizes = argument.free_axes() == 2 ? std::vector{all_queries, heads} : std::vector{batch, queries, heads};
  } else if (name.starts_with("lse")) {
    sizes = rank == 2 ? std::vector{heads, all_queries} : std::vector{batch, heads, queries};
  } else if (is({"bias", "dbias"})) {
    sizes = {batch, heads, queries, find(outline, "page_table") != nullptr ? paged_bias_keys : keys};
    sizes.erase(sizes.begin(), sizes.end() - static_cast<ptrdiff_t>(std::min(rank, sizes.size())));
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      if (argument.shape[axis] == 1) sizes[axis] = fixed;
  } else if (is({"sinks", "dsinks"})) {
    sizes = {heads};
  } else if (!argument.spec->longest.empty()) {
    sizes = {offsets};
  } else if (is({"seqlens_k", "page_table"})) {
    sizes = {batch, pages};
  } else if (name.ends_with("_scale") && rank == 2) {
    sizes = {batch, key_heads};
  }
  sizes.resize(rank, fixed);
  return sizes;
}

/// Adds whatever is not known, as an ordinary model would have it. Packed sequences have equal lengths.
void complete(Sizes& sizes, int64_t most_keys = longest_sequence) {
  using enum Size;
  const auto known = [&](Size size, int64_t otherwise) { return sizes.contains(size) ? sizes[size] : otherwise; };
  const auto product = [&](Size a, Size b) { // Anything past the limit is refused alike.
    return std::min(sizes[a], 2 * longest_sequence) * std::min(sizes[b], 2 * longest_sequence);
  };
  sizes.try_emplace(batch, std::max<int64_t>(known(offsets, 5) - 1, 0));
  sizes.try_emplace(offsets, std::min(sizes[batch], 2 * longest_sequence) + 1);
  sizes.try_emplace(heads, known(key_heads, 16));
  sizes.try_emplace(key_heads, sizes[heads]);
  constexpr int64_t usual_page_size = 16;
  if (sizes.contains(paged_bias_keys)) {
    const int64_t room = sizes[paged_bias_keys];
    sizes.try_emplace(keys, room);
    sizes.try_emplace(page_size, std::clamp<int64_t>(room / std::max<int64_t>(known(pages, 1), 1), 1, usual_page_size));
    sizes.try_emplace(pages, room / std::max<int64_t>(sizes[page_size], 1));
  }
  sizes.try_emplace(page_size, usual_page_size);

  const int64_t sequences = std::max<int64_t>(sizes[batch], 1);
  if (sizes.contains(all_queries)) sizes.try_emplace(queries, ceil_div(sizes[all_queries], sequences));
  if (sizes.contains(all_keys)) sizes.try_emplace(keys, ceil_div(sizes[all_keys], sequences));
  if (sizes.contains(all_pages)) sizes.try_emplace(pages, ceil_div(sizes[all_pages], sequences));
  if (sizes.contains(pages)) sizes.try_emplace(keys, product(pages, page_size));
  constexpr int64_t usual_length = 2048;
  sizes.try_emplace(keys, std::min(known(queries, 0) > 16 ? sizes[queries] : usual_length, most_keys));
  sizes.try_emplace(queries, sizes[keys]);
  sizes.try_emplace(pages, ceil_div(sizes[keys], std::max<int64_t>(sizes[page_size], 1)));
  sizes.try_emplace(paged_bias_keys, product(pages, page_size));
  sizes.try_emplace(all_queries, product(batch, queries));
  sizes.try_emplace(all_keys, product(batch, keys));
  sizes.try_emplace(all_pages, product(batch, pages));
}

enum class Replace : uint8_t { unknowns, all };

void apply(Outline& outline, const Sizes& sizes, Replace replace) {
  for (Argument& argument : outline.arguments) {
    const std::vector<Size> axes = sizes_of(outline, argument);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      int64_t& extent = argument.shape[axis];
      if (extent == unknown || (replace == Replace::all && axes[axis] != Size::fixed))
        extent = axes[axis] == Size::fixed ? 1 : sizes.at(axes[axis]);
    }
  }
}

bool has_option(const Outline& outline, std::string_view name) {
  return std::ranges::count(outline.request.op().options, name, &OptionSpec::name) > 0;
}

/// The option for the longest sequence along `size`, if the op has one.
std::optional<std::string_view> longest_option_of(const Outline& outline, Size size) {
  const std::string_view name = size == Size::queries ? "max_seqlen_q" : "max_seqlen_k";
  if (!has_option(outline, name)) return std::nullopt;
  return name;
}

/// Adds an input that the op must have, if it was left out and `model` was not.
template <class Change> void imply(Outline& outline, std::string_view name, std::string_view model, Change change) {
  const OpSpec& op = outline.request.op();
  const int position = position_of(op.tensors, name);
  const Argument* from = find(outline, model);
  if (position < 0 || op.tensors[position].output || find(outline, name) != nullptr || from == nullptr ||
      from->shape.size() < 3)
    return;
  Argument made{&op.tensors[position], from->dtype, from->shape};
  change(made);
  outline.arguments.push_back(made);
  std::ranges::sort(outline.arguments, {}, &Argument::spec);
}

void imply_inputs(Outline& outline) {
  const auto same = [](Argument&) {};
  const auto as_lse = [](Argument& made) {
    made.dtype = f32;
    made.shape.pop_back();
    std::swap(made.shape.back(), made.shape[made.shape.size() - 2]);
  };
  imply(outline, "v", "k", same);
  imply(outline, "out", "q", [&](Argument& made) {
    if (const Argument* v = find(outline, "v"); v != nullptr && !v->shape.empty()) made.shape.back() = v->shape.back();
  });
  imply(outline, "dout", "out", same);
  imply(outline, "lse", "q", as_lse);
  imply(outline, "out_b", "out_a", same);
  imply(outline, "lse_a", "out_a", as_lse);
  imply(outline, "lse_b", "out_a", as_lse);
}

bool is_short(const Outline& outline) {
  return has_option(outline, "schedule") &&
         choice_of<AttentionSchedule>(outline.request.option("schedule")) == AttentionSchedule::short_sequences;
}

/// Whether it is a backward pass whose kernels `short` shares. `auto` takes the one for many keys only at some shapes.
bool may_take_heads(const Outline& outline) {
  const auto fits = [&](std::string_view name) {
    const Argument* argument = find(outline, name);
    return argument == nullptr || argument->shape.empty() || argument->shape.back() <= widest_short_attention;
  };
  return has_option(outline, "deterministic") && fits("q") && fits("v") &&
         choice_of<AttentionSchedule>(outline.request.option("schedule")) == AttentionSchedule::automatic;
}

void fill_in(Outline& outline) {
  imply_inputs(outline);
  Sizes sizes;
  for (const Argument& argument : outline.arguments)
    for (size_t axis = 0; const Size size : sizes_of(outline, argument))
      if (const int64_t extent = argument.shape[axis++]; extent != unknown) sizes.try_emplace(size, extent);
  for (const Size size : {Size::queries, Size::keys})
    if (const auto name = longest_option_of(outline, size); name && is_set(outline.request.option(*name)))
      sizes.try_emplace(size, outline.request.option(*name).integer);
  complete(sizes, is_short(outline) ? longest_short_attention : longest_sequence);
  apply(outline, sizes, Replace::unknowns);
  for (const Size size : {Size::queries, Size::keys})
    if (const auto name = longest_option_of(outline, size); name && !is_set(outline.request.option(*name)))
      outline.request.set_option(*name, fmt::to_string(std::min(sizes[size], longest_sequence)));
}

/// Odd extents give each tensor its least alignment, and such code serves any other. Only a bias is worth a second
/// kernel, for when its rows are aligned.
std::vector<Outline> variety(const Outline& given) {
  Outline outline = given;
  std::erase_if(outline.arguments, [](const Argument& argument) { return argument.spec->scratch; });
  std::vector<int64_t> key_counts{short_attention - 1, short_attention + 1, 4097};
  for (const int64_t length : attention_lengths) key_counts.push_back(length - 1);
  if (find(outline, "bias") != nullptr) key_counts.insert(key_counts.end(), {short_attention, 4096});

  std::vector<Outline> all;
  for (const auto& [batch, queries] : {std::pair<int64_t, int64_t>(3, 3), {3, 33}, {4097, 33}, {3, 4097}}) {
    for (int64_t keys : key_counts) {
      if (is_short(outline) && keys > longest_short_attention) keys = longest_short_attention - (keys % 2);
      // Pages of one key hold any count exactly.
      Sizes sizes{
          {Size::batch, batch}, {Size::heads, 3}, {Size::queries, queries}, {Size::keys, keys}, {Size::page_size, 1}};
      complete(sizes);
      apply(all.emplace_back(outline), sizes, Replace::all);
      for (const Size size : {Size::queries, Size::keys})
        if (const auto name = longest_option_of(outline, size))
          all.back().request.set_option(*name, fmt::to_string(sizes[size]));
      if (keys == short_attention + 1 && may_take_heads(outline)) {
        Outline by_head = all.back();
        by_head.request.set_option("schedule", "short");
        all.push_back(std::move(by_head));
      }
    }
  }
  // Small heads take two passes only if they must be deterministic, or have next to no keys.
  if (has_option(outline, "deterministic"))
    for (Outline each : std::vector(all)) {
      each.request.set_option("deterministic", "true");
      all.push_back(std::move(each));
    }
  return all;
}

} // namespace

constinit const CallForms attention_forms{words, name_constants, fill_in, variety};

} // namespace octile::ops
