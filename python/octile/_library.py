"""Registers each op as torch.ops.octile.NAME. It takes the op's inputs, and its options by keyword, and gives a place
to each output, with None for those that the call lacks."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from octile import _autograd, _shapes
from octile._native import UsageError
from octile._table import BOOLEAN, CHOICE, INTEGER, NATIVE, OPS, REAL, OpInfo

_SCHEMA_TYPES = {BOOLEAN: "bool", INTEGER: "SymInt", REAL: "float", CHOICE: "str"}
_library = torch.library.Library("octile", "DEF")


def _schema(op: OpInfo) -> str:
    inputs = [f"Tensor? {t.name}=None" if t.is_optional else f"Tensor {t.name}" for t in op.tensors if not t.is_output]
    options = [f"{_SCHEMA_TYPES[option.type]}? {option.name}=None" for option in op.options]
    options += ["bool lse=True"] if op.may_omit_lse else []
    results = ", ".join(f"Tensor? {name}" for name in op.results)
    return f"{op.name}({', '.join([*inputs, '*', *options])}) -> ({results})"


def _placed(op: OpInfo, results: Mapping[str, torch.Tensor]) -> Any:
    places = tuple(results.get(name) for name in op.results)
    return places[0] if len(places) == 1 else places


def _run(op: OpInfo, *inputs: torch.Tensor | None, **options: Any) -> Any:
    return _placed(op, NATIVE[op.name].run(inputs, options))


def _fake(op: OpInfo, *inputs: torch.Tensor | None, **options: Any) -> Any:
    tensors = {name: tensor for name, tensor in zip(op.inputs, inputs, strict=False) if tensor is not None}
    given = {name: value for name, value in options.items() if value is not None}
    return _placed(op, _shapes.outputs_of(op, tensors, given))


for _op in OPS.values():
    _library.define(_schema(_op), tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(_op.name, functools.partial(_run, _op), "CompositeExplicitAutograd")
    torch.library.register_fake(f"octile::{_op.name}", functools.partial(_fake, _op), lib=_library)
    _autograd.register(_op, _library)

_OPTION_TYPES = {op.name: {option.name: option.type for option in op.options} for op in OPS.values()}


_ASKED_FOR_BY = {
    "amax": "amax",
    "dbias": "bias_grad",
    "mean": "stats",
    "q_t": "transpose",
    "rstd": "stats",
    "y": "keep_unquantized",
}
"""To pass an output is to ask for it."""


def _for_schema(op: str, name: str, value: Any) -> Any:
    kind = _OPTION_TYPES[op][name]
    if kind == CHOICE:
        return str(value)
    if not isinstance(value, str):
        return value
    if value == "auto":
        return None
    raise UsageError(
        f"{op}: {name} is the text '{value}'; pass a Python {_SCHEMA_TYPES[kind].removeprefix('Sym').lower()}"
    )


def _require_tensor(op: str, name: str, value: Any) -> None:
    if value is not None and not isinstance(value, torch.Tensor):
        raise TypeError(f"{op}: {name} is of type {type(value).__name__}; pass a torch.Tensor")


def call(op_name: str, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """The way of a call that PyTorch must see. Outputs that were passed are written by a copy."""
    op = OPS[op_name]
    tensors = dict(zip(op.inputs, inputs, strict=False))
    options, targets = {}, {}
    for name, value in named.items():
        if name in op.inputs:
            tensors[name] = value
        elif name in op.results and isinstance(value, torch.Tensor):
            targets[name] = value
        elif name in _OPTION_TYPES[op_name]:
            options[name] = None if value is None else _for_schema(op_name, name, value)
        elif name not in (*op.results, "workspace"):
            names = ", ".join((*op.inputs, *op.results, *_OPTION_TYPES[op_name]))
            raise UsageError(f"{op_name}: it has no argument '{name}'; use {names}")
        elif not (name == "lse" and isinstance(value, bool)):
            _require_tensor(op_name, name, value)
    for name, value in tensors.items():
        _require_tensor(op_name, name, value)
    for name in targets:
        asks = _ASKED_FOR_BY.get(name, "")
        if asks in _OPTION_TYPES[op_name] and (
            name != "y" or options.get("format", "fp8" if "x2" in op.inputs else None) not in (None, "none")
        ):
            options[asks] = True

    # The backward pass would otherwise have to compute these again.
    trains = torch.is_grad_enabled() and any(isinstance(t, torch.Tensor) and t.requires_grad for t in tensors.values())
    unasked: tuple[str, ...] = ()
    if op.may_omit_lse and named.get("lse") is False:
        options["lse"], unasked = trains, ("lse",)
    if trains and "rstd" in op.results and not options.get("stats"):
        options["stats"], unasked = True, ("rstd", "mean")

    places = getattr(torch.ops.octile, op_name).default(*(tensors.get(name) for name in op.inputs), **options)
    listed = zip(op.results, places if len(op.results) > 1 else (places,), strict=True)
    results = {name: result for name, result in listed if result is not None and name not in unasked}
    for name, target in targets.items():
        results[name] = _copied(op_name, name, target, results.get(name))
    return results


def _copied(op: str, name: str, target: torch.Tensor, result: torch.Tensor | None) -> torch.Tensor:
    if result is None:
        raise UsageError(f"{op}: {name} was passed, but these options do not give it; leave it out, or change them")
    if target.shape != result.shape or target.dtype != result.dtype:
        raise UsageError(
            f"{op}: {name} is {target.dtype} {list(target.shape)}; pass {result.dtype} {list(result.shape)}"
        )
    return target.copy_(torch.maximum(target, result) if name == "amax" else result)
