"""Other libraries' functions, and attention with a pass from each."""

import itertools

import pytest
import torch
from support import attention, check_gradients, error, noise, rms_norm
from torch.nn import functional

import octile
from octile import dropin


def halves(*shapes, device):
    return [noise(*shape, dtype=torch.float16, device=device, grad=True) for shape in shapes]


def test_aiters_fused_norm(device):
    x, residual, x2, weight, weight2 = (noise(*s, device=device) for s in ((5, 256), (5, 256), (5, 64), (256,), (64,)))
    (q, scale), y1, y2, total = dropin.fused_rms_fp8_group_quant(x, weight, 1e-6, x2, weight2, 0.5, res1=residual)
    assert y1 is None and torch.equal(total, x + residual) and error(y2, rms_norm(x2.double(), weight2, 0.5)) < 4e-3
    assert error(q.double() * scale.repeat_interleave(128, 1), rms_norm(x.double() + residual, weight)) < 0.04

    options = {"res1": residual, "output_unquantized_inp1": True, "transpose_scale": True}
    (_, flipped), y1, y2, _ = dropin.fused_rms_fp8_group_quant(x, weight, 1e-6, **options)
    assert y2 is None and error(y1, rms_norm(x.double() + residual, weight)) < 4e-3
    assert flipped.shape == (5, 2) and torch.equal(flipped.view(2, 5), scale.t())
    assert (
        dropin.fused_rms_fp8_group_quant(x, weight, 1e-6, dtype_quant=torch.float8_e5m2)[0][0].dtype
        == torch.float8_e5m2
    )


@pytest.mark.parametrize("options", [{"causal": True}, {"window_size": (9, 3), "softcap": 2.0, "deterministic": True}])
def test_flash_attn_func(options, device):
    inputs = halves((2, 30, 4, 32), (2, 45, 2, 32), (2, 45, 2, 32), device=device)
    own = {
        "causal": "causal" in options,
        "window": options.get("window_size", (-1, -1)),
        "softcap": options.get("softcap", 0),
    }
    check_gradients(lambda *x: dropin.flash_attn_func(*x, **options), lambda *x: attention(*x, **own)[0], inputs, 2e-3)
    _, lse, _ = dropin.flash_attn_func(*(each.detach() for each in inputs), **options, return_attn_probs=True)
    assert error(lse, attention(*inputs, **own)[1]) < 1e-4


def test_flash_attn_varlen_func(device):
    inputs = halves((40, 2, 32), (48, 2, 32), (48, 2, 32), device=device)
    offsets = torch.tensor([[0, 15, 40], [0, 16, 48]], dtype=torch.int32, device=device)

    def reference(q, k, v):
        parts = zip(q[None].split((15, 25), 1), k[None].split((16, 32), 1), v[None].split((16, 32), 1), strict=True)
        return torch.cat([attention(*part, causal=True)[0][0] for part in parts])

    check_gradients(
        lambda *x: dropin.flash_attn_varlen_func(*x, *offsets, 25, 32, causal=True), reference, inputs, 2e-3
    )
    q, k, v = (each.detach() for each in inputs)
    table = torch.tensor([[0, 0], [1, 2]], dtype=torch.int32, device=device)
    pages = (each.view(3, 16, 2, 32) for each in (k, v))
    assert (
        error(
            dropin.flash_attn_varlen_func(q, *pages, *offsets, 25, 32, causal=True, block_table=table),
            reference(q, k, v),
        )
        < 1e-3
    )


@pytest.mark.parametrize(
    ("query", "key", "mask", "options"),
    [
        ((2, 4, 20, 16), (2, 2, 33, 16), None, {"is_causal": True, "enable_gqa": True, "scale": 0.4}),
        ((2, 4, 20, 16), (1, 1, 33, 16), (2, 1, 20, 33), {}),
        ((4, 20, 16), (4, 33, 16), (20, 33), {}),
        ((20, 16), (33, 16), None, {}),
        ((3, 2, 2, 20, 16), (1, 2, 2, 33, 16), (3, 1, 1, 1, 33), {}),
    ],
)
def test_scaled_dot_product_attention(query, key, mask, options, device):
    options = options | {"attn_mask": mask and torch.rand(mask, device=device) < 0.7}
    own, theirs = dropin.scaled_dot_product_attention, functional.scaled_dot_product_attention
    inputs = halves(query, key, key, device=device)
    check_gradients(lambda *x: own(*x, **options), lambda *x: theirs(*x, **options), inputs, 2e-3)


