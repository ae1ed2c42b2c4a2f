// RUN: octile-opt %s --await-grid | FileCheck %s --implicit-check-not=oct.await_grid
// RUN: octile-opt %s --await-grid --target=sm_89 | FileCheck %s --check-prefix=PLAIN --implicit-check-not=oct.await_grid --implicit-check-not=oct.prefetch

// PLAIN: oct.load

// CHECK-LABEL: @before_the_first_access
// CHECK:      oct.prefetch
// CHECK-NEXT: oct.iota
// CHECK-NEXT: oct.await_grid
// CHECK-NEXT: oct.load
oct.kernel @before_the_first_access {
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<512xi32>
  oct.prefetch %x : !oct.view<512xi32>
  %0 = oct.iota : tensor<512xi32>
  %1 = oct.load %x : !oct.view<512xi32> -> tensor<512xi32>
  oct.store %0, %x : tensor<512xi32>, !oct.view<512xi32>
}

// The kernel behind relies on this one not ending before the one ahead.
// CHECK-LABEL: @even_with_no_access
// CHECK-NEXT: oct.await_grid
oct.kernel @even_with_no_access {}

// CHECK-LABEL: @outside_a_loop
// CHECK:      oct.await_grid
// CHECK-NEXT: scf.for
oct.kernel @outside_a_loop {
  %n = oct.scalar "n" : i64
  %x = oct.tensor inout "x" at 0 strides [] align 8 : !oct.view<i64>
  scf.for %i = %n to %n step %n : i64 {
    oct.atomic add %i, %x : i64, !oct.view<i64>
  }
}

// CHECK-LABEL: @outside_a_branch_of_one_side
// CHECK:      oct.await_grid
// CHECK-NEXT: scf.if
oct.kernel @outside_a_branch_of_one_side {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<512xi32>
  %true = arith.constant true
  scf.if %true {
    oct.prefetch %x : !oct.view<512xi32>
    %0 = oct.load %x : !oct.view<512xi32> -> tensor<512xi32>
  }
}

// CHECK-LABEL: @on_both_sides_after_a_prefetch
// CHECK:      oct.prefetch
// CHECK-NEXT: oct.await_grid
// CHECK-NEXT: oct.load
// CHECK-NEXT: } else {
// CHECK-NEXT: oct.iota
// CHECK-NEXT: oct.await_grid
oct.kernel @on_both_sides_after_a_prefetch {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<512xi32>
  %true = arith.constant true
  scf.if %true {
    oct.prefetch %x : !oct.view<512xi32>
    %0 = oct.load %x : !oct.view<512xi32> -> tensor<512xi32>
  } else {
    %0 = oct.iota : tensor<512xi32>
  }
  %1 = oct.load %x : !oct.view<512xi32> -> tensor<512xi32>
}
