#include "octile/c_api.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <limits>
#include <string>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/dispatcher.h"
#include "octile/error.h"
#include "octile/op_table.h"
#include "ops/host/c_support.h"

struct octile_buffer { // NOLINT(readability-identifier-naming): the C API's name.
  octile::Array array;
};

namespace {

using namespace octile;
using namespace octile::c_api;

static_assert(OCTILE_MAX_RANK == max_rank);
static_assert(OCTILE_BF16 == static_cast<int>(bf16) && OCTILE_E5M2FNUZ == static_cast<int>(e5m2fnuz) &&
              OCTILE_BOOL == static_cast<int>(boolean));
static_assert(OCTILE_OPTION_CHOICE == static_cast<int>(ops::OptionType::choice));

thread_local std::string last_error;

void check_type_and_rank(const char* name, int32_t dtype, int32_t rank) {
  not_null(name, "a tensor's name");
  if (dtype < OCTILE_F32 || dtype > OCTILE_BOOL)
    throw UsageError(fmt::format("the dtype of {} is {}; use one of OCTILE_F32 to OCTILE_BOOL", name, dtype));
  if (rank < 0 || rank > max_rank)
    throw UsageError(fmt::format("the rank of {} is {}; use 0 to {}", name, rank, max_rank));
}

octile_tensor to_c(const char* name, const Tensor& tensor) {
  octile_tensor result{
      .name = name, .data = tensor.data, .dtype = static_cast<int32_t>(tensor.dtype), .rank = tensor.rank};
  std::ranges::copy(tensor.shape, result.shape);
  std::ranges::copy(tensor.strides, result.strides);
  return result;
}

ops::Request request_of(const char* op, const octile_tensor* tensors, size_t tensor_count, const octile_option* options,
                        size_t option_count) {
  ops::Request request(not_null(op, "op"));
  for (const octile_tensor& tensor : list(tensors, tensor_count, "tensors")) {
    const Tensor converted = from_c(tensor, tensor.name);
    request.set_tensor(tensor.name, converted);
  }
  for (const octile_option& option : list(options, option_count, "options"))
    request.set_option(not_null(option.name, "an option's name"), not_null(option.value, "an option's value"));
  return request;
}

void check_whole(const octile_buffer* buffer, size_t bytes) {
  const size_t size = not_null(buffer, "buffer")->array.bytes();
  if (bytes != size)
    throw UsageError(fmt::format("the buffer has {} bytes, but the copy has {}; copy the whole buffer", size, bytes));
}

/// Every string in the op table ends in a null.
const char* c_string(std::string_view text) { return text.data(); }

/// One op of the table, as C sees it.
struct Listing {
  explicit Listing(const ops::OpSpec& spec) : op{.name = c_string(spec.name), .help = c_string(spec.help)} {
    for (const ops::TensorSpec& tensor : spec.tensors)
      tensors.push_back({.name = c_string(tensor.name),
                         .help = c_string(tensor.help),
                         .shape = c_string(tensor.shape),
                         .is_output = tensor.output ? 1 : 0,
                         .is_optional = tensor.optional ? 1 : 0,
                         .is_accumulated = tensor.accumulated ? 1 : 0,
                         .is_workspace = tensor.scratch ? 1 : 0});
    for (const ops::OptionSpec& option : spec.options)
      options.push_back({.name = c_string(option.name),
                         .help = c_string(option.help),
                         .default_value = c_string(option.default_value),
                         .choices = choices.emplace_back(fmt::to_string(fmt::join(option.choices, ","))).c_str(),
                         .type = static_cast<int32_t>(option.type),
                         .is_launch_argument = option.launch_argument ? 1 : 0});
  }

  octile_op_info op;
  std::vector<octile_tensor_info> tensors;
  std::vector<octile_option_info> options;
  std::deque<std::string> choices;
};

const std::deque<Listing>& listings() {
  static const std::deque<Listing>& all = *[] {
    auto* made = new std::deque<Listing>; // Its strings are promised until the process ends.
    for (const ops::OpSpec* spec : ops::all_ops()) made->emplace_back(*spec);
    return made;
  }();
  return all;
}

/// The listing that `matches` accepts, or null.
template <class Matches> const Listing* find_listing(const Matches& matches) {
  const Listing* found = nullptr;
  guarded([&] {
    for (size_t index = 0; index < listings().size(); ++index)
      if (matches(index, listings()[index])) found = &listings()[index];
  });
  return found;
}

const Listing* listing_named(const char* op) {
  return find_listing(
      [&](size_t, const Listing& listing) { return op != nullptr && std::strcmp(listing.op.name, op) == 0; });
}

} // namespace

namespace octile::c_api {

octile_status failed(octile_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory"; // Short enough to need none.
  }
  return status;
}

Stream stream_of(octile_device* device, void* stream, uint32_t flags) {
  if ((flags & ~uint32_t{OCTILE_NO_DEPENDENT_LAUNCH}) != 0)
    throw UsageError(fmt::format("flags is {:#x}; this version takes 0 or OCTILE_NO_DEPENDENT_LAUNCH", flags));
  const bool dependent = (flags & OCTILE_NO_DEPENDENT_LAUNCH) == 0;
  return device_of(device).stream(stream).with_dependent_launch(dependent);
}

Tensor from_c(const octile_tensor& tensor, const char* name) {
  check_type_and_rank(name, tensor.dtype, tensor.rank);
  const auto rank = static_cast<size_t>(tensor.rank);
  return {tensor.data, static_cast<DType>(tensor.dtype), std::span(tensor.shape, rank),
          std::span(tensor.strides, rank)};
}

} // namespace octile::c_api

