// A hand-written kernel of the named ops compiles for every target.

// DEFINE: %{ptx} = octile compile %s -o - --emit ptx --target
// RUN: %{ptx} sm_80   | FileCheck %s --check-prefix=PTX --implicit-check-not=e4m3x2 --implicit-check-not=griddepcontrol
// RUN: %{ptx} sm_89   | FileCheck %s --check-prefixes=PTX,CVT --implicit-check-not=griddepcontrol
// RUN: %{ptx} sm_90a  | FileCheck %s --check-prefixes=PTX,CVT,WAIT
// RUN: %{ptx} sm_100a | FileCheck %s --check-prefixes=PTX,CVT,WAIT
// RUN: %{ptx} sm_120  | FileCheck %s --check-prefixes=PTX,CVT,WAIT

// PTX:      .entry octile_norm_quant
// PTX:      .reqntid 128
// PTX-NOT:  .local
// WAIT-NOT: ld.global
// WAIT:     griddepcontrol.wait
// PTX:      ld.global{{.*}}.{{v4.b32|v2.b64}}
// PTX:      shfl.sync.bfly
// PTX:      bar{{(rier)?}}.sync
// PTX-NOT:  bar{{(rier)?}}.sync
// CVT:      cvt.rn.satfinite.e4m3x2.f32
// PTX:      st.global

// gfx942 has the same instruction as gfx950, but for another format.
// DEFINE: %{amdgcn} = octile compile %s -o - --emit amdgcn --target
// RUN: %{amdgcn} gfx90a  | FileCheck %s --check-prefixes=AMD,WAVE64 --implicit-check-not=v_cvt_pk_fp8
// RUN: %{amdgcn} gfx942  | FileCheck %s --check-prefixes=AMD,WAVE64 --implicit-check-not=v_cvt_pk_fp8
// RUN: %{amdgcn} gfx950  | FileCheck %s --check-prefixes=AMD,WAVE64,PACK
// RUN: %{amdgcn} gfx1100 | FileCheck %s --check-prefixes=AMD,WAVE32 --implicit-check-not=v_cvt_pk_fp8
// RUN: %{amdgcn} gfx1201 | FileCheck %s --check-prefixes=AMD,WAVE32,PACK

// AMD:    octile_norm_quant:
// AMD:    global_load_{{dwordx4|b128}}
// AMD:    s_barrier
// PACK:   v_cvt_pk_fp8_f32
// AMD:    .max_flat_workgroup_size: 128
// AMD:    .vgpr_spill_count: 0
// WAVE64: .wavefront_size: 64
// WAVE32: .wavefront_size: 32

// RUN: sed s/f8E4M3FN/f8E4M3FNUZ/g %s > %t.fnuz.mlir
// RUN: octile compile %t.fnuz.mlir -o - --emit amdgcn --target gfx942 | FileCheck %s --check-prefixes=AMD,WAVE64,PACK

// The text that the command writes is read back, and gives the same code.
// RUN: octile compile %s -o %t.mlir --emit mlir --target sm_90a
// RUN: %{ptx} sm_90a > %t.ptx
// RUN: octile compile %t.mlir -o - --emit ptx --target sm_90a | diff %t.ptx -

oct.kernel @norm_quant threads 128 {
  %rows = oct.dim "rows"
  %eps = oct.scalar "eps" : f32
  %x = oct.tensor input "x" at 0 (%rows) strides [?, 1] align 16 : !oct.view<?x7168xbf16>
  %w = oct.tensor input "w" at 1 strides [1] align 16 : !oct.view<7168xf32>
  %q = oct.tensor output "q" at 2 (%rows) strides [?, 1] align 16 : !oct.view<?x7168xf8E4M3FN>
  %s = oct.tensor output "s" at 3 (%rows) strides [?, 1] align 4 : !oct.view<?x56xf32>
  %r = oct.grid %rows : i64

  %row = oct.load %x[%r : i64] : !oct.view<?x7168xbf16> -> tensor<7168xbf16>
  %weight = oct.load %w : !oct.view<7168xf32> -> tensor<7168xf32>
  %wide = oct.cast %row : tensor<7168xbf16> -> tensor<7168xf32>
  %y = oct.norm rms %wide eps %eps weight(%weight : tensor<7168xf32>) : tensor<7168xf32>
  %codes, %scales = oct.quantize %y group 128 : tensor<7168xf32> -> tensor<7168xf8E4M3FN>, tensor<56xf32>
  oct.store %codes, %q[%r : i64] : tensor<7168xf8E4M3FN>, !oct.view<?x7168xf8E4M3FN>
  oct.store %scales, %s[%r : i64] : tensor<56xf32>, !oct.view<?x56xf32>
}
