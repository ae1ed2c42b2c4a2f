"""Chooses a call's way. Most go straight to the library. Those that PyTorch has to see go through its dispatcher: to
record a gradient, to export or compile, or for a subclass of Tensor."""

from typing import Any

import torch
from torch._C import _functorch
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
        _refuse_transforms(op, [value for value in (*inputs, *named.values()) if isinstance(value, torch.Tensor)])
    return _library.call(op, inputs, named)


def _refuse_transforms(op: str, tensors: list[torch.Tensor]) -> None:
    if torch.jit.is_tracing():
        raise _native.UsageError(f"{op}: torch.jit.trace cannot record it; use torch.export or torch.compile")
    if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):
        raise _native.UsageError(f"{op}: it has no forward-mode derivative; use backward(), or PyTorch's own op")
    if not torch._C._are_functorch_transforms_active():
        return
    if any(_functorch.is_batchedtensor(t) for t in tensors):
        raise _native.UsageError(f"{op}: it does not work under vmap; fold that axis into the rows or the batch")
    if torch.is_grad_enabled() and any(_functorch.is_gradtrackingtensor(t) and t.requires_grad for t in tensors):
        raise _native.UsageError(f"{op}: it has no gradient under torch.func; use torch.autograd.grad")


def call(op: str, /, **tensors_and_options: Any) -> dict[str, torch.Tensor]:
    """Runs an op by name, on the current stream, and gives its outputs by name. `octile ops` lists the arguments."""
    if op not in NATIVE:
        _native.Op(op)
    return run(op, (), tensors_and_options)
