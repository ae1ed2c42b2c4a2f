"""Octile and PyTorch's three fused back ends behind one interface, on tensors laid out [B, S, H, D].

Each allocates its outputs and scratch memory from PyTorch in every call, which costs a graph's replay nothing.
"""

import contextlib
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from bench.attention.rows import BACKWARD, FORWARD, Row
from bench.cases import Case, Operand, Options
from bench.octile_api import Arguments, Octile, OctileError, open_octile
from bench.operands import DTYPES, Tensors

PAGE_SIZE = 16
FP8_SCALE = 2.0**-6  # A power of two, so that the dequantised cache is exact in bf16.
EFFICIENT_LSE_MULTIPLE = 32

_aten = torch.ops.aten


class Implementation:
    key_bytes = 2

    @property
    def in_fp8(self) -> bool:
        """Whether its products are, which gives it another bar."""
        return False

    def forward(self, row: Row, tensors: Tensors) -> Tensors:
        """From q, k and v: out, lse [B, H, at least Sq] unless the row is a decode, and whatever backward needs."""
        raise NotImplementedError

    def backward(self, row: Row, tensors: Tensors) -> Tensors:
        """From q, k, v, dout and what forward gave: dq, dk and dv."""
        raise NotImplementedError

    def stored(self, row: Row, tensors: Tensors) -> Tensors:
        """Dense inputs, with the keys and values in the form that this implementation reads."""
        return tensors

    def as_seen(self, tensors: Tensors) -> Tensors:
        """Dense inputs, with the values that they have once stored."""
        return tensors

    def adopted(self, lse: torch.Tensor) -> torch.Tensor:
        """A dense lse from elsewhere, in the form that backward reads."""
        return lse


def heads_first(tensors: Tensors, *names: str) -> list[torch.Tensor]:
    """Views as [B, H, S, D], which PyTorch's operators take."""
    return [tensors[name].transpose(1, 2) for name in names]


def gradients(results: Iterable[torch.Tensor]) -> Tensors:
    return {name: result.transpose(1, 2) for name, result in zip(("dq", "dk", "dv"), results, strict=False)}


class Flash(Implementation):
    def forward(self, row: Row, tensors: Tensors) -> Tensors:
        out, lse, _, _, _, _, seed, offset, _ = _aten._scaled_dot_product_flash_attention(
            *heads_first(tensors, "q", "k", "v"), is_causal=row.causal
        )
        return {"out": out.transpose(1, 2), "lse": lse, "seed": seed, "offset": offset}

    def backward(self, row: Row, tensors: Tensors) -> Tensors:
        given = (*heads_first(tensors, "dout", "q", "k", "v", "out"), tensors["lse"])
        lengths, random = (None, None, row.queries, row.keys), (tensors["seed"], tensors["offset"])
        return gradients(_aten._scaled_dot_product_flash_attention_backward(*given, *lengths, 0.0, row.causal, *random))


class Cudnn(Implementation):
    def forward(self, row: Row, tensors: Tensors) -> Tensors:
        out, lse, _, _, _, _, seed, offset, _ = _aten._scaled_dot_product_cudnn_attention(
            *heads_first(tensors, "q", "k", "v"), None, not row.is_decode, is_causal=row.causal
        )
        saved = {} if row.is_decode else {"lse": lse.squeeze(-1), "seed": seed, "offset": offset}
        return {"out": out.transpose(1, 2), **saved}

    def backward(self, row: Row, tensors: Tensors) -> Tensors:
        given = (*heads_first(tensors, "dout", "q", "k", "v", "out"), tensors["lse"].unsqueeze(-1))
        lengths, random = (None, None, row.queries, row.keys), (tensors["seed"], tensors["offset"])
        return gradients(
            _aten._scaled_dot_product_cudnn_attention_backward(*given, *random, None, *lengths, 0.0, row.causal)
        )


