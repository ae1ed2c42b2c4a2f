"""The op in plain PyTorch, run eagerly or through torch.compile."""

from collections.abc import Callable
from functools import partial

import torch

from bench.cases import AMAX_FLOOR, EPS, FP8_MAX, GROUP_SIZE
from bench.operands import Tensors
from bench.timing import Call


def _rms_norm(h: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return h * torch.rsqrt((h * h).mean(-1, keepdim=True) + EPS) * weight


def fused_rms_fp8_group_quant(
    x: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    x2: torch.Tensor | None = None,
    weight2: torch.Tensor | None = None,
) -> Tensors:
    h = x.float() + residual
    y = _rms_norm(h, weight).view(x.shape[0], -1, GROUP_SIZE)
    scale = y.abs().amax(-1, keepdim=True).clamp_min(AMAX_FLOOR) / FP8_MAX
    outputs = {
        "q": (y * scale.reciprocal()).to(torch.float8_e4m3fn).view(x.shape),
        "scale": scale.squeeze(-1),
        "residual_out": h.to(x.dtype),
    }
    if x2 is not None:
        outputs["y2"] = _rms_norm(x2.float(), weight2).to(x2.dtype)
    return outputs


def _calls(function: Callable[..., Tensors], inputs: list[Tensors]) -> list[Call]:
    return [partial(function, **tensors) for tensors in inputs]


def eager_calls(inputs: list[Tensors]) -> list[Call]:
    return _calls(fused_rms_fp8_group_quant, inputs)


def compiled_calls(inputs: list[Tensors]) -> list[Call]:
    # After too many shapes of one function, Dynamo would silently run it eagerly.
    torch.compiler.reset()
    compiled = torch.compile(
        fused_rms_fp8_group_quant, mode="max-autotune-no-cudagraphs", dynamic=False, fullgraph=True
    )
    return _calls(compiled, inputs)
