"""Checks a contender's outputs against the op's formula in f64."""

import torch

from bench.cases import AMAX_FLOOR, EPS, FP8_MAX, GROUP_SIZE
from bench.operands import Tensors

SCALE_TOLERANCE = 1e-5
ROW_TOLERANCE = 2e-6  # Of a row's largest value.


class WrongResultError(Exception):
    pass


def check(inputs: Tensors, outputs: Tensors) -> None:
    """Raises WrongResultError unless every element of every output is within the op's stated accuracy."""
    h = inputs["x"].double() + inputs["residual"].double()
    _check_bf16("residual_out", outputs["residual_out"], h)
    if "x2" in inputs:
        _check_bf16("y2", outputs["y2"], _normalise(inputs["x2"].double(), inputs["weight2"]))

    y = _normalise(h, inputs["weight"])
    scale = y.abs().unflatten(1, (-1, GROUP_SIZE)).amax(2).clamp_min(AMAX_FLOOR) / FP8_MAX
    _check_close("scale", outputs["scale"], scale, SCALE_TOLERANCE * scale)

    # A code is the nearest one, unless the exact value is within the arithmetic's error of a rounding boundary.
    scale_of_element = scale.repeat_interleave(GROUP_SIZE, 1)
    exact = y / scale_of_element
    error = SCALE_TOLERANCE * exact.abs() + _row_error(y) / scale_of_element
    _check_close("q", outputs["q"], exact, _spacing(exact, fraction_bits=3, min_exponent=-6) / 2 + error)


def _normalise(h: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return h / (h.square().mean(1, keepdim=True) + EPS).sqrt() * weight.double()


def _row_error(exact: torch.Tensor) -> torch.Tensor:
    return ROW_TOLERANCE * exact.abs().amax(1, keepdim=True)


def _spacing(exact: torch.Tensor, fraction_bits: int, min_exponent: int) -> torch.Tensor:
    """The distance between a format's neighbouring values, around each of `exact`."""
    return (exact.abs().log2().floor().clamp_min(min_exponent) - fraction_bits).exp2()


def _check_bf16(name: str, got: torch.Tensor, exact: torch.Tensor) -> None:
    _check_close(name, got, exact, _spacing(exact, fraction_bits=7, min_exponent=-126) + _row_error(exact))


def _check_close(name: str, got: torch.Tensor, exact: torch.Tensor, tolerance: torch.Tensor) -> None:
    if got.shape != exact.shape:
        raise WrongResultError(f"{name} has the shape {list(got.shape)}, and should have {list(exact.shape)}")
    got = got.float().double()
    wrong = ~((got - exact).abs() <= tolerance)  # Negated, so that a NaN is wrong.
    if wrong.any():
        row, column = wrong.nonzero()[0].tolist()
        raise WrongResultError(
            f"{int(wrong.sum())} of the {wrong.numel()} elements of {name} are wrong: {name}[{row}, {column}] is "
            f"{float(got[row, column]):.8g}, and should be {float(exact[row, column]):.8g}"
        )
