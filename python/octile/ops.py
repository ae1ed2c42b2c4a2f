"""Each op of the library as a function. Its inputs may go by position. Options, and outputs to write, go by keyword.

It gives its one output, or a tuple of them in the order that its help lists. `attention` gives `lse` only if asked.
"""

from torch import Tensor

from octile import _calls, _signatures
from octile._table import NATIVE, OPS

__all__ = list(OPS)

globals().update(Tensor=Tensor, _is_compiling=_calls.is_compiling, _dispatch=_calls.dispatch)
for _op in OPS.values():
    globals()[f"_native_{_op.name}"] = NATIVE[_op.name]
    exec(compile(_signatures.source(_op), f"<octile.{_op.name}>", "exec"), globals())
    globals()[_op.name].__doc__ = _op.manual()
