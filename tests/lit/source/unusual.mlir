// Kernels that the tracer would not write, but that are right, and so must compile.
// RUN: octile-opt %s --compile | FileCheck %s
// RUN: octile-opt %s --compile --target=sim:gfx942 | FileCheck %s

// CHECK-LABEL: define {{.*}} @octile_in_a_module()
module {
  oct.kernel @in_a_module {}
}

// -----

// CHECK-LABEL: define {{.*}} @octile_backwards(
// CHECK: mul i64 %{{.*}}, -1
oct.kernel @backwards {
  %x = oct.tensor input "x" at 0 strides [-1] align 16 : !oct.view<100xf32>
  %y = oct.tensor output "y" at 5 strides [0] align 16 : !oct.view<100xf32>
  %0 = oct.load %x : !oct.view<100xf32> -> tensor<100xf32>
  oct.store %0, %y : tensor<100xf32>, !oct.view<100xf32>
}

// -----

// CHECK-LABEL: define {{.*}} @octile_empty_source(
// CHECK-NOT: load
// CHECK:     store
oct.kernel @empty_source {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<0xf32>
  %y = oct.tensor output "y" at 1 strides [1] align 16 : !oct.view<8xf32>
  %zero = arith.constant 0 : i64
  %part = oct.slice %x axis 0 from %zero : !oct.view<0xf32> -> !oct.view<8xf32>
  %0 = oct.load %part : !oct.view<8xf32> -> tensor<8xf32>
  oct.store %0, %y : tensor<8xf32>, !oct.view<8xf32>
}

// -----

// CHECK-LABEL: define {{.*}} @octile_huge_view(
// CHECK: icmp ult i64 %{{.*}}, 9223372036854775807
oct.kernel @huge_view {
  %i = oct.scalar "i" : i64
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<9223372036854775807xi8>
  %part = oct.slice %x axis 0 from %i : !oct.view<9223372036854775807xi8> -> !oct.view<8xi8>
  %0 = oct.load %part : !oct.view<8xi8> -> tensor<8xi8>
  oct.store %0, %part : tensor<8xi8>, !oct.view<8xi8>
}

// -----

// CHECK-LABEL: define {{.*}} @octile_scalar_condition(
// CHECK: select i1
oct.kernel @scalar_condition {
  %n = oct.scalar "n" : i32
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<512xi32>
  %0 = oct.load %x : !oct.view<512xi32> -> tensor<512xi32>
  %1 = oct.iota : tensor<512xi32>
  %odd = arith.trunci %n : i32 to i1
  %2 = arith.select %odd, %0, %1 : tensor<512xi32>
  oct.store %2, %x : tensor<512xi32>, !oct.view<512xi32>
}

// -----

// CHECK-LABEL: define {{.*}} @octile_narrow_counter(
// CHECK: phi i8
oct.kernel @narrow_counter {
  %x = oct.tensor inout "x" at 0 strides [] align 1 : !oct.view<i8>
  %begin = arith.constant 0 : i8
  %end = arith.constant 127 : i8
  %step = arith.constant 100 : i8
  scf.for %i = %begin to %end step %step : i8 {
    oct.store %i, %x : i8, !oct.view<i8>
  }
}

// -----

// Folding must leave these to the emitter, which defines them: 0, and a shift by the count's low bits.
// CHECK-LABEL: define {{.*}} @octile_undefined_in_mlir(
// CHECK: store i32 2,
oct.kernel @undefined_in_mlir {
  %y = oct.tensor output "y" at 0 strides [] align 4 : !oct.view<i32>
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %count = arith.constant 33 : i32
  %0 = arith.divsi %one, %zero : i32
  %1 = arith.shli %one, %count : i32
  %2 = arith.addi %0, %1 : i32
  oct.store %2, %y : i32, !oct.view<i32>
}

// -----

// CHECK-LABEL: define {{.*}} @octile_shapes_that_do_not_change(
// CHECK: store
oct.kernel @shapes_that_do_not_change {
  %f = oct.scalar "f" : f32
  %x = oct.tensor inout "x" at 0 strides [1, 1] align 16 : !oct.view<1x1xf32>
  %0 = oct.load %x : !oct.view<1x1xf32> -> tensor<1x1xf32>
  %1 = oct.reshape %0 : tensor<1x1xf32> -> tensor<1x1xf32>
  %2 = oct.broadcast %1 : tensor<1x1xf32> -> tensor<1x1xf32>
  %3 = oct.transpose %2 [0, 1] : tensor<1x1xf32> -> tensor<1x1xf32>
  %4 = oct.resize %3 fill %f : tensor<1x1xf32> -> tensor<1x1xf32>
  %5 = oct.reduce add %4 axis 0 : tensor<1x1xf32> -> tensor<1x1xf32>
  %6 = oct.cast %5 : tensor<1x1xf32> -> tensor<1x1xf32>
  %7 = oct.norm layer %6 eps %f : tensor<1x1xf32>
  oct.store %7, %x : tensor<1x1xf32>, !oct.view<1x1xf32>
}

// -----

// CHECK-LABEL: define {{.*}} @octile_constant_shapes(
// CHECK: store
oct.kernel @constant_shapes {
  %y = oct.tensor output "y" at 0 strides [8, 1] align 16 : !oct.view<4x8xf8E5M2>
  %0 = arith.constant dense<1.0> : tensor<32xf8E5M2>
  %1 = oct.reshape %0 : tensor<32xf8E5M2> -> tensor<8x4xf8E5M2>
  %2 = oct.transpose %1 [1, 0] : tensor<8x4xf8E5M2> -> tensor<4x8xf8E5M2>
  oct.store %2, %y : tensor<4x8xf8E5M2>, !oct.view<4x8xf8E5M2>
}
