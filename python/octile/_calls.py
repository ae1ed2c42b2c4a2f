"""Chooses a call's way. Most go straight to the library. Those that PyTorch has to see go through its dispatcher: to
record a gradient, to export or compile, or for a subclass of Tensor."""

from typing import Any

import torch
from torch.autograd import forward_ad

from octile import _library, _memory, _native
from octile._table import NATIVE

is_compiling = torch.compiler.is_dynamo_compiling

_native.connect(torch, _memory.allocator)


def run(op: str, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, torch.Tensor]:
    results = None if is_compiling() else NATIVE[op].run_directly(inputs, named)
    return dispatch(op, inputs, named) if results is None else results


def dispatch(op: str, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, torch.Tensor]:
    if not is_compiling():
        if torch.jit.is_tracing():
            raise _native.UsageError(f"{op}: torch.jit.trace cannot record it; use torch.export or torch.compile")
        if forward_ad._current_level >= 0:
            _refuse_tangents(op, (*inputs, *named.values()))
    return _library.call(op, inputs, named)


def _refuse_tangents(op: str, values: tuple[Any, ...]) -> None:
    if any(isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None for value in values):
        raise _native.UsageError(f"{op}: it has no forward-mode derivative; use backward(), or PyTorch's own op")


def call(op: str, /, **tensors_and_options: Any) -> dict[str, torch.Tensor]:
    """Runs an op by name, on the current stream, and gives its outputs by name. `octile ops` lists the arguments."""
    if op not in NATIVE:
        _native.Op(op)
    return run(op, (), tensors_and_options)
