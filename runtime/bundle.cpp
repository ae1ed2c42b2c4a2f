#include "octile/bundle.h"

#include <algorithm>
#include <tuple>

#include "runtime/bundle_format.h"
#include "runtime/cache_constants.h"

namespace octile {

using runtime::BundleReader;

Bundle Bundle::open(const std::string& path) { return Bundle(std::make_shared<BundleReader>(path)); }

Bundle Bundle::in_memory(std::span<const std::byte> bytes, const std::string& name) {
  return Bundle(std::make_shared<BundleReader>(
      std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()), name));
}

void Bundle::verify() const { reader_->verify(); }

std::vector<BundledVariant> Bundle::variants() const {
  std::vector<BundledVariant> listed;
  for (size_t variant = 0; variant < reader_->size(); ++variant) {
    const runtime::StoredArtifact stored = reader_->read(variant, runtime::Depth::plan);
    const Artifact& artifact = stored.artifact;
    listed.push_back({.kernel = artifact.key.kernel,
                      .target = artifact.target,
                      .signature = describe(artifact),
                      .options = runtime::options_of(stored),
                      .format = artifact.format,
                      .bytes = reader_->bytes_of_variant(variant)});
  }
  std::ranges::sort(listed, {},
                    [](const BundledVariant& v) { return std::tie(v.kernel, v.target, v.options, v.signature); });
  return listed;
}

BundledKernel::BundledKernel(std::string name)
    : dispatcher_(std::make_shared<Dispatcher>(std::move(name), RecipeSource())) {}

} // namespace octile
