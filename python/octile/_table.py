"""The library's op table, and the signatures that follow from it. It does not use PyTorch."""

from dataclasses import dataclass
from typing import NamedTuple

from octile import _native

BOOLEAN, INTEGER, REAL, CHOICE = range(4)
_MAIN_RESULTS = ("q", "scale", "y", "out", "out_q", "out_scale", "history_out")


class TensorInfo(NamedTuple):
    name: str
    help: str
    shape: str
    is_output: bool
    is_optional: bool
    is_accumulated: bool
    is_workspace: bool


class OptionInfo(NamedTuple):
    name: str
    help: str
    default: str
    choices: str
    type: int


@dataclass(frozen=True)
class OpInfo:
    name: str
    help: str
    tensors: tuple[TensorInfo, ...]
    options: tuple[OptionInfo, ...]
    inputs: tuple[str, ...]
    results: tuple[str, ...]
    """The outputs, but for the workspace, with the main ones first."""

    @property
    def may_omit_lse(self) -> bool:
        return "lse" in self.results

    def manual(self) -> str:
        lines = [f"{self.help}.", ""]
        by_name = {tensor.name: tensor for tensor in self.tensors}
        for title, names in (("Inputs:", self.inputs), ("Outputs, which may be passed to be written:", self.results)):
            listed = [by_name[name] for name in names]
            lines += [title, *(f"    {tensor.name} {tensor.shape}: {tensor.help}" for tensor in listed), ""]
        lines.append("Options:")
        for option in self.options:
            choices = f" ({option.choices.replace(',', ', ')})" if option.choices else ""
            lines.append(f"    {option.name}={option.default}: {option.help}{choices}")
        return "\n".join(lines)


def _read(name: str, help_text: str, tensors: tuple[TensorInfo, ...], options: tuple[OptionInfo, ...]) -> OpInfo:
    inputs = tuple(tensor.name for tensor in tensors if not tensor.is_output)
    outputs = [tensor.name for tensor in tensors if tensor.is_output and not tensor.is_workspace]
    results = tuple(sorted(outputs, key=lambda output: output not in _MAIN_RESULTS))
    if name == "attention":
        options += (OptionInfo("deterministic", "Makes every backward pass give the same bits", "false", "", BOOLEAN),)
    return OpInfo(name, help_text, tensors, options, inputs, results)


OPS = {
    name: _read(name, help_text, tuple(map(TensorInfo._make, tensors)), tuple(map(OptionInfo._make, options)))
    for name, help_text, tensors, options in _native.table()
}
NATIVE = {name: _native.Op(name) for name in OPS}
