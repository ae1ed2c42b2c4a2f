// What the clean-ups between the passes may and may not do.
// RUN: octile-opt %s --lower | FileCheck %s

// CHECK-LABEL: @rounding_is_kept
// CHECK:      %[[HALF:.*]] = arith.truncf %f : f32 to bf16
// CHECK-NEXT: %[[ROUNDED:.*]] = arith.extf %[[HALF]]
// CHECK:      oct.store %[[ROUNDED]]
oct.kernel @rounding_is_kept {
  %f = oct.scalar "f" : f32
  %y = oct.tensor output "y" at 0 strides [] align 4 : !oct.view<f32>
  %0 = oct.cast %f : f32 -> bf16
  %1 = oct.cast %0 : bf16 -> f32
  oct.store %1, %y : f32, !oct.view<f32>
}

// Arithmetic leaves the loop and is shared. The load stays, since the loop writes what it reads.
// CHECK-LABEL: @hoisted
// CHECK-NOT:  math.exp
// CHECK:      %[[SQUARE:.*]] = arith.mulf %f, %f
// CHECK-NEXT: arith.addf %[[SQUARE]], %[[SQUARE]]
// CHECK:      scf.for
// CHECK:      oct.load
oct.kernel @hoisted {
  %n = oct.scalar "n" : i64
  %f = oct.scalar "f" : f32
  %y = oct.tensor inout "y" at 0 strides [] align 4 : !oct.view<f32>
  %unused = math.exp %f : f32
  %one = arith.constant 1 : i64
  scf.for %i = %one to %n step %one : i64 {
    %0 = arith.mulf %f, %f : f32
    %1 = arith.mulf %f, %f : f32
    %2 = arith.addf %0, %1 : f32
    %3 = oct.load %y : !oct.view<f32> -> f32
    %4 = arith.addf %2, %3 : f32
    oct.store %4, %y : f32, !oct.view<f32>
  }
}

// The distance between these bounds does not fit in their type, and the loop runs three times.
// CHECK-LABEL: @far_bounds
// CHECK:      scf.for
// CHECK-NEXT: oct.store
oct.kernel @far_bounds {
  %y = oct.tensor output "y" at 0 strides [] align 1 : !oct.view<i8>
  %begin = arith.constant -128 : i8
  %end = arith.constant 127 : i8
  scf.for %i = %begin to %end step %end : i8 {
    oct.store %i, %y : i8, !oct.view<i8>
  }
}
