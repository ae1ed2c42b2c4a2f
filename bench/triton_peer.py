"""Launches and tunes the Triton kernels.

triton.autotune is not used: it times single launches between cache flushes, which cannot rank kernels of 3 us. Here
short graphs rank all the configurations, and the best few are then timed just as the winner will be.
"""

import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import triton

from bench import triton_configs, triton_kernels
from bench.cases import Case
from bench.operands import Tensors
from bench.timing import Call, Graph, l2_bytes
from bench.triton_configs import Config

FINALISTS = 3
SHORT_MIN_CALLS = 4
SHORT_WARM_SETS = 64

T = TypeVar("T")


def launch(case: Case, config: Config, inputs: Tensors, outputs: Tensors, compile_only: bool = False) -> Tensors:
    grid = (case.rows // config.rows, 2 if config.split else 1)
    arguments = triton_configs.arguments(case, config, inputs | outputs)
    _run(triton_kernels.fused_rms_fp8_group_quant, grid, compile_only, **arguments)
    return outputs


def tuned_calls(case: Case, inputs: list[Tensors], outputs: list[Tensors], dependent: bool) -> tuple[list[Call], str]:
    """The fastest configuration's calls, and its description."""

    def calls(config: Config) -> list[Call]:
        return [partial(launch, case, config, *tensors) for tensors in zip(inputs, outputs, strict=True)]

    def short_graph(config: Config) -> Graph:
        # Sets are left out only if all would stay in the L2 cache, so that the rest meet it in the same state.
        is_warm = len(inputs) * case.bytes_moved <= l2_bytes() // 2
        return Graph(calls(config)[: SHORT_WARM_SETS if is_warm else None], SHORT_MIN_CALLS)

    def ranked(candidates: Sequence[Config], graph: Callable[[Config], Graph], replays: int) -> list[Config]:
        _compile_all(partial(launch, case, config, inputs[0], outputs[0], compile_only=True) for config in candidates)
        return _fastest_first(candidates, graph, replays)

    finalists = ranked(triton_configs.candidates(case, dependent), short_graph, replays=3)[:FINALISTS]
    best = ranked(triton_configs.with_evictions(finalists), lambda config: Graph(calls(config)), replays=7)[0]
    return calls(best), str(best)


def tuned_copy(source: Any, destination: Any) -> tuple[Call, str]:
    """The fastest copy between two tensors of 4-byte elements, whose size is a large power of two."""

    def copy(block: int, warps: int, compile_only: bool = False) -> Tensors:
        grid = (source.numel() // block,)
        _run(
            triton_kernels.copy,
            grid,
            compile_only,
            source=source,
            destination=destination,
            block=block,
            num_warps=warps,
        )
        return {"destination": destination}

    candidates = [(512, 4), (1024, 4), (1024, 8), (2048, 4), (2048, 8), (2048, 16), (4096, 8), (8192, 16)]
    _compile_all(partial(copy, block, warps, compile_only=True) for block, warps in candidates)
    block, warps = _fastest_first(candidates, lambda config: Graph([partial(copy, *config)]), replays=3)[0]
    return partial(copy, block, warps), f"block={block}, warps={warps}"


def _run(kernel: Any, grid: tuple[int, ...], compile_only: bool, **arguments: Any) -> None:
    if compile_only:
        kernel.warmup(grid=grid, **arguments)
    else:
        kernel[grid](**arguments)


def _compile_all(compiles: Iterable[Call]) -> None:
    # A compile that fails here is tried again, and raises, at its first launch.
    with ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
        for compile_one in compiles:
            compile_one()


def _fastest_first(candidates: Sequence[T], graph: Callable[[T], Graph], replays: int) -> list[T]:
    times = {}
    for candidate in candidates:
        try:
            times[candidate] = statistics.median(graph(candidate).microseconds(replays))
        except triton.OutOfResources:
            continue
    return sorted(times, key=times.__getitem__)
