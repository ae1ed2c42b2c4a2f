// y = x * factor, a block a row.
oct.kernel @scale {
  %rows = oct.dim "rows"
  %x = oct.tensor input "x" at 0 (%rows) strides [?, 1] align 16 : !oct.view<?x64xf32>
  %y = oct.tensor output "y" at 1 (%rows) strides [?, 1] align 16 : !oct.view<?x64xf32>
  %factor = oct.scalar "factor" : f32
  %row = oct.grid %rows : i64
  %values = oct.load %x[%row : i64] : !oct.view<?x64xf32> -> tensor<64xf32>
  %factors = oct.broadcast %factor : f32 -> tensor<64xf32>
  %scaled = arith.mulf %values, %factors : tensor<64xf32>
  oct.store %scaled, %y[%row : i64] : tensor<64xf32>, !oct.view<?x64xf32>
}
