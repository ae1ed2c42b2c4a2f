"""Other libraries' functions, with their owners' arguments and results. What Octile lacks is refused by name."""

import math
from typing import Any

import torch
from torch import Tensor

from octile._calls import run
from octile._native import UsageError


def _refuse(function: str, **unsupported: tuple[bool, str]) -> None:
    """Each argument has whether it is in use, and the value that Octile takes."""
    for name, (is_used, default) in unsupported.items():
        if is_used:
            raise UsageError(f"{function}: Octile does not support {name}; leave it at {default}")


def autocast(*tensors: Tensor) -> list[Tensor]:
    """As autocast, if it is on, would pass them to PyTorch's attention."""
    device = tensors[0].device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return list(tensors)
    return [each.to(torch.get_autocast_dtype(device)) if each.dtype != torch.float64 else each for each in tensors]


def _attention(q: Tensor, k: Tensor, v: Tensor, named: dict[str, Any]) -> dict[str, Tensor]:
    """With any head sizes. Those that are not multiples of 8 are padded with zeros, in a copy."""
    size, value_size = q.shape[-1], v.shape[-1]
    if (size % 8 == 0 and value_size % 8 == 0) or size == 0 or size != k.shape[-1]:
        return run("attention", (q, k, v), named)
    if named["softmax_scale"] is None:
        named = named | {"softmax_scale": 1 / math.sqrt(size)}
    padded = tuple(torch.nn.functional.pad(each, (0, -each.shape[-1] % 8)) for each in (q, k, v))
    results = run("attention", padded, named)
    return results | {"out": results["out"][..., :value_size].contiguous()}


def fused_rms_fp8_group_quant(
    inp1: Tensor,
    inp1_weight: Tensor,
    inp1_epsilon: float,
    inp2: Tensor | None = None,
    inp2_weight: Tensor | None = None,
    inp2_epsilon: float | None = None,
    group_size: int = 128,
    dtype_quant: torch.dtype | None = None,
    res1: Tensor | None = None,
    output_unquantized_inp1: bool = False,
    transpose_scale: bool = False,
) -> tuple[tuple[Tensor, Tensor], Tensor | None, Tensor | None, Tensor | None]:
    """AITER's. It gives ((q, scale), y1, y2, residual). `dtype_quant` is by default the device's own e4m3.

    With `transpose_scale`, `scale` is as AITER's: dense and [M, G] in shape, but with the bytes of its transpose.
    """
    if inp2 is not None and inp2_epsilon is None:
        raise UsageError("fused_rms_fp8_group_quant: inp2 was passed with no inp2_epsilon; pass that too")
    named: dict[str, Any] = {"eps": inp1_epsilon, "group_size": group_size, "format": dtype_quant}
    named |= {"keep_unquantized": output_unquantized_inp1, "scale_layout": "column_major" if transpose_scale else None}
    if inp2 is not None:
        named |= {"x2": inp2, "weight2": inp2_weight, "eps2": inp2_epsilon}
    results = run("fused_rms_fp8_group_quant", (inp1, inp1_weight, res1), named)
    scale = results["scale"].t().view(results["scale"].shape) if transpose_scale else results["scale"]
    return (results["q"], scale), results.get("y"), results.get("y2"), results.get("residual_out")


