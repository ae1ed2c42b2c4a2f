"""Each op's function as text, for ops.py and for its type stub. It does not use PyTorch."""

from octile._table import BOOLEAN, INTEGER, OPS, REAL, OpInfo

_ANNOTATIONS = {BOOLEAN: "bool", INTEGER: "int", REAL: "float"}


def _inputs(op: OpInfo) -> list[str]:
    listed = [tensor for tensor in op.tensors if not tensor.is_output]
    return [f"{t.name}: Tensor | None = None" if t.is_optional else f"{t.name}: Tensor" for t in listed]


def source(op: OpInfo) -> str:
    """Python's cost for a call grows with its parameters, so this names only the inputs. It is `_calls.run`
    written out, which saves a frame."""
    default = "    named.setdefault('lse', False)\n" if op.name == "attention" else ""
    return (
        f"def {op.name}({', '.join(_inputs(op))}, **named):\n{default}"
        f"    inputs = ({', '.join(op.inputs)},)\n"
        f"    results = None if _is_compiling() else _native_{op.name}.run_directly(inputs, named)\n"
        "    if results is None:\n"
        f"        results = _dispatch('{op.name}', inputs, named)\n"
        "    if len(results) == 1:\n"
        "        return results.popitem()[1]\n"
        f"    return tuple(results[name] for name in {op.results} if name in results)\n"
    )


def _declaration(op: OpInfo) -> str:
    keywords = {tensor.name: "Tensor" for tensor in op.tensors if tensor.is_output}
    if op.may_omit_lse:
        keywords["lse"] = "Tensor | bool"
    for option in op.options:
        words = ", ".join(word if word.isdigit() else repr(word) for word in option.choices.split(","))
        own = _ANNOTATIONS.get(
            option.type, f"Literal[{words}]" + (" | dtype" if "f32" in words or "e5m2" in words else "")
        )
        keywords[option.name] = f"{keywords[option.name]} | {own}" if option.name in keywords else own
    parameters = [*_inputs(op), "*", *(f"{name}: {kind} | None = None" for name, kind in keywords.items())]
    result = "Tensor" if len(op.results) == 1 else "Any"
    return f'def {op.name}({", ".join(parameters)}) -> {result}:\n    """{op.manual()}"""\n'


def stub() -> str:
    head = f"from typing import Any, Literal\n\nfrom torch import Tensor, dtype\n\n__all__ = {list(OPS)}\n"
    return "\n".join((head, *map(_declaration, OPS.values())))
