"""Each einsum that multiplies the last axis by a matrix that may go to FP8 becomes a matmul, in Dynamo's graph too."""

import re
from typing import NamedTuple

import torch
from torch.fx import Graph, Node

from octile.fp8._formulas import TYPES
from octile.fp8._graph import adder, aten, example, kind_of, replace, same_extents

_ROWS_BY_MATRIX = re.compile(r"([^,]*)(\w),(?:\2(\w)->\1\3|(\w)\2->\1\4)")


class _Product(NamedTuple):
    rows: Node
    matrix: Node
    is_transposed: bool


def _product(equation: str, rows: Node, matrix: Node) -> _Product | None:
    found = _ROWS_BY_MATRIX.fullmatch(equation)
    if found is None or example(rows).dtype not in TYPES:
        return None
    if not all(isinstance(extent, int) and extent % 16 == 0 for extent in example(matrix).shape):
        return None
    letters, is_transposed = "".join(found.groups("")).replace("...", ""), found[4] is not None
    if len(set(letters)) < len(letters):
        return None
    is_whole = same_extents(example(rows).shape[-1:], [example(matrix).shape[int(is_transposed)]])
    return _Product(rows, matrix, is_transposed) if is_whole else None


def _as_product(einsum: Node) -> _Product | None:
    operands = [each for given in einsum.args[1:] for each in (given if isinstance(given, list | tuple) else [given])]
    terms = re.fullmatch(r"([^,]*),([^,]*)->(.*)", str(einsum.args[0]).replace(" ", ""))
    if terms is None or len(operands) != 2:
        return None
    a, b = operands
    assert isinstance(a, Node) and isinstance(b, Node)
    return _product(terms[0], a, b) or _product(f"{terms[2]},{terms[1]}->{terms[3]}", b, a)


def respell(graph: Graph) -> None:
    for node in [node for node in graph.nodes if kind_of(node) in (aten.einsum, torch.einsum) and node.args]:
        if found := _as_product(node):
            add, matrix = adder(graph, node), found.matrix
            if found.is_transposed:
                matrix = add(aten.t.default, matrix)
                matrix.meta["val"] = example(found.matrix).t()
            product = add(aten.matmul.default, found.rows, matrix)
            product.meta = dict(node.meta)
            replace(node, product)
            graph.erase_node(node)
