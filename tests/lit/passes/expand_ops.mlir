// RUN: octile-opt %s --expand-ops | FileCheck %s --check-prefixes=CHECK,NAN-MAX --implicit-check-not=oct.norm --implicit-check-not=oct.quantize
// RUN: octile-opt %s --expand-ops --target=gfx942 | FileCheck %s --check-prefixes=CHECK,BITS

// CHECK-LABEL: @rms
// CHECK:      %[[X:.*]] = oct.load %x
// CHECK:      %[[W:.*]] = oct.load %w
// CHECK-NEXT: %[[SQUARES:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT: %[[SUM:.*]] = oct.reduce add %[[SQUARES]] axis 1
// CHECK:      arith.constant 0.001953125
// CHECK:      %[[EPS:.*]] = oct.broadcast %eps
// CHECK:      %[[MEAN:.*]] = math.fma %[[SUM]], %{{.*}}, %[[EPS]]
// CHECK-NEXT: %[[RSTD:.*]] = math.rsqrt %[[MEAN]]
// CHECK-NEXT: %[[WIDE:.*]] = oct.broadcast %[[RSTD]]
// CHECK-NEXT: %[[UNIT:.*]] = arith.mulf %[[X]], %[[WIDE]]
// CHECK-NEXT: %[[ROW:.*]] = oct.reshape %[[W]]
// CHECK-NEXT: %[[ROWS:.*]] = oct.broadcast %[[ROW]]
// CHECK-NEXT: %[[Y:.*]] = arith.mulf %[[UNIT]], %[[ROWS]]
// CHECK-NEXT: oct.store %[[Y]]
oct.kernel @rms {
  %eps = oct.scalar "eps" : f32
  %x = oct.tensor inout "x" at 0 strides [512, 1] align 16 : !oct.view<4x512xf32>
  %w = oct.tensor input "w" at 1 strides [1] align 16 : !oct.view<512xf32>
  %0 = oct.load %x : !oct.view<4x512xf32> -> tensor<4x512xf32>
  %1 = oct.load %w : !oct.view<512xf32> -> tensor<512xf32>
  %2 = oct.norm rms %0 eps %eps weight(%1 : tensor<512xf32>) : tensor<4x512xf32>
  oct.store %2, %x : tensor<4x512xf32>, !oct.view<4x512xf32>
}

// The variance is that of the centred row, and an op inside a region is found too.
// CHECK-LABEL: @layer
// CHECK:      %[[X:.*]] = oct.load %x
// CHECK:      scf.if
// CHECK-NEXT: %[[SUM:.*]] = oct.reduce add %[[X]]
// CHECK:      %[[MEAN:.*]] = arith.divf %[[SUM]]
// CHECK-NEXT: %[[WIDE:.*]] = oct.broadcast %[[MEAN]]
// CHECK-NEXT: %[[CENTRED:.*]] = arith.subf %[[X]], %[[WIDE]]
// CHECK-NEXT: arith.mulf %[[CENTRED]], %[[CENTRED]]
// CHECK:      math.rsqrt
// CHECK:      math.fma %[[MEAN]]
// CHECK:      %[[UNIT:.*]] = math.fma %[[CENTRED]]
// CHECK-NEXT: %[[Y:.*]] = arith.addf %[[UNIT]], %[[X]]
// CHECK-NEXT: oct.store %[[Y]]
oct.kernel @layer {
  %eps = oct.scalar "eps" : f32
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<300xf32>
  %0 = oct.load %x : !oct.view<300xf32> -> tensor<300xf32>
  %true = arith.constant true
  scf.if %true {
    %1 = oct.norm layer %0 eps %eps bias(%0 : tensor<300xf32>) : tensor<300xf32>
    oct.store %1, %x : tensor<300xf32>, !oct.view<300xf32>
  }
}

// A last group that is short is padded with zeros, which leave its amax alone.
// CHECK-LABEL: @ragged_groups
// CHECK:        %[[ZERO:.*]] = arith.constant 0.0
// CHECK-NEXT:   %[[PADDED:.*]] = oct.resize %{{.*}} fill %[[ZERO]] : tensor<300xf32> -> tensor<384xf32>
// CHECK-NEXT:   %[[GROUPS:.*]] = oct.reshape %[[PADDED]] : tensor<384xf32> -> tensor<3x128xf32>
// NAN-MAX-NEXT: %[[ABS:.*]] = math.absf %[[GROUPS]]
// NAN-MAX-NEXT: oct.reduce max %[[ABS]] axis 1 : tensor<3x128xf32>
// BITS-NEXT:    arith.bitcast %[[GROUPS]]
// BITS:         %[[ABS:.*]] = arith.andi
// BITS-NEXT:    oct.reduce max %[[ABS]] axis 1 : tensor<3x128xi32>
// CHECK:        arith.constant 4.480000e+02
// CHECK:        %[[CUT:.*]] = oct.resize %{{.*}} : tensor<384xf32> -> tensor<300xf32>
// CHECK-NEXT:   %[[SCALES:.*]] = oct.reshape %{{.*}} : tensor<3x1xf32> -> tensor<3xf32>
// CHECK-NEXT:   %[[CODES:.*]] = oct.cast %[[CUT]] : tensor<300xf32> -> tensor<300xf8E4M3FN>
// CHECK-NEXT:   oct.store %[[CODES]], %q
// CHECK-NEXT:   oct.store %[[SCALES]], %s
oct.kernel @ragged_groups {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<300xf32>
  %q = oct.tensor output "q" at 1 strides [1] align 16 : !oct.view<300xf8E4M3FN>
  %s = oct.tensor output "s" at 2 strides [1] align 16 : !oct.view<3xf32>
  %0 = oct.load %x : !oct.view<300xf32> -> tensor<300xf32>
  %1, %2 = oct.quantize %0 group 128 : tensor<300xf32> -> tensor<300xf8E4M3FN>, tensor<3xf32>
  oct.store %1, %q : tensor<300xf8E4M3FN>, !oct.view<300xf8E4M3FN>
  oct.store %2, %s : tensor<3xf32>, !oct.view<3xf32>
}

// CHECK-LABEL: @group_longer_than_the_row
// CHECK-NOT: oct.resize
// CHECK:     oct.reduce max %{{.*}} axis 1 : tensor<2x100x{{[fi]}}32>
// CHECK:     arith.constant 5.734400e+04
// CHECK-NOT: oct.resize
oct.kernel @group_longer_than_the_row {
  %0 = arith.constant dense<1.0> : tensor<2x100xf32>
  %1, %2 = oct.quantize %0 group 9223372036854775807 : tensor<2x100xf32> -> tensor<2x100xf8E5M2>, tensor<2x1xf32>
}
