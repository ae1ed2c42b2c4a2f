oct.kernel @copy {
  %x = oct.tensor input "x" at 0 strides [1] align 16 : !oct.view<64xf32>
  %y = oct.tensor output "y" at 1 strides [1] align 16 : !oct.view<64xf32>
  %values = oct.load %x : !oct.view<64xf32> -> tensor<64xf32>
  oct.store %values, %y : tensor<64xf32>, !oct.view<64xf32>
}
