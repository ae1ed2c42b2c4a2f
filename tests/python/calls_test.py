"""The direct way: arguments, results, errors, streams and threads."""

import ast
import threading
import time
from pathlib import Path

import pytest
import torch
from support import error, noise, rms_norm
from torch.fx.experimental.proxy_tensor import make_fx

import octile


def test_the_main_job(device):
    x, residual, weight = noise(5, 256, device=device), noise(5, 256, device=device), noise(256, device=device)
    results = octile.call("fused_rms_fp8_group_quant", x=x, weight=weight, residual=residual, eps=1e-5)
    assert sorted(results) == ["q", "residual_out", "scale"]
    assert results["q"].dtype == torch.float8_e4m3fn
    assert torch.equal(results["residual_out"], x + residual)
    restored = results["q"].double() * results["scale"].repeat_interleave(128, 1)
    assert error(restored, rms_norm(x.double() + residual, weight, 1e-5)) < 0.04


def test_a_function_gives_its_main_results_first():
    x = noise(3, 128)
    y, residual_out, rstd = octile.rms_norm(x, residual=x, stats=True)
    assert torch.equal(residual_out, 2 * x) and rstd.shape == (3,) and error(y, rms_norm(x.double())) < 4e-3
    q = noise(1, 20, 2, 16)
    out, lse = octile.attention(q, q, q, lse=True)
    assert torch.equal(octile.attention(q, q, q), out) and lse.shape == (1, 2, 20)


def test_views_pass_without_a_copy_and_outputs_are_written_in_place(device):
    memory = noise(6, 200, device=device)
    before, x, y = memory.clone(), memory[1::2, 3:67], memory[::2, 100:164]
    assert octile.rms_norm(x, y=y) is y
    before[::2, 100:164] = octile.rms_norm(x.contiguous())
    assert torch.equal(memory, before)


