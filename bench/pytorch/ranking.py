"""A stack of Linear and swish LayerNorm, with the FP8 pass and without: python -m bench.pytorch.ranking"""

import argparse
import copy
import itertools
import statistics
from collections.abc import Callable

import torch
from torch import Tensor, nn

import octile
from bench.timing import Graph, interleaved

WIDTHS, BATCH = (512, 1024, 2048, 4096, 2048, 1024, 512, 512), 16384
FP8 = torch.float8_e4m3fn


class SwishLayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(super().forward(x))


def _by_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    wide, largest = x.float(), torch.finfo(FP8).max
    scales = wide.abs().amax(1, keepdim=True).clamp_min(1e-10) / largest
    return (wide * (1 / scales)).clamp(-largest, largest).to(FP8), scales


class Fp8Linear(nn.Module):
    """The same product as the pass gives, with the quantisation left to torch.compile."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.codes, self.scales = map(nn.Buffer, _by_rows(linear.weight.detach()))
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        codes, scales = _by_rows(x)
        factors = (codes, self.codes.t(), scales, self.scales.t())
        return torch._scaled_mm(*factors, self.bias, out_dtype=x.dtype, use_fast_accum=True)


def _stack() -> nn.Sequential:
    layers = [each for a, b in itertools.pairwise(WIDTHS) for each in (nn.Linear(a, b), SwishLayerNorm(b))]
    return nn.Sequential(*layers[:-1]).to("cuda", torch.bfloat16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", default="max-autotune-no-cudagraphs", help="of torch.compile, for all three")
    mode = parser.parse_args().mode
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model, x = _stack(), torch.randn(BATCH, WIDTHS[0], device="cuda", dtype=torch.bfloat16)
    in_fp8 = nn.Sequential(model[0], *(Fp8Linear(each) if isinstance(each, nn.Linear) else each for each in model[1:]))
    backend = octile.fp8.Backend()
    options = torch._inductor.list_mode_options(mode)
    # Inductor would spend minutes on each FP8 product's templates, of which the best takes twice cuBLAS's time.
    fp8_options = options | {"max_autotune_gemm_backends": "ATEN"}
    contenders = {
        "Octile's pass": torch.compile(model, backend=backend, options=fp8_options, dynamic=False),
        "torch.compile, bf16": torch.compile(model, options=options, dynamic=False),
        "torch.compile, FP8": torch.compile(in_fp8, options=fp8_options, dynamic=False),
    }
    exact = copy.deepcopy(model).double()(x[:1024].double())

    def graph_of(function: Callable[[Tensor], Tensor]) -> Graph:
        return Graph([lambda: {"y": function(x)}], min_calls=4)

    graphs = {name: graph_of(function) for name, function in contenders.items()}
    times = {name: statistics.median(each) for name, each in interleaved(graphs, 15).items()}
    print(f"{backend.report}\n\n{torch.cuda.get_device_name()}, mode {mode}\n")
    print("| | us | Over Octile's | Error |\n|---|---:|---:|---:|")
    for name, time in times.items():
        error = float((graphs[name].outputs[0]["y"][:1024] - exact).norm() / exact.norm())
        print(f"| {name} | {time:.0f} | {time / next(iter(times.values())):.3f} | {error:.2%} |")


if __name__ == "__main__":
    main()