class Efficient(Implementation):
    def forward(self, row: Row, tensors: Tensors) -> Tensors:
        out, lse, seed, offset = _aten._scaled_dot_product_efficient_attention(
            *heads_first(tensors, "q", "k", "v"), None, True, is_causal=row.causal
        )
        return {"out": out.transpose(1, 2), "lse": lse, "seed": seed, "offset": offset}

    def backward(self, row: Row, tensors: Tensors) -> Tensors:
        *given, out = heads_first(tensors, "dout", "q", "k", "v", "out")
        saved, wanted = (out, tensors["lse"], tensors["seed"], tensors["offset"]), [True, True, True, False]
        return gradients(
            _aten._scaled_dot_product_efficient_attention_backward(*given, None, *saved, 0.0, wanted, row.causal)
        )

    def adopted(self, lse: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(lse, (0, -lse.shape[-1] % EFFICIENT_LSE_MULTIPLE), value=math.inf)


@dataclass(frozen=True)
class OctileAttention(Implementation):
    octile: Octile
    dependent: bool = True
    forward_options: Options = field(default_factory=dict)
    backward_options: Options = field(default_factory=dict)
    gives_lse: bool = True

    def case(self, row: Row, pass_: str) -> Case:
        query, key = Operand(row.dtype, row.query_shape), Operand(row.dtype, row.key_shape)
        results = {"out": query}
        if self.gives_lse and not row.is_decode:
            results["lse"] = Operand("f32", (row.batch, row.heads, row.queries))
        inputs, mask = {"q": query, **self._cache(row)}, {"causal": "bottom_right" if row.causal else "none"}
        if pass_ == FORWARD:
            return Case(row.name, "attention", inputs, results, {**mask, **self.forward_options})
        inputs, outputs = {**inputs, **results, "dout": query}, {"dq": query, "dk": key, "dv": key}
        return Case(row.name, "attention_backward", inputs, outputs, {**mask, **self.backward_options})

    def request(self, case: Case, tensors: Tensors) -> tuple[Arguments, Tensors]:
        """The arguments of octile_run, and the new outputs and workspace that they point to."""
        for name, operand in case.inputs.items():
            tensor = tensors[name]
            if (tensor.dtype, tensor.shape) != (DTYPES[operand.dtype], operand.shape) or not tensor.is_contiguous():
                raise ValueError(
                    f"{name} is {tensor.dtype} {tensor.shape} by {tensor.stride()}; pass a dense {operand}"
                )
        scratch = self.octile.scratch(case)
        written = {
            name: tensors["q"].new_empty(operand.shape, dtype=DTYPES[operand.dtype])
            for name, operand in {**case.outputs, **scratch}.items()
        }
        addresses = {name: tensor.data_ptr() for name, tensor in (tensors | written).items()}
        return Arguments(case, addresses, scratch), written

    def prepare(self, row: Row, pass_: str) -> None:
        """Compiles for made-up addresses, which are aligned and far apart. Nothing reads them."""
        case = self.case(row, pass_)
        scratch = self.octile.scratch(case)
        addresses = {name: index << 40 for index, name in enumerate((*case.operands, *scratch), 1)}
        self.octile.prepare(Arguments(case, addresses, scratch))

    def forward(self, row: Row, tensors: Tensors) -> Tensors:
        return self._run(self.case(row, FORWARD), tensors)

    def backward(self, row: Row, tensors: Tensors) -> Tensors:
        case = self.case(row, BACKWARD)
        padded = Operand("f32", tuple(tensors["lse"].shape))
        return self._run(replace(case, inputs={**case.inputs, "lse": padded}), tensors)

    def _cache(self, row: Row) -> dict[str, Operand]:
        return dict.fromkeys("kv", Operand(row.dtype, row.key_shape))

    def _run(self, case: Case, tensors: Tensors) -> Tensors:
        arguments, written = self.request(case, tensors)
        self.octile.run(arguments, torch.cuda.current_stream().cuda_stream, self.dependent)
        return {name: written[name] for name in case.outputs}


class OctilePaged(OctileAttention):
    def stored(self, row: Row, tensors: Tensors) -> Tensors:
        shape, device = self._cache(row)["k"].shape, tensors["k"].device
        order = torch.randperm(shape[0], generator=torch.Generator().manual_seed(0)).to(device)
        return {
            "q": tensors["q"],
            **{name: tensors[name].view(shape)[order.argsort()] for name in "kv"},
            "page_table": order.view(row.batch, -1).int(),
            "seqlens_k": torch.full((row.batch,), row.keys, dtype=torch.int32, device=device),
        }

    def _cache(self, row: Row) -> dict[str, Operand]:
        pages = row.keys // PAGE_SIZE
        pool = Operand(row.dtype, (row.batch * pages, PAGE_SIZE, row.key_heads, row.head_size))
        table, lengths = Operand("i32", (row.batch, pages)), Operand("i32", (row.batch,))
        return {"k": pool, "v": pool, "page_table": table, "seqlens_k": lengths}


class OctileFp8(OctileAttention):
    key_bytes = 1
    quantised = "kv"

    def stored(self, row: Row, tensors: Tensors) -> Tensors:
        names = self.quantised
        scales = {f"{name}_scale": tensors[name].new_full((1,), FP8_SCALE, dtype=torch.float32) for name in names}
        return {"q": tensors["q"], **{name: self._codes(tensors[name]) for name in names}, **scales}

    def as_seen(self, tensors: Tensors) -> Tensors:
        names = self.quantised
        return tensors | {name: self._codes(tensors[name]).to(tensors[name].dtype) * FP8_SCALE for name in names}

    def _cache(self, row: Row) -> dict[str, Operand]:
        codes = {name: Operand("e4m3fn", row.query_shape if name == "q" else row.key_shape) for name in self.quantised}
        return codes | {f"{name}_scale": Operand("f32", (1,)) for name in self.quantised}

    @staticmethod
    def _codes(tensor: torch.Tensor) -> torch.Tensor:
        largest = torch.finfo(torch.float8_e4m3fn).max
        return (tensor / FP8_SCALE).clamp_(-largest, largest).to(torch.float8_e4m3fn)


class OctileAllFp8(OctileFp8):
    quantised = "qkv"

    @property
    def in_fp8(self) -> bool:
        return True


def named(contender: str, library: Path) -> Implementation:
    if peer := {"flash": Flash, "cudnn": Cudnn, "efficient": Efficient}.get(contender):
        return peer()
    octile = open_octile(library, f"cuda:{torch.cuda.current_device()}")
    name, dependent = contender.removesuffix("_pdl"), contender.endswith("_pdl")
    if name == "octile_deterministic":
        return OctileAttention(octile, dependent, backward_options={"deterministic": True})
    if name == "octile_portable":
        return OctileAttention(octile, dependent, {"schedule": "portable"}, {"schedule": "portable"})
    if name == "octile_all_fp8":
        return OctileAllFp8(octile, dependent, gives_lse=False)
    kinds = {
        "octile": OctileAttention,
        "octile_paged": OctilePaged,
        "octile_fp8": OctileFp8,
        "octile_all_fp8_lse": OctileAllFp8,
    }
    return kinds[name](octile, dependent)


def compile_ahead(calls: Iterable[tuple[Implementation, Row, str]]) -> None:
    """Compiles what Octile needs for each row and pass, on all the host's cores: ctypes releases the GIL."""

    def prepare(implementation: OctileAttention, row: Row, pass_: str) -> None:
        # A compile that fails here is tried again, and raises, at its first launch.
        with contextlib.suppress(OctileError):
            implementation.prepare(row, pass_)

    # Most calls share a kernel with others and only wait for it, so there are more threads than cores.
    with ThreadPoolExecutor(128) as pool:
        futures = [
            pool.submit(prepare, who, row, pass_) for who, row, pass_ in calls if isinstance(who, OctileAttention)
        ]
    for future in futures:
        future.result()
