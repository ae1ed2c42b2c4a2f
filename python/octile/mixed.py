"""Attention with one pass from Octile and the other from a back end of PyTorch. They meet in `out` and `lse`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from octile._calls import run
from octile._native import UsageError
from octile.dropin import autocast

_aten = torch.ops.aten


class _Mask(NamedTuple):
    is_causal: bool
    scale: float | None

    def options(self) -> dict[str, Any]:
        return {"causal": "top_left" if self.is_causal else "none", "softmax_scale": self.scale}


def _flip(*tensors: Tensor) -> list[Tensor]:
    """Between [B, S, H, D] and PyTorch's [B, H, S, D]."""
    return [tensor.transpose(1, 2) for tensor in tensors]


def _no_dropout(like: Tensor, shape: tuple[int, ...] = ()) -> Tensor:
    return like.new_zeros(shape, dtype=torch.int64)


def _forward(name: str, q: Tensor, k: Tensor, v: Tensor, mask: _Mask) -> tuple[Tensor, Tensor]:
    if name == "octile":
        results = run("attention", (q, k, v), mask.options())
        return results["out"], results["lse"]
    given, causal = _flip(q, k, v), {"is_causal": mask.is_causal, "scale": mask.scale}
    if name == "flash":
        op = (
            _aten._scaled_dot_product_flash_attention
            if q.is_cuda
            else _aten._scaled_dot_product_flash_attention_for_cpu
        )
        out, lse = op(*given, **causal)[:2]
    else:
        op = getattr(_aten, f"_scaled_dot_product_{name}_attention")
        out, lse = op(*given, None, True, **causal)[:2]
    return out.transpose(1, 2), lse.flatten(2)[..., : q.shape[1]]


def _backward(name: str, dout: Tensor, saved: tuple[Tensor, ...], mask: _Mask, deterministic: bool) -> list[Tensor]:
    q, k, v, out, lse = saved
    if name == "octile":
        return list(
            run("attention_backward", (*saved, dout), mask.options() | {"deterministic": deterministic}).values()
        )
    *given, out = _flip(dout.contiguous(), q, k, v, out)
    lse, lengths, scale = lse.contiguous(), (q.shape[1], k.shape[1]), {"scale": mask.scale}
    op: Callable[..., Any]
    if name == "flash" and not q.is_cuda:
        op = _aten._scaled_dot_product_flash_attention_for_cpu_backward
        return _flip(*op(*given, out, lse, 0.0, mask.is_causal, **scale))
    if name == "flash":
        op = _aten._scaled_dot_product_flash_attention_backward
        state = (_no_dropout(q, (2,)).view(torch.uint64), _no_dropout(q).view(torch.uint64))
        return _flip(*op(*given, out, lse, None, None, *lengths, 0.0, mask.is_causal, *state, **scale))
    state = (_no_dropout(q), _no_dropout(q))
    if name == "cudnn":
        op = _aten._scaled_dot_product_cudnn_attention_backward
        rest = (None, None, None, *lengths, 0.0, mask.is_causal)
        return _flip(*op(*given, out, lse.unsqueeze(-1), *state, *rest, **scale))
    op = _aten._scaled_dot_product_efficient_attention_backward
    padded = torch.nn.functional.pad(lse, (0, -lse.shape[-1] % 32), value=math.inf)
    return _flip(*op(*given, None, out, padded, *state, 0.0, [True, True, True, False], mask.is_causal, **scale)[:3])


class _Mixed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, names: tuple[str, str], mask: _Mask, fixed: bool) -> Tensor:
        out, lse = _forward(names[0], q, k, v, mask)
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.name, ctx.mask, ctx.fixed = names[1], mask, fixed
        return out

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
        return *_backward(ctx.name, dout, ctx.saved_tensors, ctx.mask, ctx.fixed), None, None, None


def _check(name: str, pass_: str, q: Tensor, k: Tensor, v: Tensor, is_causal: bool) -> None:
    choices = ("octile", "flash", "cudnn", "efficient") if q.is_cuda else ("octile", "flash")
    problem = None
    if name not in choices:
        problem = f"on {q.device.type} use one of {', '.join(choices)}"
    elif name == "octile":
        return
    elif not q.dim() == k.dim() == v.dim() == 4 or q.shape[::2] != k.shape[::2] or k.shape != v.shape:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in (q, k, v))
        problem = f"it takes [B, S, H, D] with the same B, H and D throughout, and not {shapes}; use 'octile'"
    elif any(tensor.stride(-1) != 1 or tensor.numel() == 0 for tensor in (q, k, v)):
        problem = "it needs tensors that are not empty, and whose last axis has a stride of 1; use 'octile'"
    elif is_causal and q.shape[1] != k.shape[1]:
        problem = f"back ends disagree on a causal mask over {q.shape[1]} queries and {k.shape[1]} keys; use 'octile'"
    if problem is not None:
        raise UsageError(f"mixed_attention: {pass_} is '{name}', but {problem}")


def mixed_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    forward: str = "octile",
    backward: str = "octile",
    is_causal: bool = False,
    softmax_scale: float | None = None,
) -> Tensor:
    """Attention on [B, S, H, D]. Each pass is 'octile', or PyTorch's 'flash', 'cudnn' or 'efficient'."""
    q, k, v = autocast(q, k, v)
    _check(forward, "forward", q, k, v, is_causal)
    _check(backward, "backward", q, k, v, is_causal)
    fixed = torch.are_deterministic_algorithms_enabled()
    return _Mixed.apply(q, k, v, (forward, backward), _Mask(is_causal, softmax_scale), fixed)
