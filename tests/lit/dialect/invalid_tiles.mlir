// The verifiers of the ops on tiles, named ones included.
// RUN: octile-opt %s --verify

oct.kernel @k {
  // expected-error @+1 {{gives a tile of rank 1}}
  %0 = oct.iota : tensor<4x8xi32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{cannot stretch [4, 8] to [8, 8]}}
  %0 = oct.broadcast %t : tensor<4x8xf32> -> tensor<8x8xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{cannot stretch [4, 8] to [4, 8, 2]}}
  %0 = oct.broadcast %t : tensor<4x8xf32> -> tensor<4x8x2xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{turns 32 elements into 1}}
  %0 = oct.reshape %t : tensor<4x8xf32> -> f32
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{requires the same element type}}
  %0 = oct.reshape %t : tensor<4x8xf32> -> tensor<32xi32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs an order that names each axis once}}
  %0 = oct.transpose %t [1, 1] : tensor<4x8xf32> -> tensor<8x8xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs an order that names each axis once}}
  %0 = oct.transpose %t [1, 0, 2] : tensor<4x8xf32> -> tensor<8x4xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs a result of shape [8, 4], not [4, 8]}}
  %0 = oct.transpose %t [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{cannot change the rank}}
  %0 = oct.resize %t fill %f : tensor<4x8xf32> -> tensor<32xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{has no axis -1}}
  %0 = oct.reduce add %t axis -1 : tensor<4x8xf32> -> tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs a result of shape [4, 1], not [4]}}
  %0 = oct.reduce add %t axis 1 : tensor<4x8xf32> -> tensor<4xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<8xf8E5M2>
  // expected-error @+1 {{cannot reduce e5m2; cast it first}}
  %0 = oct.reduce max %t axis 0 : tensor<8xf8E5M2> -> tensor<1xf8E5M2>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<true> : tensor<8xi1>
  // expected-error @+1 {{cannot reduce bool}}
  %0 = oct.reduce add %t axis 0 : tensor<8xi1> -> tensor<1xi1>
}

// -----

oct.kernel @k {
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{takes nosat only for an FP8 result}}
  %0 = oct.cast %f nosat : f32 -> f16
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{must have the same shape}}
  %0 = oct.cast %t : tensor<4x8xf32> -> tensor<32xf16>
}

// -----

oct.kernel @k {
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{at least one operand must be non-scalar}}
  %0 = oct.cast %f : f32 -> tensor<32xf16>
}

// -----

oct.kernel @k {
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{converts between FP8 and f32 or f16}}
  %0 = oct.native_cast %f : f32 -> f16
}

// -----

oct.kernel @k {
  %b = arith.constant 1.0 : bf16
  // expected-error @+1 {{converts between FP8 and f32 or f16}}
  %0 = oct.native_cast %b : bf16 -> f8E5M2
}

// -----

oct.kernel @k {
  %t = oct.iota : tensor<32xi32>
  // expected-error @+1 {{needs a layout on both sides}}
  %0 = oct.convert_layout %t : tensor<32xi32> -> tensor<32xi32, #oct.layout<lane 32 axis 0 by 1>>
}

// -----

#a = #oct.layout<lane 32 axis 0 by 1>
oct.kernel @k {
  %t = oct.iota : tensor<32xi32, #a>
  // expected-error @+1 {{turns 32 elements into 16}}
  %0 = oct.convert_layout %t : tensor<32xi32, #a> -> tensor<16xi32, #a>
}

// -----

oct.kernel @k {
  %f = oct.scalar "f" : f32
  %t = arith.constant dense<1.0> : tensor<f32>
  // expected-error @+1 {{'oct.norm' op needs a tile with at least one axis}}
  %0 = oct.norm rms %t eps %f : tensor<f32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{needs a weight of shape [8], not [4, 8]}}
  %0 = oct.norm rms %t eps %f weight(%t : tensor<4x8xf32>) : tensor<4x8xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{needs a bias of shape [8], not [4, 8]}}
  %0 = oct.norm layer %t eps %f bias(%t : tensor<4x8xf32>) : tensor<4x8xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs a group size of at least 1}}
  %q, %s = oct.quantize %t group 0 : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{gives FP8 codes, not i8}}
  %q, %s = oct.quantize %t group 8 : tensor<4x8xf32> -> tensor<4x8xi8>, tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<f32>
  // expected-error @+1 {{'oct.quantize' op needs a tile with at least one axis}}
  %q, %s = oct.quantize %t group 8 : tensor<f32> -> tensor<f8E5M2>, tensor<f32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs codes of shape [4, 8], not [32]}}
  %q, %s = oct.quantize %t group 8 : tensor<4x8xf32> -> tensor<32xf8E5M2>, tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs scales of shape [4, 3], not [4, 2]}}
  %q, %s = oct.quantize %t group 3 : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, tensor<4x2xf32>
}

// -----

oct.kernel @k {
  %i = oct.iota : tensor<8xi32>
  // expected-error @+1 {{takes f32, f16 or bf16, not i32}}
  %0 = oct.mean %i axis 0 : tensor<8xi32> -> tensor<1xi32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{'oct.mean' op has no axis 2}}
  %0 = oct.mean %t axis 2 : tensor<4x8xf32> -> tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs a result of shape [1, 8], not [4, 1]}}
  %0 = oct.mean %t axis 0 : tensor<4x8xf32> -> tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{gives as stats the rstd and the mean, or nothing}}
  %0:2 = oct.norm layer %t eps %f : tensor<4x8xf32> stats tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{needs stats of shape [4, 1], not [4]}}
  %0:2 = oct.norm rms %t eps %f : tensor<4x8xf32> stats tensor<4xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs exactly one of group, amax and scale}}
  %q, %s = oct.quantize %t : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, f32
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{needs exactly one of group, amax and scale}}
  %q, %s = oct.quantize %t group 8 amax(%f : f32) : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, f32
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{needs exactly one of group, amax and scale}}
  %q, %s = oct.quantize %t amax(%f : f32) scale(%f : f32) : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, f32
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs groups of at least 1 row}}
  %q, %s = oct.quantize %t group 8 rows 0 : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %r = arith.constant dense<1.0> : tensor<8xf32>
  // expected-error @+1 {{needs a tile with at least two axes to group rows}}
  %q, %s = oct.quantize %r group 8 rows 2 : tensor<8xf32> -> tensor<8xf8E5M2>, tensor<1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{needs scales of shape [2, 1], not [4, 1]}}
  %q, %s = oct.quantize %t group 8 rows 3 : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, tensor<4x1xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{takes rows only with group}}
  %q, %s = oct.quantize %t rows 2 amax(%f : f32) : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, f32
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{has no use for amax_floor or fp8_max when the scale is given}}
  %q, %s = oct.quantize %t scale(%f : f32) fp8_max %f : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, f32
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %a = arith.constant dense<1.0> : tensor<4xf32>
  // expected-error @+1 {{cannot stretch [4] to [4, 8]}}
  %q, %s = oct.quantize %t amax(%a : tensor<4xf32>) : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, tensor<4xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{needs scales of shape [], not [1]}}
  %q, %s = oct.quantize %t scale(%f : f32) : tensor<4x8xf32> -> tensor<4x8xf8E5M2>, tensor<1xf32>
}
