"""Checks a contender's outputs against the op's formula: in f64, or bit for bit where the formula is exact."""

import torch

from bench.cases import AMAX_FLOOR, FP8_MAX, Case
from bench.formulas import FORMULAS
from bench.operands import DTYPES, Tensors

SCALE_TOLERANCE = 1e-5
ROW_TOLERANCE = 2e-6  # Of a row's largest value.
CHUNK_ELEMENTS = 1 << 25  # Bounds the memory that the f64 values take.
CHUNK_ROW_MULTIPLE = 256  # So that no block of scales straddles two chunks.

_SHARED_BY_ROWS = ("weight", "bias", "weight2", "static_scale")
_SUMS_OVER_ROWS = ("dweight", "dbias")


class WrongResultError(Exception):
    pass


def check(case: Case, inputs: Tensors, outputs: Tensors, ieee: bool = False) -> None:
    """Raises WrongResultError unless every element of every output is within the op's stated accuracy.

    `ieee` also holds `quantize` to the bits of its formula, which a contender with approximate divisions would miss.
    """
    for name, operand in case.outputs.items():
        got, wanted = (outputs[name].dtype, tuple(outputs[name].shape)), (DTYPES[operand.dtype], operand.shape)
        if got != wanted:
            raise WrongResultError(f"{name} is {got}, and should be {wanted}")
    if case.op == "cast":
        _check_bits("y", outputs["y"], _cast(inputs["x"], outputs["y"].dtype, case.options["overflow"] == "saturate"))
        return
    if "amax" in outputs:
        _check_bits("amax", outputs["amax"], inputs["x"].abs().amax().float().view(1))
    if "q_t" in outputs:
        _check_bits("q_t", outputs["q_t"], outputs["q"].t())
    _check_chunks(case, inputs, outputs, ieee and case.op == "quantize")


