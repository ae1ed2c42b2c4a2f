// Times an op under many schedules, to fill the tables in ops/kernels. Each line of standard input is one sweep:
//
//     rms_norm x=bf16:128x7168 weight=bf16:7168 format=fp8 / threads=128,448 prefetch=0,1
//
// Before the slash are the op's inputs and options. After it are fields of ops::Schedule, with the values to combine;
// the others keep the library's choice. It prints that choice and then every schedule, best first. All must give the
// same bits, but for the weights' gradients.

#include <atomic>
#include <cstdio>
#include <iostream>
#include <map>
#include <random>
#include <ranges>
#include <thread>

#include <fmt/format.h>

#include "bench/graph_timer.h"
#include "octile/octile.h"
#include "ops/host/definition.h"
#include "ops/kernels/schedule.h"

namespace {

namespace ops = octile::ops;
using bench::cuda::Function;
using bench::cuda::Handle;
using octile::Tensor;
using Words = std::vector<std::string>;

Words split(std::string_view text, char separator) {
  Words words;
  for (const auto word : std::views::split(text, separator))
    if (!word.empty()) words.emplace_back(word.begin(), word.end());
  return words;
}

std::pair<std::string, std::string> assignment(const std::string& word) {
  const Words sides = split(word, '=');
  if (sides.size() != 2) throw std::runtime_error(fmt::format("'{}' is not NAME=VALUE", word));
  return {sides[0], sides[1]};
}

/// A Call that owns its arguments.
struct OwnCall {
  std::vector<Tensor> tensors;
  std::vector<octile::Scalar> scalars;
  std::vector<int64_t> constants;
  std::span<const octile::TensorSlot> slots;

  octile::Call call() const { return {.tensors = tensors, .scalars = scalars, .constants = constants, .slots = slots}; }
};

/// Enough sets of tensors to pass four times through the L2 cache, cut from one array for each tensor.
class Workload {
public:
  Workload(octile::Device device, const Words& words) : op(words.at(0)) {
    ops::Request request(op);
    std::map<std::string, Tensor> tensors;
    for (const std::string& word : words | std::views::drop(1)) {
      const auto [name, value] = assignment(word);
      if (const Words parts = split(value, ':'); parts.size() == 2) {
        octile::Shape shape;
        for (const std::string& extent : split(parts[1], 'x')) shape.push_back(std::stoll(extent));
        request.set_tensor(name, tensors[name] = Tensor(nullptr, octile::parse_dtype(parts[0]), shape));
      } else {
        request.set_option(name, value);
      }
    }
    for (const ops::NamedTensor& output : request.outputs(device.target()))
      tensors[std::string(output.name)] = output.tensor;
    for (const auto& [name, tensor] : tensors)
      if (name != "workspace") bytes += tensor.elements() * size_of(tensor.dtype);

    sets.resize(std::clamp<int64_t>(octile::ceil_div(int64_t{200} << 20, bytes), 2, 256));
    for (auto& [name, tensor] : tensors) {
      const octile::Array& array =
          arrays_.emplace_back(device, octile::i8, octile::Shape{std::ssize(sets), pitch(tensor)});
      tensor.data = array.tensor().data;
      if (!request.op().tensor(name).output)
        randomise(array);
      else if (name != "workspace" && name != "dweight" && name != "dbias")
        compared_.push_back(array);
    }
    for (std::vector<OwnCall>& stages : sets) {
      for (auto& [name, tensor] : tensors) {
        request.set_tensor(name, tensor);
        tensor.data = static_cast<std::byte*>(tensor.data) + pitch(tensor);
      }
      request.submit(device.target(), ops::CallSink([&](const octile::Call& call) {
                       stages.push_back({{call.tensors.begin(), call.tensors.end()},
                                         {call.scalars.begin(), call.scalars.end()},
                                         {call.constants.begin(), call.constants.end()},
                                         call.slots});
                     }));
    }
    take_outputs();
  }

