"""Puts Octile's ops, and FP8 products, in the place of what they compute."""

import operator

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node

from octile import _memory, _native
from octile._table import OPS
from octile.fp8 import _einsums, _linears, _patterns, _rows
from octile.fp8._formulas import is_copy
from octile.fp8._graph import ABOUT_SHAPE, adder, argument, aten, example, kind_of, merge_equal_slices, replace, sort
from octile.fp8._patterns import Match
from octile.fp8._weights import Values, Weights
from octile.fp8.report import Entry

_NO_FP8_PRODUCTS = ("sm_80", "sm_86", "sm_87", "gfx90a", "gfx1100")


def _where(node: Node) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
    return f"{paths[-1]} ({node.name})" if paths else node.name


def _whole(u: Node, v: Node) -> Node | None:
    """The tensor whose last axis is u and then v."""
    half = example(u).shape[-1]

    def place(part: Node) -> tuple[Node, int, int] | None:
        """Its source, axis and start."""
        maker = part.args[0] if part.args else None
        if kind_of(part) is operator.getitem and kind_of(maker) in (aten.split, aten.split_with_sizes, aten.chunk):
            assert isinstance(maker, Node) and isinstance(part.args[1], int)
            return argument(maker, 0, "self"), argument(maker, 2, "dim", 0), part.args[1] * half
        if kind_of(part) is aten.slice and argument(part, 4, "step", 1) == 1:
            start = argument(part, 2, "start") or 0
            return argument(part, 0, "self"), argument(part, 1, "dim", 0), half if start == -half else start
        return None

    first, second = place(u), place(v)
    if first is None or second is None or first[0] is not second[0] or (first[2], second[2]) != (0, half):
        return None
    whole = example(first[0])
    return first[0] if whole.shape[-1] == 2 * half and {first[1], second[1]} <= {-1, whole.dim() - 1} else None


def _reason_to_leave(match: Match) -> str | None:
    if example(match.result).device.type not in ("cpu", "cuda"):
        return f"it is on {example(match.result).device}"
    if match.region and match.op != "silu_mul" and match.options["gate"] == "none" and "residual" not in match.inputs:
        return "it has neither a swish nor a residual"
    for node in match.region[:-1]:
        if is_copy(node) and node.args[0] not in match.region:  # It stays, and costs no more than it did.
            continue
        if users := [user for user in node.users if user not in match.region and kind_of(user) not in ABOUT_SHAPE]:
            return f"{users[0].name} also uses its step {node.name}"
    return None


class _Rewriter:
    def __init__(self, graph: Graph, values: Values) -> None:
        self.graph, self.weights = graph, Weights(graph, values)

    def replace(self, match: Match) -> Entry:
        where, title = _where(match.result), match.title
        if "u" in match.inputs and _reason_to_leave(match) is None:
            u, v = match.inputs["u"], match.inputs["v"]
            whole = _whole(u, v) or _linears.joined(u, v, self.weights)
            if whole is None:
                return Entry(where, title, "left", reason="its factors are not the halves of one tensor or layer")
            match.inputs = {"x": whole}
        if reason := _reason_to_leave(match):
            return Entry(where, title, "left", reason=reason)

        target = _native.target(*_memory.dlpack_device(example(match.result).device))
        readers = [(user, way) for user, way in _rows.readers(match.result) if kind_of(user) not in ABOUT_SHAPE]
        obstacles = [self._obstacle(user, way[-1] if way else match.result, target) for user, way in readers]
        refused = {user: obstacle for (user, _), obstacle in zip(readers, obstacles, strict=True) if obstacle}
        linears = {user: way for user, way in readers if user not in refused}
        reason = next((f"{user.name}: {obstacle}" for user, obstacle in refused.items()), "")
        self._emit(match, linears, bool(refused), target)
        return Entry(where, title, "fp8" if linears else "fused", len(linears), reason)

    def _obstacle(self, user: Node, result: Node, target: str) -> str | None:
        if kind_of(user) is not aten.linear or user.args[0] is not result or result in user.args[1:]:
            return "it is not a linear layer"
        return f"{target} has no FP8 products" if target in _NO_FP8_PRODUCTS else _linears.obstacle(user, self.weights)

    def _emit(self, match: Match, linears: dict[Node, _rows.Way], keeps_result: bool, target: str) -> None:
        op, add, result = OPS[match.op], adder(self.graph, match.result), example(match.result)
        format_ = torch.float8_e4m3fnuz if target == "gfx942" else torch.float8_e4m3fn
        options = dict(match.options)
        if linears:
            options |= {"format": "fp8", "granularity": "row", "keep_unquantized": keeps_result}
        inputs = dict(match.inputs)
        for name in inputs.keys() & {"weight", "bias"}:
            inputs[name] = add(aten.reshape.default, inputs[name], [-1])
        call = add(getattr(torch.ops.octile, op.name).default, *map(inputs.get, op.inputs), **options)

        def output(name: str) -> Node:
            return add(operator.getitem, call, op.results.index(name))

        for name, node in match.other_results.items():
            replace(node, output(name))
        if linears:
            codes, scales = output("q"), output("scale")
            for linear, way in linears.items():
                _linears.to_fp8(linear, way, codes, scales, format_, self.weights)
        if linears and not keeps_result:
            # Only shapes are still read, but a view may have relied on the result's strides.
            for view in {step for _, way in _rows.readers(match.result) for step in way if _rows.regroups(step)}:
                view.target = aten.reshape.default
            match.result.replace_all_uses_with(codes)
        else:
            replace(match.result, add(aten.to.dtype, output("y"), result.dtype) if match.region else output("y"))


def rewrite(graph: Graph, values: Values) -> tuple[list[Entry], Weights]:
    """The graph is functional. It gains the inputs that the Weights' `prepared` lists."""
    with unset_fake_temporarily(), torch.no_grad():
        for check in [node for node in graph.nodes if kind_of(node) is aten._assert_tensor_metadata]:
            graph.erase_node(check)
        rewriter = _Rewriter(graph, values)
        merge_equal_slices(graph)
        _einsums.respell(graph)
        _linears.respell(graph, rewriter.weights)
        entries = []
        # From the last, so that what a match has put in is never what a later one looks for.
        for match in list(_patterns.matches(graph)):
            entries.append(rewriter.replace(match))
            _drop_unused(match)
        sort(graph)
        graph.eliminate_dead_code()
        for node in [node for node in graph.nodes if node.meta.pop("octile_joined", False)]:
            node.update_arg(1, rewriter.weights.hoisted(argument(node, 1, "weight")))
        graph.eliminate_dead_code()
    return entries[::-1], rewriter.weights


def _drop_unused(match: Match) -> None:
    """So that they do not count as the users of an earlier match's result."""
    waiting = [match.result]
    while waiting:
        node = waiting.pop()
        if node.op == "call_function" and not node.users and not node._erased and not node.is_impure():
            waiting += node.all_input_nodes
            node.graph.erase_node(node)
