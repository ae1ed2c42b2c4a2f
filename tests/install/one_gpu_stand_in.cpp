// Gives the stand-in libcuda.so.1 one H100, and prints what it saw when the program ends.

#include <cstdio>

#include "tests/runtime/stand_ins/stand_in.h"

extern "C" StandIn* stand_in();

namespace {

const struct Reporter {
  Reporter() { stand_in()->chips = {"90"}; }
  ~Reporter() {
    for (const StandIn::Launch& launch : stand_in()->launches) std::printf("launched %s\n", launch.function.c_str());
    for (const std::string& misuse : stand_in()->misuses) std::printf("misused %s\n", misuse.c_str());
  }
} reporter;

} // namespace
