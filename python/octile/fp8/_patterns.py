"""Finds the pieces of a graph that one of Octile's ops computes."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node

from octile._table import OPS
from octile.fp8 import _formulas
from octile.fp8._formulas import GATES, REDUCTIONS, TYPES, is_admitted, is_copy
from octile.fp8._graph import ABOUT_SHAPE, depends_on, example, kind_of, same_extents, same_shape

_MOST_NODES = 40
_NORMS = {getattr(torch.ops.octile, name): name for name in OPS if name.endswith("_norm") or name == "silu_mul"}


@dataclass
class Match:
    result: Node
    op: str
    inputs: dict[str, Node]
    """By the op's names. For silu_mul they may be its halves, u and v."""
    options: dict[str, Any] = field(default_factory=dict)
    region: Sequence[Node] = ()
    other_results: dict[str, Node] = field(default_factory=dict)

    @property
    def title(self) -> str:
        gate = self.options.get("gate") or "none"
        name = self.op if gate == "none" or self.op.startswith("swish") else f"{gate} {self.op}"
        return f"residual + {name}" if "residual" in self.inputs else name


def _ancestors(result: Node) -> list[Node]:
    """Nearest first, through admitted ops."""
    found = [result]
    for node in found:
        if is_admitted(node) and len(found) < _MOST_NODES:
            found += [each for each in node.all_input_nodes if each not in found]
    return found[1:]


def _cut(result: Node, sources: Sequence[Node], ancestors: Sequence[Node]) -> tuple[list[Node], list[Node]] | None:
    """The nodes from the sources to the result in order, and their other inputs."""
    region: list[Node] = []
    for node in sorted([*ancestors, result]):
        if node not in sources and any(each in region or each in sources for each in node.all_input_nodes):
            region.append(node)
    needed = [result]
    for node in needed:
        needed += [each for each in node.all_input_nodes if each in region and each not in needed]
    region = [node for node in region if node in needed]
    used = dict.fromkeys(each for node in region for each in node.all_input_nodes if each not in region)
    if result not in region or not all(map(is_admitted, region)) or any(source not in used for source in sources):
        return None
    return region, [each for each in used if each not in sources]


def _is_vector(node: Node, row: Node) -> bool:
    value, like = example(node), example(row)
    if value is None or value.dtype not in TYPES or not 0 < value.dim() <= like.dim():
        return False
    return same_extents(value.shape, [*[1] * (value.dim() - 1), like.shape[-1]])


def _with_residual(match: Match) -> Match:
    total = match.inputs["x"]
    if any(depends_on(vector, total) for name, vector in match.inputs.items() if name != "x"):
        return match  # The op would need its own result.
    if kind_of(total) is torch.ops.aten.add and len(total.args) == 2 and total.kwargs.get("alpha", 1) == 1:
        x, residual = total.args
        if all(same_shape(each, total) and example(each).dtype == example(total).dtype for each in (x, residual)):
            match.inputs |= dict(zip(("x", "residual"), total.args, strict=True))
            match.options["round_residual"] = True
            match.other_results["residual_out"] = total
    return match


def _sources(result: Node, ancestors: Sequence[Node]) -> list[Node]:
    """Those that may be an op's rows."""
    wide_enough = (example(result).dtype, torch.float32)
    return [each for each in ancestors if same_shape(each, result) and example(each).dtype in wide_enough]


def _norm(result: Node) -> Match | None:
    ancestors = _ancestors(result)
    for source in sorted(_sources(result, ancestors)):
        region, vectors = _cut(result, [source], ancestors) or ([], [])
        if len(vectors) > 2 or not all(_is_vector(vector, result) for vector in vectors):
            continue
        if any(kind_of(node) in REDUCTIONS for node in region) and (norm := _formulas.as_norm(region, source, vectors)):
            named = {"x": source, "weight": norm.weight, "bias": norm.bias}
            inputs = {name: node for name, node in named.items() if node is not None}
            return _with_residual(Match(result, norm.op, inputs, {"eps": norm.eps, "gate": norm.gate}, region))
    return None


def _silu_mul(result: Node) -> Match | None:
    ancestors = _ancestors(result)
    if not any(kind_of(node) in GATES for node in ancestors):
        return None
    for u, v in itertools.permutations(sorted(_sources(result, ancestors)[:8]), 2):
        region, others = _cut(result, [u, v], ancestors) or ([], [])
        kinds = set(map(kind_of, region))
        is_likely = kinds & GATES and not others and not kinds & REDUCTIONS and example(u).dtype == example(v).dtype
        if is_likely and _formulas.is_silu_mul(region, u, v):
            is_of_a_norm = any(same_shape(node, result) and _norm(node) for node in region[:-1])
            return None if is_of_a_norm else Match(result, "silu_mul", {"u": u, "v": v}, region=region)
    return None


def _own(call: Node) -> Match | None:
    """A call of one of Octile's ops, which may yet give FP8."""
    op = OPS[_NORMS[kind_of(call)]]
    places = [user for user in call.users if kind_of(user) is operator.getitem]
    results = {op.results[place.args[1]]: place for place in places if place.users}
    if (
        "y" not in results
        or call.kwargs.get("format") not in (None, "none")
        or len({*map(id, results.values())}) < sum(bool(place.users) for place in places)
    ):
        return None
    given = dict(zip(op.inputs, call.args, strict=False)) | dict(call.kwargs)
    inputs = {name: node for name, node in given.items() if name in op.inputs and isinstance(node, Node)}
    options = {name: value for name, value in given.items() if name not in op.inputs}
    return Match(results.pop("y"), op.name, inputs, options, other_results=results)


def _copies_a_shared_value(node: Any) -> bool:
    """Then that value is the result, for all its users. Under autocast each linear layer has a cast of its own."""
    if not is_copy(node):
        return False
    users = [user for user in node.args[0].users if kind_of(user) not in ABOUT_SHAPE]
    return len(users) > 1 or _copies_a_shared_value(node.args[0])


def matches(graph: Graph) -> Iterator[Match]:
    """From last to first. A piece is taken whole, so the norm within a swish norm is no match of its own."""
    taken: set[Node] = set()
    for node in reversed(graph.nodes):
        value, match = example(node), None
        if kind_of(node) in _NORMS:
            match = _own(node)
        elif node not in taken and is_admitted(node) and value is not None and value.dim() and value.dtype in TYPES:
            if not isinstance(value.shape[-1], int) or value.shape[-1] < 2 or _copies_a_shared_value(node):
                continue
            match = _norm(node) or _silu_mul(node)
        if match is not None:
            taken.update(match.region)
            yield match
