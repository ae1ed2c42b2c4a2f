"""A graph pass for inference. It fuses swish norms, residual norms and silu * mul, and feeds linear layers in FP8."""

import operator
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations, zip_longest
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from octile._native import UsageError
from octile.fp8 import _einsums
from octile.fp8._rewrite import rewrite as _rewrite
from octile.fp8._weights import Values, Weights
from octile.fp8.report import Entry, Report

__all__ = ["Backend", "Entry", "Report", "rewrite"]

Compiler = Callable[..., Callable[..., Any]]
_STAYS = "_dynamo_static_input_type"


def _prepare(weights: Weights, values: Values) -> list[Tensor]:
    with unset_fake_temporarily(), torch.no_grad():
        return [tensor for prepared in weights.prepared for tensor in prepared.compute(values)]


def rewrite(program: torch.export.ExportedProgram) -> tuple[GraphModule, Report]:
    """A new module that computes the program, with its weights quantised as they are now. The program is unchanged."""
    if not isinstance(program, torch.export.ExportedProgram):
        raise UsageError(f"fp8.rewrite: it was given a {type(program).__name__}; pass what torch.export.export gives")
    functional = program.run_decompositions({})
    module, changing = functional.module(), set(functional.graph_signature.buffers_to_mutate.values())
    held = {node: operator.attrgetter(node.target)(module) for node in module.graph.find_nodes(op="get_attr")}
    values = {node.name: each for node, each in held.items() if torch.is_tensor(each) and node.target not in changing}
    entries, weights = _rewrite(module.graph, values)

    nodes = [node for prepared in weights.prepared for node in prepared.nodes]
    first = next(node for node in module.graph.nodes if node.op != "placeholder")
    for node, tensor in zip(nodes, _prepare(weights, values), strict=True):
        module.register_buffer(node.name, tensor)
        with module.graph.inserting_before(first):
            node.replace_all_uses_with(module.graph.get_attr(node.name))
        module.graph.erase_node(node)
    still_read = {node.target for node in module.graph.find_nodes(op="get_attr")}
    for path in {node.target for node in held if node.name in weights.used} - still_read:
        owner, _, name = path.rpartition(".")
        delattr(module.get_submodule(owner), name)
    module.recompile()
    return module, Report(entries)


class _Kept(NamedTuple):
    state: list[tuple[int, int]]
    prepared: list[Tensor]
    memory: list[Any]
    """Held, so that no other tensor gets these addresses."""
    watches: list[weakref.ref[Tensor]]


class _WithWeights:
    """Passes a compiled graph its prepared weights, and prepares them again when one has been changed or replaced.

    Layers of one class may share a graph, so it keeps them for each set of parameters, while that set lives.
    """

    def __init__(self, weights: Weights, places: dict[str, int]) -> None:
        self._weights, self._places = weights, {name: places[name] for name in weights.used}
        self._kept: dict[tuple[int, ...], _Kept] = {}

    def inputs(self, given: Sequence[Any]) -> list[Any]:
        values = {name: given[place] for name, place in self._places.items()}
        key = tuple(map(id, values.values()))
        state = [(each.data_ptr(), 0 if each.is_inference() else each._version) for each in values.values()]
        if (kept := self._kept.get(key)) is None or kept.state != state:
            memory = [each.untyped_storage() for each in values.values()]
            watches = [weakref.ref(each, lambda _: self._kept.pop(key, None)) for each in values.values()]
            kept = self._kept[key] = _Kept(state, _prepare(self._weights, values), memory, watches)
        return [*given, *kept.prepared]


def _fix_floats(module: GraphModule) -> None:
    """Dynamo may pass floats as tensors. An epsilon has to be known, so all but mere factors are compiled in."""
    for node in module.graph.find_nodes(op="call_method", target="item"):
        value = node.meta.get("example_value")
        is_factor = all(user.target in (operator.mul, operator.truediv) for user in node.users)
        if isinstance(value, torch.SymFloat) and value.node.hint is not None and not is_factor:
            node.op, node.target, node.args = "call_function", float, (float(value),)
    module.recompile()


def _records_gradients(module: GraphModule, inputs: list[Any]) -> bool:
    """Its results show whether it turns them on for itself."""
    results = [node.meta.get("example_value") for node in module.graph.output_node().all_input_nodes]
    if any(torch.is_tensor(each) and each.grad_fn is not None for each in results):
        return True
    return torch.is_grad_enabled() and any(torch.is_tensor(each) and each.requires_grad for each in inputs)


