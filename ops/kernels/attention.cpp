// attention and attention_backward. The tile language's op is the whole of each kernel, so here are only declarations.

#include "ops/kernels/attention.h"

#include "ops/kernels/schedule.h"

namespace octile::ops {
namespace {

using Extent = std::vector<Operand>;

constexpr std::array head_lengths{attention_lengths[0], attention_lengths[1], short_attention};

/// The counts of keys at which a stage changes its tiles. Where the lengths are on the device there are none, so that a
/// sequence's bits do not depend on the room that it is given.
std::span<const int64_t> lengths_of(const Target& target, Direction direction, const AttentionDescription& d,
                                    Presence present) {
  const bool forward = direction == Direction::forward;
  if (d.stage != (forward ? AttentionStage::whole : AttentionStage::head) || present[slot::cu_seqlens_k] ||
      present[slot::seqlens_k] || (forward && (present[slot::page_table] || present[slot::v_t])))
    return {};
  if (target.has(Feature::warpgroups) && d.schedule != AttentionSchedule::portable && !present[slot::bias])
    return forward ? std::span<const int64_t>(attention_lengths) : head_lengths;
  return {&short_attention, forward ? 1U : 0U};
}

class Declarations {
public:
  Declarations(Builder& k, const AttentionSlots& slots, const AttentionDescription& description, Presence present)
      : k_(k), slots_(slots), d_(description), present_(present) {}

  /// Of dense keys.
  const Dim& key_count() const { return keys_[1].tile; }

  void add_inputs(AttentionArguments& a, bool paged) {
    if (present_[slot::cu_seqlens_q]) {
      const Dim offsets = k_.dim("offsets");
      a.cu_seqlens_q = input(slot::cu_seqlens_q, {offsets});
      batch_ = offsets - 1;
    } else {
      batch_ = k_.dim("batch");
    }
    queries_ = k_.dim("queries");
    heads_ = k_.dim("heads");
    a.q = input(slot::q, per_query({d_.head_size}));

    if (paged)
      keys_ = {k_.dim("all_pages"), k_.dim("page_size"), k_.dim("key_heads")};
    else if (present_[slot::cu_seqlens_k])
      keys_ = {k_.dim("keys"), k_.dim("key_heads")};
    else
      keys_ = {batch_, k_.dim("keys"), k_.dim("key_heads")};
    a.k = input(slot::k, per_key(d_.head_size));
    a.v = input(slot::v, per_key(d_.value_size));

    a.bias = any_input(slot::bias, {"bias_batch", "bias_heads", "bias_queries", "bias_keys"});
    a.sinks = input(slot::sinks, {heads_});
    if (present_[slot::cu_seqlens_k]) a.cu_seqlens_k = input(slot::cu_seqlens_k, {batch_ + 1});
    a.seqlens_k = input(slot::seqlens_k, {batch_});
  }

  void add_forward(AttentionArguments& a) const {
    if (present_[slot::page_table]) a.page_table = input(slot::page_table, {batch_, k_.dim("pages")});
    a.q_scale = any_input(slot::q_scale, {"q_scale_batch", "q_scale_heads"});
    a.k_scale = any_input(slot::k_scale, {"k_scale_batch", "k_scale_heads"});
    a.v_scale = any_input(slot::v_scale, {"v_scale_batch", "v_scale_heads"});
    a.out = output(slot::out, per_query({d_.value_size}));
    a.lse = output(slot::lse, per_head({queries_}));
    a.out_q = output(slot::out_q, per_query({d_.value_size}));
    a.out_scale = output(slot::out_scale, per_query({}));
    if (!present_[slot::parts]) return;
    if (!present_[slot::part_lse]) {
      Extent shape = per_key(d_.value_size);
      shape.erase(shape.end() - 3);
      shape.emplace_back(k_.dim("padded_keys"));
      a.v_t = k_.inout(fp8_slots[slot::v_t].name, shape);
      return;
    }
    const Dim parts = k_.dim("parts");
    a.parts = scratch(slot::parts, per_query({parts, d_.value_size}));
    a.part_lse = scratch(slot::part_lse, per_query({parts}));
  }

  void add_backward(AttentionArguments& a) const {
    a.out = input(slot::out, per_query({d_.value_size}));
    a.lse = input(slot::lse, per_head({queries_}));
    a.dout = input(slot::dout, per_query({d_.value_size}));
    a.dq = output(slot::dq, per_query({d_.head_size}));
    a.dk = output(slot::dk, per_key(d_.head_size));
    a.dv = output(slot::dv, per_key(d_.value_size));
    if (present_[slot::dbias])
      a.dbias = output(slot::dbias, dims({"dbias_batch", "dbias_heads", "dbias_queries", "dbias_keys"}));
    a.dsinks = output(slot::dsinks, {heads_});
    a.row_terms = scratch(slot::row_terms, per_head({2, k_.dim("padded_queries")}));
    if (present_[slot::dq_sum]) a.dq_sum = scratch(slot::dq_sum, per_head({k_.dim("sum_rows"), 128}));
  }

