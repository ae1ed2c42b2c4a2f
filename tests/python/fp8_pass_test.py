"""The FP8 pass: what it finds, what it leaves, and that the model computes the same."""

import gc
import weakref

import pytest
import torch
from support import error, noise
from torch import nn
from torch._inductor.compile_fx import compile_fx
from torch.nn import functional

import octile

N = 64


class Net(nn.Module):
    def __init__(self, body, outputs=32):
        super().__init__()
        self.body = body
        self.first, self.other, self.last = nn.Linear(N, N), nn.Linear(N, N), nn.Linear(N, outputs)
        self.wide = nn.Linear(N, 2 * N, bias=False)
        self.layer, self.rms, self.own = nn.LayerNorm(N), nn.RMSNorm(N), octile.nn.SwishLayerNorm(N)
        self.w, self.b = nn.Parameter(torch.randn(N)), nn.Parameter(torch.randn(N))
        self.matrix = nn.Parameter(torch.randn(N, 32) / 8)
        for norm in (self.layer, self.rms, self.own):
            nn.init.normal_(norm.weight)

    def forward(self, x):
        return self.body(self, self.first(x))


def by_hand(m, x):
    h = x.float()
    centred = h - h.sum(-1, keepdim=True) / N
    z = m.b + centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + 1e-3) * m.w
    return (h / (1 + torch.exp(-z))).to(x.dtype)


def llama_norm(m, x):
    h = x.float()
    return m.w * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def with_variance(x, correction):
    return x * torch.sigmoid(
        (x - x.mean(-1, keepdim=True)) * (x.var(-1, correction=correction, keepdim=True) + 0.1) ** -0.5
    )


def halves(x):
    u, v = x.chunk(2, -1)
    return v * functional.silu(u)


def residual_stream(m, x):
    h = x.clone()
    h += m.other(x)
    early = h.tanh()
    return m.last(llama_norm(m, h)) + early[..., :32]


def llama_block(m, x):
    h = llama_norm(m, x + x.flip(0))
    return m.last(functional.silu(m.first(h)) * m.other(h))


SPELLINGS = {
    "module": ("swish layer_norm", lambda m, x: x * torch.sigmoid(m.layer(x))),
    "functional": ("swish layer_norm", lambda m, x: functional.layer_norm(x, [N], m.w, m.b, 0.01).sigmoid().mul(x)),
    "arithmetic": ("swish layer_norm", by_hand),
    "variance": ("swish layer_norm", lambda m, x: with_variance(x, 0)),
    "octile": ("swish_layer_norm", lambda m, x: m.own(x)),
    "rms module": ("swish rms_norm", lambda m, x: x * m.rms(x).sigmoid()),
    "rms arithmetic": ("swish rms_norm", lambda m, x: llama_norm(m, x).sigmoid() * x),
    "gemma": ("swish rms_norm", lambda m, x: x * (functional.rms_norm(x, [N]) * (1 + m.w)).sigmoid()),
    "silu of a norm": ("silu layer_norm", lambda m, x: functional.silu(m.layer(x))),
    "residual": ("residual + rms_norm", lambda m, x: m.rms(x + m.other(x))),
    "chunks": ("silu_mul", lambda m, x: halves(m.wide(x))),
    "slices": ("silu_mul", lambda m, x: (lambda h: h[..., :N] * h[..., :N].sigmoid() * h[..., N:])(m.wide(x))),
    "from the end": ("silu_mul", lambda m, x: (lambda h: functional.silu(h[..., :-N]) * h[..., -N:])(m.wide(x))),
    "two layers": ("silu_mul", lambda m, x: functional.silu(m.first(x)) * m.other(x)),
}


def exported(model, x):
    return octile.fp8.rewrite(torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)))


def compiled(model, x):
    backend = octile.fp8.Backend(lambda module, inputs: module)
    function = torch.compile(model, backend=backend, fullgraph=True)
    function(x)
    return function, backend.report


@pytest.fixture(params=[exported, compiled])
def check(request, device):
    def run(body, bar, dtype=torch.bfloat16, **options):
        model = Net(body, **options).to(device, dtype)
        x = noise(5, 3, N, dtype=dtype, device=device)
        with torch.no_grad():
            function, report = request.param(model, x)
            found, expected = function(x), model(x)
        assert found.dtype == dtype and error(found, expected) <= bar
        return report

    return run


