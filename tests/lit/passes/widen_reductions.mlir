// RUN: octile-opt %s --widen-reductions --verify | FileCheck %s --implicit-check-not=oct.mean

// The weight is applied to the rounded value, and eps is taken from before its cast.
// CHECK-LABEL: @rms
// CHECK:      %[[X:.*]] = oct.load %x
// CHECK-NEXT: %[[WIDE:.*]] = oct.cast %[[X]] : tensor<512xf16> -> tensor<512xf32>
// CHECK-NEXT: %[[SQUARES:.*]] = arith.mulf %[[WIDE]], %[[WIDE]]
// CHECK-NEXT: %[[SUM:.*]] = oct.reduce add %[[SQUARES]] axis 0 : tensor<512xf32>
// CHECK:      %[[MEAN:.*]] = arith.divf %[[SUM]]
// CHECK:      %[[EPS:.*]] = oct.broadcast %eps : f32
// CHECK-NEXT: %[[PADDED:.*]] = arith.addf %[[MEAN]], %[[EPS]]
// CHECK-NEXT: math.rsqrt %[[PADDED]] : tensor<1xf32>
// CHECK-NEXT: %[[RSTD:.*]] = oct.broadcast
// CHECK-NEXT: %[[UNIT:.*]] = arith.mulf %[[WIDE]], %[[RSTD]]
// CHECK-NEXT: %[[ROUNDED:.*]] = oct.cast %[[UNIT]] : tensor<512xf32> -> tensor<512xf16>
// CHECK-NEXT: arith.mulf %[[ROUNDED]], %[[X]] : tensor<512xf16>
oct.kernel @rms {
  %eps = oct.scalar "eps" : f32
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<512xf16>
  %0 = oct.load %x : !oct.view<512xf16> -> tensor<512xf16>
  %1 = arith.mulf %0, %0 : tensor<512xf16>
  // expected-remark @+1 {{this f16 mean is computed in f32}}
  %2 = oct.mean %1 axis 0 : tensor<512xf16> -> tensor<1xf16>
  %3 = oct.cast %eps : f32 -> f16
  %4 = oct.broadcast %3 : f16 -> tensor<1xf16>
  %5 = arith.addf %2, %4 : tensor<1xf16>
  %6 = math.rsqrt %5 : tensor<1xf16>
  %7 = oct.broadcast %6 : tensor<1xf16> -> tensor<512xf16>
  %8 = arith.mulf %0, %7 : tensor<512xf16>
  %9 = arith.mulf %8, %0 : tensor<512xf16>
  oct.store %9, %x : tensor<512xf16>, !oct.view<512xf16>
}

// -----

// CHECK-LABEL: @as_written precision as_written
// CHECK:      %[[SQUARES:.*]] = arith.mulf %{{.*}} : tensor<512xf16>
// CHECK-NEXT: %[[WIDE:.*]] = oct.cast %[[SQUARES]]
// CHECK-NEXT: oct.reduce add %[[WIDE]] axis 0 : tensor<512xf32>
// CHECK:      %[[MEAN:.*]] = arith.divf
// CHECK-NEXT: oct.cast %[[MEAN]] : tensor<1xf32> -> tensor<1xf16>
// CHECK-NEXT: oct.reduce add %[[SQUARES]] axis 0 : tensor<512xf16>
oct.kernel @as_written precision as_written {
  %0 = arith.constant dense<300.0> : tensor<512xf16>
  %1 = arith.mulf %0, %0 : tensor<512xf16>
  %2 = oct.mean %1 axis 0 : tensor<512xf16> -> tensor<1xf16>
  %3 = oct.reduce add %1 axis 0 : tensor<512xf16> -> tensor<1xf16>
}

// -----

