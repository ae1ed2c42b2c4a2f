// What MLIR allows in arith, math and scf, but Octile does not compile.
// RUN: octile-opt %s --compile --verify
// RUN: octile-opt %s --compile --verify --target=gfx942

oct.kernel @k {
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{'math.sin' op is not one that Octile compiles}}
  %0 = math.sin %f : f32
  %y = oct.tensor output "y" at 1 strides [] align 8 : !oct.view<f32>
  oct.store %0, %y : f32, !oct.view<f32>
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  %x = oct.tensor inout "x" at 0 strides [] align 8 : !oct.view<i64>
  %one = arith.constant 1 : i64
  scf.for %j = %one to %i step %one : i64 {
    %odd = arith.trunci %j : i64 to i1
    scf.if %odd {
      // expected-error @+1 {{'arith.divui' op is not one that Octile compiles}}
      %0 = arith.divui %i, %j : i64
      oct.store %0, %x : i64, !oct.view<i64>
    }
  }
}

// -----

oct.kernel @k {
  %t = oct.iota : tensor<8xi32>
  // expected-error @+1 {{'arith.mulsi_extended' op has several results}}
  %low, %high = arith.mulsi_extended %t, %t : tensor<8xi32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has elements that differ}}
  %0 = arith.constant dense<[1, 2]> : tensor<2xi32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{has elements that differ}}
  %0 = arith.constant sparse<[[0]], [1]> : tensor<2xi32>
}

// -----

oct.kernel @k {
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{can round only to nearest even}}
  %0 = arith.truncf %f toward_zero : f32 to f16
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{would round twice on the way to bf16; use oct.cast}}
  %0 = arith.sitofp %i : i64 to bf16
}

// -----

oct.kernel @k {
  %true = arith.constant true
  // expected-error @+1 {{'arith.divsi' op does arithmetic on i1}}
  %0 = arith.divsi %true, %true : i1
}

// -----

oct.kernel @k {
  %large = arith.constant 1000.0 : f32
  // expected-error @+1 {{'arith.truncf' op has an FP8 operand or result; convert it with oct.cast}}
  %0 = arith.truncf %large : f32 to f8E4M3FN
}

// -----

oct.kernel @k {
  %one = arith.constant 1.0 : f8E5M2
  // expected-error @+1 {{'arith.cmpf' op has an FP8 operand or result}}
  %0 = arith.cmpf olt, %one, %one : f8E5M2
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{has a value of type 'index'}}
  %0 = arith.index_cast %i : i64 to index
}

// -----

oct.kernel @k {
  %false = arith.constant false
  // expected-error @+1 {{'scf.while' op cannot stand in a kernel}}
  scf.while : () -> () {
    scf.condition(%false)
  } do {
    scf.yield
  }
}

// -----

oct.kernel @k {
  // expected-error @+1 {{'scf.execute_region' op cannot stand in a kernel}}
  scf.execute_region {
    scf.yield
  }
}

// -----

oct.kernel @k {
  %f = oct.scalar "f" : f32
  // expected-error @+1 {{cannot stand in a kernel}}
  %0 = builtin.unrealized_conversion_cast %f : f32 to i32
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  // expected-error @+1 {{must count in signed integers}}
  scf.for unsigned %j = %i to %i step %i : i64 {}
}

// -----

oct.kernel @k {
  %true = arith.constant true
  // expected-error @+1 {{must count in signed integers}}
  scf.for %j = %true to %true step %true : i1 {}
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  %zero = arith.constant 0 : i64
  // expected-error @+1 {{has the step 0; count upwards}}
  scf.for %j = %zero to %i step %zero : i64 {}
}

// -----

oct.kernel @k {
  %i = oct.scalar "i" : i64
  %back = arith.constant -1 : i64
  // expected-error @+1 {{has the step -1; count upwards}}
  scf.for %j = %i to %back step %back : i64 {}
}

// -----

oct.kernel @k {
  %x = oct.tensor inout "x" at 0 strides [1] align 16 : !oct.view<16777216xf32>
  // expected-error @+1 {{a tile of shape [16777216] puts 16384 elements on each of 1024 threads}}
  %t = oct.load %x : !oct.view<16777216xf32> -> tensor<16777216xf32>
  oct.store %t, %x : tensor<16777216xf32>, !oct.view<16777216xf32>
}

// -----

oct.kernel @k {
  %t = arith.constant dense<1.0> : tensor<16777216xf32>
  // expected-error @+1 {{'oct.quantize' op cannot be lowered}}
  %q, %s = oct.quantize %t group 3 : tensor<16777216xf32> -> tensor<16777216xf8E5M2>, tensor<5592406xf32>
}
