"""Modules. The first two take the arguments and the state of their namesakes in torch.nn."""

from typing import Any

import torch

from octile._calls import run
from octile._native import UsageError


def _normalise(module: Any, op: str, x: torch.Tensor, residual: torch.Tensor | None, **named: Any) -> Any:
    shape = tuple(module.normalized_shape)
    if tuple(x.shape[-len(shape) :]) != shape:
        raise UsageError(f"{type(module).__name__}: x is {list(x.shape)}; pass a shape that ends in {list(shape)}")
    if residual is not None and residual.shape != x.shape:
        raise UsageError(
            f"{type(module).__name__}: residual is {list(residual.shape)}; pass that of x, {list(x.shape)}"
        )
    named |= {"x": x, "residual": residual, "weight": module.weight}
    if len(shape) > 1:
        named = {name: each.flatten(-len(shape)) if torch.is_tensor(each) else each for name, each in named.items()}
    results = run(op, (), named)
    if len(shape) > 1:
        results = {name: result.view(x.shape) for name, result in results.items()}
    return results["y"] if residual is None else (results["y"], results["residual_out"])


class RMSNorm(torch.nn.RMSNorm):
    def forward(self, x: torch.Tensor, residual: torch.Tensor | None = None) -> Any:
        """With a residual, it gives the norm of x + residual, and that sum."""
        eps = torch.finfo(torch.float32).eps if self.eps is None else self.eps
        return _normalise(self, "rms_norm", x, residual, eps=eps)


class LayerNorm(torch.nn.LayerNorm):
    def forward(self, x: torch.Tensor, residual: torch.Tensor | None = None) -> Any:
        """With a residual, it gives the norm of x + residual, and that sum."""
        return _normalise(self, "layer_norm", x, residual, bias=self.bias, eps=self.eps)


class SwishLayerNorm(torch.nn.LayerNorm):
    """x * sigmoid(LayerNorm(x))"""

    def forward(self, x: torch.Tensor, residual: torch.Tensor | None = None) -> Any:
        """With a residual, it gives the result for x + residual, and that sum."""
        return _normalise(self, "swish_layer_norm", x, residual, bias=self.bias, eps=self.eps)