  /// The last bytes of the outputs. They are then overwritten, so that the next schedule must write them again.
  std::vector<std::byte> take_outputs() {
    std::vector<std::byte> taken;
    for (const octile::Array& array : compared_) {
      const size_t count = std::min<size_t>(array.bytes(), 1 << 18);
      std::byte* tail = static_cast<std::byte*>(array.tensor().data) + array.bytes() - count;
      taken.resize(taken.size() + count);
      copy_to_host_(&taken[taken.size() - count], tail, count);
      fill_(tail, 0xff, count);
    }
    synchronize_();
    return taken;
  }

  std::string op;
  int64_t bytes = 0;
  std::vector<std::vector<OwnCall>> sets;

private:
  /// Leaves room for a scale layout's padding.
  static int64_t pitch(const Tensor& tensor) {
    int64_t span = 4;
    for (int axis = 0; axis < tensor.rank; ++axis) span += (tensor.shape[axis] - 1) * tensor.strides[axis];
    return octile::ceil_div(span * size_of(tensor.dtype), 512) * 512;
  }

  /// Random signs and mantissas, with magnitudes near 1 in every wide type. The device repeats the first few.
  void randomise(const octile::Array& array) {
    std::vector<uint64_t> words(100'003);
    for (uint64_t& word : words) word = (random_() & 0x80ff80ff80ff80ff) | 0x3f003f003f003f00;
    auto* data = static_cast<std::byte*>(array.tensor().data);
    size_t filled = std::min(array.bytes(), words.size() * sizeof(uint64_t));
    copy_to_device_(data, words.data(), filled);
    for (; filled < array.bytes(); filled *= 2) copy_(data + filled, data, std::min(filled, array.bytes() - filled));
  }

  std::mt19937_64 random_{std::random_device()()};
  std::vector<octile::Array> arrays_, compared_;
  Function<void*, const void*, size_t> copy_to_host_{"cuMemcpyDtoH_v2"};
  Function<void*, const void*, size_t> copy_to_device_{"cuMemcpyHtoD_v2"};
  Function<void*, const void*, size_t> copy_{"cuMemcpyDtoD_v2"};
  Function<void*, unsigned char, size_t> fill_{"cuMemsetD8_v2"};
  Function<> synchronize_{"cuCtxSynchronize"};
};

template <class Visit> void for_each_field(ops::Schedule& s, const Visit& visit) {
  visit("threads", s.threads);
  visit("cluster", s.cluster);
  visit("occupancy", s.occupancy);
  visit("rows", s.rows);
  visit("columns", s.columns);
  visit("parts", s.parts);
  visit("second_apart", s.second_apart);
  visit("early_weights", s.early_weights);
  visit("prefetch", s.prefetch);
  visit("release_up_to", s.release_up_to);
}

struct Trial {
  std::map<std::string, int64_t, std::less<>> changes;
  std::vector<octile::Kernel> stages;   ///< Empty if the compiler refuses the schedule.
  std::array<double, 2> microseconds{}; ///< Without dependent launch, and with it.