def summary(report):
    return [(entry.pattern, entry.outcome, entry.linears) for entry in report.entries]


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_feeds_a_linear_layer_in_fp8(name, check):
    pattern, body = SPELLINGS[name]
    assert summary(check(lambda m, x: m.last(body(m, x)), 0.05)) == [(pattern, "fp8", 1)]


@pytest.mark.parametrize("name", SPELLINGS)
def test_with_no_linear_layer_it_is_fused_and_computes_the_same(name, check):
    pattern, body = SPELLINGS[name]
    assert summary(check(body, 1e-5, torch.float32)) == [(pattern, "fused", 0)]


def test_other_users_keep_the_result_and_the_residual(check):
    def shared(m, x):
        y = x * m.layer(x).sigmoid()
        return m.last(y) + y @ m.matrix + y[..., :32]

    report = check(shared, 0.05, torch.float16)
    assert summary(report) == [("swish layer_norm", "fp8", 2)] and "not a linear layer" in str(report)
    assert summary(check(residual_stream, 0.05)) == [("residual + rms_norm", "fp8", 1)]
    assert summary(check(llama_block, 0.1)) == [("residual + rms_norm", "fp8", 1), ("silu_mul", "fp8", 1)]


def swish(m, x):
    return x * m.layer(x).sigmoid()


def in_place(m, x):
    return m.last(x.mul_(m.layer(x).sigmoid_()))


def widened_once(m, x):
    h = x.float()
    return m.last((h * functional.layer_norm(h, [N]).sigmoid()).to(x.dtype)) + h[..., :32].to(x.dtype)


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.last(swish(m, x).view(-1, N)),
        lambda m, x: functional.linear(swish(m, x), m.last.weight.float().type_as(x)),
        lambda m, x: functional.linear(swish(m, x), m.last.weight.float().to(x.device, x.dtype)),
        in_place,
        widened_once,
    ],
)
def test_views_and_casts_do_not_hide_a_linear_layer(body, check):
    assert summary(check(body, 0.05)) == [("swish layer_norm", "fp8", 1)]


def uneven(m, x):
    """Its rows differ much in size, so that a scale that reaches the wrong row shows."""
    return swish(m, x * x[..., :1].mul(3).exp())


MOVED_ROWS = {
    "transposed before": lambda m, x: m.last(by_hand(m, x.transpose(0, 1))),
    "transposed back": lambda m, x: m.last(by_hand(m, x.transpose(0, 1)).transpose(0, 1).view(-1, N)),
    "transposed after": lambda m, x: m.last(uneven(m, x).transpose(0, 1)),
    "permuted and copied": lambda m, x: m.last(uneven(m, x).permute(1, 0, -1).contiguous()),
    "four axes": lambda m, x: m.last(uneven(m, torch.stack((x, -x))).transpose(0, 2)),
    "last token": lambda m, x: m.last(uneven(m, x)[:, -1]),
    "squeezed": lambda m, x: m.last(uneven(m, x)[:, -1:].squeeze(1)),
    "every other": lambda m, x: m.last(uneven(m, x)[:, ::2, :]),
    "repeated": lambda m, x: m.last(uneven(m, x).unsqueeze(1).expand(-1, 2, -1, -1)),
    "einsum": lambda m, x: torch.einsum("bsk,kn->bsn", uneven(m, x), m.matrix),
    "einsum, matrix first": lambda m, x: (
        torch.einsum("nk, ...k -> ...n", [m.last.weight, uneven(m, x)]).permute(2, 0, 1).view(32, -1)
    ),
}


@pytest.mark.parametrize("name", MOVED_ROWS)
def test_rows_may_be_moved_on_their_way_to_a_linear_layer(name, check):
    assert summary(check(MOVED_ROWS[name], 0.05)) == [("swish layer_norm", "fp8", 1)]


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.last(swish(m, x[:, :1].expand(-1, N, -1) * m.w[:, None]).transpose(1, 2)),
        lambda m, x: swish(m, x)[..., :32] @ m.matrix[:32],
        lambda m, x: torch.einsum("bsk,kn->bsk", swish(m, x), m.matrix),
        lambda m, x: torch.einsum("bsk,kk->bsk", swish(m, x), m.other.weight),
        lambda m, x: torch.einsum("bsk,kn->bsn", swish(m, x), m.matrix[:1]),
        lambda m, x: swish(m, x)[..., :32] * torch.einsum("bsk,kn->bsn", x[..., :1] > 0, m.matrix[:1] > 0),
        lambda m, x: torch.bmm(swish(m, x), m.matrix * x[:, :1, :32]),
    ],
)
def test_what_is_no_product_of_whole_rows_stays_out_of_fp8(body, check):
    assert summary(check(body, 1e-5, torch.float32)) == [("swish layer_norm", "fused", 0)]


