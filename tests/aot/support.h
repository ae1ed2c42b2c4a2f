#pragma once

#include <functional>
#include <optional>
#include <string>

#include "octile/octile.h"
#include "tests/ops/process.h"
#include "tests/runtime/checks.h"
#include "tests/usage_error.h"

namespace octile::test {

using testing::Setting;

/// A fixture: until its end, only the bundles given to `use` can supply code. Unlike add_bundle, that leaves no trace.
class OnlyBundles {
public:
  /// Returns the file's path.
  std::string use(std::string_view bytes);
  std::string use(const BundleBuilder& builder) { return use(builder.build()); }

  /// Makes a call that must miss, and uses the bundle of the line that its error gives.
  void supply(const std::function<void()>& call);

  Scratch scratch;

private:
  Setting cache_{"OCTILE_CACHE_DIR", scratch.path("cache").c_str()};
  Setting jit_{"OCTILE_JIT", "off"};
  std::optional<Setting> bundles_;
  int count_ = 0;
};

} // namespace octile::test
