// Each target's recipe for each family of FP8, in both overflow modes. The prefixes name the recipes:
//   SAT   an instruction that saturates
//   CLAMP a clamp that keeps NaN, then an instruction
//   MED   the same, where the clamp loses NaN and a select restores it
//   INT   integer arithmetic

// DEFINE: %{legalize} = octile-opt %s --legalize-casts --target
// DEFINE: %{check} = FileCheck %s --implicit-check-not=oct.cast --implicit-check-not=oct.native_cast --check-prefixes
// RUN: %{legalize}=sm_80   | %{check}=CHECK,OCP-INT,FNUZ-INT
// RUN: %{legalize}=sm_89   | %{check}=CHECK,OCP-SAT,FNUZ-INT
// RUN: %{legalize}=sm_90a  | %{check}=CHECK,OCP-SAT,FNUZ-INT
// RUN: %{legalize}=sm_100a | %{check}=CHECK,OCP-SAT,FNUZ-INT
// RUN: %{legalize}=sm_120  | %{check}=CHECK,OCP-SAT,FNUZ-INT
// RUN: %{legalize}=gfx90a  | %{check}=CHECK,OCP-INT,FNUZ-INT
// RUN: %{legalize}=gfx942  | %{check}=CHECK,OCP-INT,FNUZ-MED
// RUN: %{legalize}=gfx950  | %{check}=CHECK,OCP-CLAMP,FNUZ-INT
// RUN: %{legalize}=gfx1100 | %{check}=CHECK,OCP-INT,FNUZ-INT
// RUN: %{legalize}=gfx1201 | %{check}=CHECK,OCP-CLAMP,FNUZ-INT

// CHECK-LABEL: @e4m3fn_saturating
// CHECK-NEXT:    oct.scalar
// OCP-SAT-NEXT:  oct.native_cast %x : f32 -> f8E4M3FN
// OCP-SAT-NEXT:  }
// OCP-CLAMP-DAG: %[[LOW:.*]] = arith.constant -4.480000e+02
// OCP-CLAMP-DAG: %[[HIGH:.*]] = arith.constant 4.480000e+02
// OCP-CLAMP-DAG: %[[RAISED:.*]] = arith.maximumf %x, %[[LOW]]
// OCP-CLAMP:     %[[CLAMPED:.*]] = arith.minimumf %[[RAISED]], %[[HIGH]]
// OCP-CLAMP-NEXT: oct.native_cast %[[CLAMPED]] : f32 -> f8E4M3FN
// OCP-INT:       %[[TOP:.*]] = arith.constant 126 : i32
// OCP-INT-NEXT:  arith.minsi %{{.*}}, %[[TOP]]
// OCP-INT:       arith.bitcast %{{.*}} : i8 to f8E4M3FN
oct.kernel @e4m3fn_saturating {
  %x = oct.scalar "x" : f32
  %0 = oct.cast %x : f32 -> f8E4M3FN
}

// 464 lies halfway past the maximum, and rounds back to it, since that code is even.
// CHECK-LABEL: @e4m3fn_overflowing
// OCP-SAT:        %[[HALFWAY:.*]] = arith.constant 4.640000e+02
// OCP-SAT-NEXT:   %[[OVER:.*]] = arith.cmpf ogt, %{{.*}}, %[[HALFWAY]]
// OCP-SAT-NEXT:   %[[NAN:.*]] = arith.constant 0x7FC00000
// OCP-SAT-NEXT:   %[[MENDED:.*]] = arith.select %[[OVER]], %[[NAN]], %x
// OCP-SAT-NEXT:   oct.native_cast %[[MENDED]] : f32 -> f8E4M3FN
// OCP-CLAMP:      %[[CLAMPED:.*]] = arith.minnumf
// OCP-CLAMP:      %[[HALFWAY:.*]] = arith.constant 4.640000e+02
// OCP-CLAMP-NEXT: %[[FITS:.*]] = arith.cmpf ole, %{{.*}}, %[[HALFWAY]]
// OCP-CLAMP:      %[[BOUNDED:.*]] = arith.select %[[FITS]], %[[CLAMPED]]
// OCP-CLAMP-NEXT: oct.native_cast %[[BOUNDED]]
// OCP-INT:        %[[TOP:.*]] = arith.constant 127 : i32
// OCP-INT-NEXT:   arith.minsi %{{.*}}, %[[TOP]]
oct.kernel @e4m3fn_overflowing {
  %x = oct.scalar "x" : f32
  %0 = oct.cast %x nosat : f32 -> f8E4M3FN
}