def _keep_origins(module: GraphModule, traced: GraphModule) -> None:
    """Dynamo notes which inputs stay at their addresses, as prepared weights do too. CUDA graphs copy all others."""
    originals = module.graph.find_nodes(op="placeholder")
    if not all(hasattr(node, "_dynamo_source") for node in originals):
        return
    traced.meta["dynamo_compile_id"] = module.meta.get("dynamo_compile_id")
    constants = [*traced.named_parameters(remove_duplicate=False), *traced.named_buffers(remove_duplicate=False)]
    traced._param_name_to_source = {name: ConstantSource(name) for name, _ in constants}
    for node, original in zip_longest(traced.graph.find_nodes(op="placeholder"), originals):
        node._dynamo_source = original and original._dynamo_source
        stays = "unguarded" if original is None else original.meta.get("tensor_dict", {}).get(_STAYS)
        node.meta["tensor_dict"] = {_STAYS: stays}


def _bytes_of(tensor: Tensor) -> range:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size() * (tensor.numel() > 0))


def _overlap(inputs: Sequence[Any], written: list[int]) -> bool:
    """Whether a written input may share bytes with another. A functional graph would read the old values there."""
    if not written:
        return False
    places = defaultdict(list)
    for place, each in enumerate(inputs):
        if torch.is_tensor(each) and each.layout == torch.strided:
            places[each.untyped_storage().data_ptr()].append(place)
    pairs = (pair for sharers in places.values() for pair in combinations(sharers, 2))
    spans = ((_bytes_of(inputs[a]), _bytes_of(inputs[b])) for a, b in pairs if a in written or b in written)
    return any(max(a.start, b.start) < min(a.stop, b.stop) for a, b in spans)


def _inductor(module: GraphModule, inputs: list[Any], mode: str | None = None, options: Any = None) -> Any:
    from torch import _inductor

    return _inductor.compile(module, inputs, (_inductor.list_mode_options(mode) if mode else {}) | (options or {}))


class Backend:
    """For torch.compile(model, backend=Backend()). It rewrites each graph, and hands it to `compiler`.

    `report` grows with each graph. A graph that has to record gradients is left as it is.
    """

    def __init__(self, compiler: Compiler = _inductor) -> None:
        self.report = Report()
        self._compiler = compiler

    def __call__(self, module: GraphModule, inputs: list[Any], **settings: Any) -> Callable[..., Any]:
        if _records_gradients(module, inputs):
            reason = "it records gradients; call the model under torch.no_grad()"
            self.report.entries.append(Entry("the graph", "all of it", "left", reason=reason))
            return self._compiler(module, inputs, **settings)

        _einsums.respell(module.graph)  # Tracing would take them apart.
        _fix_floats(module)
        examples = [node.meta["example_value"] for node in module.graph.find_nodes(op="placeholder")]
        copies = [each.detach() if torch.is_tensor(each) else each for each in examples]
        # Some of PyTorch's own ops work in place inside, which shows only once they have been traced.
        traced = make_fx(module, tracing_mode="symbolic")(*copies)
        with torch._C._DisableAutocast():  # The trace has its casts, and lacks them where the model turns it off.
            traced = make_fx(torch.func.functionalize(traced), tracing_mode="symbolic")(*copies)
            return self._compile(module, traced, inputs, settings)

    def _compile(
        self, module: GraphModule, traced: GraphModule, inputs: list[Any], settings: dict[str, Any]
    ) -> Callable[..., Any]:
        given = list(zip(traced.graph.find_nodes(op="placeholder"), inputs, strict=True))
        written = {
            node.args[0] for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
        }
        written_places = [place for place, (node, _) in enumerate(given) if node in written]
        if _overlap(inputs, written_places):
            reason = "it writes an input that overlaps another, so it runs uncompiled; pass separate tensors"
            self.report.entries.append(Entry("the graph", "all of it", "left", reason=reason))
            return lambda *arguments: module(*arguments)
        values = {
            node.name: each for node, each in given if isinstance(each, torch.nn.Parameter) and node not in written
        }
        entries, weights = _rewrite(traced.graph, values)
        _keep_origins(module, traced)
        traced.recompile()
        vars(traced).pop("shape_env", None)  # PyTorch's cache pickles the module, which this would prevent.

        supply = _WithWeights(weights, {node.name: place for place, (node, _) in enumerate(given)})
        first_inputs = supply.inputs(inputs)
        for prepared in first_inputs[len(inputs) :]:
            torch._dynamo.mark_static(prepared)
        compiled = self._compiler(traced, first_inputs, **settings)
        self.report.entries += entries  # No sooner, since the compiler may make Dynamo start again.

        def run(*arguments: Any) -> Any:
            if _overlap(arguments, written_places):
                return module(*arguments)
            with torch._C._DisableAutocast():
                return compiled(*supply.inputs(arguments))

        return run
