"""The ops in PyTorch, run eagerly or through torch.compile."""

from collections.abc import Callable
from functools import partial

import torch

from bench.cases import AMAX_FLOOR, EPS, FP8_MAX, Case
from bench.formulas import FORMULAS
from bench.operands import DTYPES, Tensors
from bench.timing import Call

Function = Callable[[Tensors], Tensors]


def eager_calls(case: Case, inputs: list[Tensors]) -> list[Call]:
    built_in = None if "q" in case.outputs else _BUILT_IN.get(case.op)
    return _calls(built_in or _function(case), inputs)


def compiled_calls(case: Case, inputs: list[Tensors]) -> list[Call]:
    # After too many shapes of one function, Dynamo would silently run it eagerly.
    torch.compiler.reset()
    compiled = torch.compile(_function(case), mode="max-autotune-no-cudagraphs", dynamic=False, fullgraph=True)
    return _calls(compiled, inputs)


def _calls(function: Function, inputs: list[Tensors]) -> list[Call]:
    # The sets are views of one allocation, which Dynamo would treat otherwise than a model's own tensors.
    return [partial(function, {name: tensor.clone() for name, tensor in tensors.items()}) for tensors in inputs]


def _function(case: Case) -> Function:
    dtypes = {name: DTYPES[operand.dtype] for name, operand in case.outputs.items()}
    if case.op == "cast":
        limit = torch.finfo(dtypes["y"]).max
        if case.options["overflow"] == "saturate":
            return lambda inputs: {"y": inputs["x"].clamp(-limit, limit).to(dtypes["y"])}
        return lambda inputs: {"y": inputs["x"].to(dtypes["y"])}
    formula = FORMULAS[case.op]

    def function(inputs: Tensors) -> Tensors:
        results = formula(inputs, torch.float32)
        if "q" in dtypes:
            results.update(_quantize(case, results["y"], inputs))
        return {name: results[name].to(dtype) for name, dtype in dtypes.items()}

    return function


def _quantize(case: Case, y: torch.Tensor, inputs: Tensors) -> Tensors:
    """For shapes that the groups divide."""
    granularity = case.options.get("granularity", "group")
    if granularity == "static":
        q = (y * inputs["static_scale"].reciprocal()).clamp(-FP8_MAX, FP8_MAX).to(torch.float8_e4m3fn)
        return {"q": q, "q_t": q.t().contiguous(), "amax": y.abs().amax().view(1)}

    rows, width = y.shape
    size = case.options.get("group_size", width)
    if granularity == "block":
        groups = y.view(rows // size, size, -1, size)
        amax = groups.abs().amax((1, 3), keepdim=True)
    else:
        groups = y.view(rows, -1, size)
        amax = groups.abs().amax(-1, keepdim=True)
    amax = amax.clamp_min(AMAX_FLOOR)

    if case.options.get("scale_layout") == "mx_swizzled":
        # A compiled division is approximate, and could push a power of two up to the next.
        exponent = ((amax * (1 / FP8_MAX)).view(torch.int32) + 0x7FFFFF) >> 23
        inverse = ((254 - exponent) << 23).view(torch.float32)
        scale = exponent.to(torch.uint8).view(rows // 128, 4, 32, -1, 4).transpose(1, 3).flatten()
    else:
        scale = amax / FP8_MAX
        inverse = scale.reciprocal()
        scale = scale.view(scale.shape[0], -1)
    return {"q": (groups * inverse).to(torch.float8_e4m3fn).view(rows, width), "scale": scale}


def _rms_norm(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    return {"y": torch.nn.functional.rms_norm(inputs["x"], weight.shape, weight, EPS)}


def _layer_norm(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    return {"y": torch.nn.functional.layer_norm(inputs["x"], weight.shape, weight, inputs["bias"], EPS)}


def _rms_norm_backward(inputs: Tensors) -> Tensors:
    weight = inputs["weight"]
    dx, dweight = torch.ops.aten._fused_rms_norm_backward(
        inputs["dy"], inputs["x"], weight.shape, inputs["rstd"][:, None], weight, [True] * 2
    )
    return {"dx": dx, "dweight": dweight}


def _layer_norm_backward(inputs: Tensors) -> Tensors:
    weight, mean, rstd = inputs["weight"], inputs["mean"][:, None], inputs["rstd"][:, None]
    dx, dweight, dbias = torch.ops.aten.native_layer_norm_backward(
        inputs["dy"], inputs["x"], weight.shape, mean, rstd, weight, inputs["bias"], [True] * 3
    )
    return {"dx": dx, "dweight": dweight, "dbias": dbias}


# PyTorch's own fused kernels, which a module and its autograd would run.
_BUILT_IN: dict[str, Function] = {
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "rms_norm_backward": _rms_norm_backward,
    "layer_norm_backward": _layer_norm_backward,
}
