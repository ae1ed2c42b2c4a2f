#pragma once

#include <cstdint>

namespace octile::test {

/// How often this thread has called operator new, in the program or in a library. Link `octile_test_allocations`.
uint64_t allocations();

} // namespace octile::test
