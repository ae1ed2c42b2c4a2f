"""A fresh process that times Triton's first launch of each case named, and prints JSON.

    python -m bench.probe_triton ROWS,WIDTH...

Each case compiles one configuration, with no tuning: one tile a row, which is the least code for Triton to compile.
"""

import json
import sys
import time

import torch

from bench import reference, triton_configs, triton_peer
from bench.cases import fused
from bench.operands import empty_sets, poison, random_inputs


def main(*shapes: str) -> None:
    launch_ms = []
    for shape in shapes:
        case = fused(*map(int, shape.split(",")))
        inputs, outputs = random_inputs(case, 1)[0], empty_sets(case.outputs, 1)[0]
        config = triton_configs.padded(case, warps=8)
        poison(outputs)
        torch.cuda.synchronize()
        start = time.perf_counter()
        triton_peer.launch(case, config, inputs, outputs)
        launch_ms.append((time.perf_counter() - start) * 1000)
        reference.check(case, inputs, outputs)
    print(json.dumps({"launch_ms": launch_ms}))


if __name__ == "__main__":
    main(*sys.argv[1:])
