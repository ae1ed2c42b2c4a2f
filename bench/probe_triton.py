"""A fresh process that times Triton's first launch of each case named, and prints JSON.

    python -m bench.probe_triton ROWS,WIDTH...

Each case compiles one configuration, with no tuning: one tile a row, which is the least code for Triton to compile.
"""

import json
import sys
import time

import torch

from bench import reference, triton_peer
from bench.cases import Case
from bench.operands import empty_outputs, poison, random_inputs


def main(*shapes: str) -> None:
    launch_ms = []
    for shape in shapes:
        case = Case(*map(int, shape.split(",")))
        inputs, outputs = random_inputs(case, seed=0), empty_outputs(case)
        config = triton_peer.padded_config(case, warps=8)
        poison(outputs)
        torch.cuda.synchronize()
        start = time.perf_counter()
        triton_peer.launch(case, config, inputs, outputs)
        launch_ms.append((time.perf_counter() - start) * 1000)
        reference.check(inputs, outputs)
    print(json.dumps({"launch_ms": launch_ms}))


if __name__ == "__main__":
    main(*sys.argv[1:])
