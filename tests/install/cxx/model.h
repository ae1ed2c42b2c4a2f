#pragma once

/// Whether a bundle has this kernel, from one vector to another.
bool launch(const char* kernel, int elements);
