"""Octile's GPU kernels, on PyTorch's tensors. Those on the CPU run in the simulator."""

import os

import torch

from octile import _memory, _native
from octile import dropin as dropin
from octile import fp8 as fp8
from octile import nn as nn
from octile._calls import call as call
from octile._native import DeviceError as DeviceError
from octile._native import Error as Error
from octile._native import InternalError as InternalError
from octile._native import UsageError as UsageError
from octile.mixed import mixed_attention as mixed_attention
from octile.ops import *  # noqa: F403


def target(device: torch.device | str = "cpu") -> str:
    """The chip that a device's tensors are compiled for, such as sm_90a."""
    return _native.target(*_memory.dlpack_device(torch.device(device)))


def simulate(target: str) -> None:
    """Chooses the chip that CPU tensors run on, in every thread. At first it is sm_90a."""
    _native.simulate(target)


def add_bundle(path: str | os.PathLike[str]) -> None:
    """From now on, a call that has no code yet looks in this bundle, which `octile compile` wrote."""
    _native.add_bundle(os.fspath(path))


def counters() -> dict[str, int]:
    """Where this process's code came from. A warm call adds to none."""
    return {name: _native.counter(index) for index, name in enumerate(("compiles", "disk_hits", "bundle_hits"))}
