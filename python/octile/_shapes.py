"""The ops' shape functions. The library works on numbers, so it is given an example of each symbolic extent, and the
symbols are then put back wherever an output is known to follow them. Any other output fixes the inputs' extents."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from octile import _memory
from octile._native import UsageError
from octile._table import NATIVE, OpInfo

Tensors = Mapping[str, torch.Tensor]

_UNKNOWN_EXTENT = 8

_LIKE = {
    "y2": "x2",
    "out": "q out_a",
    "out_q": "q",
    "out_scale": "q",
    "dq": "q",
    "dk": "k",
    "dv": "v",
    "dbias": "bias",
    "dweight": "weight",
    "dsinks": "sinks",
    **dict.fromkeys(("y", "q", "residual_out", "dx"), "x q"),
}
"""Outputs whose leading axes are those of the first of these inputs that the op has."""


def _example(extent: Any) -> int:
    if not isinstance(extent, torch.SymInt):
        return int(extent)
    if extent.node.hint is not None:
        return int(extent.node.hint)
    # It depends on data, as the count of the rows that a mask selects does.
    expression = extent.node.expr.xreplace(extent.node.shape_env.backed_var_to_val)
    return int(expression.subs(dict.fromkeys(expression.free_symbols, _UNKNOWN_EXTENT)))


def _symbolic_shape(name: str, shape: Sequence[int], inputs: Tensors, options: Mapping[str, Any]) -> list[Any] | None:
    if name in _LIKE:
        like = next(inputs[each] for each in _LIKE[name].split() if each in inputs)
        if name in ("out_scale", "dbias", "dsinks") or not shape:
            return list(like.shape[: len(shape)])
        last = (inputs["v"] if name in ("out", "out_q") and "v" in inputs else like).shape[-1]
        _fix(last)
        return [*like.shape[:-1], shape[-1]]
    if name == "lse":
        *batch, queries, heads, _ = inputs["q" if "q" in inputs else "out_a"].shape
        return [*batch, heads, queries]
    if name == "amax":
        return list(shape)
    by_rows = options.get("granularity", "group") in ("group", "row")
    if name in ("rstd", "mean") or (name == "scale" and by_rows and len(shape) == 2):
        *rows, columns = inputs["x"].shape
        _fix(columns)
        return [math.prod(rows), *shape[1:]]
    return None


def outputs_of(op: OpInfo, inputs: Tensors, options: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    first = next(iter(inputs.values()))
    for name, tensor in inputs.items():
        if tensor.device != first.device:
            raise UsageError(
                f"{op.name}: {name} is on {tensor.device}, but others are on {first.device}; move them to one device"
            )
    described = [
        (name, _memory.number_of(op.name, name, t.dtype), [*map(_example, t.shape)], [*map(_example, t.stride())])
        for name, t in inputs.items()
    ]
    examples = {name: _example(value) if isinstance(value, torch.SymInt) else value for name, value in options.items()}
    outputs = {}
    for name, type_number, shape, strides, _ in NATIVE[op.name].outputs(
        *_memory.dlpack_device(first.device), described, examples
    ):
        if name not in op.results:
            continue
        dtype, layout = _memory.DTYPES[type_number], options.get("scale_layout", "row_major")
        symbolic = _symbolic_shape(name, shape, inputs, options)
        if symbolic is not None and (name != "scale" or layout in ("row_major", "e8m0")):
            outputs[name] = first.new_empty(symbolic, dtype=dtype)
        elif symbolic is not None and layout == "column_major":
            outputs[name] = first.new_empty_strided(symbolic, (1, symbolic[0]), dtype=dtype)
        else:
            _fix_extents(inputs)
            outputs[name] = first.new_empty_strided(shape, strides, dtype=dtype)
    return outputs


def _fix_extents(inputs: Tensors) -> None:
    for tensor in inputs.values():
        for extent in tensor.shape:
            _fix(extent)


def _fix(extent: Any) -> None:
    """Makes the compiled graph hold for this value alone."""
    int(extent)
