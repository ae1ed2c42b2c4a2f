"""Tells what a piece of a graph computes, however it is spelt, by running it in f64 on random rows.

Only analytic ops are admitted. Two analytic functions that agree at random points are the same function, which would
not hold with a clamp or a comparison among them.
"""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from octile.fp8._graph import argument, aten, example, kind_of

TYPES = (torch.float32, torch.float16, torch.bfloat16)
_CASTS = {aten._to_copy, aten.to, aten.type_as, torch.ops.prims.convert_element_type}
_COPIES = {aten.clone, aten.contiguous, aten.detach, aten.alias}
GATES = {aten.sigmoid, aten.silu, aten.exp, aten.tanh}
_ARITHMETIC = {
    *(aten.add, aten.sub, aten.rsub, aten.mul, aten.div, aten.true_divide, aten.neg, aten.reciprocal),
    *(aten.pow, aten.square, aten.sqrt, aten.rsqrt, aten.unsqueeze, operator.getitem),
}
_RMS_NORMS = {aten.rms_norm, aten._fused_rms_norm}
REDUCTIONS = {
    *(aten.mean, aten.sum, aten.var, aten.var_mean, aten.std, aten.linalg_vector_norm),
    *(aten.layer_norm, aten.native_layer_norm, *_RMS_NORMS),
}
_DEFAULT_EPSILONS = (0.0, 1e-5, torch.finfo(torch.float32).eps)


class Norm(NamedTuple):
    op: str
    gate: str
    eps: float
    weight: Node | None
    bias: Node | None


def is_copy(node: Node) -> bool:
    return kind_of(node) in _CASTS | _COPIES


def is_admitted(node: Node) -> bool:
    kind = kind_of(node)
    if kind is operator.getitem:
        return kind_of(node.args[0]) in REDUCTIONS
    if kind in _CASTS:
        value, source = example(node), example(node.args[0])
        return value is not None and source is not None and value.dtype in TYPES and value.device == source.device
    if kind is aten.linalg_vector_norm:
        return bool(argument(node, 1, "ord", 2) == 2)
    return kind in _COPIES | GATES | _ARITHMETIC | REDUCTIONS and node.kwargs.get("rounding_mode") is None


def _evaluate(region: Sequence[Node], leaves: dict[Node, Tensor]) -> Tensor | None:
    values: dict[Node, Any] = dict(leaves)
    for node in region:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        kwargs = {name: value for name, value in kwargs.items() if name != "dtype"}
        try:
            if is_copy(node):
                values[node] = args[0]
            elif kind_of(node) in _RMS_NORMS:
                eps = argument(node, 3, "eps")
                weight = args[2] if len(args) > 2 else kwargs.get("weight")
                result = aten.rms_norm(*args[:2], weight, _DEFAULT_EPSILONS[-1] if eps is None else eps)
                values[node] = result if kind_of(node) is aten.rms_norm else (result,)
            else:
                values[node] = node.target(*args, **kwargs)
        except (RuntimeError, IndexError):  # It is about other axes than the last.
            return None
    return values[region[-1]]


def _rows_like(node: Node, generator: torch.Generator) -> Tensor:
    """Of several sizes, so that an epsilon shows."""
    *leading, columns = example(node).shape
    shape = (*(2 + axis % 2 for axis in range(len(leading))), int(columns))
    rows = torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu") + 0.5
    sizes = torch.logspace(-3, 0.3, rows[..., 0].numel(), dtype=torch.float64, device="cpu")
    return rows * sizes.view(*shape[:-1], 1) if leading else rows * 0.1


def _agree(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and bool(((found - expected).abs() <= 1e-11 * (1 + expected.abs())).all())


def _epsilons(region: Sequence[Node]) -> list[float]:
    numbers: list[Any] = []
    for node in region:
        map_aggregate((node.args, node.kwargs), numbers.append)
    return list(dict.fromkeys([*(n for n in numbers if isinstance(n, float) and 0 < n <= 1), *_DEFAULT_EPSILONS]))


def _norms(x: Tensor, vectors: dict[Node, Tensor], epsilons: Sequence[float]) -> Iterator[tuple[Norm, Tensor]]:
    roles = set(itertools.permutations([*vectors, None, None][:2]))
    for op, eps, (weight, bias) in itertools.product(("rms_norm", "layer_norm"), epsilons, roles):
        centred = x - x.mean(-1, keepdim=True) if op == "layer_norm" else x
        z = centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
        z = z * (1 if weight is None else vectors[weight]) + (0 if bias is None else vectors[bias])
        for gate, y in (("none", z), ("swish", x * z.sigmoid()), ("silu", z * z.sigmoid())):
            yield Norm(op, gate, eps, weight, bias), y


def as_norm(region: Sequence[Node], source: Node, vectors: Sequence[Node]) -> Norm | None:
    generator = torch.Generator().manual_seed(0)
    x = _rows_like(source, generator)
    values = {
        each: torch.randn(example(each).shape, generator=generator, dtype=x.dtype, device="cpu") for each in vectors
    }
    found = _evaluate(region, {source: x, **values})
    if found is None:
        return None
    return next((norm for norm, y in _norms(x, values, _epsilons(region)) if _agree(found, y)), None)


def is_silu_mul(region: Sequence[Node], u: Node, v: Node) -> bool:
    generator = torch.Generator().manual_seed(0)
    values = {node: _rows_like(node, generator) for node in (u, v)}
    found = _evaluate(region, values)
    return found is not None and _agree(found, torch.nn.functional.silu(values[u]) * values[v])
