// RUN: octile-opt %s --assign-layouts --verify > %t
// RUN: FileCheck %s --implicit-check-not=oct.convert_layout < %t

// CHECK: #[[ROW:.*]] = #oct.layout<reg 8 axis 0 by 1, reg 7 axis 0 by 1024, lane 32 axis 0 by 8, warp 4 axis 0 by 256>
// CHECK: @row_without_padding threads 128
// CHECK: oct.load {{.*}} -> tensor<7168xbf16, #[[ROW]]>
// CHECK: arith.extf {{.*}} to tensor<7168xf32, #[[ROW]]>
oct.kernel @row_without_padding threads 128 {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<7168xbf16>
  %y = oct.tensor output "y" at 1 strides [1] align 16 : !oct.view<7168xf32>
  %0 = oct.load %x : !oct.view<7168xbf16> -> tensor<7168xbf16>
  %1 = arith.extf %0 : tensor<7168xbf16> to tensor<7168xf32>
  oct.store %1, %y : tensor<7168xf32>, !oct.view<7168xf32>
}

// -----

// A group's maximum is 8 registers and 16 lanes of one warp.
// CHECK-DAG: #[[GROUPS:.*]] = #oct.layout<reg 8 axis 1 by 1, reg 7 axis 0 by 8, lane 16 axis 1 by 8, lane 2 axis 0 by 1, warp 4 axis 0 by 2>
// CHECK-DAG: #[[MAXIMA:.*]] = #oct.layout<reg 7 axis 0 by 8, lane 16, lane 2 axis 0 by 1, warp 4 axis 0 by 2>
// CHECK: @groups_in_place
// CHECK: oct.reduce max {{.*}} : tensor<56x128xbf16, #[[GROUPS]]> -> tensor<56x1xbf16, #[[MAXIMA]]>
// CHECK: oct.broadcast {{.*}} -> tensor<56x128xbf16, #[[GROUPS]]>
oct.kernel @groups_in_place threads 128 {
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<7168xbf16>
  %0 = oct.load %x : !oct.view<7168xbf16> -> tensor<7168xbf16>
  %1 = oct.reshape %0 : tensor<7168xbf16> -> tensor<56x128xbf16>
  %2 = oct.reduce max %1 axis 1 : tensor<56x128xbf16> -> tensor<56x1xbf16>
  %3 = oct.broadcast %2 : tensor<56x1xbf16> -> tensor<56x128xbf16>
  %4 = arith.divf %1, %3 : tensor<56x128xbf16>
  %5 = oct.reshape %4 : tensor<56x128xbf16> -> tensor<7168xbf16>
  oct.store %5, %x : tensor<7168xbf16>, !oct.view<7168xbf16>
}

// -----

// Alignment decides how many neighbours a lane holds, so these two stores want different layouts.
// CHECK-DAG: #[[WIDE:.*]] = #oct.layout<reg 4 axis 0 by 1, lane 32 axis 0 by 4>
// CHECK-DAG: #[[NARROW:.*]] = #oct.layout<reg 4 axis 0 by 32, lane 32 axis 0 by 1>
// CHECK: @free_tiles_are_remade
// CHECK-DAG: %[[A:.*]] = oct.iota : tensor<128xi32, #[[WIDE]]>
// CHECK-DAG: %[[B:.*]] = oct.iota : tensor<128xi32, #[[NARROW]]>
// CHECK-DAG: %[[AA:.*]] = arith.muli %[[A]], %[[A]]
// CHECK-DAG: %[[BB:.*]] = arith.muli %[[B]], %[[B]]
// CHECK: oct.store %[[AA]], %x
// CHECK: oct.store %[[BB]], %y
oct.kernel @free_tiles_are_remade threads 32 {
  %x = oct.tensor output "x" at 0 strides [1] align 16 : !oct.view<128xi32>
  %y = oct.tensor output "y" at 1 strides [1] align 4 : !oct.view<128xi32>
  %0 = oct.iota : tensor<128xi32>
  %1 = arith.muli %0, %0 : tensor<128xi32>
  oct.store %1, %x : tensor<128xi32>, !oct.view<128xi32>
  oct.store %1, %y : tensor<128xi32>, !oct.view<128xi32>
}

// -----

// CHECK: @transpose_converts_once
// CHECK: oct.load
// CHECK: oct.convert_layout
// CHECK: oct.store
oct.kernel @transpose_converts_once threads 128 {
  %x = oct.tensor input "x" at 0 strides [64, 1] align 16 : !oct.view<64x64xf32>
  %y = oct.tensor output "y" at 1 strides [64, 1] align 16 : !oct.view<64x64xf32>
  %0 = oct.load %x : !oct.view<64x64xf32> -> tensor<64x64xf32>
  %1 = oct.transpose %0 [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  // expected-remark @+1 {{this tile changes layout}}
  oct.store %1, %y : tensor<64x64xf32>, !oct.view<64x64xf32>
}

// -----

// CHECK: #[[COLUMNS:.*]] = #oct.layout<reg 4 axis 0 by 1, {{.*}}lane 16 axis 0 by 4,
// CHECK: @lanes_follow_the_unit_stride
// CHECK: oct.load {{.*}} -> tensor<64x64xf32, #[[COLUMNS]]>
oct.kernel @lanes_follow_the_unit_stride threads 128 {
  %x = oct.tensor input "x" at 0 strides [1, 64] align 16 : !oct.view<64x64xf32>
  %y = oct.tensor output "y" at 1 strides [64, 1] align 16 : !oct.view<64x64xf32>
  %0 = oct.load %x : !oct.view<64x64xf32> -> tensor<64x64xf32>
  %1 = oct.transpose %0 [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  oct.store %1, %y : tensor<64x64xf32>, !oct.view<64x64xf32>
}

// -----

// CHECK: @carried_tiles_keep_one_layout
// CHECK: %[[ZERO:.*]] = arith.constant dense<{{.*}}> : tensor<512xf32, #[[SUM:.*]]>
// CHECK: scf.for {{.*}} = %[[ZERO]]) -> (tensor<512xf32, #[[SUM]]>)
// CHECK: oct.load {{.*}} -> tensor<512xf32, #[[SUM]]>
// CHECK: oct.store {{.*}} : tensor<512xf32, #[[SUM]]>
oct.kernel @carried_tiles_keep_one_layout {
  %n = oct.scalar "n" : i64
  %x = oct.tensor input "x" at 0 strides [512, 1] align 16 : !oct.view<8x512xf32>
  %y = oct.tensor output "y" at 1 strides [1] align 16 : !oct.view<512xf32>
  %one = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : tensor<512xf32>
  %sum = scf.for %i = %one to %n step %one iter_args(%partial = %zero) -> tensor<512xf32> : i64 {
    %0 = oct.load %x[%i : i64] : !oct.view<8x512xf32> -> tensor<512xf32>
    %1 = arith.addf %partial, %0 : tensor<512xf32>
    scf.yield %1 : tensor<512xf32>
  }
  oct.store %sum, %y : tensor<512xf32>, !oct.view<512xf32>
}

// -----

// CHECK: @at_the_limit threads 32
oct.kernel @at_the_limit threads 32 {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<16384xf32>
  %0 = oct.load %x : !oct.view<16384xf32> -> tensor<16384xf32>
}

// -----

oct.kernel @past_the_limit threads 32 {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<16512xf32>
  // expected-error @+1 {{a tile of shape [16512] puts 516 elements on each of 32 threads, and the limit is 512}}
  %0 = oct.load %x : !oct.view<16512xf32> -> tensor<16512xf32>
}
