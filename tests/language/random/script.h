#pragma once

// A tile program as data. Each of its steps can be printed, traced into a kernel, and evaluated on the host.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/language/support.h"

namespace octile::test {

/// A tensor, and the whole allocation around it: a stray write to a gap or a margin is a difference too.
struct Buffer {
  enum class Role : uint8_t {
    input,
    own,   ///< Each block reads and writes its own position on the first axis.
    tally, ///< All blocks update it with one kind of atomic, and none reads it.
  };
  Role role = Role::input;
  Shape shape;
  Shape strides;
  int64_t origin = 0;
  std::vector<bool> dynamic; ///< Which extents are Dims.
  Strides compiled = Strides::dynamic;
  Plain cells;
};

/// Values are numbered. The first four are the block's coordinate, and the i64, i32 and f32 arguments.
inline constexpr int block_value = 0;

struct Tracing {
  std::map<int, Tile> values;
  std::map<int, Var*> variables;
  std::vector<View> views;
};

struct Evaluation {
  std::map<int, Plain> values;
  std::vector<Buffer> buffers;
};

struct Step {
  std::string text;
  std::function<void(Tracing&)> trace;
  std::function<void(Evaluation&)> evaluate;
};

/// The steps in turn, with their text indented.
Step sequence(std::vector<Step> steps);

struct Script {
  int threads = 0; ///< 0 leaves it to the compiler.
  int cluster = 1;
  int64_t blocks = 1;
  std::vector<Scalar> scalars;
  std::vector<Buffer> buffers;
  Step body;

  std::string text() const;

  /// Empty if the device leaves every buffer as the host does. Otherwise it names the first difference.
  std::string check(Device device) const;

  Program trace(const Target& target) const;
};

/// A seed gives the same script with any standard library.
Script random_script(uint64_t seed);

} // namespace octile::test
