#include "python/native/outputs.h"

#include <cstring>

#include <fmt/format.h>

#include "python/native/tensors.h"

namespace octile::python {
namespace {

/// All that the outputs may depend on, as bytes.
class Question {
public:
  explicit Question(const Arguments& arguments) {
    add(std::array{reinterpret_cast<uintptr_t>(arguments.device), arguments.tensors.size()});
    for (const octile_tensor& tensor : arguments.tensors) {
      add_text(tensor.name);
      add(std::array{tensor.dtype, tensor.rank});
      for (int32_t axis = 0; axis < tensor.rank; ++axis) add(std::array{tensor.shape[axis], tensor.strides[axis]});
    }
    for (const octile_option& option : arguments.options) {
      add_text(option.name);
      add_text(option.value);
    }
  }

  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

private:
  void add(const void* data, size_t size) {
    const size_t end = bytes_.size();
    bytes_.resize(end + size);
    std::memcpy(bytes_.data() + end, data, size);
  }
  template <class Number, size_t count> void add(const std::array<Number, count>& numbers) {
    add(numbers.data(), sizeof numbers);
  }
  void add_text(const char* text) { add(text, std::strlen(text) + 1); }

  fmt::basic_memory_buffer<char, 1024> bytes_;
};

Outputs ask(const Arguments& arguments) {
  std::array<octile_tensor, most_arguments> described;
  size_t count = 0;
  check(octile_outputs(arguments.device, arguments.op, arguments.tensors.data(), arguments.tensors.size(),
                       arguments.options.data(), arguments.options.size(), described.data(), described.size(), &count));
  auto outputs = std::make_shared<std::vector<Output>>();
  outputs->reserve(count);
  for (const octile_tensor& tensor : std::span(described).first(count))
    for (const octile_tensor_info* info : arguments.table)
      if (std::strcmp(info->name, tensor.name) == 0) outputs->emplace_back(*info, tensor);
  return outputs;
}

nb::tuple tuple_of(const int64_t* numbers, int32_t count) {
  nb::list list;
  for (const int64_t number : std::span(numbers, count)) list.append(number);
  return nb::tuple(list);
}

} // namespace

Output::Output(const octile_tensor_info& listed, const octile_tensor& described)
    : info(&listed), tensor(described), name(described.name) {
  check(octile_output_size(&tensor, &bytes));
}

nb::object Output::allocate(nb::handle like) {
  nb::object made = allocator;
  if (!made.is_valid())
    allocator = made = torch().allocator(tensor.dtype, tuple_of(tensor.shape, tensor.rank),
                                         tuple_of(tensor.strides, tensor.rank), bytes, info->is_accumulated != 0);
  return made(like);
}

Outputs RecentOutputs::of(const Arguments& arguments) {
  const Question question(arguments);
  Answer& answer = answers_[std::hash<std::string_view>()(question.bytes()) % answers_.size()];
  if (answer.question == question.bytes()) return answer.outputs;
  Answer fresh{std::string(question.bytes()), ask(arguments)};
  Outputs outputs = fresh.outputs;
  std::swap(answer, fresh);
  return outputs;
}

} // namespace octile::python
