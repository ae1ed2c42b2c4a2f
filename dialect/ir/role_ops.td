// Warps that do different work. Part of ops.td.

def Oct_RolesOp : Oct_Op<"roles", [HasParent<"KernelOp">, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "runs each region on warps of its own";
  let description = [{
    It ends the kernel, which before it has only scalars, views and pipes. One region writes to each of those pipes,
    and each of the others that reads it gets every tile. `registers` is for each thread, or all 0.

        oct.roles warps [8, 1] registers [240, 24] { ... }, { ... }
  }];
  let arguments = (ins DenseI32ArrayAttr:$warps, DenseI32ArrayAttr:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$bodies);
  let assemblyFormat = "`warps` $warps `registers` $registers attr-dict-with-keyword $bodies";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Oct_TakeTurnOp : Oct_Op<"take_turn"> {
  let summary = "waits until the warpgroup before this one has passed its turn";
  let description = [{
    An `oct.pass_turn` follows in the same block. Both do nothing on a chip without warpgroups.

        oct.take_turn
  }];
  let assemblyFormat = "attr-dict";
}

def Oct_PassTurnOp : Oct_Op<"pass_turn"> {
  let summary = "lets the next warpgroup take its turn";
  let assemblyFormat = "attr-dict";
}

def Oct_VoteOp : Oct_Op<"vote"> {
  let summary = "true in each warp that holds a true element, and perhaps in others";
  let description = [{
    It is the one scalar that a block may disagree on. So it only chooses between tiles, in an `arith.select`, or in an
    `scf.if` that only computes, and votes again.

        %any = oct.vote %moves : tensor<128x4xi1>
  }];
  let arguments = (ins Oct_Tile:$source);
  let results = (outs I1:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}