@torch.no_grad()
def test_inductor_moves_codes_and_scales_with_any_batch(device):
    model, backend = Net(MOVED_ROWS["transposed after"]).to(device, torch.bfloat16), octile.fp8.Backend()
    function = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for rows in (5, 9):
        x = noise(rows, 3, N, device=device)
        assert error(function(x), model(x)) < 0.05 and summary(backend.report) == [("swish layer_norm", "fp8", 1)]


def transposed_sum(m, x):
    h = x.transpose(0, 1) + m.other(x).transpose(0, 1)
    return m.layer(h).view(-1, N) + h.transpose(0, 1).view(-1, N)


def halves_of_a_sum(m, x):
    h = m.wide(x) + m.wide(x.flip(0))
    return halves(h) + functional.rms_norm(h, [2 * N])[..., :N]


def weight_from_the_sum(m, x):
    h = x + m.other(x)
    return h * (functional.rms_norm(h, [N]) * m.first(h.relu().mean((0, 1)))).sigmoid()


@pytest.mark.parametrize(
    ("body", "patterns"),
    [
        (lambda m, x: by_hand(m, x.transpose(0, 1)).transpose(0, 1).view(-1, N), ["swish layer_norm"]),
        (transposed_sum, ["residual + layer_norm"]),
        (halves_of_a_sum, ["silu_mul", "residual + rms_norm"]),
        (weight_from_the_sum, ["swish rms_norm"]),
        (lambda m, x: functional.silu(m.layer(x)) * m.other(x), ["silu layer_norm"]),
    ],
)
def test_a_piece_fits_among_its_neighbours(body, patterns, check):
    assert summary(check(body, 1e-5, torch.float32)) == [(pattern, "fused", 0) for pattern in patterns]


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: with_variance(x, 1),
        lambda m, x: x * m.layer(x).clamp(-50, 50).sigmoid(),
        lambda m, x: x * (1.702 * x * (x.square().mean(1, keepdim=True) + 1e-5).rsqrt()).sigmoid(),
        lambda m, x: x * functional.layer_norm(x, [3, N]).sigmoid(),
        lambda m, x: m.other(x) * m.layer(x).sigmoid(),
        lambda m, x: (lambda h: functional.silu(h[..., N:]) * h[..., :N])(m.wide(x)),
    ],
)
def test_what_only_looks_alike_is_left(body, check):
    assert {entry.outcome for entry in check(lambda m, x: m.last(body(m, x)), 1e-2).entries} <= {"left"}


def test_the_report_says_why(check):
    report = check(lambda m, x: m.last(swish(m, x)), 1e-2, outputs=10)
    assert "fused (linear" in str(report) and "multiples of 16" in str(report)
    assert "neither a swish nor a residual" in str(check(lambda m, x: m.last(m.rms(x)), 1e-2))
    assert "also uses its step" in str(
        check(lambda m, x: (lambda z: torch.cat((z, x * z.sigmoid())))(m.layer(x)), 1e-2)
    )


def test_a_chip_without_fp8_products_gets_the_fused_op():
    octile.simulate("sm_80")
    _, report = exported(Net(lambda m, x: m.last(by_hand(m, x))), noise(5, N, dtype=torch.float32))
    assert report.count("fused") == 1 and "sm_80 has no FP8 products" in str(report)


def test_an_exported_model_holds_its_weights_in_fp8_alone_and_takes_any_batch(device):
    model = Net(lambda m, x: m.last(by_hand(m, x))).to(device, torch.bfloat16)
    module, _ = exported(model, noise(5, N, device=device))
    assert "last.weight" not in module.state_dict() and "last.weight" in model.state_dict()
    assert [each.shape for each in module.buffers() if each.dtype == torch.float8_e4m3fn] == [(N, 32)]
    x = noise(17, N, device=device)
    with torch.no_grad():
        assert error(module(x), model(x)) < 0.05


