// Every op of arith and math that docs/dialect.md lists reaches machine code. Each feeds the next, so none is dropped.
// RUN: octile compile %s -o - --emit ptx --target sm_80 | FileCheck %s --check-prefix=PTX --implicit-check-not=.extern
// RUN: octile compile %s -o - --emit amdgcn --target gfx90a | FileCheck %s --check-prefix=AMD --implicit-check-not=s_swappc
// RUN: octile compile %s -o - --emit amdgcn --target gfx1201 | FileCheck %s --check-prefix=AMD --implicit-check-not=s_swappc

// PTX: ex2.approx
// PTX: st.global
// AMD: v_exp_f32
// AMD: global_store

// Octile defines what these flags would leave undefined, so they are not passed on.
// RUN: octile compile %s -o - --emit llvm --target sm_80 | FileCheck %s --check-prefix=LLVM --implicit-check-not=" fast "
// LLVM:      %[[WHOLE:.*]] = call i32 @llvm.fptosi.sat
// LLVM:      = add i32 %[[WHOLE]],

oct.kernel @arithmetic {
  %reals = oct.tensor input "reals" at 0 strides [1] align 16 : !oct.view<64xf32>
  %integers = oct.tensor input "integers" at 1 strides [1] align 16 : !oct.view<64xi32>
  %y = oct.tensor output "y" at 2 strides [1] align 16 : !oct.view<64xi1>
  %f = oct.load %reals : !oct.view<64xf32> -> tensor<64xf32>
  %i = oct.load %integers : !oct.view<64xi32> -> tensor<64xi32>
  %0 = arith.negf %f : tensor<64xf32>
  %1 = arith.addf %0, %f : tensor<64xf32>
  %2 = arith.subf %1, %f : tensor<64xf32>
  %3 = arith.mulf %2, %f : tensor<64xf32>
  %4 = arith.divf %3, %f : tensor<64xf32>
  %5 = arith.maximumf %4, %f : tensor<64xf32>
  %6 = arith.minimumf %5, %f : tensor<64xf32>
  %7 = arith.maxnumf %6, %f : tensor<64xf32>
  %8 = arith.minnumf %7, %f : tensor<64xf32>
  %9 = math.absf %8 : tensor<64xf32>
  %10 = math.floor %9 : tensor<64xf32>
  %11 = math.ceil %10 : tensor<64xf32>
  %12 = math.roundeven %11 : tensor<64xf32>
  %13 = math.sqrt %12 : tensor<64xf32>
  %14 = math.rsqrt %13 : tensor<64xf32>
  %15 = math.exp %14 : tensor<64xf32>
  %16 = math.exp2 %15 : tensor<64xf32>
  %17 = math.log %16 : tensor<64xf32>
  %18 = math.log2 %17 : tensor<64xf32>
  %19 = math.tanh %18 : tensor<64xf32>
  %20 = math.fma %19, %f, %f : tensor<64xf32>
  %21 = arith.divf %20, %f fastmath<afn> : tensor<64xf32>
  %22 = arith.truncf %21 to_nearest_even : tensor<64xf32> to tensor<64xbf16>
  %23 = arith.mulf %22, %22 fastmath<fast> : tensor<64xbf16>
  %24 = arith.extf %23 : tensor<64xbf16> to tensor<64xf32>
  %25 = arith.fptosi %24 : tensor<64xf32> to tensor<64xi32>
  %26 = arith.addi %25, %i overflow<nsw, nuw> : tensor<64xi32>
  %27 = arith.muli %26, %i : tensor<64xi32>
  %28 = arith.subi %27, %i : tensor<64xi32>
  %29 = arith.divsi %28, %i : tensor<64xi32>
  %30 = arith.ceildivsi %29, %i : tensor<64xi32>
  %31 = arith.remsi %30, %i : tensor<64xi32>
  %32 = arith.maxsi %31, %i : tensor<64xi32>
  %33 = arith.shli %32, %i : tensor<64xi32>
  %34 = arith.minsi %33, %i : tensor<64xi32>
  %35 = arith.shrsi %34, %i : tensor<64xi32>
  %36 = arith.xori %35, %i : tensor<64xi32>
  %37 = arith.shrui %36, %i : tensor<64xi32>
  %38 = arith.ori %37, %i : tensor<64xi32>
  %39 = math.absi %38 : tensor<64xi32>
  %40 = arith.andi %39, %i : tensor<64xi32>
  %41 = arith.trunci %40 : tensor<64xi32> to tensor<64xi8>
  %42 = arith.extsi %41 : tensor<64xi8> to tensor<64xi16>
  %43 = arith.extui %42 : tensor<64xi16> to tensor<64xi32>
  %44 = arith.sitofp %43 : tensor<64xi32> to tensor<64xf32>
  %45 = arith.cmpf ult, %44, %f : tensor<64xf32>
  %46 = arith.select %45, %44, %f : tensor<64xi1>, tensor<64xf32>
  %47 = arith.bitcast %46 : tensor<64xf32> to tensor<64xi32>
  %48 = arith.cmpi ugt, %47, %i : tensor<64xi32>
  oct.store %48, %y : tensor<64xi1>, !oct.view<64xi1>
}
