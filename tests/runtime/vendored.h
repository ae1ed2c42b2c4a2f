#pragma once

#include <dlfcn.h>

#include <doctest/doctest.h>

#include "tests/runtime/stand_ins/stand_in.h"

namespace octile::testing {

using Calls = std::vector<std::string>;

/// A stand-in, set back to its defaults, which must see no misuse before the test case ends.
class Vendored {
public:
  Vendored(const char* file, std::vector<std::string> chips) : library_(dlopen(file, RTLD_NOW)), state(find_state()) {
    state = {.chips = std::move(chips)};
  }
  ~Vendored() {
    for (const std::string& misuse : state.misuses) FAIL_CHECK(misuse);
    CHECK(state.links == 0);
    CHECK(state.capture_mode == 0);
  }
  Vendored(const Vendored&) = delete;
  Vendored& operator=(const Vendored&) = delete;

  /// Calls the driver as the application.
  template <class... Args> void call(const char* name, Args... args) const {
    REQUIRE(reinterpret_cast<int (*)(Args...)>(dlsym(library_, name))(args...) == 0);
  }

  template <class Body> Calls calls_of(Body body) {
    state.calls.clear();
    body();
    return state.calls;
  }

private:
  StandIn& find_state() const {
    void* const accessor = library_ ? dlsym(library_, "stand_in") : nullptr;
    REQUIRE_MESSAGE(accessor, "the stand-ins are not first on the library path; run this through CTest");
    return *reinterpret_cast<StandIn* (*)()>(accessor)();
  }

  void* library_;

public:
  StandIn& state;
};

} // namespace octile::testing
