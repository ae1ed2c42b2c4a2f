"""Each op's results before they are rounded or quantised, in PyTorch. The peers take f32, and the checks f64."""

from collections.abc import Callable

import torch

from bench.cases import EPS, FUSED_OP
from bench.operands import Tensors

Formula = Callable[[Tensors, torch.dtype], Tensors]
"""What is quantised is named y."""


def _normalise(h: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return h * torch.rsqrt((h * h).mean(-1, keepdim=True) + EPS) * weight


def _identity(inputs: Tensors, dtype: torch.dtype) -> Tensors:
    return {"y": inputs["x"].to(dtype)}


def _rms_norm(inputs: Tensors, dtype: torch.dtype) -> Tensors:
    results = {}
    h = inputs["x"].to(dtype)
    if "residual" in inputs:
        h = results["residual_out"] = h + inputs["residual"]
    results["y"] = _normalise(h, inputs["weight"])
    if "x2" in inputs:
        results["y2"] = _normalise(inputs["x2"].to(dtype), inputs["weight2"])
    return results


def _layer_norm(inputs: Tensors, dtype: torch.dtype) -> Tensors:
    h, weight, bias = (inputs[name].to(dtype) for name in ("x", "weight", "bias"))
    return {"y": torch.nn.functional.layer_norm(h, weight.shape, weight, bias, EPS)}


def _swish_layer_norm(inputs: Tensors, dtype: torch.dtype) -> Tensors:
    return {"y": inputs["x"] * _layer_norm(inputs, dtype)["y"].sigmoid()}


def _silu_mul(inputs: Tensors, dtype: torch.dtype) -> Tensors:
    u, v = inputs["x"].chunk(2, -1)
    return {"y": torch.nn.functional.silu(u.to(dtype)) * v}


def _norm_backward(inputs: Tensors, dtype: torch.dtype) -> Tensors:
    h, dy, rstd = inputs["x"].to(dtype), inputs["dy"].to(dtype), inputs["rstd"][:, None]
    centred = "mean" in inputs
    n = (h - inputs["mean"][:, None] if centred else h) * rstd
    dn = dy * inputs["weight"]
    dh = dn - n * (dn * n).mean(-1, keepdim=True)
    results = {"dx": (dh - dn.mean(-1, keepdim=True) if centred else dh) * rstd, "dweight": (dy * n).sum(0)}
    if "bias" in inputs:
        results["dbias"] = dy.sum(0)
    return results


FORMULAS: dict[str, Formula] = {
    "quantize": _identity,
    "rms_norm": _rms_norm,
    FUSED_OP: _rms_norm,
    "layer_norm": _layer_norm,
    "swish_layer_norm": _swish_layer_norm,
    "silu_mul": _silu_mul,
    "rms_norm_backward": _norm_backward,
    "layer_norm_backward": _norm_backward,
}