  void add_options(AttentionArguments& a, bool quantises) const {
    const Tile scale = k_.scalar("softmax_scale");
    const Tile softcap = k_.scalar("softcap");
    const Tile window_left = k_.scalar("window_left", i32);
    const Tile window_right = k_.scalar("window_right", i32);
    const Tile max_seqlen_q = k_.scalar("max_seqlen_q", i64);
    const Tile max_seqlen_k = k_.scalar("max_seqlen_k", i64);
    const Tile split_size = k_.scalar("split_size", i32);
    const Tile amax_floor = k_.scalar("amax_floor");
    const Tile fp8_max = k_.scalar("fp8_max");

    // The maximum changes no value, and shows the op that the scale is positive.
    a.softmax_scale = d_.unusual_scale ? scale : maximum(scale, least_usual_softmax_scale);
    if (d_.has_softcap) a.softcap = softcap;
    if (d_.has_window) {
      a.window_left = window_left;
      a.window_right = window_right;
    }
    if (present_[slot::cu_seqlens_q]) a.max_seqlen_q = max_seqlen_q;
    if (present_[slot::cu_seqlens_k]) a.max_seqlen_k = max_seqlen_k;
    if (a.parts.present()) a.split_size = split_size;
    a.causal = d_.causal;
    a.lse_base = d_.lse_base;
    a.stage = d_.stage;
    a.schedule = d_.schedule;
    if (!quantises) return;
    a.amax_floor = amax_floor;
    a.fp8_max = fp8_max;
    a.scale_rounding = d_.scale_rounding;
    a.scale_apply = d_.scale_apply;
    a.overflow = d_.overflow;
  }

private:
  View input(int position, const Extent& shape) const {
    return present_[position] ? k_.input(slots_[position].name, shape) : View();
  }
  View output(int position, const Extent& shape) const {
    return present_[position] ? k_.output(slots_[position].name, shape) : View();
  }
  View scratch(int position, const Extent& shape) const { return k_.inout(slots_[position].name, shape); }

  /// Its extents are its own, since any of them may be 1.
  View any_input(int position, std::initializer_list<const char*> names) const {
    return present_[position] ? input(position, dims(names)) : View();
  }

  Extent dims(std::initializer_list<const char*> names) const {
    Extent shape;
    for (const char* name : names) shape.emplace_back(k_.dim(name));
    return shape;
  }

  Extent batched(Extent outer, const Extent& inner) const {
    if (!present_[slot::cu_seqlens_q]) outer.insert(outer.begin(), batch_);
    outer.insert(outer.end(), inner.begin(), inner.end());
    return outer;
  }
  Extent per_query(const Extent& inner) const { return batched({queries_, heads_}, inner); }
  Extent per_head(const Extent& inner) const { return batched({heads_}, inner); }

  Extent per_key(int64_t size) const {
    Extent shape = keys_;
    shape.emplace_back(size);
    return shape;
  }

  Builder& k_;
  const AttentionSlots& slots_;
  const AttentionDescription& d_;
  Presence present_;
  Dim batch_, queries_, heads_;
  Extent keys_; ///< All the axes of k but the last.
};

template <Direction direction> Schedule choose(const Target& target, const Call& call) {
  Schedule schedule;
  for (const int64_t limit : lengths_of(target, direction, AttentionDescription::of(call.constants), presence_in(call)))
    if (schedule.serves_up_to(call.tensors[slot::k].shape[1], limit)) break;
  return schedule;
}

template <Direction direction> void body(Builder& k, const Call& call, const Schedule& schedule) {
  const Extents extents = schedule.least > 0 || schedule.most < INT64_MAX ? Extents::chosen : Extents::any;
  const AttentionArguments arguments =
      declare_attention(k, direction, declare_description(k), presence_in(call), extents);
  if (direction == Direction::forward)
    octile::attention(arguments);
  else
    octile::attention_backward(arguments);
}

} // namespace

Presence presence_in(const Call& call) {
  Presence present;
  for (int position = 0; position < slot::count; ++position)
    present[position] = static_cast<bool>(call.tensors[position]);
  return present;
}

AttentionDescription declare_description(Builder& k) {
  return AttentionDescription::of(
      AttentionDescription::Constants{k.constant("head_size"), k.constant("value_size"), k.constant("options")});
}

AttentionArguments declare_attention(Builder& k, Direction direction, const AttentionDescription& description,
                                     Presence present, Extents extents) {
  const bool forward = direction == Direction::forward;
  k.precision(Precision::as_written);
  Declarations declarations(k, forward ? forward_slots : backward_slots, description, present);
  AttentionArguments arguments;
  declarations.add_inputs(arguments, forward && present[slot::page_table]);
  if (forward)
    declarations.add_forward(arguments);
  else
    declarations.add_backward(arguments);
  declarations.add_options(arguments, arguments.out_q.present());
  // The op reads the bound that this leaves on the Dim.
  if (extents == Extents::chosen)
    for (const int64_t limit : lengths_of(k.target(), direction, description, present))
      if (k.at_most(declarations.key_count(), limit)) break;
  return arguments;
}

const Family attention_family{choose<Direction::forward>, body<Direction::forward>};
const Family attention_backward_family{choose<Direction::backward>, body<Direction::backward>};

} // namespace octile::ops
