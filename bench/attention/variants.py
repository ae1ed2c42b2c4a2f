"""Attention's kernels with sizes of the caller's choice, through sweep.cpp. It does not use PyTorch."""

import ctypes
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from ctypes import POINTER, byref, c_bool, c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from pathlib import Path

from bench.attention.rows import Row
from bench.cases import Operand, Operands
from bench.octile_api import OctileError, c_tensors

FIELDS = {
    "queries": 0,
    "keys": 64,
    "warps": 8,
    "occupancy": 1,
    "slots": 2,
    "held": 0,
    "score_columns": 1,
    "gradient_columns": 1,
    "dq_columns": 2,
    "has_roles": 1,
    "lasting_slots": 1,
    "copier_registers": 24,
    "takes_turns": 0,
    "scores_first": 0,
    "parts": 1,
    "dq_registers": 0,
    "by_gradient": 0,
    "value_multiple": 16,
}
"""Those of Tiles, in codegen/expand/attention/tiles.h, with their defaults here."""
STAGES = ("whole", "split", "merge", "prepare", "queries", "keys", "finish", "bias", "sinks", "head")
FORMS = {
    "forward": ("whole*",),
    "fp8": ("prepare", "whole*"),
    "fp8_lse": ("prepare", "whole*"),
    "decode": ("split*", "merge"),
    "paged": ("split*", "merge"),
    "one_pass": ("prepare", "keys*", "finish"),
    "queries": ("queries*", "keys"),
    "keys": ("queries", "keys*"),
    "head": ("head*",),
}
"""The stages of each, with a star on the one that takes the sizes. The tables choose for the others."""
PAGE_SIZE = 16


class _Request(ctypes.Structure):
    _fields_ = (
        ("device", c_char_p),
        *((name, c_void_p) for name in ("stream", "tensors", "sizes")),
        *(
            (name, c_int64)
            for name in ("tensor_count", "size_count", "backward", "stage", "causal", "split", "launches")
        ),
    )


@functools.cache
def _module(path: Path) -> ctypes.CDLL:
    module = ctypes.CDLL(str(path))
    module.sweep_attention.argtypes = (POINTER(_Request), POINTER(c_char_p))
    module.sweep_attention.restype = c_bool
    return module


@dataclass(frozen=True)
class Variant:
    module: Path
    form: str
    sizes: tuple[tuple[str, int], ...]

    @property
    def name(self) -> str:
        return " ".join((self.form, *(f"{field}={value}" for field, value in self.sizes)))

    @property
    def is_backward(self) -> bool:
        return self.form in {"one_pass", "queries", "keys", "head"}

    def inputs(self, row: Row) -> Operands:
        dtype = "e4m3fn" if self._is_fp8 else row.dtype
        query, key = Operand(dtype, row.query_shape), Operand(dtype, row.key_shape)
        inputs = {"q": query, "k": key, "v": key}
        if self._is_fp8:
            inputs |= {f"{name}_scale": Operand("f32", (1, 1)) for name in "qkv"}
        if self.form == "paged":
            pages = row.keys // PAGE_SIZE
            inputs |= dict.fromkeys("kv", Operand(dtype, (row.batch * pages, PAGE_SIZE, *row.key_shape[2:])))
            inputs |= {"page_table": Operand("i32", (row.batch, pages)), "seqlens_k": Operand("i32", (row.batch,))}
        return inputs | (self._results(row) | {"dout": query} if self.is_backward else {})

    def written(self, row: Row) -> Operands:
        """The outputs and the scratch memory, as include/octile/attention.h has them."""
        heads, rows = (row.batch, row.heads), math.ceil(row.queries / 16) * 16
        if self.is_backward:
            written = {f"d{name}": self.inputs(row)[name] for name in "qkv"}
            written["row_terms"] = Operand("f32", (*heads, 2, rows))
            if self.form in {"one_pass", "head"}:
                written["dq_sum"] = Operand("f32", (*heads, rows // 8 * math.ceil(row.head_size / 16), 128))
            return written
        written = dict(self._results(row))
        if self._is_fp8:
            written["v_t"] = Operand(
                "e4m3fn", (row.batch, row.key_heads, row.head_size, math.ceil(row.keys / 384) * 384)
            )
        if self.form in {"decode", "paged"}:
            parts = (*row.query_shape[:3], min(math.ceil(row.keys / self._split), 64))
            written |= {"parts": Operand("f32", (*parts, row.head_size)), "part_lse": Operand("f32", parts)}
        return written

    def launch(self, row: Row, device: str, addresses: Mapping[str, int], stream: int) -> None:
        for stage in FORMS[self.form]:
            self._call(row, stage, device, addresses, stream)

    def compile(self, row: Row, device: str) -> str:
        """For a target, such as sm_90a, it gives the code of the stage that takes the sizes."""
        addresses = {name: index << 40 for index, name in enumerate((*self.inputs(row), *self.written(row)), 1)}
        stages = [stage for stage in FORMS[self.form] if "*" in stage or not device.startswith("sm_")]
        return "".join(self._call(row, stage, device, addresses, None) for stage in stages)

    @property
    def _split(self) -> int:
        return dict(self.sizes).get("split_size", 256)

    @property
    def _is_fp8(self) -> bool:
        return self.form in {"fp8", "fp8_lse"}

    def _results(self, row: Row) -> dict[str, Operand]:
        has_lse = not row.is_decode and self.form != "fp8"
        lse = {"lse": Operand("f32", (row.batch, row.heads, row.queries))} if has_lse else {}
        return {"out": Operand(row.dtype, row.query_shape), **lse}

    def _call(self, row: Row, stage: str, device: str, addresses: Mapping[str, int], stream: int | None) -> str:
        tensors = c_tensors({**self.inputs(row), **self.written(row)}, addresses)
        given = dict(self.sizes) if "*" in stage else {}
        sizes = (c_int64 * len(FIELDS))(*(given.get(field, default) for field, default in FIELDS.items()))
        pointers = (device.encode(), stream, ctypes.addressof(tensors), ctypes.addressof(sizes))
        kind = (self.is_backward, STAGES.index(stage.rstrip("*")), row.causal, self._split, stream is not None)
        text = c_char_p()
        succeeded = _module(self.module).sweep_attention(
            _Request(*pointers, len(tensors), len(sizes), *kind), byref(text)
        )
        if not succeeded:
            raise OctileError((text.value or b"").decode())
        return (text.value or b"").decode()


def variants(module: Path, text: str) -> Iterator[Variant]:
    """Every combination of a form's sizes, from such as 'forward queries=128 keys=128,176'."""
    form, *words = text.split()
    choices = [[(field, int(value)) for value in values.split(",")] for field, values in (w.split("=") for w in words)]
    if unknown := {choice[0][0] for choice in choices} - {*FIELDS, "split_size"} | {form} - FORMS.keys():
        raise ValueError(f"'{text}' has {sorted(unknown)}; give one of {list(FORMS)}, and then some of {list(FIELDS)}")
    return (Variant(module, form, sizes) for sizes in itertools.product(*choices))
