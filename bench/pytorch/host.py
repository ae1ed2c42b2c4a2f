"""The host's time for one warm call on a tiny tensor: python -m bench.pytorch.host"""

import statistics
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl

import octile

ROWS, WIDTH, EPS = 4, 256, 1e-6
CALLS, ROUNDS = 500, 41  # A round's launches fit the driver's queue, so the host never waits for the device.


@triton.jit
def _rms_norm(x: tl.tensor, weight: tl.tensor, y: tl.tensor, eps: tl.tensor, width: tl.constexpr) -> None:
    columns = tl.arange(0, width)
    row = tl.load(x + tl.program_id(0) * width + columns).to(tl.float32)
    scaled = row * tl.rsqrt(tl.sum(row * row) / width + eps) * tl.load(weight + columns)
    tl.store(y + tl.program_id(0) * width + columns, scaled.to(y.dtype.element_ty))


def _microseconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    x, weight = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in ((ROWS, WIDTH), (WIDTH,)))
    y, expected = torch.empty_like(x), torch.nn.functional.rms_norm(x, (WIDTH,), weight, EPS)
    writers: dict[str, Callable[[], object]] = {
        "octile.rms_norm, into y": lambda: octile.rms_norm(x, weight, eps=EPS, y=y),
        "Triton, into y": lambda: _rms_norm[(ROWS,)](x, weight, y, EPS, WIDTH),
    }
    for write in writers.values():
        y.zero_()
        write()
        torch.testing.assert_close(y, expected)
    calls = writers | {
        "torch.mul, into y": lambda: torch.mul(x, weight, out=y),
        "octile.rms_norm": lambda: octile.rms_norm(x, weight, eps=EPS),
        "torch.ops.octile.rms_norm": lambda: torch.ops.octile.rms_norm.default(x, weight, eps=EPS),
        "torch.nn.functional.rms_norm": lambda: torch.nn.functional.rms_norm(x, (WIDTH,), weight, EPS),
    }
    rounds = [{name: _microseconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    print(f"{torch.cuda.get_device_name()}\n\n| Call | us |\n|---|---:|")
    for name in calls:
        print(f"| {name} | {statistics.median(each[name] for each in rounds):.2f} |")


if __name__ == "__main__":
    main()
