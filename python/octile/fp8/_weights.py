"""The model's weights, and what is worked out from them once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from octile.fp8._graph import aten, kind_of

Values = Mapping[str, Tensor]
"""The parameters and buffers, by the names of their nodes."""

_REARRANGEMENTS = {aten.t, aten.permute, aten.transpose, aten.numpy_T, aten.mT, aten.detach, aten.alias, aten.cat}
_CASTS = {aten._to_copy, aten.to}


def _recipe(node: Node) -> Callable[[Values], Tensor]:
    """It outlives the node."""
    name, function = node.name, node.target
    if node.op != "call_function":
        return lambda values: values[name]
    parts = {each: _recipe(each) for each in node.all_input_nodes}
    arguments = (node.args, node.kwargs)

    def compute(values: Values) -> Any:
        args, kwargs = map_arg(arguments, lambda each: parts[each](values))
        return function(*args, **kwargs)

    return compute


def _quantised(weight: Tensor, format_: torch.dtype) -> tuple[Tensor, Tensor]:
    """From [N, K], codes of [K, N] with dense columns, and a scale for each."""
    largest, wide = torch.finfo(format_).max, weight.float()
    scales = wide.abs().amax(1, keepdim=True).clamp_min(1e-10) / largest
    return (wide / scales).clamp(-largest, largest).to(format_).contiguous().t(), scales.view(1, -1)


@dataclass(frozen=True)
class Prepared:
    """Some new inputs of the graph."""

    nodes: tuple[Node, ...]
    compute: Callable[[Values], tuple[Tensor, ...]]


class Weights:
    def __init__(self, graph: Graph, values: Values) -> None:
        self.prepared: list[Prepared] = []
        self.used: dict[str, None] = {}
        """The names of the values that `prepared` reads."""
        self._graph, self._values = graph, values
        self._quantised: dict[Node, tuple[Node, ...]] = {}

    def is_fixed(self, node: Any) -> bool:
        if kind_of(node) in _REARRANGEMENTS | _CASTS:
            return all(map(self.is_fixed, node.all_input_nodes))
        return isinstance(node, Node) and node.name in self._values

    def shape_of(self, node: Node) -> torch.Size:
        with FakeTensorMode() as mode:
            return _recipe(node)({name: mode.from_tensor(value) for name, value in self._sources(node).items()}).shape

    def quantised(self, node: Node, format_: torch.dtype) -> tuple[Node, ...]:
        if node not in self._quantised:
            recipe = _recipe(node)
            self._quantised[node] = self._add(
                node, ("codes", "scales"), lambda values: _quantised(recipe(values), format_)
            )
        return self._quantised[node]

    def hoisted(self, node: Node) -> Node:
        recipe = _recipe(node)
        return self._add(node, ("joined",), lambda values: (recipe(values),))[0]

    def _sources(self, node: Node) -> dict[str, Tensor]:
        if node.op != "call_function":
            return {node.name: self._values[node.name]}
        return {name: value for each in node.all_input_nodes for name, value in self._sources(each).items()}

    def _add(
        self, source: Node, names: tuple[str, ...], compute: Callable[[Values], tuple[Tensor, ...]]
    ) -> tuple[Node, ...]:
        with self._graph.inserting_before(next(node for node in self._graph.nodes if node.op != "placeholder")):
            nodes = tuple(self._graph.placeholder(f"octile_{name}_{len(self.prepared)}") for name in names)
        self.prepared.append(Prepared(nodes, compute))
        self.used |= dict.fromkeys(self._sources(source))
        return nodes