// CHECK-LABEL: @fast precision fast_math
// CHECK:      arith.constant 6.250000e-02 : f32
// CHECK:      %[[SHARE:.*]] = oct.cast %{{.*}} : tensor<256xf32> -> tensor<256xf16>
// CHECK-NEXT: %[[SQUARES:.*]] = arith.mulf %[[SHARE]], %[[SHARE]]
// CHECK-NEXT: %[[SUM:.*]] = oct.reduce add %[[SQUARES]] axis 0 : tensor<256xf16>
// CHECK-NEXT: %[[MEAN:.*]] = oct.cast %[[SUM]] : tensor<1xf16> -> tensor<1xf32>
// CHECK-NEXT: oct.store %[[MEAN]]
oct.kernel @fast precision fast_math {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<256xf16>
  %y = oct.tensor output "y" at 1 strides [1] align 16 : !oct.view<1xf32>
  %0 = oct.load %x : !oct.view<256xf16> -> tensor<256xf16>
  %1 = arith.mulf %0, %0 : tensor<256xf16>
  // expected-remark @+1 {{this f16 mean adds (x / sqrt(256))^2 in f16}}
  %2 = oct.mean %1 axis 0 : tensor<256xf16> -> tensor<1xf16>
  %3 = arith.extf %2 : tensor<1xf16> to tensor<1xf32>
  oct.store %3, %y : tensor<1xf32>, !oct.view<1xf32>
}

// -----

// CHECK-LABEL: @accumulator
// CHECK:      %[[TOTAL:.*]] = scf.for {{.*}} -> (tensor<64xf32>)
// CHECK:        %[[SQUARES:.*]] = arith.mulf %{{.*}} : tensor<64xf32>
// CHECK-NEXT:   %[[ROUNDED:.*]] = oct.cast %[[SQUARES]] : tensor<64xf32> -> tensor<64xbf16>
// CHECK-NEXT:   oct.store %[[ROUNDED]]
// CHECK-NEXT:   arith.addf %{{.*}}, %[[SQUARES]] : tensor<64xf32>
// CHECK:      oct.cast %[[TOTAL]] : tensor<64xf32> -> tensor<64xbf16>
oct.kernel @accumulator precision fast_math {
  %n = oct.scalar "n" : i64
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<64xbf16>
  %one = arith.constant 1 : i64
  %zeros = arith.constant dense<0.0> : tensor<64xbf16>
  %total = scf.for %i = %one to %n step %one iter_args(%partial = %zeros) -> tensor<64xbf16> : i64 {
    %0 = oct.load %x : !oct.view<64xbf16> -> tensor<64xbf16>
    %1 = arith.mulf %0, %0 : tensor<64xbf16>
    oct.store %1, %x : tensor<64xbf16>, !oct.view<64xbf16>
    // expected-remark @+1 {{this bf16 sum is computed in f32}}
    %2 = arith.addf %partial, %1 : tensor<64xbf16>
    scf.yield %2 : tensor<64xbf16>
  }
  oct.store %total, %x : tensor<64xbf16>, !oct.view<64xbf16>
}

// -----

// The addition that is squared keeps its type, and so does a maximum.
// CHECK-LABEL: @f32_sum
// CHECK:      %[[H:.*]] = arith.addf %{{.*}} : tensor<64xf16>
// CHECK-NEXT: %[[WIDE:.*]] = oct.cast %[[H]]
// CHECK-NEXT: %[[SQUARES:.*]] = arith.mulf %[[WIDE]], %[[WIDE]] : tensor<64xf32>
// CHECK-NEXT: oct.reduce add %[[SQUARES]]
// CHECK-NEXT: oct.reduce max %[[H]] axis 0 : tensor<64xf16>
oct.kernel @f32_sum {
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<1xf16>
  %y = oct.tensor output "y" at 1 strides [1] align 16 : !oct.view<1xf32>
  %0 = arith.constant dense<300.0> : tensor<64xf16>
  %h = arith.addf %0, %0 : tensor<64xf16>
  %1 = arith.mulf %h, %h : tensor<64xf16>
  %2 = oct.cast %1 : tensor<64xf16> -> tensor<64xf32>
  // expected-remark @+1 {{the f16 terms of this sum are computed in f32}}
  %3 = oct.reduce add %2 axis 0 : tensor<64xf32> -> tensor<1xf32>
  %4 = oct.reduce max %h axis 0 : tensor<64xf16> -> tensor<1xf16>
  oct.store %3, %y : tensor<1xf32>, !oct.view<1xf32>
  oct.store %4, %x : tensor<1xf16>, !oct.view<1xf16>
}
