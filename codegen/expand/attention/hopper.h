#pragma once

// The hopper schedule: one warp feeds pipes through the copy engine, and warpgroups multiply in the background while
// they compute on earlier results. Each function is one stage, and declares its kernel's grid.

#include "codegen/expand/attention/tiles.h"

namespace octile::codegen::attention {

// hopper_forward.cpp
void hopper_forward(Builder& k, const Problem& p, const Tiles& tiles);

/// Writes v_t. It has no roles.
void forward_prepare(Builder& k, const Problem& p);

// hopper_queries.cpp
void hopper_queries(Builder& k, const Problem& p, const Tiles& tiles);

// hopper_keys.cpp
void hopper_keys(Builder& k, const Problem& p, const Tiles& tiles);
void hopper_head(Builder& k, const Problem& p, const Tiles& tiles);

} // namespace octile::codegen::attention
