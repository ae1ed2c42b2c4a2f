"""The gradients of the registered ops. A rule takes the call, and the gradients of those outputs that have one."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from octile._native import UsageError
from octile._table import OPS, OpInfo

Tensors = dict[str, torch.Tensor]

_STATISTICS = ("rstd", "mean", "amax", "scale", "scale_t", "out_scale")
"""They never have a gradient."""


@dataclass(frozen=True)
class _Call:
    op: OpInfo
    saved: Tensors
    options: dict[str, Any]
    wanted: frozenset[str]

    def options_for(self, op: str) -> dict[str, Any]:
        return {each.name: self.options[each.name] for each in OPS[op].options if each.name in self.options}


def _apply(op: str, tensors: Tensors, **options: Any) -> Tensors:
    info = OPS[op]
    places = getattr(torch.ops.octile, op).default(*(tensors.get(name) for name in info.inputs), **options)
    listed = zip(info.results, places if len(info.results) > 1 else (places,), strict=True)
    return {name: result for name, result in listed if result is not None}


def _norm(call: _Call, gradients: Tensors) -> Tensors:
    saved, kind = call.saved, call.op.name.removeprefix("swish_")
    if "y" not in gradients:
        return dict.fromkeys(("x", "residual"), gradients["residual_out"])
    if "rstd" not in saved:
        plain = {"x": saved.get("residual_out", saved.get("x"))}
        eps = call.options.get("eps")
        saved = saved | {name: t for name, t in _apply(kind, plain, eps=eps, stats=True).items() if name in _STATISTICS}
    tensors = saved | {"x": saved.get("residual_out", saved.get("x")), "dy": gradients["y"]}
    if "residual_out" in gradients:
        tensors["dresidual"] = gradients["residual_out"]
    options = {"gate": "none" if kind == call.op.name else "swish"} | call.options_for(f"{kind}_backward")
    found = _apply(f"{kind}_backward", tensors, **options)
    return {name[1:]: gradient for name, gradient in found.items()} | {"residual": found["dx"]}


def _attention(call: _Call, gradients: Tensors) -> Tensors:
    saved = call.saved
    if refused := [name for name in ("page_table", "q_scale", "k_scale", "v_scale") if name in saved]:
        raise UsageError(f"attention: a call with {refused[0]} has no backward pass; make it under torch.no_grad()")
    if "lse" not in saved or "out" not in saved:
        saved = saved | _apply("attention", saved, **call.options_for("attention_backward"))
    q = saved["q"]
    options = call.options_for("attention_backward") | {"schedule": None, "bias_grad": "bias" in call.wanted}
    options["deterministic"] = call.options.get("deterministic") or torch.are_deterministic_algorithms_enabled()

    def backward(**replaced: torch.Tensor) -> Tensors:
        found = _apply("attention_backward", saved | replaced, **options)
        return {name[1:]: gradient for name, gradient in found.items()}

    found = backward(out=saved["out"].to(q.dtype), dout=gradients["out"].to(q.dtype)) if "out" in gradients else {}
    if "lse" in gradients:
        # With values of 0, a score's gradient is -p * (dout . out), and that of lse is p. Two columns keep its digits.
        slope = gradients["lse"].mT.unsqueeze(-1) / (math.log(2) if call.options.get("lse_base") == "2" else 1)
        dout = torch.nn.functional.pad(torch.cat((slope, slope - slope.to(q.dtype)), -1).to(q.dtype), (0, 6))
        values = q.new_zeros((*saved["v"].shape[:-1], 8))
        for name, gradient in backward(v=values, out=torch.full_like(dout, -1), dout=dout).items():
            if name != "v":
                found[name] = found[name] + gradient if name in found else gradient
    return found


def _merge_attention(call: _Call, gradients: Tensors) -> Tensors:
    saved, unit = call.saved, math.log(2) if call.options.get("lse_base") == "2" else 1
    queries = saved["out_a"].shape[-3]
    lses = torch.stack([saved[f"lse_{part}"][..., :queries] for part in "ab"])
    is_empty = lses.isinf()
    shares = (lses * unit).masked_fill(is_empty, -math.inf).softmax(0).masked_fill(is_empty, 0)
    slopes, found = shares * gradients.get("lse", 0), {}
    if "out" in gradients:
        dout = gradients["out"].float()
        dots = torch.stack([(dout * saved[f"out_{part}"]).sum(-1).mT for part in "ab"]).masked_fill(is_empty, 0)
        slopes = slopes + unit * shares * (dots - (shares * dots).sum(0))
        found = {f"out_{part}": dout * share.mT.unsqueeze(-1) for part, share in zip("ab", shares, strict=True)}
    for part, slope in zip("ab", slopes, strict=True):
        found[f"lse_{part}"] = torch.nn.functional.pad(slope, (0, saved[f"lse_{part}"].shape[-1] - queries))
    return found


def _silu_mul(call: _Call, gradients: Tensors) -> Tensors:
    (u, v), dy = call.saved["x"].float().chunk(2, -1), gradients["y"]
    gate = u.sigmoid()
    return {"x": torch.cat((dy * v * gate * (1 + u * (1 - gate)), dy * u * gate), -1)}


@dataclass(frozen=True)
class _Rule:
    gradients: Callable[[_Call, Tensors], Tensors]
    through: tuple[str, ...]
    """The outputs whose gradients it takes."""
    kept: tuple[str, ...] = ()
    """The outputs that it reads."""


_RULES = {
    **dict.fromkeys(
        ("rms_norm", "layer_norm", "swish_rms_norm", "swish_layer_norm"),
        _Rule(_norm, ("y", "residual_out"), ("residual_out", "rstd", "mean")),
    ),
    "attention": _Rule(_attention, ("out", "lse"), ("out", "lse")),
    "merge_attention": _Rule(_merge_attention, ("out", "lse")),
    "silu_mul": _Rule(_silu_mul, ("y",)),
    "cast": _Rule(lambda call, gradients: {"x": gradients["y"]}, ("y",)),
}


def _save(op: OpInfo, ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Any) -> None:
    places = zip(op.results, output if len(op.results) > 1 else (output,), strict=True)
    outputs = {name: tensor for name, tensor in places if tensor is not None}
    given = {name: tensor for name, tensor in zip(op.inputs, inputs, strict=True) if tensor is not None}
    ctx.mark_non_differentiable(*(tensor for name, tensor in outputs.items() if name in _STATISTICS))
    ctx.set_materialize_grads(False)
    ctx.types = {name: tensor.dtype for name, tensor in given.items() if tensor.requires_grad}
    ctx.options = {name: value for name, value in keyword_only_inputs.items() if value is not None}

    saved = {}
    if op.name in _RULES and op.name != "cast":
        saved = given | {name: outputs[name] for name in _RULES[op.name].kept if name in outputs}
    if "residual_out" in saved:
        del saved["x"], saved["residual"]
    ctx.names = tuple(saved)
    ctx.save_for_backward(*saved.values())


def _backward(op: OpInfo, ctx: Any, *places: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
    listed = zip(op.results, places, strict=True)
    gradients = {name: gradient for name, gradient in listed if gradient is not None and name not in _STATISTICS}
    rule = _RULES.get(op.name)
    if gradients and op.name.endswith("_backward"):
        raise UsageError(f"{op.name.removesuffix('_backward')}: it has no second derivative; use PyTorch's own op")
    if refused := [name for name in gradients if rule is None or name not in rule.through]:
        raise UsageError(f"{op.name}: {refused[0]} has no gradient; detach it, or make the call under torch.no_grad()")
    found = {}
    if rule is not None and gradients:
        saved = dict(zip(ctx.names, ctx.saved_tensors, strict=True))
        found = rule.gradients(_Call(op, saved, ctx.options, frozenset(ctx.types)), gradients)
    each = (found[name].to(ctx.types[name]) if name in found and name in ctx.types else None for name in op.inputs)
    return tuple(each)[: len(ctx.needs_input_grad)]


def register(op: OpInfo, library: torch.library.Library) -> None:
    backward, save = functools.partial(_backward, op), functools.partial(_save, op)
    torch.library.register_autograd(f"octile::{op.name}", backward, setup_context=save, lib=library)
