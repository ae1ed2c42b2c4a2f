// The values that a kernel may hold, whichever op makes them.
// RUN: octile-opt %s --verify

oct.kernel @k {
  // expected-error @+1 {{has a value of type 'index', which is no scalar, tile or view}}
  %0 = arith.constant 0 : index
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has a value of type 'f64'}}
  %0 = arith.constant 0.0 : f64
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has a value of type 'vector<4xf32>'}}
  %0 = arith.constant dense<0.0> : vector<4xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has a value of type 'tensor<4xi4>'}}
  %0 = arith.constant dense<0> : tensor<4xi4>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has a tile of shape []; a tile has 1 to 8 static axes and 1 to 16777216 elements}}
  %0 = arith.constant dense<0.0> : tensor<f32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has a tile of shape [0]}}
  %0 = oct.iota : tensor<0xi32>
}

// -----

// The product of these is 0 in 64 bits.
oct.kernel @k {
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{has a tile of shape [4294967296, 4294967296]}}
  %0 = oct.broadcast %f : f32 -> tensor<4294967296x4294967296xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has a tile of shape [1, 1, 1, 1, 1, 1, 1, 1, 1]}}
  %0 = arith.constant dense<0.0> : tensor<1x1x1x1x1x1x1x1x1xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has an encoding that is no layout of shape [64]}}
  %0 = oct.iota : tensor<64xi32, #oct.layout<lane 32 axis 0 by 1>>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has an encoding that is no layout of shape [64]}}
  %0 = oct.iota : tensor<64xi32, "blocked">
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %true = arith.constant true
  // expected-error @+1 {{gives a view; views come only from oct.tensor and oct.slice}}
  %0 = arith.select %true, %x, %x : !oct.view<4x8xf32>
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [8, 1] align 16 : !oct.view<4x8xf32>
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{gives a view}}
  %0 = scf.for %j = %i to %i step %i iter_args(%v = %x) -> !oct.view<4x8xf32> : i64 {
    %t = oct.load %v : !oct.view<4x8xf32> -> tensor<4x8xf32>
    oct.store %t, %v : tensor<4x8xf32>, !oct.view<4x8xf32>
    scf.yield %v : !oct.view<4x8xf32>
  }
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{uses a view before it is defined}}
  %v = oct.slice %v axis 0 from %i : !oct.view<4x8xf32> -> !oct.view<4x8xf32>
  oct.store %t, %v : tensor<4x8xf32>, !oct.view<4x8xf32>
}
