// What the parsers of the view type, the layout attribute and strides refuse.
// RUN: octile-opt %s --verify

oct.kernel @k {
  // expected-error @+1 {{a view cannot hold 'f64'}}
  %x = oct.tensor input "x" at 0 strides [1] align 8 : !oct.view<8xf64>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{a view has at most 8 axes, not 9}}
  %x = oct.tensor input "x" at 0 strides [1] align 4 : !oct.view<1x1x1x1x1x1x1x1x1xf32>
}

// -----

// The most negative integer is how MLIR stores a ?.
oct.kernel @k {
  // expected-error @+1 {{expected a stride from}}
  %x = oct.tensor input "x" at 0 strides [-9223372036854775808] align 4 : !oct.view<8xf32>
}

// -----

oct.kernel @k {
  // expected-error @+1 {{expected a stride from}}
  %x = oct.tensor input "x" at 0 strides [18446744073709551615] align 4 : !oct.view<8xf32>
}

// -----

// expected-error @+1 {{expected reg, lane or warp}}
#a = #oct.layout<thread 32>

// -----

// expected-error @+1 {{expected a size from 1}}
#a = #oct.layout<warp -2, warp -2>

// -----

// expected-error @+1 {{expected a size from 1 to 32767}}
#a = #oct.layout<warp 65536, warp 65536>

// -----

// expected-error @+1 {{expected an axis from 0 to 7}}
#a = #oct.layout<lane 32 axis -1 by 1>

// -----

// expected-error @+1 {{expected a stride from 1}}
#a = #oct.layout<lane 32 axis 0 by 0>
