"""The registered ops: shapes, gradients, compiling and modules."""

import math

import pytest
import torch
from support import attention, check_gradients, error, layer_norm, noise, rms_norm

import octile


def samples(device):
    def tensor(*shape, dtype=torch.bfloat16, grad=True):
        return noise(*shape, dtype=dtype, device=device, grad=grad)

    def plain(*shape, dtype=torch.bfloat16):
        return tensor(*shape, dtype=dtype, grad=False)

    f32, codes = torch.float32, plain(6, 128, dtype=torch.float8_e4m3fn)
    qkv = [plain(2, 20, 2, 16) for _ in range(3)]
    norm = (tensor(2, 3, 64), tensor(64))
    return {
        "attention": ([tensor(2, 20, 2, 16), tensor(2, 30, 1, 16), tensor(2, 30, 1, 8)], {"deterministic": True}),
        "attention_backward": ([*qkv, *octile.attention(*qkv, lse=True), plain(2, 20, 2, 16)], {}),
        "cast": ([tensor(3, 5)], {"to": "f32"}),
        "dequantize": ([codes, plain(6, 1, dtype=f32)], {}),
        "fused_rms_fp8_group_quant": ([plain(6, 256), plain(256), None, plain(6, 8), plain(8)], {}),
        "layer_norm": ([*norm, tensor(64), tensor(2, 3, 64)], {"stats": True}),
        "layer_norm_backward": ([plain(6, 64), plain(6, 64), plain(6, dtype=f32), plain(6, dtype=f32), plain(64)], {}),
        "merge_attention": ([each for _ in "ab" for each in (tensor(2, 5, 3, 8), tensor(2, 3, 5, dtype=f32))], {}),
        "quantize": ([plain(6, 256)], {"transpose": True, "scale_layout": "column_major_tma", "amax": True}),
        "rms_norm": (norm, {}),
        "rms_norm_backward": ([plain(6, 64), plain(6, 64), plain(6, dtype=f32), plain(64)], {}),
        "silu_mul": ([tensor(3, 64)], {}),
        "swish_layer_norm": (norm, {}),
        "swish_rms_norm": ([plain(6, 256)], {"format": "fp8", "scale_layout": "column_major"}),
        "update_scale": ([plain(4, dtype=f32).abs(), plain(1, dtype=f32).abs()], {}),
    }


@pytest.mark.parametrize("op", octile.ops.__all__)
def test_opcheck(op, device):
    inputs, options = samples(device)[op]
    checks = ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    if op != "dequantize":  # That check compares inputs by arithmetic, which PyTorch lacks for FP8.
        checks.append("test_schema")
    torch.library.opcheck(getattr(torch.ops.octile, op).default, tuple(inputs), options, test_utils=checks)


@pytest.mark.parametrize("op", ["rms_norm", "layer_norm", "swish_rms_norm", "swish_layer_norm"])
@pytest.mark.parametrize("has_residual", [False, True])
def test_gradients_of_the_norms(op, has_residual, device):
    shapes = [(2, 3, 96), (96,), (96,), *[(2, 3, 96)] * has_residual]
    inputs = [noise(*shape, dtype=torch.float32, device=device, grad=True) for shape in shapes]

    def reference(x, weight, bias, residual=0):
        h = x + residual
        z = layer_norm(h, weight + 1, bias, 0.1) if "layer" in op else rms_norm(h, weight + 1, 0.1) + bias
        y = h * z.sigmoid() if "swish" in op else z
        return (y, h) if has_residual else y

    def registered(*given):
        results = getattr(torch.ops.octile, op)(*given, eps=0.1, weight_offset=1.0)
        return tuple(each for each in results if each is not None)

    check_gradients(lambda *given: getattr(octile, op)(*given, eps=0.1, weight_offset=1), reference, inputs, 1e-5)
    check_gradients(registered, reference, inputs, 1e-5)


def test_gradient_of_silu_mul(device):
    x = noise(3, 64, dtype=torch.float32, device=device, grad=True)
    check_gradients(octile.silu_mul, lambda x: torch.nn.functional.silu(x[:, :32]) * x[:, 32:], [x], 1e-5)


@pytest.mark.parametrize("base", ["e", "2"])
def test_gradients_of_attention_through_out_and_lse(base, device):
    shapes = ((2, 33, 4, 32), (2, 40, 2, 32), (2, 40, 2, 32), (1, 4, 33, 40))
    inputs = [noise(*shape, dtype=torch.float16, device=device, grad=True) for shape in shapes]

    def reference(q, k, v, bias):
        out, lse = attention(q, k, v, bias, causal=True)
        return out, lse / math.log(2 if base == "2" else math.e)

    options = {"causal": "bottom_right", "lse": True, "lse_base": base}
    check_gradients(lambda *given: octile.attention(*given, **options), reference, inputs, 2e-3)


