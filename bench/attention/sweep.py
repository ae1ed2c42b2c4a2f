"""Times attention with many sizes, to fill the tables in codegen/expand/attention. Each line of input is one sweep:

    long_bf16_4x4096x16x128 other_f16_8x700x12x80_causal / forward queries=128 keys=128,176 / forward

Before the first slash are rows, by name. After each is a form, and fields of Tiles with the values to combine. With no
fields, the tables choose. Every variant is checked, and timed beside cuDNN and the library's own choice.
"""

import argparse
import math
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from bench.attention import implementations, rows
from bench.attention.implementations import Implementation
from bench.attention.rows import BACKWARD, FORWARD, Row
from bench.attention.tables import Trial
from bench.attention.variants import Variant, variants
from bench.octile_api import OctileError
from bench.operands import DTYPES, Tensors
from bench.reference import WrongResultError
from bench.timing import interleaved

DEVICE = "cuda:0"
MODELS = {"fp8": "octile_all_fp8", "fp8_lse": "octile_all_fp8_lse", "paged": "octile_paged"}


@dataclass(frozen=True)
class Swept(Implementation):
    variant: Variant
    model: Implementation
    """The library's op that takes the same tensors."""

    def forward(self, row: Row, tensors: Tensors) -> Tensors:
        return self.model.forward(row, tensors) if self.variant.is_backward else self.backward(row, tensors)

    def backward(self, row: Row, tensors: Tensors) -> Tensors:
        written = {
            name: tensors["q"].new_empty(operand.shape, dtype=DTYPES[operand.dtype])
            for name, operand in self.variant.written(row).items()
        }
        addresses = {name: tensor.data_ptr() for name, tensor in (tensors | written).items()}
        self.variant.launch(row, DEVICE, addresses, torch.cuda.current_stream().cuda_stream)
        return {name: tensor for name, tensor in written.items() if name in {"out", "lse", "dq", "dk", "dv"}}

    def stored(self, row: Row, tensors: Tensors) -> Tensors:
        return self.model.stored(row, tensors)

    def as_seen(self, tensors: Tensors) -> Tensors:
        return self.model.as_seen(tensors)

    @property
    def in_fp8(self) -> bool:
        return self.model.in_fp8


def time_row(row: Row, tried: list[Variant], library: Path, replays: int) -> None:
    trial = Trial(row)
    for pass_ in rows.PASSES:
        entrants: dict[str, Implementation] = {}
        for variant in tried:
            if variant.is_backward == (pass_ == BACKWARD):
                model = MODELS.get(variant.form, "octile")
                entrants[variant.name] = Swept(variant, implementations.named(model, library))
        if not entrants:
            continue
        graphs = {}
        for name, entrant in (
            {name: implementations.named(name, library) for name in ("cudnn", "octile_pdl")} | entrants
        ).items():
            try:
                graphs[name] = trial.graph(entrant, pass_)
            except (OctileError, WrongResultError) as error:
                print(f"{row.name}: {name}: {error}")
        times = {name: statistics.median(each) for name, each in interleaved(graphs, replays).items()}
        print(f"{row.name}, {pass_}")
        for name, time in sorted(times.items(), key=lambda item: item[1]):
            ratio = times.get("cudnn", math.nan) / time
            print(f"{time:10.1f} us {row.flops(pass_) / time / 1e6:5.0f} TFLOP/s {ratio:6.3f}x  {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--replays", type=int, default=5)
    options = parser.parse_args()
    library, module = options.build / "lib/liboctile.so", options.build / "lib/libattention_sweep.so"

    work: dict[Row, list[Variant]] = {}
    for line in filter(str.strip, sys.stdin):
        names, *forms = line.split("/")
        for name in names.split():
            work.setdefault(rows.named(name), []).extend(each for form in forms for each in variants(module, form))

    torch.cuda.init()
    ours = implementations.named("octile", library)
    with ThreadPoolExecutor(4 * (os.cpu_count() or 1)) as pool:
        # What fails to compile is tried again, and reported, at its first launch.
        for row, tried in work.items():
            for variant in tried:
                pool.submit(variant.compile, row, DEVICE)
        passes = {(row, BACKWARD if each.is_backward else FORWARD) for row, tried in work.items() for each in tried}
        implementations.compile_ahead((ours, row, pass_) for row, pass_ in passes | {(row, FORWARD) for row in work})
    for row, tried in work.items():
        torch.cuda.empty_cache()
        time_row(row, tried, library, options.replays)


if __name__ == "__main__":
    main()