// Here the maximum's code is odd, so the halfway value overflows.
// CHECK-LABEL: @e5m2_overflowing
// OCP-SAT:        %[[HALFWAY:.*]] = arith.constant 6.144000e+04
// OCP-SAT-NEXT:   %[[OVER:.*]] = arith.cmpf oge, %{{.*}}, %[[HALFWAY]]
// OCP-SAT-NEXT:   oct.native_cast %x : f32 -> f8E5M2
// OCP-SAT:        %[[INFINITE:.*]] = arith.xori %[[CODE:.*]], %{{.*}} : i8
// OCP-SAT-NEXT:   arith.select %[[OVER]], %[[INFINITE]], %[[CODE]]
// OCP-CLAMP:      %[[HALFWAY:.*]] = arith.constant 6.144000e+04
// OCP-CLAMP-NEXT: arith.cmpf olt, %{{.*}}, %[[HALFWAY]]
// OCP-CLAMP:      oct.native_cast %{{.*}} : f32 -> f8E5M2
// OCP-INT:        %[[TOP:.*]] = arith.constant 124 : i32
// OCP-INT-NEXT:   arith.minsi %{{.*}}, %[[TOP]]
oct.kernel @e5m2_overflowing {
  %x = oct.scalar "x" : f32
  %0 = oct.cast %x nosat : f32 -> f8E5M2
}

// CHECK-LABEL: @e4m3fnuz_saturating
// FNUZ-MED:      %[[LOW:.*]] = arith.constant -2.400000e+02
// FNUZ-MED-NEXT: %[[RAISED:.*]] = arith.maxnumf %x, %[[LOW]]
// FNUZ-MED-NEXT: %[[HIGH:.*]] = arith.constant 2.400000e+02
// FNUZ-MED-NEXT: %[[MEDIAN:.*]] = arith.minnumf %[[RAISED]], %[[HIGH]]
// FNUZ-MED-NEXT: %[[NAN:.*]] = arith.cmpf {{uno|une}}, %x, %x
// FNUZ-MED-NEXT: %[[KEPT:.*]] = arith.select %[[NAN]], %x, %[[MEDIAN]]
// FNUZ-MED-NEXT: oct.native_cast %[[KEPT]] : f32 -> f8E4M3FNUZ
// FNUZ-INT:      %[[TOP:.*]] = arith.constant 127 : i32
// FNUZ-INT-NEXT: arith.minsi %{{.*}}, %[[TOP]]
// FNUZ-INT:      arith.bitcast %{{.*}} : i8 to f8E4M3FNUZ
oct.kernel @e4m3fnuz_saturating {
  %x = oct.scalar "x" : f32
  %0 = oct.cast %x : f32 -> f8E4M3FNUZ
}

// CHECK-LABEL: @e4m3fnuz_overflowing
// FNUZ-MED:      %[[HALFWAY:.*]] = arith.constant 2.480000e+02
// FNUZ-MED-NEXT: %[[FITS:.*]] = arith.cmpf olt, %{{.*}}, %[[HALFWAY]]
// FNUZ-MED:      %[[BOUNDED:.*]] = arith.select %[[FITS]]
// FNUZ-MED-NEXT: oct.native_cast %[[BOUNDED]] : f32 -> f8E4M3FNUZ
// FNUZ-INT:      %[[TOP:.*]] = arith.constant 128 : i32
// FNUZ-INT-NEXT: arith.minsi %{{.*}}, %[[TOP]]
oct.kernel @e4m3fnuz_overflowing {
  %x = oct.scalar "x" : f32
  %0 = oct.cast %x nosat : f32 -> f8E4M3FNUZ
}

// CHECK-LABEL: @from_f16
// CHECK-NEXT:     %[[X:.*]] = arith.constant
// OCP-SAT-NEXT:   oct.native_cast %[[X]] : f16 -> f8E5M2
// OCP-CLAMP-NEXT: arith.extf %[[X]] : f16 to f32
// OCP-CLAMP:      oct.native_cast %{{.*}} : f32 -> f8E5M2
// OCP-INT-NEXT:   arith.extf %[[X]] : f16 to f32
oct.kernel @from_f16 {
  %x = arith.constant 1.0 : f16
  %0 = oct.cast %x : f16 -> f8E5M2
}

// CHECK-LABEL: @decode_e4m3fn
// CHECK-NEXT:     %[[Q:.*]] = arith.constant
// OCP-SAT-NEXT:   %[[HALF:.*]] = oct.native_cast %[[Q]] : f8E4M3FN -> f16
// OCP-SAT-NEXT:   arith.extf %[[HALF]] : f16 to f32
// OCP-CLAMP-NEXT: oct.native_cast %[[Q]] : f8E4M3FN -> f32
// OCP-INT-NEXT:   arith.bitcast %[[Q]] : f8E4M3FN to i8
oct.kernel @decode_e4m3fn {
  %q = arith.constant 1.0 : f8E4M3FN
  %0 = oct.cast %q : f8E4M3FN -> f32
}

// CHECK-LABEL: @decode_e5m2fnuz
// CHECK-NEXT:    %[[Q:.*]] = arith.constant
// FNUZ-MED-NEXT: oct.native_cast %[[Q]] : f8E5M2FNUZ -> f32
// FNUZ-INT-NEXT: arith.bitcast %[[Q]] : f8E5M2FNUZ to i8
oct.kernel @decode_e5m2fnuz {
  %q = arith.constant 1.0 : f8E5M2FNUZ
  %0 = oct.cast %q : f8E5M2FNUZ -> f32
}