def test_overwriting_what_autograd_saved_is_noticed():
    a, saved = noise(2, 64, grad=True), noise(2, 64)
    product = (a * saved).sum()
    octile.rms_norm(saved, y=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        product.backward()


def test_a_negated_view_counts_as_negated():
    x = torch.randn(2, 64, dtype=torch.complex64).conj().imag
    assert error(octile.rms_norm(x), rms_norm(x.double())) < 1e-6


@pytest.mark.parametrize("grad", [False, True])
def test_amax_starts_at_zero_and_adds_to_one_that_is_passed(grad):
    x = noise(4, 128, grad=grad)
    assert octile.call("quantize", x=x, amax=True)["amax"] == x.abs().max()
    history = torch.tensor([1e3, 0.0])
    for place in (0, 1):
        octile.quantize(x, amax=history[place : place + 1])
    assert history.tolist() == [1e3, x.abs().max()]


@pytest.mark.parametrize("grad", [False, True])
def test_to_pass_an_output_is_to_ask_for_it(grad):
    x, y, rstd = noise(2, 128, grad=grad), noise(2, 128), torch.zeros(2)
    assert sorted(octile.call("rms_norm", x=x, y=y, rstd=rstd, format="fp8")) == ["q", "rstd", "scale", "y"]
    assert error(y, x * rstd[:, None]) < 4e-3


@pytest.mark.parametrize("layout", ["column_major", "column_major_tma", "ue8m0_packed", "e8m0", "mx_swizzled"])
def test_a_scale_layout_has_room_for_its_padding(layout, device):
    x, options = noise(5, 384, device=device), {"scale_layout": layout, "group_size": 32}
    q, scale = octile.quantize(x, **options)
    if layout == "column_major_tma":
        assert scale.stride() == (1, 8) and scale.untyped_storage().nbytes() == 12 * 8 * 4
    assert error(octile.dequantize(q, scale, **options), x) < 0.04


def test_types_may_be_pytorchs_and_none_is_the_default():
    x = noise(100, dtype=torch.float32)
    assert torch.equal(octile.cast(x, to=torch.float8_e5m2, overflow=None).float(), x.to(torch.float8_e5m2).float())


def test_empty_tensors(device):
    assert octile.layer_norm(noise(0, 64, device=device)).shape == (0, 64)


def test_any_target_can_be_simulated():
    octile.simulate("gfx942")
    assert octile.target() == "gfx942"
    assert octile.quantize(noise(2, 128))[0].dtype == torch.float8_e4m3fnuz
    with pytest.raises(octile.Error, match="gfx1"):
        octile.simulate("gfx1")


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize(
    ("named", "words"),
    [
        ({"weight": noise(63)}, "weight is bf16\\[63\\]"),
        ({"epsilon": 1}, "epsilon"),
        ({"epsilon": None}, "epsilon"),
        ({"eps": -1.0}, "eps is '-1'"),
        ({"gate": "relu"}, "gate is 'relu'"),
        ({"gate": "none\0"}, "null character"),
        ({"weight": noise(64, dtype=torch.float64)}, "weight has a 64-bit type"),
        ({"y": noise(2, 64, dtype=torch.float16)}, "y is"),
        ({"residual_out": noise(2, 64)}, "residual"),
    ],
)
def test_a_wrong_argument_is_named(named, words, grad):
    with pytest.raises(octile.UsageError, match=words):
        octile.rms_norm(noise(2, 64, grad=grad), **named)


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("name", ["weight", "y", "rstd", "workspace"])
def test_only_a_tensor_stands_for_a_tensor(name, grad):
    with pytest.raises(TypeError, match=f"{name} is of type bool"):
        octile.rms_norm(noise(2, 64, grad=grad), **{name: True})


def test_calls_that_differ_in_one_thing_each_get_their_own_outputs():
    for _ in range(2):
        for rows in range(1, 300):
            assert octile.cast(noise(rows), to="f32").shape == (rows,)
        for dtype in (torch.float16, torch.bfloat16):
            assert octile.rms_norm(noise(2, 128, dtype=dtype)).dtype == dtype
        for size in (32, 64):
            assert octile.quantize(noise(2, 128), group_size=size)[1].shape == (2, 128 // size)
        for target, dtype in (("gfx942", torch.float8_e4m3fnuz), ("sm_90a", torch.float8_e4m3fn)):
            octile.simulate(target)
            assert octile.quantize(noise(2, 128))[0].dtype == dtype
        assert sorted(octile.call("rms_norm", x=noise(128), weight=noise(128))) == ["y"]
        assert sorted(octile.call("rms_norm", x=noise(128), residual=noise(128))) == ["residual_out", "y"]


def test_a_tracer_does_not_take_a_result_for_a_constant():
    x, other = noise(2, 64), noise(2, 64)
    assert torch.equal(make_fx(lambda x: octile.rms_norm(x))(x)(other), octile.rms_norm(other))
    with pytest.raises(octile.UsageError, match=r"use torch\.export"):
        torch.jit.trace(lambda x: octile.rms_norm(x), x)


def test_a_tensor_may_hold_an_options_number():
    x = noise(2, 64)
    assert torch.equal(octile.rms_norm(x, eps=torch.tensor(0.5)), octile.rms_norm(x, eps=0.5))


def test_torch_func_is_refused_by_name():
    x = noise(2, 3, 64)
    with pytest.raises(octile.UsageError, match="vmap"):
        torch.vmap(octile.rms_norm)(x)
    with pytest.raises(octile.UsageError, match=r"use torch\.autograd\.grad"):
        torch.func.grad(lambda x: octile.rms_norm(x).sum())(x)
    assert torch.equal(torch.vmap(lambda row: row + octile.rms_norm(x[0]))(x), x + octile.rms_norm(x[0]))


def test_other_mistakes():
    with pytest.raises(ValueError, match="rms_norm"):
        octile.call("rmsnorm")
    with pytest.raises(ValueError, match="x"):
        octile.call("rms_norm")
    with pytest.raises(TypeError, match="x is of type list"):
        octile.rms_norm([1.0])
    with pytest.raises(ValueError, match="9 axes"):
        octile.rms_norm(noise(*[1] * 9))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(ValueError, match="forward-mode"):
        octile.rms_norm(torch.autograd.forward_ad.make_dual(noise(2, 8), noise(2, 8)))


def test_tensors_on_two_devices(gpu):
    with pytest.raises(octile.UsageError, match="weight is on cpu, but x is on cuda:0"):
        octile.rms_norm(noise(2, 64, device=gpu), noise(64))


def test_a_compile_lets_other_threads_run():
    done, compiles, seen = threading.Event(), octile.counters()["compiles"], []
    q = noise(1, 40, 1, 56)

    def watch():
        while not done.is_set():
            seen.append(inside and octile.counters()["compiles"] == compiles)
            time.sleep(0.001)

    inside, watcher = False, threading.Thread(target=watch)
    watcher.start()
    inside = True
    octile.attention(q, q, q, softcap=7.0)
    done.set()
    watcher.join()
    assert octile.counters()["compiles"] > compiles and sum(seen) > 3


def test_a_call_is_on_the_current_stream_and_can_be_captured(gpu):
    x, graph = noise(8, 512, device=gpu), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        q, scale = octile.quantize(octile.rms_norm(x), granularity="tensor")
    x.copy_(noise(8, 512))
    graph.replay()
    assert error(q.float() * scale, rms_norm(x.double())) < 0.04


def test_the_stub_declares_every_op_with_its_options():
    stub = ast.parse(Path(octile.ops.__file__).with_suffix(".pyi").read_text())
    declared = {node.name: node for node in stub.body if isinstance(node, ast.FunctionDef)}
    assert sorted(declared) == sorted(octile.ops.__all__) and len(declared) >= 15
    assert {"eps", "y", "format"} <= {each.arg for each in declared["rms_norm"].args.kwonlyargs}
    assert "eps=1e-6" in octile.rms_norm.__doc__
