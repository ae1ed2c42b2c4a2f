#include "tools/safetensors.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/bytes.h"
#include "tests/fuzz/readers.h"
#include "tests/runtime/fake_backend.h"

namespace octile::fuzz {
namespace {

std::string file_of(std::string_view header, std::string_view data) {
  return std::string(runtime::bytes_of(uint64_t{header.size()})).append(header).append(data);
}

bool accepts_as_it_is(std::string_view bytes) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  require(ftruncate(file, 0) == 0 && std::cmp_equal(pwrite(file, bytes.data(), bytes.size(), 0), bytes.size()),
          "the input cannot be written");
  testing::FakeBackend backend;
  try {
    const tools::SafetensorsReader reader("/proc/self/fd/" + std::to_string(file));
    for (const std::string& name : reader.names())
      require(reader.load(name, name.starts_with('s'), backend.device()).bytes() < bytes.size(),
              "a tensor is larger than its file");
    return true;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

/// An edit to the header would fail at its length, so that is tried corrected too: the header ends at the last brace.
bool accepts(std::string_view input) {
  const std::string_view rest = input.substr(std::min(sizeof(uint64_t), input.size()));
  const size_t length = rest.rfind('}') + 1;
  const std::string corrected = file_of(rest.substr(0, length), rest.substr(length));
  return accepts_as_it_is(input) || (corrected != input && accepts_as_it_is(corrected));
}

std::vector<std::string> seeds() {
  return {file_of("{}", ""),
          file_of(R"({"x":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]},"__metadata__":{"a":"\u00e9"}})",
                  std::string(12, 'x')),
          file_of(R"({"s":{"dtype":"F8_E8M0","shape":[],"data_offsets":[0,1]},)"
                  R"("e":{"dtype":"F32","shape":[4294967296,0,1000000],"data_offsets":[1,1]}})",
                  "s")};
}

} // namespace

const Reader safetensors{"safetensors", accepts, seeds};

} // namespace octile::fuzz