@pytest.mark.parametrize("base", ["e", "2"])
def test_two_parts_merge_to_the_whole_and_its_gradients(base, device):
    inputs = [noise(1, 24, 2, 16, dtype=torch.float16, device=device, grad=True) for _ in "qkv"]

    def in_parts(q, k, v):
        a, b = (octile.attention(q, k[:, cut], v[:, cut], lse=True, lse_base=base) for cut in (slice(7), slice(7, 24)))
        out, lse = octile.merge_attention(*a, *b, lse_base=base)
        return out, lse * math.log(2 if base == "2" else math.e)

    check_gradients(in_parts, attention, inputs, 3e-3)


def test_a_gradient_through_codes_is_refused():
    q, _ = octile.rms_norm(noise(2, 128, grad=True), format="fp8")
    with pytest.raises(octile.UsageError, match="q has no gradient"):
        q.float().sum().backward()


def test_a_second_derivative_of_a_norm_is_refused():
    x = noise(2, 128, grad=True)
    (slope,) = torch.autograd.grad(octile.rms_norm(x).square().sum(), x, create_graph=True)
    with pytest.raises(octile.UsageError, match="rms_norm: it has no second derivative"):
        slope.sum().backward()


def test_the_count_of_rows_may_depend_on_data(device):
    def chosen(x):
        return octile.rms_norm(x[x[:, 0, 0] > 0], format="fp8")

    compiled = torch.compile(chosen, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows in (9, 20):
        x = noise(rows, 3, 128, device=device)
        assert all(torch.equal(a.float(), b.float()) for a, b in zip(compiled(x), chosen(x), strict=True))


def block(x, weight):
    y, residual = octile.rms_norm(x, weight, residual=x, eps=1e-5)
    heads = y.unflatten(-1, (2, 32))
    return octile.attention(heads, heads, heads, causal="bottom_right").flatten(2) + residual


def test_one_whole_graph_serves_every_length_in_both_passes(device):
    graphs = []

    def backend(module, inputs):
        graphs.append(module)
        return torch._dynamo.lookup_backend("inductor")(module, inputs)

    compiled = torch.compile(block, backend=backend, fullgraph=True, dynamic=True)
    for batch, length in ((3, 21), (4, 37)):
        inputs = (noise(batch, length, 64, device=device, grad=True), noise(64, device=device, grad=True))
        found, expected = compiled(*inputs), block(*inputs)
        assert torch.equal(found, expected)
        for own, other in zip(*(torch.autograd.grad(each.sum(), inputs) for each in (found, expected)), strict=True):
            assert error(own, other) < 1e-2
    assert len(graphs) == 1


def test_an_output_that_is_passed_is_written_in_a_compiled_graph():
    x, y = noise(3, 64), noise(3, 64)
    torch.compile(lambda: octile.call("rms_norm", x=x, y=y), backend="aot_eager", fullgraph=True)()
    assert torch.equal(y, octile.rms_norm(x))


def test_compiled_into_cuda_graphs(gpu):
    compiled = torch.compile(block, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        inputs = (noise(2, 300, 64, device=gpu), noise(64, device=gpu))
        assert torch.equal(compiled(*inputs), block(*inputs))


def test_meta_tensors_give_shapes():
    q, scale = octile.quantize(torch.empty(7, 300, device="meta"))
    assert (q.shape, scale.shape, scale.device.type) == ((7, 300), (7, 3), "meta")


@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm", "SwishLayerNorm"])
@pytest.mark.parametrize("shape", [(48,), (4, 48)])
def test_a_module_takes_the_state_of_its_namesake(name, shape, device):
    theirs = getattr(torch.nn, name.removeprefix("Swish"))(shape, device=device)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    own = getattr(octile.nn, name)(shape, device=device)
    own.load_state_dict(theirs.state_dict())
    x = noise(3, 4, 48, dtype=torch.float32, device=device) * 1e-3
    found, expected = own(x), x * theirs(x).sigmoid() if "Swish" in name else theirs(x)
    assert error(found, expected) < 1e-5
    assert (
        error(torch.autograd.grad(found.sum(), own.weight)[0], torch.autograd.grad(expected.sum(), theirs.weight)[0])
        < 1e-4
    )
    assert torch.equal(own(x / 2, x / 2)[0], found)
    with pytest.raises(octile.UsageError, match="ends in"):
        own(x[..., :8])
