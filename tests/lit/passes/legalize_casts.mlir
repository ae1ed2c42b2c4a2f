// The casts that are the same on every target.
// RUN: octile-opt %s --legalize-casts | FileCheck %s --implicit-check-not=oct.cast

// CHECK-LABEL: @single_ops
// CHECK:      arith.truncf %f : f32 to bf16
// CHECK-NEXT: arith.fptosi %f : f32 to i8
// CHECK-NEXT: arith.sitofp %i : i32 to f32
// CHECK-NEXT: arith.extsi %i : i32 to i64
// CHECK-NEXT: arith.trunci %i : i32 to i16
// CHECK-NEXT: }
oct.kernel @single_ops {
  %f = oct.scalar "f" : f32
  %i = oct.scalar "i" : i32
  %0 = oct.cast %f : f32 -> bf16
  %1 = oct.cast %f : f32 -> i8
  %2 = oct.cast %i : i32 -> f32
  %3 = oct.cast %i : i32 -> i64
  %4 = oct.cast %i : i32 -> i16
  %5 = oct.cast %i : i32 -> i32
}

// CHECK-LABEL: @between_halves
// CHECK:      %[[WIDE:.*]] = arith.extf %{{.*}} : tensor<8xf16> to tensor<8xf32>
// CHECK-NEXT: arith.truncf %[[WIDE]] : tensor<8xf32> to tensor<8xbf16>
oct.kernel @between_halves {
  %0 = arith.constant dense<1.0> : tensor<8xf16>
  %1 = oct.cast %0 : tensor<8xf16> -> tensor<8xbf16>
}

// NaN is true, an integer is not cut to its last bit, and true is 1 rather than -1.
// CHECK-LABEL: @booleans
// CHECK:      arith.cmpf une, %f
// CHECK:      %[[TRUTH:.*]] = arith.cmpi ne, %i
// CHECK-NEXT: arith.extui %[[TRUTH]] : i1 to i32
oct.kernel @booleans {
  %f = oct.scalar "f" : f32
  %i = oct.scalar "i" : i32
  %0 = oct.cast %f : f32 -> i1
  %1 = oct.cast %i : i32 -> i1
  %2 = oct.cast %1 : i1 -> i32
}

// CHECK-LABEL: @integer_to_bf16_rounds_once
// CHECK:      %[[STICKY:.*]] = arith.select %{{.*}}, %{{.*}}, %i : i32
// CHECK-NEXT: %[[EXACT:.*]] = arith.sitofp %[[STICKY]] : i32 to f32
// CHECK-NEXT: arith.truncf %[[EXACT]] : f32 to bf16
oct.kernel @integer_to_bf16_rounds_once {
  %i = oct.scalar "i" : i32
  %0 = oct.cast %i : i32 -> bf16
}
