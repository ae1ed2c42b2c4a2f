#include <algorithm>

#include "octile/bundle.h"
#include "runtime/bundle_format.h"
#include "runtime/bytes.h"
#include "runtime/hash.h"
#include "runtime/survey.h"
#include "tests/fuzz/readers.h"
#include "tests/runtime/fake_backend.h"

namespace octile::fuzz {
namespace {

using namespace runtime;
using Header = BundleReader::Header;
using Entry = BundleReader::Entry;

template <class Part> void seal(std::string& bytes, size_t offset, Part part, uint64_t salt) {
  part.checksum = hash_bytes(bytes_of(part).substr(0, offsetof(Part, checksum))) ^ salt;
  bytes.replace(offset, sizeof part, bytes_of(part));
}

/// With the size and every checksum right, wherever the index points.
std::string resealed(std::string bytes) {
  if (bytes.size() < sizeof(Header)) return bytes;
  auto header = read_fixed<Header>(bytes);
  header.bytes = bytes.size();
  const size_t count = std::min<size_t>(header.count, (bytes.size() - sizeof(Header)) / sizeof(Entry));
  for (size_t position = 0; position < count; ++position) {
    const size_t offset = sizeof(Header) + (position * sizeof(Entry));
    auto part = read_fixed<Entry>(bytes, offset);
    if (part.offset <= bytes.size() && part.bytes <= bytes.size() - part.offset) {
      reseal_artifact(bytes, part.offset, part.bytes);
      part.contents = hash_bytes(std::string_view(bytes).substr(part.offset, part.bytes));
    }
    seal(bytes, offset, part, header.contents + position);
  }
  seal(bytes, 0, header, 0);
  return bytes;
}

template <class Step> bool succeeds(const Step& step) {
  try {
    step();
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

/// A launch does not verify first, so each step runs whatever the others found.
bool accepts_as_it_is(std::string_view bytes) {
  std::optional<Bundle> opened;
  if (!succeeds([&] { opened = Bundle::in_memory(std::as_bytes(std::span(bytes)), "input"); })) return false;
  const BundleReader& reader = opened.value().reader();

  const testing::CopyCall copy;
  succeeds([&] {
    for (const size_t variant : reader.candidates("sm_90a", key_of("copy_rows", copy), copy))
      require(variant < reader.size(), "a candidate is not in the bundle");
  });
  bool readable = true;
  for (size_t variant = 0; variant < reader.size(); ++variant)
    readable &= succeeds([&] { use(reader.read(variant, Depth::all).artifact); });
  const bool listed = succeeds([&] { opened.value().variants(); });
  const bool verified = succeeds([&] { opened.value().verify(); });
  require(!verified || (listed && readable), "a bundle is verified, and yet cannot be read");
  return verified;
}

bool accepts(std::string_view input) {
  const std::string sealed = resealed(std::string(input));
  require(sealed == input || !accepts_as_it_is(input), "a wrong size or checksum was accepted");
  return accepts_as_it_is(sealed);
}

std::vector<std::string> seeds() {
  // Enough for the index to be bisected.
  std::vector<StoredArtifact> many(40, {.artifact = {.target = "gfx942"}});
  for (int number = 0; StoredArtifact& stored : many) stored.artifact.key.kernel = std::to_string(number++);
  return {write_bundle({}), write_bundle({sample_artifacts().front()}), write_bundle(sample_artifacts()),
          write_bundle(many)};
}

} // namespace

const Reader bundle{"bundle", accepts, seeds};

} // namespace octile::fuzz
