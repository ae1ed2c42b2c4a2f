"""The tensors of one call, under the op's own names."""

import torch

from bench.cases import Case

Tensors = dict[str, torch.Tensor]


def random_inputs(case: Case, seed: int) -> Tensors:
    """The same for one seed, so that every contender gets the same values."""
    generator = torch.Generator("cuda").manual_seed(seed)
    shapes = {"x": [case.rows, case.width], "residual": [case.rows, case.width], "weight": [case.width]}
    if case.width2:
        shapes |= {"x2": [case.rows, case.width2], "weight2": [case.width2]}
    return {
        name: torch.randn(shape, generator=generator, dtype=torch.bfloat16, device="cuda")
        for name, shape in shapes.items()
    }


def empty_outputs(case: Case) -> Tensors:
    outputs = {
        "q": torch.empty(case.rows, case.width, dtype=torch.float8_e4m3fn, device="cuda"),
        "scale": torch.empty(case.rows, case.groups, dtype=torch.float32, device="cuda"),
        "residual_out": torch.empty(case.rows, case.width, dtype=torch.bfloat16, device="cuda"),
    }
    if case.width2:
        outputs["y2"] = torch.empty(case.rows, case.width2, dtype=torch.bfloat16, device="cuda")
    return outputs


def poison(outputs: Tensors) -> None:
    """Sets every bit, which is a NaN in each of these types, so that an element that is not written fails its check."""
    for tensor in outputs.values():
        tensor.view({1: torch.int8, 2: torch.int16, 4: torch.int32}[tensor.element_size()]).fill_(-1)
