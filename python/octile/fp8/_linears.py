"""Linear layers: their one spelling, their FP8 form, and two that share an input as one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node

from octile.fp8._graph import adder, argument, aten, example, kind_of, same_extents
from octile.fp8._rows import VIEWS, Way, follow, keeps_order, regroups
from octile.fp8._weights import Weights


def _unbatched(factor: Node) -> Node:
    """What matmul has broadcast and flattened, to give this factor of a bmm."""
    for kinds in (VIEWS, {aten.clone}, {aten.expand}):
        if kind_of(factor) in kinds and factor.target is not aten.view.dtype:
            source = argument(factor, 0, "self")
            factor = source if same_extents(example(source).shape[-2:], example(factor).shape[-2:]) else factor
    return factor


def respell(graph: Graph, weights: Weights) -> None:
    """Each product by a fixed matrix becomes aten.linear, without the views that flatten its rows."""
    for cast in graph.find_nodes(op="call_function", target=aten.type_as.default):
        if weights.is_fixed(cast.args[0]):
            cast.target, cast.args = aten._to_copy.default, cast.args[:1]
            cast.kwargs = {"dtype": example(cast).dtype, "device": example(cast).device}
    for node in list(graph.nodes):
        bias = None
        if kind_of(node) in (aten.mm, aten.matmul, aten.bmm):
            x, matrix = node.args[:2]
        elif kind_of(node) is aten.addmm and all(value == 1 for value in node.kwargs.values()):
            bias, x, matrix = node.args
        else:
            continue
        unflattened = x.args[0] if regroups(x) else None
        if kind_of(node) is aten.bmm:
            unflattened, matrix = _unbatched(x), _unbatched(matrix)
        if not weights.is_fixed(matrix) or example(matrix).dim() != 2 or example(matrix).dtype != example(node).dtype:
            continue
        if bias is not None and not same_extents(example(bias).shape, example(node).shape[-1:]):
            continue
        last = node
        if unflattened is not None and len(node.users) == 1:
            (user,) = node.users
            if regroups(user) and same_extents(example(user).shape[:-1], example(unflattened).shape[:-1]):
                x, last = unflattened, user
        add = adder(graph, last)
        linear = add(aten.linear.default, x, add(aten.t.default, matrix), bias)
        linear.meta = dict(last.meta)
        last.replace_all_uses_with(linear)
    graph.eliminate_dead_code()


def obstacle(linear: Node, weights: Weights) -> str | None:
    """Why it cannot be in FP8."""
    weight = argument(linear, 1, "weight")
    if not weights.is_fixed(weight):
        return "its weight is not a fixed parameter"
    shape = weights.shape_of(weight)
    if len(shape) != 2 or any(extent == 0 or extent % 16 for extent in shape):
        return f"its weight is {list(shape)}, and FP8 products need multiples of 16"
    return None


def _leading(rows: Node, rank: int, add: Callable[..., Node]) -> list[Node]:
    return [add(aten.sym_size.int, rows, axis) for axis in range(rank - 1)]


def _moved(scales: Node, way: Way, codes: Node, add: Callable[..., Node]) -> Node:
    """They are gathered, since a slice of them may lack the alignment that a product needs."""
    source = example(way[0].args[0])
    places = add(aten.arange.default, add(aten.sym_size.int, scales, 0), device=source.device)
    places = follow(way, add(aten.reshape.default, places, [*_leading(codes, source.dim(), add), 1]), 1, add)
    return add(aten.index_select.default, scales, 0, add(aten.reshape.default, places, [-1]))


def _is_plain_vector(bias: Node | None, columns: int) -> bool:
    value = example(bias)
    return value is None or same_extents([*value.shape, *value.stride(), value.storage_offset()], [columns, 1, 0])


def to_fp8(linear: Node, way: Way, codes: Node, scales: Node, format_: torch.dtype, weights: Weights) -> None:
    """The codes and scales are those of the rows that reach the layer by this way."""
    add, result = adder(linear.graph, linear), example(linear)
    weight, bias = argument(linear, 1, "weight"), argument(linear, 2, "bias")
    columns, depth = weights.shape_of(weight)
    weight_codes, weight_scales = weights.quantised(weight, format_)
    rows = follow(way, codes, depth, add)
    if not all(map(keeps_order, way)):
        rows, scales = add(aten.contiguous.default, rows), _moved(scales, way, codes, add)
    factors = (add(aten.reshape.default, rows, [-1, depth]), weight_codes)
    if result.device.type == "cpu":
        # Its products take only one scale for each factor.
        one = add(aten.new_ones.default, scales, [])
        product = add(aten._scaled_mm.default, *factors, one, one, out_dtype=torch.float32)
        product = add(aten.mul.Tensor, add(aten.mul.Tensor, product, scales), weight_scales)
    else:
        takes_bias = result.dtype == torch.bfloat16 and _is_plain_vector(bias, columns)
        own_bias, bias = (bias, None) if takes_bias else (None, bias)
        options = {"out_dtype": torch.bfloat16, "use_fast_accum": True}
        product = add(aten._scaled_mm.default, *factors, scales, weight_scales, own_bias, **options)
    product = add(aten.reshape.default, product, [*_leading(rows, result.dim(), add), columns])
    if bias is not None:
        product = add(aten.add.Tensor, product, bias)
    if result.device.type == "cpu" or result.dtype != torch.bfloat16:
        product = add(aten._to_copy.default, product, dtype=result.dtype)
    linear.replace_all_uses_with(product)


def _are_alike(a: Any, b: Any) -> bool:
    """Under autocast each layer has its own cast of their input."""
    return a is b or (kind_of(a) is kind_of(b) is aten._to_copy and (a.args, a.kwargs) == (b.args, b.kwargs))


def joined(u: Node, v: Node, weights: Weights) -> Node | None:
    """One layer that gives u and then v, if they are layers on the same input."""
    if any(kind_of(half) is not aten.linear or len(half.users) > 2 for half in (u, v)):
        return None
    if not _are_alike(u.args[0], v.args[0]):
        return None
    matrices, biases = ([argument(half, *place) for half in (u, v)] for place in ((1, "weight"), (2, "bias")))
    has_bias = biases != [None, None]
    if not all(map(weights.is_fixed, matrices + (biases if has_bias else []))):
        return None
    add = adder(u.graph, max(u, v))
    bias = weights.hoisted(add(aten.cat.default, biases)) if has_bias else None
    both = add(aten.linear.default, u.args[0], add(aten.cat.default, matrices), bias)
    both.meta = {"val": example(u), "octile_joined": True}  # Only its type, device and rank are read.
    return both
