// Users' score and mask functions in both passes. The reference takes a function's slope by finite differences.

#include <algorithm>
#include <cmath>

#include "octile/custom_attention.h"
#include "tests/attention/run.h"
#include "tests/usage_error.h"

namespace octile::test {
namespace {

using enum Causal;
using ops::AttentionFunctions;
using ops::CustomAttention;

/// The extras must outlive the run.
template <class... Extras> void use(Run& run, const CustomAttention& custom, const Extras&... extras) {
  run.launch_forward = [&](const Stream& stream, const ops::Attention& args) { custom(stream, args, extras...); };
  run.launch_backward = [&](const Stream& stream, const ops::AttentionBackward& args) {
    custom(stream, args, extras...);
  };
}

Buffer uploaded(Device device, const HostTensor& tensor) {
  Buffer buffer(device, tensor.type(), tensor.shape);
  buffer.set(tensor.elements);
  buffer.upload();
  return buffer;
}

struct Function {
  const char* name;
  Tile (*traced)(Tile);
  double (*exact)(double);
};

/// Functions that share a kernel, where a number at launch chooses among them.
struct Family {
  std::vector<Function> functions;
  std::string describe() const { return functions.front().name; }
};

// The scores lie within 8 of zero. So the roundings are constant here, and would show if they passed a slope on.
std::vector<Family> families() {
  return {
      {{{"add, subtract and negate", [](Tile s) { return -(s + s) - (0.5 - s); }, [](double s) { return -s - 0.5; }},
        {"multiply", [](Tile s) { return 0.125 * s * s; }, [](double s) { return s * s / 8; }},
        {"fma", [](Tile s) { return fma(s, 0.125 * s, -s); }, [](double s) { return (s * s / 8) - s; }},
        {"divide", [](Tile s) { return (8 * s) / (s + 12); }, [](double s) { return 8 * s / (s + 12); }},
        {"abs", [](Tile s) { return abs(s); }, [](double s) { return std::abs(s); }},
        {"sqrt", [](Tile s) { return 4 * sqrt(s + 9); }, [](double s) { return 4 * std::sqrt(s + 9); }},
        {"rsqrt", [](Tile s) { return 16 * rsqrt(s + 9); }, [](double s) { return 16 / std::sqrt(s + 9); }},
        {"log", [](Tile s) { return 4 * log(s + 9); }, [](double s) { return 4 * std::log(s + 9); }},
        {"log2", [](Tile s) { return 2 * log2(s + 9); }, [](double s) { return 2 * std::log2(s + 9); }},
        {"maximum", [](Tile s) { return maximum(s, 0.25 * s); }, [](double s) { return std::max(s, s / 4); }},
        {"minimum", [](Tile s) { return minimum(0.25 * s, s); }, [](double s) { return std::min(s, s / 4); }},
        {"a constant", [](Tile) { return cast(1, f32); }, [](double) { return 1.0; }}}},
      {{{"exp", [](Tile s) { return 2 * exp(0.25 * s); }, [](double s) { return 2 * std::exp(s / 4); }},
        {"exp2", [](Tile s) { return 2 * exp2(0.25 * s); }, [](double s) { return 2 * std::exp2(s / 4); }},
        {"tanh", [](Tile s) { return tanh(s); }, [](double s) { return std::tanh(s); }},
        {"sigmoid", [](Tile s) { return 4 * sigmoid(s); }, [](double s) { return 4 / (1 + std::exp(-s)); }},
        {"a sigmoid that underflows", [](Tile s) { return s + sigmoid(s - 200); }, [](double s) { return s; }},
        {"silu", [](Tile s) { return silu(s); }, [](double s) { return s / (1 + std::exp(-s)); }},
        {"select, beside a NaN", [](Tile s) { return select(s > -1, 2 * sqrt(s + 2) - 2, s + 1); },
         [](double s) { return s > -1 ? (2 * std::sqrt(s + 2)) - 2 : s + 1; }},
        {"clamp", [](Tile s) { return clamp(s, -1, 1.5); }, [](double s) { return std::clamp(s, -1.0, 1.5); }},
        {"roundings", [](Tile s) { return s + 8 * (floor(s / 16 + 0.5) + ceil(s / 16 - 0.5) + round_even(s / 16)); },
         [](double s) { return s; }},
        {"casts", [](Tile s) { return cast(cast(s, f16), f32) + 8 * cast(cast(s / 8, i32), f32); },
         [](double s) { return s; }}}},
      // In each, one link of the chain is flat and another is infinitely steep.
      {{{"sqrt of 0", [](Tile s) { return s + sqrt(maximum(s * s * s, 0)) / 4; },
         [](double s) { return s + (std::sqrt(std::max(s * s * s, 0.0)) / 4); }},
        {"rsqrt of 0", [](Tile s) { return s + tanh(rsqrt(maximum(s - 9, 0))); }, [](double s) { return s + 1; }},
        {"log of 0", [](Tile s) { return s + exp(log(maximum(s - 9, 0))); }, [](double s) { return s; }},
        {"log2 of 0", [](Tile s) { return s + exp2(log2(maximum(s - 9, 0))); }, [](double s) { return s; }},
        {"a quotient by 0", [](Tile s) { return s + exp(-1 / maximum(s - 9, 0)); }, [](double s) { return s; }},
        {"exp that overflows", [](Tile s) { return s + tanh(exp(s + 200)); }, [](double s) { return s + 1; }},
        {"a product that overflows", [](Tile s) { return s + tanh(maximum(s, 9) * exp2(s + 200)); },
         [](double s) { return s + 1; }}}}};
}

/// Problems that between them have every kernel that runs a user's functions.
std::vector<Problem> every_stage(const Problem& problem) {
  std::vector<Problem> all(6, problem);
  all[1].deterministic = all[3].deterministic = true;
  all[1].schedule = all[2].schedule = AttentionSchedule::decode;
  all[2].page_size = 3;
  all[3].causal = bottom_right;
  all[3].softcap = 3;
  all[3].bias = {problem.heads, problem.queries, problem.keys};
  all[4].type = bf16;
  all[4].head_size = all[4].value_size = 128;
  all[5].seqlens_k = Shape(problem.batch, problem.keys - 11);
  all[5].sinks = true;
  return all;
}

} // namespace

TEST_CASE("custom: each op is differentiated") {
  for_each_case(families(), [](Device device, const Family& family) {
    const CustomAttention custom("chosen", [&](Builder& k) {
      const Tile which = k.scalar("which", i32);
      return AttentionFunctions{.score = [&family, which](Tile score, const Place&) {
        Tile result = score;
        for (int index = 0; const Function& function : family.functions)
          result = select(which == index++, function.traced(score), result);
        return result;
      }};
    });
    for (int index = 0; const Function& function : family.functions) {
      INFO(std::string(function.name));
      Run run(device, {.queries = 40, .keys = 50, .head_size = 16, .score = [&](double score, const Position&) {
                         return function.exact(score);
                       }});
      use(run, custom, index);
      run.check();
      ++index;
    }
  });
}

TEST_CASE("custom: loads from extra tensors, by every part of the place") {
  const CustomAttention custom("loads", [](Builder& k) {
    const Dim heads = k.dim("own_heads");
    const View gains = k.input("gains", {k.dim("own_batch"), heads});
    const View by_distance = k.input("by_distance", {heads, k.dim("distances")});
    const View by_key = k.input("by_key", {k.dim("first_keys")});
    const int64_t centre = k.constant("centre");
    return AttentionFunctions{.score = [=](Tile score, const Place& at) {
      const Tile distance = at.key - at.query - (at.key_length - at.query_length) + centre;
      return score * load(gains.at({at.batch, at.head})) + load(by_distance.at({at.head, distance}), -2) +
             load(by_key[at.key]);
    }};
  });
  const Problem base{.batch = 2, .queries = 40, .keys = 270, .heads = 4, .group = 2, .head_size = 16};
  for_each_case(every_stage(base), [&](Device device, Problem problem) {
    // The last two tables are too short, so that most loads give their fill.
    const HostTensor gains = HostTensor::of(f32, {2, 4}, random_normal(8, 1, 1, 0.3));
    const HostTensor by_distance = HostTensor::of(bf16, {4, 41}, random_normal(164, 2));
    const HostTensor by_key = HostTensor::of(f16, {100}, random_normal(100, 3));
    problem.score = [g = gains.values(), d = by_distance.values(), k = by_key.values()](double s, const Position& at) {
      const int64_t distance = at.key - at.query - (at.key_length - at.query_length) + 30;
      return (s * g[(at.batch * 4) + at.head]) + (distance >= 0 && distance < 41 ? d[(at.head * 41) + distance] : -2) +
             (at.key < 100 ? k[at.key] : 0);
    };
    const std::array buffers{uploaded(device, gains), uploaded(device, by_distance), uploaded(device, by_key)};
    const std::array tensors{buffers[0].tensor(), buffers[1].tensor(), buffers[2].tensor()};
    const Constant centre{30};
    Run run(device, problem);
    use(run, custom, tensors[0], tensors[1], tensors[2], centre);
    run.check();
  });
}

TEST_CASE("custom: a mask, with tiles and rows that it hides wholly") {
  const CustomAttention custom("documents", [](Builder& k) {
    const View of_query = k.input("of_query", {k.dim("own_queries")});
    const View of_key = k.input("of_key", {k.dim("own_keys")});
    return AttentionFunctions{.mask = [=](const Place& at) {
      return (load(of_query[at.query]) == load(of_key[at.key])) & ((at.key + at.head) % 5 != 0);
    }};
  });
  // No query sees the keys from 256 to 512, and no key is seen by the queries from 130 on.
  const auto of_query = [](int64_t query) { return query < 70 ? 2 : (query < 130 ? 0 : 3); };
  const auto of_key = [](int64_t key) { return key < 256 ? key / 200 * 2 : (key < 512 ? 1 : 2); };
  Shape queries(140);
  Shape keys(600);
  std::ranges::generate(queries, [&, index = 0]() mutable { return of_query(index++); });
  std::ranges::generate(keys, [&, index = 0]() mutable { return of_key(index++); });
  const Problem base{.queries = 140, .keys = 600, .group = 2, .head_size = 16, .mask = [&](const Position& at) {
                       return of_query(at.query) == of_key(at.key) && (at.key + at.head) % 5 != 0;
                     }};
  for_each_case(every_stage(base), [&](Device device, const Problem& problem) {
    // A product with these would spoil the result, so it shows that the tiles were skipped. The hopper schedule skips
    // none.
    const bool skips =
        problem.schedule != AttentionSchedule::hopper && problem.backward_schedule != AttentionSchedule::hopper;
    Tensors inputs = make_inputs(problem);
    const Shape rows = sequences_of(problem, inputs).front().key_rows;
    for (const char* name : {"k", "v"})
      for (int64_t key = 256; skips && key < 512; ++key)
        std::fill_n(&inputs.at(name).elements.bits[rows[key] * problem.head_size], problem.head_size,
                    nan_bits(problem.type));
    const std::array buffers{uploaded(device, integers({140}, queries)), uploaded(device, integers({600}, keys))};
    const std::array tensors{buffers[0].tensor(), buffers[1].tensor()};
    Run run(device, problem, inputs);
    use(run, custom, tensors[0], tensors[1]);
    run.check();
  });
}

TEST_CASE("custom: a score may be -inf, and anything past the end of a sequence") {
  const CustomAttention custom("edges", [](Builder&) {
    return AttentionFunctions{.score = [](Tile score, const Place& at) {
      const Tile room = minimum(at.query_length - at.query, at.key_length - at.key);
      return select((at.key % 3 == 1) | (at.query == 5), -INFINITY, score * (0.5 + rsqrt(cast(room, f32))));
    }};
  });
  Problem problem{.batch = 3,
                  .queries = 120,
                  .keys = 300,
                  .head_size = 16,
                  .cu_seqlens_q = {2, 70, 71, 111},
                  .cu_seqlens_k = {0, 90, 200, 290}};
  problem.score = [](double score, const Position& at) {
    const int64_t room = std::min(at.query_length - at.query, at.key_length - at.key);
    return at.key % 3 == 1 || at.query == 5 ? -INFINITY : score * (0.5 + (1 / std::sqrt(static_cast<double>(room))));
  };
  std::vector<Problem> problems(2, problem);
  problems[1].deterministic = true;
  for_each_case(problems, [&](Device device, const Problem& each) {
    Run run(device, each);
    use(run, custom);
    run.check();
  });
}

TEST_CASE("custom: what has no derivative is refused by the backward pass alone") {
  const CustomAttention custom("bits", [](Builder&) {
    return AttentionFunctions{.score = [](Tile s, const Place&) { return bitcast(bitcast(s, i32) & INT32_MAX, f32); }};
  });
  const Problem problem{.head_size = 16, .score = [](double score, const Position&) { return std::abs(score); }};
  for_each_case({problem}, [&](Device device, const Problem& each) {
    Run run(device, each);
    use(run, custom);
    run.check(Passes::forward);
    CHECK(usage_error_of([&] { run.backward(); }).find("cannot differentiate a bitcast") != std::string::npos);
  });
}

TEST_CASE("custom: functions may capture what was reduced from a tile, though not on the hopper schedule") {
  const CustomAttention custom("reduced", [](Builder& k) {
    const Tile gain = sum(load(k.input("gains", {2})));
    return AttentionFunctions{.score = [=](Tile score, const Place&) { return score * gain; }};
  });
  const Device device = Device::open("sim:sm_90a");
  const Array array(device, f32, {2}, std::vector<float>{0.25, 0.5});
  const Tensor gains = array;
  const Problem base{
      .queries = 40, .keys = 50, .head_size = 16, .score = [](double score, const Position&) { return 0.75 * score; }};
  std::vector<Problem> problems(3, base);
  problems[1].keys = 270;
  problems[2].type = e4m3fn;
  problems[2].cache = e4m3fn;
  problems[0].schedule = problems[0].backward_schedule = AttentionSchedule::short_sequences;
  for (const Problem& problem : problems) {
    INFO(problem.describe());
    Run run(device, problem);
    use(run, custom, gains);
    CHECK_NOTHROW(run.check());
  }

  Problem named = base;
  named.schedule = named.backward_schedule = AttentionSchedule::hopper;
  Run run(device, named);
  use(run, custom, gains);
  for (const std::string& message : {usage_error_of([&] { run.forward(); }),
                                     usage_error_of([&] { custom(device.stream(), run.backward_arguments(), gains); })})
    CHECK_MESSAGE(message.find("the hopper schedule lets the rest of the kernel use only scalars") != std::string::npos,
                  message);
}

TEST_CASE("custom: the tile language's op, with each pass in one launch") {
  const Kernel kernel("whole", [](Builder& k) {
    const Dim batch = k.dim("batch");
    const Dim queries = k.dim("queries");
    const Dim heads = k.dim("heads");
    const std::vector<Operand> like_q{batch, queries, heads, 16};
    const std::vector<Operand> like_k{batch, k.dim("keys"), k.dim("key_heads"), 16};
    AttentionArguments a{.q = k.input("q", like_q), .k = k.input("k", like_k), .v = k.input("v", like_k)};
    a.causal = bottom_right;
    a.score = [](Tile score, const Place& at) { return score - cast(at.key % 4, f32); };
    if (k.constant("backward") == 0) {
      a.out = k.output("out", like_q);
      a.lse = k.output("lse", {batch, heads, queries});
      return attention(a);
    }
    a.out = k.input("out", like_q);
    a.lse = k.input("lse", {batch, heads, queries});
    a.dout = k.input("dout", like_q);
    a.dq = k.output("dq", like_q);
    a.dk = k.output("dk", like_k);
    a.dv = k.output("dv", like_k);
    attention_backward(a);
  });
  Problem problem{
      .batch = 2, .queries = 90, .keys = 150, .heads = 4, .group = 2, .head_size = 16, .causal = bottom_right};
  problem.score = [](double score, const Position& at) { return score - static_cast<double>(at.key % 4); };
  for_each_case({problem}, [&](Device device, const Problem& each) {
    Run run(device, each);
    run.launch_forward = [&](const Stream& stream, const ops::Attention& a) {
      kernel(stream, a.q, a.k, a.v, a.out, a.lse, Constant{0});
    };
    run.launch_backward = [&](const Stream& stream, const ops::AttentionBackward& a) {
      kernel(stream, a.q, a.k, a.v, a.out, a.lse, a.dout, a.dq, a.dk, a.dv, Constant{1});
    };
    run.check();
  });
}

} // namespace octile::test
