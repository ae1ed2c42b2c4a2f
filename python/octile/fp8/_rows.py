"""Ops that move, pick or cast whole rows. A row's codes and its scale may take the same way, in the row's place."""

from collections.abc import Callable, Iterator, Sequence

from torch.fx import Node

from octile.fp8._formulas import is_admitted, is_copy
from octile.fp8._graph import argument, aten, example, kind_of, same_extents

VIEWS = {aten.view, aten.reshape, aten._unsafe_view}
_MOVES = {aten.permute, aten.transpose, aten.slice, aten.select, aten.unsqueeze, aten.expand}
Way = Sequence[Node]


def regroups(view: Node) -> bool:
    """Whether it keeps the rows, in their order."""
    return kind_of(view) in VIEWS and view.target is not aten.view.dtype and _keeps_width(view)


def _copies(node: Node) -> bool:
    return is_copy(node) and is_admitted(node)


def keeps_order(step: Node) -> bool:
    return regroups(step) or _copies(step)


def _keeps_width(node: Node) -> bool:
    before, after = example(node.args[0]), example(node)
    return before is not None and after is not None and same_extents(before.shape[-1:], after.shape[-1:])


def _moves(node: Node) -> bool:
    kind = kind_of(node)
    if not (kind in _MOVES or node.target is aten.squeeze.dim) or not _keeps_width(node):
        return False
    last = {-1, max(example(node.args[0]).dim(), example(node).dim()) - 1}
    if kind is aten.permute:
        return argument(node, 1, "dims")[-1] in last
    if kind is aten.transpose:
        return not {argument(node, 1, "dim0"), argument(node, 2, "dim1")} & last
    return kind in (aten.expand, aten.slice) or argument(node, 1, "dim", 0) not in last


def readers(node: Node, way: Way = ()) -> Iterator[tuple[Node, Way]]:
    """Each user of its rows, and the ops that bring them there."""
    for user in node.users:
        is_step = user.args and user.args[0] is node and (keeps_order(user) or _moves(user))
        yield from readers(user, (*way, user)) if is_step else [(user, way)]


def follow(way: Way, rows: Node, width: int, add: Callable[..., Node]) -> Node:
    """Takes other rows along it, which may have any width and strides."""
    for step in way:
        if kind_of(step) in VIEWS | {aten.expand}:
            shape = [*argument(step, 1, "size" if "size" in step.kwargs else "shape")[:-1], width]
            rows = add(aten.reshape.default if regroups(step) else aten.expand.default, rows, shape)
        elif not _copies(step) and not _is_across(step):
            rows = add(step.target, rows, *step.args[1:], **step.kwargs)
    return rows


def _is_across(step: Node) -> bool:
    """A slice of the last axis is on a way only if it takes all of it."""
    return kind_of(step) is aten.slice and argument(step, 1, "dim", 0) in (-1, example(step).dim() - 1)
