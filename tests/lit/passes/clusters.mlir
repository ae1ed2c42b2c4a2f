// RUN: octile-opt %s --assign-layouts --plan-shared --await-grid | FileCheck %s --implicit-check-not=oct.barrier --implicit-check-not=oct.await_cluster
// RUN: octile-opt %s --assign-layouts --plan-shared --await-grid --target=sm_89 | FileCheck %s --check-prefix=ALONE --implicit-check-not=cluster --implicit-check-not=mailbox

// A layout counts the warps of all the blocks. A sum that runs once has a mailbox, and needs no barrier.
// CHECK:      lane 32 axis 0 by 4, warp 28 axis 0 by 128
// CHECK-LABEL: @once threads 128 cluster 7 shared 128
// CHECK:      oct.load
// CHECK-NEXT: oct.await_cluster
// CHECK:      oct.reduce {{.*}} scratch 16 mailbox 0 :
// ALONE-LABEL: @once threads 128 shared
oct.kernel @once threads 128 cluster 7 {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<3584xf32>
  %0 = oct.load %x : !oct.view<3584xf32> -> tensor<3584xf32>
  %1 = arith.mulf %0, %0 : tensor<3584xf32>
  %2 = oct.reduce add %1 axis 0 : tensor<3584xf32> -> tensor<1xf32>
}

// CHECK-LABEL: @repeated threads 32 cluster 2 shared 8
// CHECK:      oct.await_cluster
// CHECK-NEXT: scf.for
// CHECK-NEXT: oct.barrier
// CHECK-NEXT: oct.reduce {{.*}} scratch 0 :
oct.kernel @repeated threads 32 cluster 2 {
  %n = oct.scalar "n" : i64
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<256xf32>
  %0 = oct.load %x : !oct.view<256xf32> -> tensor<256xf32>
  scf.for %i = %n to %n step %n : i64 {
    %1 = oct.reduce add %0 axis 0 : tensor<256xf32> -> tensor<1xf32>
  }
}

// Blocks that share nothing do not wait for each other.
// CHECK-LABEL: @apart threads 32 cluster 8 occupancy 2 shared 0
oct.kernel @apart threads 32 cluster 100 occupancy 2 {
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<1024xf32>
  %0 = oct.load %x : !oct.view<1024xf32> -> tensor<1024xf32>
  oct.store %0, %x : tensor<1024xf32>, !oct.view<1024xf32>
}