int32_t octile_api_version() { return OCTILE_C_API_VERSION; }

const char* octile_last_error() { return last_error.c_str(); }

octile_status octile_device_open(const char* name, octile_device** device) {
  return guarded([&] {
    *not_null(device, "device") = nullptr;
    const Device opened = name == nullptr ? Device::open_default() : Device::open(name);
    *device = reinterpret_cast<octile_device*>(&opened.backend());
  });
}

const char* octile_device_target(octile_device* device) {
  const char* name = nullptr;
  guarded([&] { name = device_of(device).target().name.c_str(); });
  return name;
}

octile_status octile_synchronize(octile_device* device, void* stream) {
  return guarded([&] { device_of(device).stream(stream).synchronize(); });
}

octile_status octile_buffer_create(octile_device* device, size_t bytes, octile_buffer** buffer) {
  return guarded([&] {
    *not_null(buffer, "buffer") = nullptr;
    if (bytes > static_cast<size_t>(std::numeric_limits<int64_t>::max()))
      throw UsageError(fmt::format("a buffer cannot have {} bytes; ask for fewer than 2^63", bytes));
    *buffer = new octile_buffer{Array(device_of(device), i8, {static_cast<int64_t>(bytes)})};
  });
}

void octile_buffer_destroy(octile_buffer* buffer) { delete buffer; }

void* octile_buffer_data(const octile_buffer* buffer) {
  return buffer == nullptr ? nullptr : buffer->array.tensor().data;
}

octile_status octile_buffer_write(octile_buffer* buffer, const void* source, size_t bytes) {
  return guarded([&] {
    check_whole(buffer, bytes);
    buffer->array.write_bytes(list(static_cast<const std::byte*>(source), bytes, "source"));
  });
}

octile_status octile_buffer_read(const octile_buffer* buffer, void* destination, size_t bytes) {
  return guarded([&] {
    check_whole(buffer, bytes);
    const std::span target = list(static_cast<std::byte*>(destination), bytes, "destination");
    std::ranges::copy(buffer->array.read_bytes(), target.begin());
  });
}

octile_status octile_tensor_dense(octile_tensor* tensor, const char* name, void* data, int32_t dtype, int32_t rank,
                                  const int64_t* shape) {
  return guarded([&] {
    check_type_and_rank(name, dtype, rank);
    const Tensor dense(data, static_cast<DType>(dtype), list(shape, static_cast<size_t>(rank), "shape"));
    *not_null(tensor, "tensor") = to_c(name, dense);
  });
}

octile_status octile_outputs(octile_device* device, const char* op, const octile_tensor* inputs, size_t input_count,
                             const octile_option* options, size_t option_count, octile_tensor* outputs, size_t capacity,
                             size_t* output_count) {
  return guarded([&] {
    *not_null(output_count, "output_count") = 0;
    const std::vector<ops::NamedTensor> found =
        request_of(op, inputs, input_count, options, option_count).outputs(device_of(device).target());
    *output_count = found.size();
    if (outputs == nullptr) return;
    if (found.size() > capacity)
      throw UsageError(fmt::format("{}: the call has {} outputs, but capacity is {}; pass room for them all", op,
                                   found.size(), capacity));
    std::ranges::transform(found, outputs,
                           [](const ops::NamedTensor& output) { return to_c(c_string(output.name), output.tensor); });
  });
}

octile_status octile_output_size(const octile_tensor* output, size_t* bytes) {
  return guarded([&] {
    *not_null(bytes, "bytes") = 0;
    not_null(output, "output");
    const Tensor tensor = from_c(*output, output->name);
    *bytes = ops::NamedTensor{output->name, tensor}.bytes();
  });
}

octile_status octile_workspace_size(octile_device* device, const char* op, const octile_tensor* inputs,
                                    size_t input_count, const octile_option* options, size_t option_count,
                                    size_t* bytes) {
  return guarded([&] {
    *not_null(bytes, "bytes") = 0;
    *bytes = request_of(op, inputs, input_count, options, option_count).workspace_size(device_of(device).target());
  });
}

octile_status octile_prepare(octile_device* device, const char* op, const octile_tensor* tensors, size_t tensor_count,
                             const octile_option* options, size_t option_count) {
  return guarded([&] { request_of(op, tensors, tensor_count, options, option_count).prepare(device_of(device)); });
}

octile_status octile_run(octile_device* device, const char* op, const octile_tensor* tensors, size_t tensor_count,
                         const octile_option* options, size_t option_count, void* stream, uint32_t flags) {
  return guarded([&] {
    const Stream chosen = stream_of(device, stream, flags);
    request_of(op, tensors, tensor_count, options, option_count).launch(chosen);
  });
}

const octile_op_info* octile_op_at(size_t index) {
  const Listing* listing = find_listing([&](size_t position, const Listing&) { return position == index; });
  return listing == nullptr ? nullptr : &listing->op;
}

const octile_tensor_info* octile_op_tensor_at(const char* op, size_t index) {
  const Listing* listing = listing_named(op);
  return listing == nullptr || index >= listing->tensors.size() ? nullptr : &listing->tensors[index];
}

const octile_option_info* octile_op_option_at(const char* op, size_t index) {
  const Listing* listing = listing_named(op);
  return listing == nullptr || index >= listing->options.size() ? nullptr : &listing->options[index];
}

uint64_t octile_counter(int32_t counter) {
  const CacheCounters counters = cache_counters();
  if (counter == OCTILE_COUNTER_COMPILES) return counters.compiles;
  if (counter == OCTILE_COUNTER_BUNDLE_HITS) return counters.bundle_hits;
  return counter == OCTILE_COUNTER_DISK_HITS ? counters.disk_hits : 0;
}
