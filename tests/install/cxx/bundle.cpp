#include <octile/bundle_builder.h>

#include "kernels.h"

void octile_bundle(octile::BundleBuilder& builder) { // NOLINT(misc-use-internal-linkage)
  const octile::Tensor three(nullptr, octile::f32, {3});
  builder.add(twice(), three, three);
}
