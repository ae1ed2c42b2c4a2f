"""The configurations of the Triton kernel that the tuner tries. This file does not use PyTorch."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.cases import EPS, GROUP_SIZE, Case

WARPS = (1, 2, 4, 8, 16, 32)
ELEMENTS_PER_WARP = 32 * 8  # One 16-byte load of bf16 a lane.
MAX_ELEMENTS_PER_LANE = 128  # More would spill.

NARROW_WIDTH = 2048  # Up to here, a program may take several rows.
NARROW_ROWS = (2, 4, 8, 16, 32)
NARROW_WARPS = (1, 2, 4, 8)
NARROW_ELEMENTS_PER_LANE = (8, 16, 32)


@dataclass(frozen=True)
class Config:
    warps: int
    chunk: int
    chunk2: int
    rows: int = 1
    """Of a program. It divides the row count, so that the kernel needs no mask for rows."""
    split: bool = False
    eviction: str = ""
    dependent: bool = False


def padded(case: Case, warps: int) -> Config:
    """The usual kernel: one tile a row."""
    return Config(warps, _power_of_two(case.width), _power_of_two(case.width2))


def candidates(case: Case, dependent: bool) -> list[Config]:
    """The row count only rules some out: no kernel's code depends on it."""
    found = itertools.chain(_one_row(case), _several_rows(case))
    return list(dict.fromkeys(replace(config, dependent=dependent) for config in found if case.rows % config.rows == 0))


def with_evictions(configs: Sequence[Config]) -> list[Config]:
    return [replace(config, eviction=eviction) for eviction in ("", "evict_first") for config in configs]


def arguments(case: Case, config: Config, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """All that the kernel is launched with, but for its grid."""
    return {
        "x2": None,
        "weight2": None,
        "y2": None,
        **tensors,
        "eps": EPS,
        "width": case.width,
        "width2": case.width2,
        "chunk": config.chunk,
        "chunk2": config.chunk2,
        "rows": config.rows,
        "split": config.split,
        "eviction": config.eviction,
        "dependent": config.dependent,
        "num_warps": config.warps,
        "launch_pdl": config.dependent,
    }


def _power_of_two(width: int) -> int:
    return 1 << max(width - 1, 0).bit_length()


def _chunkings(case: Case, warps: int, rows: int) -> Iterator[Config]:
    whole = replace(padded(case, warps), rows=rows)
    step = max(warps * ELEMENTS_PER_WARP // rows, GROUP_SIZE)
    # Rows that are not 16-byte aligned are loaded an element at a time, so smaller chunks lose nothing, and pad less.
    for chunk in (max(whole.chunk, whole.chunk2), step, *([GROUP_SIZE] if case.width % 8 else [])):
        yield replace(whole, chunk=min(chunk, whole.chunk), chunk2=min(chunk, whole.chunk2))


def _one_row(case: Case) -> Iterator[Config]:
    for warps in WARPS:
        if 2 <= max(case.width, case.width2) / (32 * warps) <= MAX_ELEMENTS_PER_LANE:
            for config in _chunkings(case, warps, rows=1):
                yield from (replace(config, split=split) for split in ((False, True) if case.width2 else (False,)))


def _several_rows(case: Case) -> Iterator[Config]:
    if case.width > NARROW_WIDTH or case.width2:
        return
    for rows, warps in itertools.product(NARROW_ROWS, NARROW_WARPS):
        per_lane = rows * _power_of_two(case.width) / (32 * warps)
        # With half a warp a row, the sums need no barrier, which may be worth more registers.
        if per_lane in NARROW_ELEMENTS_PER_LANE or (rows == 2 * warps and per_lane <= MAX_ELEMENTS_PER_LANE // 2):
            yield from _chunkings(case, warps, rows)
