// How assign-layouts settles the number of threads.
// RUN: octile-opt %s --assign-layouts | FileCheck %s --check-prefixes=CHECK,WAVE32
// RUN: octile-opt %s --assign-layouts --target=gfx942 | FileCheck %s --check-prefixes=CHECK,WAVE64

// WAVE32: @no_tiles threads 32
// WAVE64: @no_tiles threads 64
oct.kernel @no_tiles {}

// WAVE32: @whole_warps threads 96
// WAVE64: @whole_warps threads 128
oct.kernel @whole_warps threads 65 {}

// CHECK: @by_the_largest_tile threads 512
oct.kernel @by_the_largest_tile {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<7168xbf16>
  %0 = oct.load %x : !oct.view<7168xbf16> -> tensor<7168xbf16>
}

// CHECK: @at_most_a_full_block threads 1024
oct.kernel @at_most_a_full_block {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<65536xbf16>
  %0 = oct.load %x : !oct.view<65536xbf16> -> tensor<65536xbf16>
}
