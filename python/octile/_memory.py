"""Types, devices and new tensors, between the C API and PyTorch."""

import math
from collections.abc import Callable, Sequence

import torch

from octile._native import UsageError

DTYPES = (
    *(torch.float32, torch.float16, torch.bfloat16),
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz),
    *(torch.int32, torch.int64, torch.int16, torch.int8, torch.bool),
)
"""In the C API's order."""
_CPU, _CUDA, _ROCM = 1, 2, 10


def number_of(op: str, name: str, dtype: torch.dtype) -> int:
    own = torch.int8 if dtype in (torch.uint8, torch.float8_e8m0fnu) else dtype
    if own not in DTYPES:
        raise UsageError(f"{op}: {name} is {dtype}; convert it to float32, float16, bfloat16, FP8 or int32")
    return DTYPES.index(own)


def dlpack_device(device: torch.device) -> tuple[int, int]:
    if device.type in ("cpu", "meta"):
        return _CPU, 0
    if device.type != "cuda":
        raise UsageError(f"Octile does not run on {device}; use an NVIDIA or AMD GPU, or the CPU")
    return _ROCM if torch.version.hip else _CUDA, torch.cuda.current_device() if device.index is None else device.index


def allocator(
    type_number: int, shape: Sequence[int], strides: Sequence[int], size: int, zeroed: bool
) -> Callable[[torch.Tensor], torch.Tensor]:
    """What makes such a tensor on the device of another. `size` is in bytes, with the padding of a scale layout."""
    dtype = DTYPES[type_number]
    if zeroed:
        return lambda like: like.new_zeros(shape, dtype=dtype)
    if math.prod(shape) * dtype.itemsize >= size:
        return lambda like: like.new_empty_strided(shape, strides, dtype=dtype)

    def padded(like: torch.Tensor) -> torch.Tensor:
        tensor = like.new_empty_strided(shape, strides, dtype=dtype)
        tensor.untyped_storage().resize_(size)
        return tensor

    return padded
