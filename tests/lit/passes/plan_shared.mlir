// Scratch space, and the barriers that guard it.
// RUN: octile-opt %s --plan-shared --verify --target=gfx1100 > %t
// RUN: FileCheck %s --implicit-check-not=oct.barrier --implicit-check-not=scratch < %t

#row = #oct.layout<reg 4 axis 0 by 1, lane 32 axis 0 by 4, warp 4 axis 0 by 128>
#one = #oct.layout<lane 32, warp 4>
#rows = #oct.layout<reg 4 axis 1 by 1, lane 32 axis 1 by 4, warp 4 axis 0 by 1>
#column = #oct.layout<lane 32, warp 4 axis 0 by 1>

// CHECK-LABEL: @within_a_warp threads 128 shared 0
oct.kernel @within_a_warp threads 128 {
  %0 = arith.constant dense<1.0> : tensor<4x128xf32, #rows>
  %1 = oct.reduce add %0 axis 1 : tensor<4x128xf32, #rows> -> tensor<4x1xf32, #column>
}

// The second lies beside the first, which may still be read. By the third, the first is free again.
// CHECK-LABEL: @in_a_row threads 128 shared 32
// CHECK:      oct.reduce {{.*}} scratch 0 :
// CHECK-NEXT: oct.reduce {{.*}} scratch 16 :
// CHECK-NEXT: oct.reduce {{.*}} scratch 0 :
oct.kernel @in_a_row threads 128 {
  %0 = arith.constant dense<1.0> : tensor<512xf32, #row>
  %1 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
  %2 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
  %3 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
}

// The next iteration writes what this one reads.
// CHECK-LABEL: @one_in_a_loop threads 128 shared 16
// CHECK:      scf.for
// CHECK-NEXT: oct.barrier
// CHECK-NEXT: oct.reduce {{.*}} scratch 0 :
oct.kernel @one_in_a_loop threads 128 {
  %n = oct.scalar "n" : i64
  %0 = arith.constant dense<1.0> : tensor<512xf32, #row>
  scf.for %i = %n to %n step %n : i64 {
    %1 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
  }
}

// Each one's own barrier guards the other's space.
// CHECK-LABEL: @two_in_a_loop threads 128 shared 32
// CHECK:      scf.for
// CHECK-NEXT: oct.reduce {{.*}} scratch 0 :
// CHECK-NEXT: oct.reduce {{.*}} scratch 16 :
oct.kernel @two_in_a_loop threads 128 {
  %n = oct.scalar "n" : i64
  %0 = arith.constant dense<1.0> : tensor<512xf32, #row>
  scf.for %i = %n to %n step %n : i64 {
    %1 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
    %2 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
  }
}

// The branch may not be taken, so the last avoids the space of both the others.
// CHECK-LABEL: @after_a_branch threads 128 shared 48
// CHECK: oct.reduce {{.*}} scratch 0 :
// CHECK: oct.reduce {{.*}} scratch 16 :
// CHECK: oct.reduce {{.*}} scratch 32 :
oct.kernel @after_a_branch threads 128 {
  %true = arith.constant true
  %0 = arith.constant dense<1.0> : tensor<512xf32, #row>
  %1 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
  scf.if %true {
    %2 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
  }
  %3 = oct.reduce add %0 axis 0 : tensor<512xf32, #row> -> tensor<1xf32, #one>
}

// -----

#a = #oct.layout<reg 4 axis 0 by 1, reg 32 axis 0 by 512, lane 32 axis 0 by 4, warp 4 axis 0 by 128>
#renumbered = #oct.layout<reg 32 axis 0 by 512, reg 4 axis 0 by 1, lane 32 axis 0 by 4, warp 4 axis 0 by 128>
#b = #oct.layout<reg 128 axis 0 by 128, lane 32 axis 0 by 1, warp 4 axis 0 by 32>

// CHECK-LABEL: @registers_only threads 128 shared 0
oct.kernel @registers_only threads 128 {
  %0 = oct.iota : tensor<16384xi32, #a>
  %1 = oct.convert_layout %0 : tensor<16384xi32, #a> -> tensor<16384xi32, #renumbered>
}

// Large spaces take turns. These fill the target's shared memory exactly.
// CHECK-LABEL: @large threads 128 shared 65536
// CHECK:      oct.convert_layout {{.*}} scratch 0 :
// CHECK-NEXT: oct.barrier
// CHECK-NEXT: oct.convert_layout {{.*}} scratch 0 :
oct.kernel @large threads 128 {
  %0 = oct.iota : tensor<16384xi32, #a>
  %1 = oct.convert_layout %0 : tensor<16384xi32, #a> -> tensor<16384xi32, #b>
  %2 = oct.convert_layout %1 : tensor<16384xi32, #b> -> tensor<16384xi32, #a>
}

// -----

#a = #oct.layout<reg 128 axis 0 by 1, lane 32 axis 0 by 128, warp 4 axis 0 by 4096>
#b = #oct.layout<reg 128 axis 0 by 128, lane 32 axis 0 by 1, warp 4 axis 0 by 32>

oct.kernel @too_large threads 128 {
  %0 = arith.constant dense<0> : tensor<16384xi64, #a>
  // expected-error @+1 {{takes 131072 bytes of shared memory, but a block of gfx1100 has 65536}}
  %1 = oct.convert_layout %0 : tensor<16384xi64, #a> -> tensor<16384xi64, #b>
}
