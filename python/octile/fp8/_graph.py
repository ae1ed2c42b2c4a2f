"""What the pass asks of a graph of ATen ops, whose nodes carry example values."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm, is_contiguous_or_false
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten
ABOUT_SHAPE = {aten.sym_size, aten._assert_tensor_metadata}


def kind_of(node: Any) -> Any:
    """An op without its overload, or None for what is no call."""
    if not isinstance(node, Node) or node.op != "call_function":
        return None
    return getattr(node.target, "overloadpacket", node.target)


def example(node: Any) -> Any:
    """None unless the node is a tensor."""
    value = node.meta.get("val", node.meta.get("example_value")) if isinstance(node, Node) else None
    return value if isinstance(value, torch.Tensor) else None


def same_extents(a: Iterable[Any], b: Iterable[Any]) -> bool:
    a, b = list(a), list(b)
    return len(a) == len(b) and all(statically_known_true(x == y) for x, y in zip(a, b, strict=True))


def same_shape(a: Any, b: Any) -> bool:
    return example(a) is not None and example(b) is not None and same_extents(example(a).shape, example(b).shape)


def argument(node: Node, position: int, name: str, default: Any = None) -> Any:
    return node.args[position] if position < len(node.args) else node.kwargs.get(name, default)


def adder(graph: Graph, before: Node) -> Callable[..., Node]:
    def add(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        with graph.inserting_before(before):
            return graph.call_function(function, args, kwargs)

    return add


def depends_on(node: Node, source: Node) -> bool:
    waiting, seen = [node], {node}
    for each in waiting:
        new = [needed for needed in each.all_input_nodes if needed >= source and needed not in seen]
        waiting += new
        seen.update(new)
    return source in seen


def replace(old: Node, new: Node) -> None:
    """`new` is contiguous. It is given the order in memory of `old`, on which later views may rely."""
    value = example(old)
    if not is_contiguous_or_false(value):
        order, add = compute_elementwise_output_logical_to_physical_perm(value)[0], adder(new.graph, new.next)
        dense = add(aten.clone.default, add(aten.permute.default, new, order), memory_format=torch.contiguous_format)
        new = add(aten.permute.default, dense, [order.index(axis) for axis in range(len(order))])
    new.meta["val"] = value
    old.replace_all_uses_with(new)


def merge_equal_slices(graph: Graph) -> None:
    seen: dict[Any, Node] = {}
    for node in graph.find_nodes(op="call_function", target=aten.slice.Tensor):
        if (first := seen.setdefault((node.args, tuple(node.kwargs.items())), node)) is not node:
            node.replace_all_uses_with(first)


def sort(graph: Graph) -> None:
    """Moves each node that is used too early to just before that use."""
    placed: set[Node] = set()

    def place(node: Node) -> None:
        for needed in node.all_input_nodes:
            if needed not in placed:
                node.prepend(needed)
                place(needed)
        placed.add(node)

    for node in list(graph.nodes):
        if node not in placed:
            place(node)
