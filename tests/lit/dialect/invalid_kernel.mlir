// The verifiers of the kernel, its arguments and its grid.
// RUN: octile-opt %s --verify

// expected-error @+1 {{has the name 'my-kernel'; use letters, digits and underscores}}
oct.kernel @"my-kernel" {}

// -----

// expected-error @+1 {{has the name '2x'}}
oct.kernel @"2x" {}

// -----

// expected-error @+1 {{has 0 threads; a block has 1 to 1024}}
oct.kernel @k threads 0 {}

// -----

// expected-error @+1 {{has 1025 threads}}
oct.kernel @k threads 1025 {}

// -----

// expected-error @+1 {{has more than one grid}}
oct.kernel @k {
  %i = oct.scalar "i" : i64
  %a = oct.grid %i : i64
  %b = oct.grid %i : i64
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{needs one to three extents, and a result for each}}
  %a:4 = oct.grid %i, %i, %i, %i : i64, i64, i64, i64
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{needs one to three extents, and a result for each}}
  %a:2 = oct.grid %i : i64, i64
}

// -----

oct.kernel @k {
  %x = oct.tensor input "x" at 0 strides [] align 8 : !oct.view<i64>
  %n = oct.load %x : !oct.view<i64> -> i64
  // expected-error @+1 {{'oct.grid' op has an extent that the host cannot compute}}
  %a = oct.grid %n : i64
}

// -----

// The host does not wrap at 32 bits.
oct.kernel @k {
  %n = oct.scalar "n" : i32
  %square = arith.muli %n, %n : i32
  %wide = arith.extsi %square : i32 to i64
  // expected-error @+1 {{'oct.grid' op has an extent that the host cannot compute}}
  %a = oct.grid %wide : i64
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  %block = oct.grid %i : i64
  // expected-error @+1 {{'oct.tensor' op has an extent that the host cannot compute}}
  %x = oct.tensor input "x" at 0 (%block) strides [1] align 4 : !oct.view<?xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has no value, since no tensor has it as an extent}}
  %n = oct.dim "n"
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs 0 <= min <= max}}
  %n = oct.dim "n" min 5 max 4
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs 0 <= min <= max}}
  %n = oct.dim "n" min -1
}

// -----

oct.kernel @k {
  %true = arith.constant true
  scf.if %true {
    // expected-error @+1 {{expects parent op 'oct.kernel'}}
    %i = oct.scalar "i" : i64
  }
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs a position from 0 to 31}}
  %x = oct.tensor input "x" at 32 strides [1] align 4 : !oct.view<8xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs a position from 0 to 31}}
  %x = oct.tensor input "x" at -1 strides [1] align 4 : !oct.view<8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  // expected-error @+1 {{has the position of "x"}}
  %y = oct.tensor input "y" at 0 strides [1] align 4 : !oct.view<8xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs one operand for each ? in [?, 8]}}
  %x = oct.tensor input "x" at 0 strides [8, 1] align 4 : !oct.view<?x8xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs one stride for each axis of [4, 8]}}
  %x = oct.tensor input "x" at 0 strides [1] align 4 : !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs an alignment that is a power of two from 4 to 16}}
  %x = oct.tensor input "x" at 0 strides [1] align 2 : !oct.view<8xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs an alignment that is a power of two from 1 to 16}}
  %x = oct.tensor input "x" at 0 strides [1] align 12 : !oct.view<8xi8>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{needs an alignment that is a power of two from 2 to 16}}
  %x = oct.tensor input "x" at 0 strides [1] align 32 : !oct.view<8xf16>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{must be the same as the first of the earlier tensors}}
  %x = oct.tensor input "x" at 0 strides [1] align 4 same_as 1000 : !oct.view<8xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{must be the same as the first of the earlier tensors}}
  %x = oct.tensor input "x" at 1 strides [1] align 4 same_as 0 : !oct.view<8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor input "x" at 0 strides [1] align 4 : !oct.view<8xf32>
  %y = oct.tensor input "y" at 1 strides [1] align 4 same_as 0 : !oct.view<8xf32>
  // expected-error @+1 {{must be the same as the first of the earlier tensors}}
  %z = oct.tensor input "z" at 2 strides [1] align 4 same_as 1 : !oct.view<8xf32>
}

// -----

// expected-error @+1 {{has a cluster of 0 blocks; use 1 or more}}
oct.kernel @k cluster 0 {}

// -----

// expected-error @+1 {{has an occupancy of -1 blocks; use 1 or more}}
oct.kernel @k occupancy -1 {}
