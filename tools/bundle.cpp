// `octile bundle`: what a bundle holds.

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "octile/bundle.h"
#include "tools/commands.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

std::string_view name_of(CodeFormat format) {
  constexpr std::array<std::string_view, 4> names{"ptx", "cubin", "code object", "bitcode"};
  return names.at(static_cast<size_t>(format));
}

std::string as_json(const std::vector<BundledVariant>& variants) {
  auto list = nlohmann::ordered_json::array();
  for (const BundledVariant& variant : variants)
    list.push_back({{"kernel", variant.kernel},
                    {"target", variant.target},
                    {"format", name_of(variant.format)},
                    {"bytes", variant.bytes},
                    {"signature", variant.signature},
                    {"options", variant.options}});
  return list.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

std::string as_table(const std::vector<BundledVariant>& variants) {
  size_t longest = 0;
  for (const BundledVariant& variant : variants) longest = std::max(longest, variant.kernel.size());
  std::string table;
  for (const BundledVariant& variant : variants) {
    std::string line =
        fmt::format("{:{}}  {:11}  {:11}  {:7}  {} {}", variant.kernel, longest, variant.target,
                    name_of(variant.format), variant.bytes, variant.signature, fmt::join(variant.options, " "));
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    table += line + "\n";
  }
  return table;
}

} // namespace

void print_bundle(const std::string& path, bool json) {
  const Bundle bundle = Bundle::open(path);
  bundle.verify();
  print(json ? as_json(bundle.variants()) : as_table(bundle.variants()));
}

} // namespace octile::tools
