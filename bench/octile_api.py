"""What the benchmark needs of include/octile/c_api.h, through ctypes. It does not use PyTorch."""

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from bench.cases import EPS, GROUP_SIZE, Case

_F32, _BF16, _E4M3FN = 0, 2, 3
_ELEMENT_BYTES = {_F32: 4, _BF16: 2, _E4M3FN: 1}
_NO_DEPENDENT_LAUNCH = 1
_COUNTER_COMPILES, _COUNTER_DISK_HITS = 0, 1
_Extents = c_int64 * 8


class OctileError(Exception):
    pass


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", _Extents),
        ("strides", _Extents),
    )


class _Option(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


def _signature(case: Case) -> dict[str, tuple[int, tuple[int, ...]]]:
    first, second = (case.rows, case.width), (case.rows, case.width2)
    tensors: dict[str, tuple[int, tuple[int, ...]]] = {
        "x": (_BF16, first),
        "residual": (_BF16, first),
        "weight": (_BF16, (case.width,)),
        "q": (_E4M3FN, first),
        "scale": (_F32, (case.rows, case.groups)),
        "residual_out": (_BF16, first),
    }
    if case.width2:
        tensors |= {"x2": (_BF16, second), "weight2": (_BF16, (case.width2,)), "y2": (_BF16, second)}
    return tensors


def tensor_bytes(case: Case) -> dict[str, int]:
    """The size of each of a call's tensors."""
    return {
        name: _ELEMENT_BYTES[dtype] * shape[0] * (shape[1] if len(shape) == 2 else 1)
        for name, (dtype, shape) in _signature(case).items()
    }


class Arguments:
    """One call's arguments in the C API's form, from the addresses of dense tensors."""

    def __init__(self, case: Case, addresses: Mapping[str, int]) -> None:
        tensors = [
            _Tensor(name.encode(), addresses[name], dtype, len(shape), _Extents(*shape), _Extents(*shape[1:], 1))
            for name, (dtype, shape) in _signature(case).items()
        ]
        values = {"eps": EPS, "eps2": EPS, "format": "e4m3fn", "group_size": GROUP_SIZE}
        options = [_Option(name.encode(), str(value).encode()) for name, value in values.items()]
        self.tensors = (_Tensor * len(tensors))(*tensors)
        self.options = (_Option * len(options))(*options)


class Octile:
    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.octile_last_error.restype = c_char_p
        self._library.octile_counter.restype = c_uint64
        self._library.octile_device_open.argtypes = (c_char_p, POINTER(c_void_p))
        tensors, options = (POINTER(_Tensor), c_size_t), (POINTER(_Option), c_size_t)
        self._library.octile_run.argtypes = (c_void_p, c_char_p, *tensors, *options, c_void_p, c_uint32)
        self._device = c_void_p()

    def open(self, device: str) -> None:
        self._check(self._library.octile_device_open(device.encode(), byref(self._device)))

    def run(self, arguments: Arguments, stream: int = 0, dependent: bool = True) -> None:
        self._check(
            self._library.octile_run(
                self._device,
                b"fused_rms_fp8_group_quant",
                arguments.tensors,
                len(arguments.tensors),
                arguments.options,
                len(arguments.options),
                stream,
                0 if dependent else _NO_DEPENDENT_LAUNCH,
            )
        )

    @property
    def compiles(self) -> int:
        return int(self._library.octile_counter(_COUNTER_COMPILES))

    @property
    def disk_hits(self) -> int:
        return int(self._library.octile_counter(_COUNTER_DISK_HITS))

    def _check(self, status: int) -> None:
        if status != 0:
            raise OctileError(self._library.octile_last_error().decode())