  ops::Schedule schedule(const std::string& op, const octile::Target& target, const octile::Call& call) const {
    ops::Schedule s = ops::family_of(op).choose(target, call);
    if (ops::Description::of(call.constants).stage == ops::Stage::survey) return s;
    for_each_field(s, [&]<class Field>(std::string_view name, Field& field) {
      if (const auto change = changes.find(name); change != changes.end()) field = static_cast<Field>(change->second);
    });
    return s;
  }
};

std::vector<Trial> combinations(const Words& words) {
  std::vector<Trial> trials(1);
  for (const std::string& word : words) {
    const auto [name, values] = assignment(word);
    bool known = false;
    ops::Schedule any;
    for_each_field(any, [&](std::string_view field, auto&) { known = known || field == name; });
    if (!known) throw std::runtime_error(fmt::format("a schedule has no field '{}'", name));
    std::vector<Trial> more;
    for (const Trial& trial : trials)
      for (const std::string& value : split(values, ',')) more.emplace_back(trial).changes[name] = std::stoll(value);
    trials = std::move(more);
  }
  if (!words.empty()) trials.emplace(trials.begin());
  return trials;
}

void compile(Trial& trial, octile::Device device, const Workload& work) try {
  for (const OwnCall& stage : work.sets[0]) {
    const auto body = [&, schedule = trial.schedule(work.op, device.target(), stage.call())](octile::Builder& k) {
      ops::family_of(work.op).body(k, stage.call(), schedule);
    };
    trial.stages.emplace_back("sweep", body).prepare(device, stage.call());
  }
} catch (const octile::UsageError& error) {
  std::fprintf(stderr, "sweep: left out: %s\n", error.what());
  trial.stages.clear();
}

void compile_all(std::vector<Trial>& trials, octile::Device device, const Workload& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(std::thread::hardware_concurrency());
  for (std::jthread& worker : workers)
    worker = std::jthread([&] {
      for (size_t i = next++; i < trials.size(); i = next++) compile(trials[i], device, work);
    });
}

void print(const Trial& trial, const Workload& work) {
  fmt::print("  {:8.2f} {:8.2f} {:5.0f} ", trial.microseconds[0], trial.microseconds[1],
             static_cast<double>(work.bytes) / trial.microseconds[1] / 1e3);
  for (const auto& [name, value] : trial.changes) fmt::print(" {}={}", name, value);
  fmt::print("{}\n", trial.changes.empty() ? " the library's" : "");
}

void sweep(const octile::Stream& stream, bench::GraphTimer& timer, const std::string& line) {
  const Words halves = split(line, '/');
  Workload work(stream.device(), split(halves.at(0), ' '));
  std::vector<Trial> trials = combinations(halves.size() > 1 ? split(halves[1], ' ') : Words());
  compile_all(trials, stream.device(), work);
  std::erase_if(trials, [](const Trial& trial) { return trial.stages.empty(); });

  const size_t calls = std::max<size_t>(work.sets.size(), 8);
  std::vector<std::byte> expected;
  for (Trial& trial : trials) {
    for (const bool dependent : {false, true})
      trial.microseconds[dependent] = timer.microseconds(stream, calls, [&] {
        for (size_t i = 0; i < calls; ++i)
          for (size_t stage = 0; stage < trial.stages.size(); ++stage)
            trial.stages[stage].launch(stream.with_dependent_launch(dependent),
                                       work.sets[i % work.sets.size()][stage].call());
      });
    const std::vector<std::byte> outputs = work.take_outputs();
    if (expected.empty()) expected = outputs;
    if (outputs != expected) throw std::runtime_error("two schedules gave different bits");
  }

  fmt::print("{}: us without and with dependent launch, and GB/s\n", halves[0]);
  print(trials.at(0), work);
  std::ranges::sort(trials.begin() + 1, trials.end(), {},
                    [](const Trial& trial) { return trial.microseconds[0] * trial.microseconds[1]; });
  for (const Trial& trial : trials | std::views::drop(1)) print(trial, work);
  std::fflush(stdout);
}

} // namespace

int main() try {
  const octile::Device device = octile::Device::open("cuda");
  bench::cuda::Driver driver;
  Handle context = nullptr;
  Handle stream = nullptr;
  driver.retain_primary_context(&context, 0);
  driver.set_context(context);
  driver.create_stream(&stream, bench::cuda::non_blocking_stream);
  bench::GraphTimer timer(driver);
  int status = 0;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      if (!line.empty()) sweep(device.stream(stream), timer, line);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "sweep: %s: %s\n", line.c_str(), error.what());
      status = 1;
    }
  }
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "sweep: %s\n", error.what());
  return 1;
}
