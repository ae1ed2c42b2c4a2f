// Lesson 5: from JIT to a program with no compiler in it. Read this file, then serve.cpp, then CMakeLists.txt.
//
// So far each kernel was compiled at its first launch. A server should not stall on that, nor ship LLVM. So the kernels
// move here, into a program that runs while you build and writes them to a bundle. It needs no GPU.

#include <octile/octile.h>

using namespace octile;

// A kernel is written just as before.
const Kernel add_rows("add_rows", [](Builder& k) {
  Dim rows = k.dim("rows");
  int64_t n = k.static_dim("n");
  View x = k.input("x", {rows, n});
  View sum = k.inout("sum", {rows, n});

  // Few rows want all the threads they can get. The bundle will have a variant for each answer.
  k.threads(k.at_most(rows, 64) ? 256 : 128);
  auto [r] = k.grid(rows);
  store(sum[r], cast(load(sum[r]), f32) + load(x[r]));
});

// octile_add_bundle calls this.
void octile_bundle(BundleBuilder& builder) {
  // Your own kernel takes one example call, with no memory behind it. That fixes the types and `n`. The number of rows
  // stays free, as do strides and alignment.
  const Tensor matrix(nullptr, bf16, {1, 2880});
  builder.add(add_rows, matrix, matrix);

  // A library op takes a signature. To find those of a larger program, run it with OCTILE_JIT=off: each miss prints
  // one. Or run it once as it is, and `octile cache export` what it compiled.
  builder.add({.op = "rms_norm", .tensors = {"x=bf16[?,2880]", "weight=bf16[2880]"}, .options = {"format=fp8"}});
}
