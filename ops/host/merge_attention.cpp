// merge_attention.

#include <cstddef>

#include <fmt/format.h>

#include "ops/host/attention.h"
#include "ops/host/quantiser.h"

namespace octile::ops {
namespace {

enum Position : uint8_t { out_a, lse_a, out_b, lse_b, out, lse, tensor_count };

constexpr std::array<TensorSpec, tensor_count> tensor_specs{{
    {.name = "out_a", .shape = "[B, Sq, H, Dv]", .help = "The result over some keys; packed, [total, H, Dv]"},
    {.name = "lse_a", .shape = "[B, H, Sq]", .help = "f32; either infinity marks an empty row", .compiled_axes = 0},
    {.name = "out_b", .shape = "[B, Sq, H, Dv]", .help = "The result over the other keys"},
    {.name = "lse_b", .shape = "[B, H, Sq]", .help = "As lse_a", .compiled_axes = 0},
    {.name = "out",
     .shape = "[B, Sq, H, Dv]",
     .help = "The result over all the keys",
     .output = true,
     .in_place_of = "out_a"},
    {.name = "lse",
     .shape = "[B, H, Sq]",
     .help = "f32, over all the keys",
     .output = true,
     .optional = true,
     .in_place_of = "lse_a",
     .compiled_axes = 0},
}};

/// The alignment of an lse follows the length, which must not multiply the variants.
constexpr auto slots = [] {
  auto all = slots_of(tensor_specs);
  for (TensorSlot& slot : all) slot.by_element = slot.name.starts_with("lse");
  return all;
}();

enum Option : uint8_t { lse_base, to };
constexpr std::array option_specs{lse_base_option, out_type_option("The type of out; auto is that of out_a")};

constexpr OpSpec spec{.name = "merge_attention",
                      .help = "Joins the attention over two sets of keys",
                      .tensors = tensor_specs,
                      .options = option_specs};

using Tensors = std::array<Tensor, tensor_count>;

/// Returns the inputs, with no padding.
Tensors checked_inputs(const Checker& check) {
  check.wide_float(out_a);
  const Tensor& first = check[out_a];
  if (first.rank != 3 && first.rank != 4) [[unlikely]]
    check.fail(fmt::format("out_a is {}; pass it with the shape [B, Sq, H, Dv] or [total, H, Dv]", first.describe()));
  check.rows(out_a);
  checked_head_size(check, out_a);
  if (std::max(first.shape[first.rank - 3], first.shape[first.rank - 2]) > longest_sequence) [[unlikely]]
    check.fail(fmt::format("out_a is {}; pass at most 2^30 queries, and as many heads", first.describe()));
  check.wide_float(out_b);
  check.shape_of(out_b, out_a);
  return {first, unpadded_lse(check, lse_a, out_a), check[out_b], unpadded_lse(check, lse_b, out_a)};
}

bool is_same(const Tensor& a, const Tensor& b) {
  const auto equal = [&](const auto& one, const auto& other) {
    return std::equal(one.begin(), one.begin() + a.rank, other.begin());
  };
  return a.data == b.data && a.dtype == b.dtype && a.rank == b.rank && equal(a.shape, b.shape) &&
         equal(a.strides, b.strides);
}

void submit(std::span<const Tensor> given, LseBase base, const CallSink& sink) {
  const Checker check(spec, given);
  check.choice("lse_base", base, lse_base_names);
  Tensors tensors = checked_inputs(check);
  check.wide_float(out);
  check.shape_of(out, out_a);
  // In place, it has the padding of lse_a, which is left as it is.
  const bool lse_in_place = is_same(check[lse_a], check[lse]);
  if (check.has(lse) && !lse_in_place) check.exactly(lse, tensors[lse_a], out_a);
  if (check[out].elements() == 0) return;

  tensors[out] = check[out];
  tensors[lse] = lse_in_place ? tensors[lse_a] : check[lse];
  if (check[out].rank == 3)
    for (Tensor& tensor : tensors)
      if (tensor) tensor = with_rank(tensor, tensor.rank + 1);
  const auto constants = AttentionDescription{.value_size = width_of(check[out]), .lse_base = base}.constants();
  sink(Call{.tensors = tensors, .constants = constants, .slots = slots});
}

std::vector<NamedTensor> outputs(const Target& /*target*/, std::span<const Tensor> given,
                                 std::span<const Scalar> values) {
  const Checker check(spec, given);
  const Tensors inputs = checked_inputs(check);
  return {{check.name(out), shaped_like(inputs[out_a], out_type_of(values[to], inputs[out_a].dtype))},
          {check.name(lse), shaped_like(inputs[lse_a], f32)}};
}

static_assert(offsetof(MergeAttention, lse) == lse * sizeof(Tensor));

} // namespace

constinit const OpDefinition merge_attention_definition{
    .spec = spec,
    .outputs = outputs,
    .submit =
        [](const Target& target, std::span<const Tensor> tensors, std::span<const Scalar> values,
           const CallSink& sink) {
          if (is_set(values[to]))
            check_asked_type(Checker(spec, tensors), target, out, "to", wide_types.at(values[to].integer));
          submit(tensors, choice_of<LseBase>(values[lse_base]), sink);
        },
    .forms = &attention_forms};

void merge_attention(const Stream& stream, const MergeAttention& args) {
  submit(leading_tensors<tensor_count>(args), args.lse_base,
         CallSink(Launcher{dispatcher_of<merge_attention_definition>(), stream}));
}

void prepare(Device device, const MergeAttention& args) {
  submit(leading_tensors<tensor_count>(args), args.lse_base,
         CallSink(Preparer{dispatcher_of<merge_attention_definition>(), device}));
}

} // namespace octile::ops
