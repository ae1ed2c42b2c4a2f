"""Fills Triton's caches with every kernel that the tuner may try, on all the host's cores.

Triton's front end holds the GIL, so the workers are processes. They load neither PyTorch nor the GPU's driver.
"""

import contextlib
import multiprocessing
import os
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import triton
import triton.language as tl

from bench import triton_configs, triton_kernels
from bench.cases import Case
from bench.triton_configs import Config

_DTYPES = {"f32": tl.float32, "bf16": tl.bfloat16, "e4m3fn": tl.float8e4nv}


@dataclass(frozen=True)
class _CompileOnlyDriver:
    """What Triton asks of its driver on the way to a compile."""

    target: Any

    def get_current_target(self) -> Any:
        return self.target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def fill(runs: Iterable[tuple[Case, bool]]) -> None:
    """Takes each case with whether its launch is dependent."""
    kernels = {
        (case.width, case.width2, config): case
        for case, dependent in runs
        for config in triton_configs.with_evictions(triton_configs.candidates(case, dependent))
    }
    driver = _CompileOnlyDriver(triton.runtime.driver.active.get_current_target())
    workers = min(len(os.sched_getaffinity(0)), len(kernels))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _use_driver, (driver,)) as pool:
        # Lanes with the most elements take longest to compile, so they go first.
        order = sorted(kernels, key=lambda key: -(key[0] + key[1]) * key[2].rows / key[2].warps)
        for future in [pool.submit(_compile, kernels[key], key[2]) for key in order]:
            future.result()
    # They are read in now, since torch.compile points Triton at another folder.
    for (_, _, config), case in kernels.items():
        _compile(case, config)


def _use_driver(driver: _CompileOnlyDriver) -> None:
    triton.runtime.driver.set_active(driver)


def _compile(case: Case, config: Config) -> None:
    tensors = {name: triton.MockTensor(_DTYPES[operand.dtype]) for name, operand in case.operands.items()}
    kernel: Any = triton_kernels.fused_rms_fp8_group_quant
    # A compile that fails here is tried again, and raises, at its first launch.
    with contextlib.suppress(triton.TritonError):
        kernel.warmup(grid=(1,), **triton_configs.arguments(case, config, tensors))