def test_with_inductor_weights_are_quantised_once_and_again_when_they_change(device, monkeypatch):
    calls, quantised = [], octile.fp8._weights._quantised
    monkeypatch.setattr(octile.fp8._weights, "_quantised", lambda *given: calls.append(1) or quantised(*given))
    model, backend = Net(lambda m, x: m.last(by_hand(m, x))).to(device, torch.bfloat16), octile.fp8.Backend()
    function = torch.compile(model, backend=backend, fullgraph=True)
    with torch.no_grad():
        for rows, changes, count in ((5, False, 1), (5, False, 1), (5, True, 2), (9, False, 3), (12, False, 3)):
            if changes:
                model.last.weight.neg_()
            x = noise(rows, N, device=device)
            assert error(function(x), model(x)) < 0.05 and len(calls) == count


@torch.no_grad()
def test_layers_that_share_a_graph_keep_their_own_weights_while_they_live(monkeypatch):
    made, quantised = [], octile.fp8._weights._quantised

    def watched(*given):
        codes, scales = quantised(*given)
        made.append(weakref.ref(codes))
        return codes, scales

    monkeypatch.setattr(octile.fp8._weights, "_quantised", watched)
    models, x = [Net(lambda m, x: m.last(swish(m, x))) for _ in range(3)], noise(5, N, dtype=torch.float32)
    backend = octile.fp8.Backend(lambda module, inputs: module)
    function = torch.compile(lambda model: model(x), backend=backend, fullgraph=True)
    assert all(error(function(model), model(x)) < 0.05 for model in 2 * models)
    assert backend.report.count("fp8") == 1 and len(made) == 3
    del models[1]
    gc.collect()
    assert [each() is None for each in made] == [False, True, False]


@torch.no_grad()
def test_with_dynamic_shapes_an_epsilon_is_compiled_in_and_a_factor_is_not(device):
    model, backend = Net(lambda m, x: m.last(swish(m, x))).to(device), octile.fp8.Backend()
    function = torch.compile(lambda x, heat: model(x) / heat, backend=backend, fullgraph=True, dynamic=True)
    for rows, heat, eps, graphs in ((5, 0.5, 1e-5, 1), (7, 2.5, 1e-5, 1), (7, 2.5, 0.9, 2)):
        model.layer.eps, x = eps, noise(rows, N, dtype=torch.float32, device=device)
        assert error(function(x, heat), model(x) / heat) < 0.05 and backend.report.count("fp8") == graphs


@torch.no_grad()
def test_a_graph_may_hold_tensor_constants():
    model = Net(lambda m, x: m.last(swish(m, x))[:, [0, 3]] * torch.tensor(2.0))
    backend, x = octile.fp8.Backend(), noise(5, N, dtype=torch.float32)
    assert error(torch.compile(model, backend=backend)(x), model(x)) < 0.08 and backend.report.count("fp8") == 1


@pytest.mark.parametrize("starts", [(1, 5), (5, 1)])
@torch.no_grad()
def test_a_write_to_one_input_shows_in_another_that_overlaps_it(starts):
    model, backend = Net(lambda m, x: m.last(swish(m, x))), octile.fp8.Backend()

    def body(x, y):
        x.mul_(2)
        return model(y)

    function = torch.compile(body, backend=backend, fullgraph=True)
    for start in starts:
        rows = noise(10, N, dtype=torch.float32)
        copy = rows.clone()
        assert error(function(rows[:5], rows[start : start + 5]), body(copy[:5], copy[start : start + 5])) < 0.05
        assert torch.equal(rows, copy)
    assert backend.report.count("fp8") == (starts[0] == 5)


@torch.no_grad()
def test_cuda_graphs_are_told_to_copy_no_weight():
    copied = []

    def inner(module, inputs, static_input_idxs, **_):
        copied.extend(each.shape for place, each in enumerate(inputs) if place not in static_input_idxs)
        raise NotImplementedError("seen enough")

    backend = octile.fp8.Backend(lambda module, inputs: compile_fx(module, inputs, inner))
    with torch._inductor.config.patch(force_disable_caches=True), pytest.raises(Exception, match="seen enough"):
        torch.compile(Net(lambda m, x: m.last(swish(m, x))), backend=backend)(noise(5, N, dtype=torch.float32))
    assert copied == [(5, N)]


