#pragma once

// Warps that do different work at once, on chips with Feature::warpgroups. Pipes join them.
//
//     const Pipe tiles({128, 64}, f16, 4);
//     roles({{.warps = 8, .registers = 240, .body = [&] { ...tiles.front()... tiles.pop(); }},
//            {.warps = 1, .registers = 24, .body = [&] { ...tiles.push(view); }}});
//
// The compiler owns the barriers, their byte counts and phases, the copy engine's descriptors and the fences.

#include <functional>
#include <vector>

#include "octile/tile.h"

namespace octile {

struct Role {
  /// Its tiles are spread over these alone. It takes up whole warpgroups of four, in which the other warps stay idle.
  int warps = 4;

  /// For each thread: a multiple of 8 from 24 to 256. If one role has 0, all have, and they share alike.
  int registers = 0;

  std::function<void()> body;
};

/// Runs up to four roles side by side, as the last thing in a kernel, and sets the block's size.
///
/// Before it there are only scalars, views and pipes. One role pushes to each of those pipes, waiting for a free slot,
/// and one or more others each read every tile. Their counts must agree at run time: the simulator reports a wait that
/// never ends. Nothing else orders two roles, so a tensor that one of them writes is no other's.
OCTILE_API void roles(const std::vector<Role>& all, Where where = Where::current());

/// The warpgroups of a role or a block run `body` one after another, in a ring. If it starts their products, then one
/// computes on its results while the next multiplies. It changes no result, and on other chips only runs `body`, which
/// may hold nothing that needs the warps together.
OCTILE_API void turn(const std::function<void()>& body, Where where = Where::current());

} // namespace octile
