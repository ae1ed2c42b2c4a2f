// Launches kernels that a static library has embedded, one of them before main.

#include "model.h"

static const bool launched_early = launch("twice", 3);

int main() { return launched_early && launch("copy", 64) && !launch("absent", 3) ? 0 : 1; }