@torch.no_grad()
def test_a_cuda_graph_follows_a_changed_weight(gpu):
    model = Net(lambda m, x: m.last(swish(m, x))).to(gpu, torch.bfloat16)
    function = torch.compile(model, backend=octile.fp8.Backend(), mode="reduce-overhead", fullgraph=True)
    for step in range(8):
        if step == 4:
            model.last.weight.neg_()
        x = noise(5, N, device=gpu)
        assert error(function(x), model(x)) < 0.05


@torch.no_grad()
def test_pytorchs_cache_serves_a_rewritten_graph():
    counts, x = torch._dynamo.utils.counters["aot_autograd"], noise(5, N, dtype=torch.float32)
    for _ in range(2):
        torch._dynamo.reset()
        model, hits = Net(lambda m, x: m.last(swish(m, x))), counts["autograd_cache_hit"]
        assert error(torch.compile(model, backend=octile.fp8.Backend())(x), model(x)) < 0.05
    assert counts["autograd_cache_hit"] == hits + 1


@torch.no_grad()
def test_autocast_stays_off_where_the_model_turns_it_off(device):
    def body(m, x):
        y = m.last(swish(m, x))
        with torch.autocast(device, enabled=False):
            return y, m.matrix.T @ m.matrix

    model, x = Net(body).to(device), noise(5, N, dtype=torch.float32, device=device)
    with torch.autocast(device, torch.bfloat16):
        function, report = compiled(model, x)
        found, expected = function(x), model(x)
    assert report.count("fp8") == 1 and [each.dtype for each in found] == [torch.bfloat16, torch.float32]
    assert error(found[0], expected[0]) < 0.05 and error(found[1], expected[1]) < 1e-6


UNDER_AUTOCAST = {
    "three layers": (lambda m, x: (lambda y: m.first(y) + m.other(y) + m.wide(y)[..., :N])(swish(m, x)), [3]),
    "and another user": (lambda m, x: (lambda y: y + m.other(y))(swish(m, x)), [1]),
    "octile's norm": (lambda m, x: m.last(m.own(x)), [1]),
    "last token": (lambda m, x: m.last(swish(m, x)[:, -1]), [1]),
    "einsum": (lambda m, x: torch.einsum("bsk,kn->bsn", swish(m, x).bfloat16(), m.matrix), [1]),
    "gated": (llama_block, [1, 1]),
}


@pytest.mark.parametrize("name", UNDER_AUTOCAST)
@torch.no_grad()
def test_autocasts_own_casts_hide_no_linear_layer(name, device):
    body, counts = UNDER_AUTOCAST[name]
    model, x = Net(lambda m, x: body(m, x.float())).to(device), noise(5, 3, N, dtype=torch.float32, device=device)
    with torch.autocast(device, torch.bfloat16):
        function, report = compiled(model, x)
        found, expected = function(x), model(x)
    assert [(entry.outcome, entry.linears) for entry in report.entries] == [("fp8", count) for count in counts]
    assert found.dtype == expected.dtype and error(found, expected) < 0.05 * len(counts)


@pytest.mark.parametrize("bias", [lambda m: m.matrix[:3], lambda m: m.b[::2], lambda m: m.b[1:33]])
def test_a_bias_may_have_any_axes_and_strides(bias, check):
    report = check(lambda m, x: functional.linear(swish(m, x), m.last.weight, bias(m)), 0.05)
    assert summary(report) == [("swish layer_norm", "fp8", 1)]


@torch.no_grad()
def test_a_graph_that_turns_gradients_on_is_left():
    def body(m, x):
        with torch.enable_grad():
            return m.last(swish(m, x))

    function, report = compiled(Net(body), x := noise(5, N, dtype=torch.float32))
    assert function(x).requires_grad and summary(report) == [("all of it", "left", 0)]


def test_a_graph_that_trains_is_left():
    model = Net(lambda m, x: m.last(by_hand(m, x)))
    function, report = compiled(model, x := noise(5, N, dtype=torch.float32))
    assert torch.equal(function(x), model(x)) and "torch.no_grad()" in str(report)