def _flash(function: str, q: Tensor, k: Tensor, v: Tensor, given: dict[str, Any], **named: Any) -> Any:
    _refuse(
        function,
        dropout_p=(given["dropout_p"] != 0, "0"),
        alibi_slopes=(given["alibi_slopes"] is not None, "None"),
    )
    left, right = (max(side, -1) for side in given["window_size"])
    named |= {"softmax_scale": given["softmax_scale"], "softcap": float(max(given["softcap"], 0))}
    named |= {"causal": "bottom_right" if given["causal"] else "none", "window_left": left, "window_right": right}
    named |= {"lse": bool(given["return_attn_probs"]), "deterministic": given["deterministic"]}
    results = _attention(q, k, v, named)
    if not given["return_attn_probs"]:
        return results["out"]
    # FlashAttention marks an empty row with +inf, and gives probabilities only with dropout.
    return results["out"], results["lse"].masked_fill(results["lse"] == -math.inf, math.inf), q.new_empty(0)


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """FlashAttention-2's, on [B, S, H, D]."""
    given = {"dropout_p": dropout_p, "softmax_scale": softmax_scale, "causal": causal, "window_size": window_size}
    given |= {"softcap": softcap, "alibi_slopes": alibi_slopes, "deterministic": deterministic}
    return _flash("flash_attn_func", q, k, v, given | {"return_attn_probs": return_attn_probs})


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """FlashAttention-2's, on packed [total, H, D]. With `block_table`, `k` and `v` are pages, forward only."""
    given = {"dropout_p": dropout_p, "softmax_scale": softmax_scale, "causal": causal, "window_size": window_size}
    given |= {"softcap": softcap, "alibi_slopes": alibi_slopes, "deterministic": deterministic}
    given |= {"return_attn_probs": return_attn_probs}
    keys = {"cu_seqlens_k": cu_seqlens_k}
    if block_table is not None:
        keys = {"page_table": block_table, "seqlens_k": cu_seqlens_k.diff()}
    longest = {"max_seqlen_q": max_seqlen_q, "max_seqlen_k": max_seqlen_k}
    longest = {name: int(each) if torch.is_tensor(each) else each for name, each in longest.items()}
    return _flash("flash_attn_varlen_func", q, k, v, given, cu_seqlens_q=cu_seqlens_q, **keys, **longest)


def as_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean mask becomes 0 where it is true, and -inf elsewhere. Any other is a bias already."""
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(~mask, -math.inf) if mask.dtype == torch.bool else mask


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """PyTorch's, on [..., H, S, D] in float16 or bfloat16."""
    function = "scaled_dot_product_attention"
    _refuse(function, dropout_p=(dropout_p != 0, "0"))
    tensors = [query, key, value]
    if (rank := max(tensor.dim() for tensor in tensors)) < 2 or min(tensor.dim() for tensor in tensors) < 2:
        raise UsageError(f"{function}: query, key and value have {[t.dim() for t in tensors]} axes; pass [..., S, D]")
    tensors = [tensor[(None,) * (4 - tensor.dim())] if tensor.dim() < 4 else tensor for tensor in autocast(*tensors)]

    heads, *key_heads = (tensor.shape[-3] for tensor in tensors)
    if not enable_gqa and heads != 1 and any(count not in (1, heads) for count in key_heads):
        raise UsageError(f"{function}: query has {heads} heads, and key and value {key_heads}; set enable_gqa=True")
    if key_heads[0] != key_heads[1] and min(key_heads) > 1:
        if any(heads % count for count in key_heads):
            raise UsageError(f"{function}: key and value have {key_heads} heads; pass divisors of query's, {heads}")
        tensors[1:] = [each.repeat_interleave(heads // each.shape[-3], -3) for each in tensors[1:]]
        key_heads = [heads, heads]
    batch = torch.broadcast_shapes(*(tensor.shape[:-3] for tensor in tensors))
    counts = (max(heads, *key_heads) if heads == 1 else heads, max(key_heads), max(key_heads))
    q, k, v = (
        tensor.expand(*batch, count, -1, -1).flatten(0, -4).transpose(1, 2)
        for tensor, count in zip(tensors, counts, strict=True)
    )
    named: dict[str, Any] = {"softmax_scale": scale, "causal": "top_left" if is_causal else "none", "lse": False}
    if attn_mask is not None:
        bias = as_bias(attn_mask, q.dtype)
        named["bias"] = bias.expand(*batch, -1, -1, -1).flatten(0, -4) if len(batch) > 1 and bias.dim() > 3 else bias
    out = _attention(q, k, v, named)["out"].transpose(1, 2).unflatten(0, batch)
    return out[(0,) * (4 - rank)] if rank < 4 else out
