"""Launches and tunes the Triton kernels.

triton.autotune is not used: it times single launches between cache flushes, which cannot rank kernels of 3 us. Here a
configuration is timed just as the winner will be, and all are compiled at once on the host's cores.
"""

import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import triton

from bench import triton_kernels
from bench.cases import EPS, Case
from bench.operands import Tensors
from bench.timing import Call, Graph

WARPS = (1, 2, 4, 8, 16, 32)
ELEMENTS_PER_WARP = 32 * 8  # One 16-byte load of bf16 a lane.
MAX_ELEMENTS_PER_LANE = 128  # More would spill.
FINALISTS = 3

T = TypeVar("T")


@dataclass(frozen=True)
class Config:
    warps: int
    chunk: int
    chunk2: int
    split: bool = False
    eviction: str = ""
    dependent: bool = False


def _power_of_two(width: int) -> int:
    return 1 << max(width - 1, 0).bit_length()


def padded_config(case: Case, warps: int) -> Config:
    """The usual kernel: one tile a row."""
    return Config(warps, _power_of_two(case.width), _power_of_two(case.width2))


def configs(case: Case, dependent: bool) -> list[Config]:
    widest = max(case.width, case.width2)
    found = []
    for warps in WARPS:
        if not 2 <= widest / (32 * warps) <= MAX_ELEMENTS_PER_LANE:
            continue
        padded = padded_config(case, warps)
        step = warps * ELEMENTS_PER_WARP
        for config in (padded, Config(warps, min(step, padded.chunk), min(step, padded.chunk2))):
            for split in (False, True) if case.width2 else (False,):
                found.append(replace(config, split=split, dependent=dependent))
    return list(dict.fromkeys(found))


def launch(case: Case, config: Config, inputs: Tensors, outputs: Tensors, compile_only: bool = False) -> Tensors:
    _run(
        triton_kernels.fused_rms_fp8_group_quant,
        (case.rows, 2 if config.split else 1),
        compile_only,
        **({"x2": None, "weight2": None, "y2": None} | inputs | outputs),
        eps=EPS,
        width=case.width,
        width2=case.width2,
        chunk=config.chunk,
        chunk2=config.chunk2,
        split=config.split,
        eviction=config.eviction,
        dependent=config.dependent,
        num_warps=config.warps,
        launch_pdl=config.dependent,
    )
    return outputs


def tuned_calls(case: Case, inputs: list[Tensors], outputs: list[Tensors], dependent: bool) -> tuple[list[Call], str]:
    """The fastest configuration's calls, and its description."""

    def calls(config: Config) -> list[Call]:
        return [partial(launch, case, config, *tensors) for tensors in zip(inputs, outputs, strict=True)]

    def ranked(candidates: Sequence[Config], replays: int) -> list[Config]:
        _compile_all(partial(launch, case, config, inputs[0], outputs[0], compile_only=True) for config in candidates)
        return _fastest_first(candidates, calls, replays)

    finalists = ranked(configs(case, dependent), replays=3)[:FINALISTS]
    best = ranked(finalists + [replace(config, eviction="evict_first") for config in finalists], replays=7)[0]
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
    block, warps = _fastest_first(candidates, lambda config: [partial(copy, *config)], replays=3)[0]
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


def _fastest_first(candidates: Sequence[T], calls: Callable[[T], list[Call]], replays: int) -> list[T]:
    times = {}
    for candidate in candidates:
        try:
            times[candidate] = statistics.median(Graph(calls(candidate)).microseconds(replays))
        except triton.OutOfResources:
            continue
    return sorted(times, key=times.__getitem__)
