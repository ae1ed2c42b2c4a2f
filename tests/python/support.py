"""Random tensors, and references in f64."""

import math

import torch


def noise(*shape, dtype=torch.bfloat16, device="cpu", grad=False):
    return torch.randn(shape).to(device, dtype).requires_grad_(grad)


def error(found, expected):
    """Relative, in the Frobenius norm."""
    assert found.shape == expected.shape
    return float((found.detach().double() - expected.detach().double()).norm() / expected.detach().double().norm())


def check_gradients(function, reference, inputs, bar):
    """Each gives a tensor or a tuple of them. The reference gets the inputs in f64."""
    wide = [each.detach().double().requires_grad_() for each in inputs]
    found, expected = (each if isinstance(each, tuple) else (each,) for each in (function(*inputs), reference(*wide)))
    slopes = [torch.randn(each.shape).to(each) for each in found]
    gradients = torch.autograd.grad(found, inputs, slopes)
    exact = torch.autograd.grad(expected, wide, [each.double() for each in slopes], materialize_grads=True)
    for own, other in zip((*found, *gradients), (*expected, *exact), strict=True):
        assert error(own, other) < bar
    assert [each.dtype for each in gradients] == [each.dtype for each in inputs]


def attention(q, k, v, bias=0, causal=False, window=(-1, -1), softcap=0):
    """out and lse, of [B, S, H, D]. The diagonal ends at the bottom right."""
    k, v = (each.double().repeat_interleave(q.shape[2] // k.shape[2], 2) for each in (k, v))
    scores = torch.einsum("bihd,bjhd->bhij", q.double(), k) / math.sqrt(q.shape[-1])
    scores = (softcap * (scores / softcap).tanh() if softcap else scores) + bias
    ahead = (torch.arange(k.shape[1]) - torch.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None]).to(q.device)
    left, right = window[0], 0 if causal else window[1]
    scores = scores.masked_fill(((ahead < -left) & (left >= 0)) | ((ahead > right) & (right >= 0)), -math.inf)
    return torch.einsum("bhij,bjhd->bihd", scores.softmax(-1), v), scores.logsumexp(-1)


def rms_norm(x, weight=1, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    return rms_norm(x - x.mean(-1, keepdim=True), weight, eps) + bias
