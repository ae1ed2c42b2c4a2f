"""Chooses a call's way. Most go straight to the library. Those that PyTorch has to see go through its dispatcher: to
record a gradient, to trace or compile, or for a subclass of Tensor."""

from typing import Any

import torch
from torch.autograd import forward_ad

from octile import _library, _memory, _native
from octile._table import NATIVE

_is_compiling = torch.compiler.is_compiling
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_tracing = torch._C._is_tracing

_native.connect(torch.Tensor, torch.nn.Parameter, torch.is_grad_enabled, torch._C._increment_version, _memory.allocate)


def run(op: str, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, torch.Tensor]:
    if not (_is_compiling() or _dispatch_modes() or _is_tracing()):
        if forward_ad._current_level >= 0:
            _refuse_tangents(op, (*inputs, *named.values()))
        results = NATIVE[op].run(inputs, named, True)
        if results is not None:
            return results
    return _library.call(op, inputs, named)


def _refuse_tangents(op: str, values: tuple[Any, ...]) -> None:
    if any(isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None for value in values):
        raise _native.UsageError(f"{op}: it has no forward-mode derivative; use backward(), or PyTorch's own op")


def call(op: str, /, **tensors_and_options: Any) -> dict[str, torch.Tensor]:
    """Runs an op by name, on the current stream, and gives its outputs by name. `octile ops` lists the arguments."""
    if op not in NATIVE:
        _native.Op(op)
    return run(op, (), tensors_and_options)
