"""The op as a one-pass Triton kernel, and the copy kernel that gives the ceiling.

A Triton tile is a power of two, which would idle 3 lanes in 8 on a row of 5120. So a row is held as a tuple of chunks:
one chunk gives the usual padded kernel, and several give an exact fit. The tuner tries both.

A chunk is [groups, 128]. Where a program takes several rows, its pointers are [rows, 1, 1], which makes a chunk
[rows, groups, 128].
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from bench import cases

# A kernel can read only those globals that are constexpr.
GROUP = tl.constexpr(cases.GROUP_SIZE)
FP8_MAX = tl.constexpr(cases.FP8_MAX)
AMAX_FLOOR = tl.constexpr(cases.AMAX_FLOOR)


@triton.jit
def _columns(index: tl.constexpr, chunk: tl.constexpr) -> tl.tensor:
    return index * chunk + tl.arange(0, chunk // GROUP)[:, None] * GROUP + tl.arange(0, GROUP)[None, :]


@triton.jit
def _load_row(row: tl.tensor, width: tl.constexpr, chunk: tl.constexpr, eviction: tl.constexpr) -> tl.tuple:
    chunks: tl.tuple = ()
    for i in tl.static_range((width + chunk - 1) // chunk):
        columns = _columns(i, chunk)
        pointers = row + columns
        if width % 8 != 0:
            # Loaded as vectors, the aligned weights would have to reach the rows' layout through shared memory.
            pointers = tl.multiple_of(pointers, [2, 2] if len(pointers.shape) == 2 else [2, 2, 2])
        if (i + 1) * chunk <= width:
            values = tl.load(pointers, eviction_policy=eviction)
        else:
            values = tl.load(pointers, mask=columns < width, other=0.0, eviction_policy=eviction)
        chunks += (values,)
    return chunks


@triton.jit
def _inverse_rms(chunks: tl.tuple, width: tl.constexpr, eps: tl.tensor) -> tl.tensor:
    squares = tl.zeros(chunks[0].shape, tl.float32)
    for i in tl.static_range(len(chunks)):
        values = chunks[i].to(tl.float32)
        squares += values * values
    total = tl.sum(squares) if len(squares.shape) == 2 else tl.sum(tl.sum(squares, axis=2), axis=1)[:, None, None]
    return tl.rsqrt(total * (1.0 / width) + eps)


@triton.jit
def _store_from_lanes(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    """Stores f32 from the lanes that hold it. tl.store would first move it through shared memory, with two barriers."""
    tl.inline_asm_elementwise(
        "{ .reg .pred p; setp.ne.s32 p, $3, 0; @p st.global.f32 [$1], $2; mov.b32 $0, 0; }",
        "=r,l,f,r",
        [pointers.to(tl.int64), values, mask.to(tl.int32)],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )


@triton.jit
def _add_norm_quantize(
    x: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    q: tl.tensor,
    scale: tl.tensor,
    residual_out: tl.tensor,
    eps: tl.tensor,
    width: tl.constexpr,
    chunk: tl.constexpr,
    eviction: tl.constexpr,
) -> None:
    xs = _load_row(x, width, chunk, eviction)
    residuals = _load_row(residual, width, chunk, eviction)
    weights = _load_row(weight, width, chunk, "")
    hs: tl.tuple = ()
    for i in tl.static_range(len(xs)):
        columns = _columns(i, chunk)
        h = xs[i].to(tl.float32) + residuals[i].to(tl.float32)
        tl.store(residual_out + columns, h.to(tl.bfloat16), mask=columns < width)
        hs += (h,)
    inverse_rms = _inverse_rms(hs, width, eps)
    for i in tl.static_range(len(xs)):
        y = hs[i] * inverse_rms * weights[i].to(tl.float32)
        s = tl.maximum(tl.max(tl.abs(y), axis=-1), AMAX_FLOOR) * (1.0 / FP8_MAX)
        columns = _columns(i, chunk)
        # With 16 codes a lane, this store would need another layout than the loads, reached through shared memory.
        codes = tl.max_contiguous(q + columns, [1, 8] if len(y.shape) == 2 else [1, 1, 8])
        tl.store(codes, (y * tl.expand_dims(1.0 / s, -1)).to(tl.float8e4nv), mask=columns < width)
        groups = i * (chunk // GROUP) + tl.arange(0, chunk // GROUP)
        _store_from_lanes(scale + groups, s, groups < (width + GROUP - 1) // GROUP)


@triton.jit
def _store_norm(
    y: tl.tensor, xs: tl.tuple, weights: tl.tuple, eps: tl.tensor, width: tl.constexpr, chunk: tl.constexpr
) -> None:
    inverse_rms = _inverse_rms(xs, width, eps)
    for i in tl.static_range(len(xs)):
        columns = _columns(i, chunk)
        values = xs[i].to(tl.float32) * inverse_rms * weights[i].to(tl.float32)
        tl.store(y + columns, values.to(tl.bfloat16), mask=columns < width)


@triton.jit
def fused_rms_fp8_group_quant(
    x: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    x2: tl.tensor,
    weight2: tl.tensor,
    q: tl.tensor,
    scale: tl.tensor,
    residual_out: tl.tensor,
    y2: tl.tensor,
    eps: tl.tensor,
    width: tl.constexpr,
    width2: tl.constexpr,
    chunk: tl.constexpr,
    chunk2: tl.constexpr,
    rows: tl.constexpr,
    split: tl.constexpr,
    eviction: tl.constexpr,
    dependent: tl.constexpr,
) -> None:
    """A program takes `rows` rows of both inputs; with `split`, of one, picked by the grid's second axis."""
    row = tl.program_id(0).to(tl.int64)
    if rows == 1:
        scale += row * ((width + GROUP - 1) // GROUP)
    else:
        row = row * rows + tl.arange(0, rows)
        scale += row[:, None] * ((width + GROUP - 1) // GROUP)
        row = row[:, None, None]
        # Each row loads the weights for itself, so that they arrive in its layout.
        weight += tl.zeros_like(row)
    x += row * width
    residual += row * width
    residual_out += row * width
    q += row * width
    if dependent:
        gdc_launch_dependents()
        gdc_wait()

    if split:
        if tl.program_id(1) == 0:
            _add_norm_quantize(x, residual, weight, q, scale, residual_out, eps, width, chunk, eviction)
        else:
            xs2 = _load_row(x2 + row * width2, width2, chunk2, eviction)
            _store_norm(y2 + row * width2, xs2, _load_row(weight2, width2, chunk2, ""), eps, width2, chunk2)
    elif width2 > 0:
        # Loading first hides the second row's latency behind the first row's work.
        xs2 = _load_row(x2 + row * width2, width2, chunk2, eviction)
        weights2 = _load_row(weight2, width2, chunk2, "")
        _add_norm_quantize(x, residual, weight, q, scale, residual_out, eps, width, chunk, eviction)
        _store_norm(y2 + row * width2, xs2, weights2, eps, width2, chunk2)
    else:
        _add_norm_quantize(x, residual, weight, q, scale, residual_out, eps, width, chunk, eviction)


@triton.jit
def copy(source: tl.tensor, destination: tl.tensor, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(destination + offsets, tl.load(source + offsets))
