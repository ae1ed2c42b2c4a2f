"""The shapes that attention is timed and checked on, and who runs them. It does not use PyTorch."""

import itertools
import re
from dataclasses import dataclass

FORWARD, BACKWARD = PASSES = ("forward", "backward")

PEERS = ("flash", "cudnn", "efficient")
TRAINING_CONTENDERS = (*PEERS, "octile", "octile_pdl", "octile_portable", "octile_deterministic")
FP8_CONTENDERS = ("cudnn", "octile", "octile_all_fp8", "octile_all_fp8_lse")
DECODE_CONTENDERS = (
    "flash",
    "cudnn",
    *(f"octile{cache}{launch}" for cache in ("", "_paged", "_fp8") for launch in ("", "_pdl")),
)


@dataclass(frozen=True)
class Row:
    """q is [batch, queries, heads, head_size], and k and v are [batch, keys, key_heads, head_size]."""

    table: str
    dtype: str
    batch: int
    queries: int
    keys: int
    heads: int
    key_heads: int
    head_size: int
    causal: bool = False

    def __post_init__(self) -> None:
        # PyTorch's back ends disagree on the corner otherwise.
        if self.causal and self.queries != self.keys:
            raise ValueError(f"a causal row has {self.queries} queries and {self.keys} keys; make them equal")

    @property
    def name(self) -> str:
        if self.is_decode:
            return f"{self.table}_{self.batch}x{self.keys}"
        heads = f"{self.heads}over{self.key_heads}" if self.is_grouped else self.heads
        shape = f"{self.batch}x{self.keys}x{heads}x{self.head_size}"
        return f"{self.table}_{self.dtype}_{shape}{'_causal' if self.causal else ''}"

    @property
    def is_decode(self) -> bool:
        return self.queries == 1

    @property
    def is_forward_only(self) -> bool:
        return self.is_decode or self.table == "fp8"

    @property
    def is_grouped(self) -> bool:
        return self.heads != self.key_heads

    @property
    def query_shape(self) -> tuple[int, ...]:
        return (self.batch, self.queries, self.heads, self.head_size)

    @property
    def key_shape(self) -> tuple[int, ...]:
        return (self.batch, self.keys, self.key_heads, self.head_size)

    def flops(self, pass_: str) -> float:
        """Two products forward and five backward, however many an implementation computes. A mask halves them."""
        product = 2 * self.batch * self.heads * self.queries * self.keys * self.head_size
        return product * (2 if pass_ == FORWARD else 5) / (2 if self.causal else 1)

    def bytes_moved(self, pass_: str, key_bytes: int = 2) -> int:
        """q, out, k and v once each, and as much again for their gradients."""
        a_head = 2 * self.queries * self.heads + key_bytes * self.keys * self.key_heads
        return a_head * self.batch * self.head_size * (2 if pass_ == FORWARD else 4)


def square(table: str, dtype: str, batch: int, length: int, heads: int, head_size: int, causal: bool = False) -> Row:
    return Row(table, dtype, batch, length, length, heads, heads, head_size, causal)


def named(name: str) -> Row:
    """The inverse of Row.name, for any table and shape."""
    if match := re.fullmatch(r"decode_(\d+)x(\d+)", name):
        return Row("decode", "bf16", int(match[1]), 1, int(match[2]), 32, 8, 128)
    match = re.fullmatch(r"([a-z0-9]+)_(b?f16)_(\d+)x(\d+)x(\d+)(?:over(\d+))?x(\d+)(_causal)?", name)
    if not match:
        raise ValueError(f"'{name}' is not a row; write such as long_bf16_4x4096x16x128_causal, or decode_16x8192")
    batch, length, heads, key_heads, head_size = (int(match[group] or match[5]) for group in range(3, 8))
    return Row(match[1], match[2], batch, length, length, heads, key_heads, head_size, bool(match[8]))


_MODELS = (
    (384, 197, 1, 64),
    (1024, 197, 1, 64),
    (32, 197, 16, 64),
    (32, 197, 16, 128),
    (16, 197, 16, 64),
    (16, 197, 16, 128),
    (1, 4096, 160, 128),
    (2, 4096, 160, 128),
    (1, 8192, 160, 128),
    (2, 8192, 160, 128),
    (1024, 82, 8, 64),
    (150, 256, 16, 64),
    (64, 256, 12, 64),
    (256, 4096, 16, 64),
)
XFORMERS = tuple(
    square("xformers", "f16", batch, length, heads, head_size)
    for batch, length, heads, head_size in (
        *_MODELS,
        *itertools.product((16, 64), (128, 512, 1024), (16,), (16, 32, 64, 128)),
    )
)
LONG = tuple(
    square("long", "bf16", 16384 // length, length, 2048 // head_size, head_size, causal)
    for head_size in (64, 128, 256)
    for length in (1024, 4096, 16384)
    for causal in (False, True)
)
DECODE = tuple(
    Row("decode", "bf16", batch, 1, keys, 32, 8, 128)
    for batch, keys in ((1, 8192), (1, 131072), (16, 8192), (64, 1024), (64, 8192), (256, 1024))
)
FP8 = tuple(
    square("fp8", "bf16", 16384 // length, length, 2048 // head_size, head_size, causal)
    for head_size, length in ((128, 16384), (128, 4096), (128, 1024), (64, 16384))
    for causal in (False, True)
)
OTHERS = tuple(
    named(f"other_{shape}")
    for shape in (
        "bf16_2x8192x32over8x128_causal",
        "bf16_3x3000x24x128_causal",
        "bf16_1x2048x12x64_causal",
        "f16_2x4608x24x128",
        "f16_8x1500x20x64",
        "f16_24x785x12x64",
        "f16_64x257x16x80",
        "f16_256x77x8x64_causal",
        "bf16_6x1800x24x96_causal",
        "bf16_3x2500x12x192",
        "f16_128x144x6x32",
        "f16_5x300x7x40",
    )
)
"""No sweep has seen these. They show whether the tables of sizes hold elsewhere."""
AUTOGRAD = (XFORMERS[2], XFORMERS[17], LONG[7])
INTEROP = tuple(
    Row("interop", dtype, 2, length, length, 8, key_heads, head_size, causal)
    for dtype in ("f16", "bf16")
    for length, key_heads, head_size in ((197, 8, 64), (512, 8, 128), (197, 2, 128), (512, 2, 64))
    for causal in (False, True)
)
MEMORY = tuple(square("memory", "bf16", 1, length, 4, 128, causal=True) for length in (32768, 65536, 131072))
FIRST_LAUNCHES = tuple(square("compile", "bf16", 4, 1024, 16, head_size) for head_size in (32, 64, 128))
"""The first also starts the compiler."""
