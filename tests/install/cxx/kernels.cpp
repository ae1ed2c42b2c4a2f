#include "kernels.h"

#include <octile/octile.h>

const octile::Kernel& twice() {
  static const octile::Kernel kernel("twice", [](octile::Builder& k) {
    const octile::Tile x = load(k.input("x", {3}));
    store(k.output("y", {3}), x + x);
  });
  return kernel;
}