def _check_chunks(case: Case, inputs: Tensors, outputs: Tensors, exact_codes: bool) -> None:
    scales = _scales_by_row(case, inputs, outputs) if "q" in outputs else None
    sums: Tensors = {}
    step = max(CHUNK_ELEMENTS // case.width // CHUNK_ROW_MULTIPLE, 1) * CHUNK_ROW_MULTIPLE
    for first in range(0, case.rows, step):
        rows = slice(first, first + step)
        part = {name: tensor if name in _SHARED_BY_ROWS else tensor[rows] for name, tensor in inputs.items()}
        for name, exact in FORMULAS[case.op](part, torch.float64).items():
            if name in _SUMS_OVER_ROWS:
                sums[name] = sums.get(name, 0) + exact
            elif name == "y" and scales is not None:
                scale = _exact_scales(case, part, exact)
                _check_quantized(case, outputs["q"][rows], scales[rows], exact, scale, first, exact_codes)
            else:
                _check_bf16(name, outputs[name][rows], exact, first)
    for name, exact in sums.items():
        _check_bf16(name, outputs[name], exact, 0)


def _is_swizzled(case: Case) -> bool:
    return case.options.get("scale_layout") == "mx_swizzled"


def _group_size(case: Case) -> int:
    return int(case.options.get("group_size", case.outputs["q"].shape[1]))


def _scales_by_row(case: Case, inputs: Tensors, outputs: Tensors) -> torch.Tensor:
    """The contender's scales as f32 [rows, groups], whatever their granularity and layout."""
    if "static_scale" in inputs:
        return inputs["static_scale"].expand(case.rows, 1)
    scale = outputs["scale"]
    if case.options.get("granularity") == "block":
        return scale.repeat_interleave(_group_size(case), 0)[: case.rows]
    if _is_swizzled(case):
        groups = -(-case.outputs["q"].shape[1] // _group_size(case))
        m, c = torch.arange(case.rows, device=scale.device)[:, None], torch.arange(groups, device=scale.device)
        offsets = 512 * (m // 128 * -(-groups // 4) + c // 4) + 16 * (m % 32) + 4 * (m % 128 // 32) + c % 4
        return (scale[offsets].int() << 23).view(torch.float32)
    return scale


def _exact_scales(case: Case, inputs: Tensors, y: torch.Tensor) -> torch.Tensor:
    """f64 [rows, groups]."""
    rows, width = y.shape
    if "static_scale" in inputs:
        return inputs["static_scale"].double().expand(rows, 1)
    size = _group_size(case)
    amax = torch.nn.functional.pad(y.abs(), (0, -width % size)).unflatten(1, (-1, size)).amax(2)
    if case.options.get("granularity") == "block":
        amax = torch.nn.functional.pad(amax, (0, 0, 0, -rows % size)).unflatten(0, (-1, size)).amax(1)
        amax = amax.repeat_interleave(size, 0)[:rows]
    scale = amax.clamp_min(AMAX_FLOOR) / FP8_MAX
    if _is_swizzled(case):
        # Any fraction carries into the exponent.
        return ((scale.float().view(torch.int32) + 0x7FFFFF) & 0x7F800000).view(torch.float32).double()
    return scale


def _check_quantized(
    case: Case,
    q: torch.Tensor,
    got_scale: torch.Tensor,
    y: torch.Tensor,
    scale: torch.Tensor,
    first_row: int,
    exact_codes: bool,
) -> None:
    scale_of_element = scale.repeat_interleave(_group_size(case), 1)[:, : y.shape[1]]
    if exact_codes:
        _check_bits("scale", got_scale, scale.float(), first_row)
        inverse = scale_of_element.float().double().reciprocal().float()
        _check_bits("q", q, _cast(y.float() * inverse, q.dtype, saturate=True), first_row)
        return
    _check_close("scale", got_scale, scale, SCALE_TOLERANCE * scale, first_row)

    # A code is the nearest one, unless the exact value is within the arithmetic's error of a rounding boundary.
    exact = (y / scale_of_element).clamp(-FP8_MAX, FP8_MAX)
    error = SCALE_TOLERANCE * exact.abs() + _row_error(y) / scale_of_element
    _check_close("q", q, exact, _spacing(exact, fraction_bits=3, min_exponent=-6) / 2 + error, first_row)


def _cast(x: torch.Tensor, dtype: torch.dtype, saturate: bool) -> torch.Tensor:
    limit = torch.finfo(dtype).max
    return (x.clamp(-limit, limit) if saturate else x).to(dtype)


def _row_error(exact: torch.Tensor) -> torch.Tensor:
    return ROW_TOLERANCE * exact.abs().amax(-1, keepdim=True)


def _spacing(exact: torch.Tensor, fraction_bits: int, min_exponent: int) -> torch.Tensor:
    """The distance between a format's neighbouring values, around each of `exact`."""
    # Masking off the fraction leaves a power of two.
    leading_bit = (exact.view(torch.int64) & 0x7FF << 52).view(torch.float64)
    return leading_bit.clamp_min(2.0**min_exponent) * 2.0**-fraction_bits


def _check_bf16(name: str, got: torch.Tensor, exact: torch.Tensor, first_row: int) -> None:
    _check_close(name, got, exact, _spacing(exact, fraction_bits=7, min_exponent=-126) + _row_error(exact), first_row)


def _check_close(name: str, got: torch.Tensor, exact: torch.Tensor, tolerance: torch.Tensor, first_row: int) -> None:
    # Negated, so that a NaN is wrong.
    _refuse(~((got.float().double() - exact).abs() <= tolerance), name, got, exact, first_row)


def _check_bits(name: str, got: torch.Tensor, exact: torch.Tensor, first_row: int = 0) -> None:
    bits = {1: torch.int8, 4: torch.int32}[exact.element_size()]
    _refuse(got.view(bits) != exact.view(bits), name, got, exact, first_row)


def _refuse(wrong: torch.Tensor, name: str, got: torch.Tensor, exact: torch.Tensor, first_row: int) -> None:
    if wrong.any():
        index = tuple(wrong.nonzero()[0].tolist())
        raise WrongResultError(
            f"{int(wrong.sum())} of {wrong.numel()} elements of {name} are wrong: "
            f"{name}{[first_row + index[0], *index[1:]]} is {float(got[index].float()):.9g}, and should be "
            f"{float(exact[index].float()):.9g}"
        )
