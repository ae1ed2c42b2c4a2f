// plan-shared puts a barrier between two accesses to a tensor unless one thread makes both, element by element.
// RUN: octile-opt %s --assign-layouts --plan-shared | FileCheck %s --implicit-check-not=oct.barrier

// CHECK-LABEL: @in_place
oct.kernel @in_place threads 128 {
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<512xf32>
  %0 = oct.load %x : !oct.view<512xf32> -> tensor<512xf32>
  oct.store %0, %x : tensor<512xf32>, !oct.view<512xf32>
  %1 = oct.load %x : !oct.view<512xf32> -> tensor<512xf32>
}

// CHECK-LABEL: @shifted
// CHECK:      oct.barrier
// CHECK-NEXT: oct.store
oct.kernel @shifted threads 128 {
  %i = oct.scalar "i" : i64
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<512xf32>
  %later = oct.slice %x axis 0 from %i : !oct.view<512xf32> -> !oct.view<512xf32>
  %0 = oct.load %later : !oct.view<512xf32> -> tensor<512xf32>
  oct.store %0, %x : tensor<512xf32>, !oct.view<512xf32>
}

// CHECK-LABEL: @shifted_into_another_tensor
oct.kernel @shifted_into_another_tensor threads 128 {
  %i = oct.scalar "i" : i64
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<512xf32>
  %y = oct.tensor output "y" at 1 strides [1] align 16 : !oct.view<512xf32>
  %later = oct.slice %x axis 0 from %i : !oct.view<512xf32> -> !oct.view<512xf32>
  %0 = oct.load %later : !oct.view<512xf32> -> tensor<512xf32>
  oct.store %0, %y : tensor<512xf32>, !oct.view<512xf32>
}

// CHECK-LABEL: @shifted_under_another_name
// CHECK:      oct.barrier
// CHECK-NEXT: oct.store
oct.kernel @shifted_under_another_name threads 128 {
  %i = oct.scalar "i" : i64
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<512xf32>
  %y = oct.tensor output "y" at 1 strides [1] align 16 same_as 0 : !oct.view<512xf32>
  %later = oct.slice %x axis 0 from %i : !oct.view<512xf32> -> !oct.view<512xf32>
  %0 = oct.load %later : !oct.view<512xf32> -> tensor<512xf32>
  oct.store %0, %y : tensor<512xf32>, !oct.view<512xf32>
}

// Every thread reads a scalar, and one writes it.
// CHECK-LABEL: @scalar
// CHECK:      oct.barrier
// CHECK-NEXT: oct.store
// CHECK-NEXT: oct.barrier
// CHECK-NEXT: oct.load
oct.kernel @scalar threads 128 {
  %x = oct.tensor inout "x" at 0 strides [] align 4 : !oct.view<f32>
  %0 = oct.load %x : !oct.view<f32> -> f32
  oct.store %0, %x : f32, !oct.view<f32>
  %1 = oct.load %x : !oct.view<f32> -> f32
}

// Atomics of one kind commute.
// CHECK-LABEL: @atomics
// CHECK:      oct.atomic add
// CHECK-NEXT: oct.atomic add
// CHECK-NEXT: oct.barrier
// CHECK-NEXT: oct.atomic max
oct.kernel @atomics threads 128 {
  %i = oct.scalar "i" : i64
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<512xi32>
  %later = oct.slice %x axis 0 from %i : !oct.view<512xi32> -> !oct.view<512xi32>
  %0 = oct.iota : tensor<512xi32>
  oct.atomic add %0, %x : tensor<512xi32>, !oct.view<512xi32>
  oct.atomic add %0, %later : tensor<512xi32>, !oct.view<512xi32>
  oct.atomic max %0, %x : tensor<512xi32>, !oct.view<512xi32>
}

// No iteration reaches what another did.
// CHECK-LABEL: @windows_apart
oct.kernel @windows_apart threads 128 {
  %n = oct.scalar "n" : i64
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<8192xf32>
  %zero = arith.constant 0 : i64
  %step = arith.constant 512 : i64
  scf.for %i = %zero to %n step %step : i64 {
    %window = oct.slice %x axis 0 from %i : !oct.view<8192xf32> -> !oct.view<512xf32>
    %0 = oct.load %window : !oct.view<512xf32> -> tensor<512xf32>
    oct.store %0, %window : tensor<512xf32>, !oct.view<512xf32>
  }
}

// Each iteration reads half of what the last one wrote.
// CHECK-LABEL: @windows_overlap
// CHECK:      oct.barrier
// CHECK-NEXT: oct.load
oct.kernel @windows_overlap threads 128 {
  %n = oct.scalar "n" : i64
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<8192xf32>
  %zero = arith.constant 0 : i64
  %step = arith.constant 256 : i64
  scf.for %i = %zero to %n step %step : i64 {
    %window = oct.slice %x axis 0 from %i : !oct.view<8192xf32> -> !oct.view<512xf32>
    %0 = oct.load %window : !oct.view<512xf32> -> tensor<512xf32>
    oct.store %0, %window : tensor<512xf32>, !oct.view<512xf32>
  }
}
