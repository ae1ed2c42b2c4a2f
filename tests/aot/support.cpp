#include "tests/aot/support.h"

namespace octile::test {

std::string OnlyBundles::use(std::string_view bytes) {
  const std::string path = scratch.write(std::to_string(count_++) + ".octb", bytes);
  bundles_.reset();
  bundles_.emplace("OCTILE_BUNDLES", path.c_str());
  return path;
}

void OnlyBundles::supply(const std::function<void()>& call) {
  const std::string message = usage_error_of(call);
  const size_t start = message.find("\n  octile compile ");
  REQUIRE_MESSAGE(start != std::string::npos, message);
  const std::string line = message.substr(start + 3);
  const Finished finished =
      run_process({"sh", "-c", R"(cd "$0" && PATH="${1%/*}:$PATH" && )" + line, scratch.folder(), OCTILE_COMMAND});
  REQUIRE_MESSAGE(finished.status == 0, line, "\n", finished.err);
  use(scratch.read(line.substr(line.rfind(' ') + 1)));
}

} // namespace octile::test
