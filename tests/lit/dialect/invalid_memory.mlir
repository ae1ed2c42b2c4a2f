// The verifiers of the ops on views.
// RUN: octile-opt %s --verify

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{has no axis 2}}
  %0 = oct.slice %x axis 2 from %i : !oct.view<4x8xf32> -> !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{may change only the extent of its axis}}
  %0 = oct.slice %x axis 0 from %i : !oct.view<4x8xf32> -> !oct.view<4x2xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{may change only the extent of its axis}}
  %0 = oct.slice %x axis 1 from %i : !oct.view<4x8xf32> -> !oct.view<4xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{may change only the extent of its axis}}
  %0 = oct.slice %x axis 1 from %i : !oct.view<4x8xf32> -> !oct.view<4x8xi32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{needs a length operand if the new extent is ?, and only then}}
  %0 = oct.slice %x axis 0 from %i : !oct.view<4x8xf32> -> !oct.view<?x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{needs a length operand if the new extent is ?, and only then}}
  %0 = oct.slice %x axis 0 from %i length %i : !oct.view<4x8xf32> -> !oct.view<2x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{has 3 indices for a view of rank 2}}
  %0 = oct.load %x[%i, %i, %i : i64, i64, i64] : !oct.view<4x8xf32> -> f32
}

// -----

oct.kernel @k {
  %n = oct.dim "n"
  %x = oct.tensor input "x" at 0 (%n) strides [1] align 4 : !oct.view<?xf32>
  // expected-error @+1 {{reaches the shape [?]; slice each ? axis to a static length}}
  %0 = oct.load %x : !oct.view<?xf32> -> tensor<8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %rows = arith.constant dense<0> : tensor<3xi64>
  // expected-error @+1 {{needs index tiles of shape [3, 1], not [3]}}
  %0 = oct.load %x[%rows : tensor<3xi64>] : !oct.view<4x8xf32> -> tensor<3x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  // expected-error @+1 {{has a tile of shape []}}
  %i = arith.constant dense<0> : tensor<i64>
  %0 = oct.load %x[%i, %i : tensor<i64>, tensor<i64>] : !oct.view<4x8xf32> -> f32
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i32
  // expected-error @+1 {{must be variadic of i64 scalar or tile}}
  %0 = oct.load %x[%i : i32] : !oct.view<4x8xf32> -> tensor<8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  // expected-error @+1 {{reaches f32[4, 8], not 'tensor<8x4xf32>'}}
  %0 = oct.load %x : !oct.view<4x8xf32> -> tensor<8x4xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %t = arith.constant dense<1.0> : tensor<4x8xf16>
  // expected-error @+1 {{reaches f32[4, 8], not 'tensor<4x8xf16>'}}
  oct.store %t, %x : tensor<4x8xf16>, !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{needs a fill of the view's type}}
  %0 = oct.load %x fill(%i : i64) : !oct.view<4x8xf32> -> tensor<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %true = arith.constant true
  // expected-error @+1 {{needs a mask of the value's shape}}
  oct.store %t, %x mask(%true : i1) : tensor<4x8xf32>, !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor input "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %part = oct.slice %x axis 0 from %i : !oct.view<4x8xf32> -> !oct.view<4x8xf32>
  // expected-error @+1 {{'oct.store' op writes the input "x"}}
  oct.store %t, %part : tensor<4x8xf32>, !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor input "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{'oct.atomic' op writes the input "x"}}
  oct.atomic add %t, %x : tensor<4x8xf32>, !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{is add or max, on f32, i32 or i64}}
  oct.atomic min %t, %x : tensor<4x8xf32>, !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [] align 2 : !oct.view<f16>
  %one = arith.constant 1.0 : f16
  // expected-error @+1 {{is add or max, on f32, i32 or i64}}
  oct.atomic add %one, %x : f16, !oct.view<f16>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{'oct.atomic' op reaches f32[4, 8], not 'f32'}}
  oct.atomic add %f, %x : f32, !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{has 3 indices for a view of rank 2}}
  oct.prefetch %x[%i, %i, %i] : !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor input "x" at 0 strides [8, 1] align 16 : !oct.view<4000000000x8xf32>
  // expected-error @+1 {{reaches the shape [4000000000, 8]; prefetch 1 to 262144 elements}}
  oct.prefetch %x : !oct.view<4000000000x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor input "x" at 0 strides [8, 1] align 16 : !oct.view<4x0xf32>
  // expected-error @+1 {{reaches the shape [4, 0]; prefetch 1 to}}
  oct.prefetch %x : !oct.view<4x0xf32>
}
