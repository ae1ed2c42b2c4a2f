"""A fresh process that times Octile's first launch of each case named, and prints JSON. It does not load PyTorch.

python -m bench.probe_octile LIBRARY ROWS,WIDTH...
"""

import ctypes
import json
import struct
import sys
import time
from ctypes import byref, c_int, c_size_t, c_uint64, c_ushort, c_void_p
from pathlib import Path

from bench.cases import FP8_MAX, Case, fused
from bench.octile_api import Arguments, Octile

BF16_ONE, BF16_TWO, E4M3FN_MAX = 0x3F80, 0x4000, 0x7E


class Driver:
    """The CUDA driver, with the first GPU's primary context current."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        device, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def call(self, function: str, *arguments: object) -> None:
        status = getattr(self._library, function)(*arguments)
        if status != 0:
            raise RuntimeError(f"{function} failed with CUDA error {status}")

    def allocate_ones(self, size: int) -> int:
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        self.call("cuMemsetD16_v2", address, c_ushort(BF16_ONE), c_size_t(size // 2))
        return address.value

    def read(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", buffer, c_uint64(address), c_size_t(size))
        return buffer.raw


def _megabytes(field: str) -> float:
    """VmHWM starts afresh at exec, where getrusage's peak would be the parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6


def _check_last_row(driver: Driver, case: Case, addresses: dict[str, int]) -> None:
    """With inputs of 1, h is 2 and y is 1, so every code is the largest one."""

    def last_row(name: str) -> bytes:
        row_bytes = case.outputs[name].size // case.rows
        return driver.read(addresses[name] + (case.rows - 1) * row_bytes, row_bytes)

    if (
        set(last_row("q")) != {E4M3FN_MAX}
        or set(struct.iter_unpack("H", last_row("residual_out"))) != {(BF16_TWO,)}
        or not all(abs(scale * FP8_MAX - 1) <= 1e-5 for (scale,) in struct.iter_unpack("f", last_row("scale")))
    ):
        raise RuntimeError(f"the result of {case.name} is wrong")


def main(library: str, *shapes: str) -> None:
    cases = [fused(*map(int, shape.split(","))) for shape in shapes]
    driver = Driver()
    addresses = [
        {name: driver.allocate_ones(operand.size) for name, operand in case.operands.items()} for case in cases
    ]
    driver.call("cuCtxSynchronize")
    before_mb = _megabytes("VmRSS")

    start = time.perf_counter()
    octile = Octile(Path(library))
    octile.open("cuda:0")
    load_ms = (time.perf_counter() - start) * 1000

    launch_ms = []
    for case, tensors in zip(cases, addresses, strict=True):
        arguments = Arguments(case, tensors)
        start = time.perf_counter()
        octile.run(arguments)
        launch_ms.append((time.perf_counter() - start) * 1000)
        driver.call("cuCtxSynchronize")
        _check_last_row(driver, case, tensors)

    report = {"launch_ms": launch_ms, "load_ms": load_ms, "compiles": octile.compiles, "disk_hits": octile.disk_hits}
    print(json.dumps(report | {"before_mb": before_mb, "peak_mb": _megabytes("VmHWM")}))


if __name__ == "__main__":
    main(*sys.argv[1:])