def test_head_sizes_need_not_be_multiples_of_8(device):
    inputs = halves(*[(2, 18, 2, 20)] * 3, device=device)
    check_gradients(dropin.flash_attn_func, lambda *x: attention(*x)[0], inputs, 2e-3)
    inputs = halves((2, 18, 20), (2, 30, 20), (2, 30, 12), device=device)
    check_gradients(dropin.scaled_dot_product_attention, functional.scaled_dot_product_attention, inputs, 2e-3)


def test_keys_and_values_may_be_grouped_differently(device):
    own, theirs = dropin.scaled_dot_product_attention, functional.scaled_dot_product_attention
    inputs = halves((1, 6, 20, 16), (1, 2, 20, 16), (1, 3, 20, 16), device=device)
    check_gradients(lambda *x: own(*x, enable_gqa=True), lambda *x: theirs(*x, enable_gqa=True), inputs, 2e-3)
    with pytest.raises(octile.UsageError, match="divisors of query's, 4"):
        own(inputs[0][:, :4], *inputs[1:], enable_gqa=True)


def test_the_longest_lengths_may_be_tensors(device):
    q, offsets = noise(40, 2, 32, device=device), torch.tensor([0, 15, 40], dtype=torch.int32, device=device)
    longest = offsets.diff().max()
    found, expected = (dropin.flash_attn_varlen_func(q, q, q, offsets, offsets, each, each) for each in (longest, 25))
    assert torch.equal(found, expected)


def test_the_drop_ins_compile_whole():
    def both(q, mask):
        return dropin.scaled_dot_product_attention(q, q, q, mask), dropin.flash_attn_func(q, q, q, causal=True)

    inputs = (noise(2, 18, 18, 16), torch.rand(18, 18) < 0.7)
    assert all(map(torch.equal, torch.compile(both, backend="aot_eager", fullgraph=True)(*inputs), both(*inputs)))


def test_what_is_not_supported_is_refused_by_name():
    q = noise(1, 4, 8, 16)
    for name, value in (("dropout_p", 0.1), ("alibi_slopes", torch.ones(8))):
        with pytest.raises(octile.UsageError, match=name):
            dropin.flash_attn_func(q, q, q, **{name: value})
    with pytest.raises(octile.UsageError, match="dropout_p"):
        dropin.scaled_dot_product_attention(q, q, q, dropout_p=0.1)
    with pytest.raises(octile.UsageError, match="enable_gqa"):
        dropin.scaled_dot_product_attention(q, q[:, :2], q[:, :2])
    with pytest.raises(octile.UsageError, match="backward is 'cudnn'"):
        octile.mixed_attention(q, q, q, backward="cudnn")
    with pytest.raises(octile.UsageError, match="causal mask over 4 queries and 2 keys"):
        octile.mixed_attention(q, q[:, :2], q[:, :2], forward="flash", is_causal=True)


def test_mixed_attention_follows_autocast_and_refuses_a_second_derivative(device):
    q = noise(1, 20, 2, 16, dtype=torch.float32, device=device, grad=True)
    with torch.autocast(device, torch.float16):
        out = octile.mixed_attention(q, q, q)
    assert out.dtype == torch.float16 and error(out, attention(q, q, q)[0]) < 2e-3
    (slope,) = torch.autograd.grad((out + q).square().sum(), q, create_graph=True)
    with pytest.raises(octile.UsageError, match="attention: it has no second derivative"):
        torch.autograd.grad(slope.sum(), q)


@pytest.mark.parametrize("is_causal", [False, True])
def test_either_pass_may_be_pytorchs(is_causal, device):
    inputs = halves(*[(2, 82, 2, 64)] * 3, device=device)
    for peer in ("flash", "cudnn", "efficient") if device == "cuda" else ("flash",):
        for forward, backward in itertools.permutations((peer, "octile")):
            options = {"forward": forward, "backward": backward, "is_causal": is_causal}
            check_gradients(
                lambda *x, options=options: octile.mixed_attention(*x, **options),
                lambda *x: attention(*x, causal=is_causal)[0],
                inputs,
                2e-3,
            )
