#pragma once

// A user's kernel is found in a bundle by its name, so no call may fit two variants that were traced from different
// bodies. One kernel has many bodies, but for calls of different types, constants or extents.

#include <map>
#include <string>
#include <vector>

#include "octile/artifact.h"

namespace octile::runtime {

class Bodies {
public:
  /// Records a variant, unless some call would fit both it and an earlier one with another body.
  bool admit(const Artifact& plan, const std::string& body);

private:
  struct Known {
    std::string body;
    std::vector<Guard> ranges;
  };
  std::map<std::string, std::vector<Known>> known_;
};

} // namespace octile::runtime
