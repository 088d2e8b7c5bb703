"""Rebuilding a graph with some of its nodes replaced."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bayesdsl.ir import arrays
from bayesdsl.ir.elementwise import attach_partials, where
from bayesdsl.ir.intervals import is_inside
from bayesdsl.ir.node import PRIMITIVES, Axis, Expr, apply, make, topological, union


@dataclass(frozen=True)
class Loop:
    """The detail of a scan (which has an axis) or of a loop to convergence (which has a limit on its steps).

    The node's arguments are the initial states, then the next states, then any test for being done.
    """

    states: tuple[Expr, ...]
    axis: Axis | None = None
    reverse: bool = False
    max_steps: int = 0


def placeholder(axes: Iterable[Axis]) -> Expr:
    return Expr("state", (), None, frozenset(axes))


def close_loop(loop: Loop, args: Sequence[Expr]) -> Expr:
    """The loop's node, its states widened by every axis that flows into them."""
    size = len(loop.states)
    while True:
        if loop.axis is None:
            needed = [union(each.axes for each in (*loop.states, *args))] * size
        else:
            needed = [state.axes | args[i].axes | args[size + i].axes for i, state in enumerate(loop.states)]
        wider = {old: placeholder(axes) for old, axes in zip(loop.states, needed, strict=True) if axes != old.axes}
        if not wider:
            return make("converge" if loop.axis is None else "scan", tuple(args), loop)
        args = fill_states(args, wider)
        loop = replace(loop, states=tuple(wider.get(state, state) for state in loop.states))


def loop_result(loop: Expr, index: int) -> Expr:
    return make("result", (loop,), index, loop.detail.states[index].axes)


def take_or_nan(x: Expr, indices: Mapping[Axis, Expr]) -> Expr:
    """`take`, but NaN for a position off its axis even if `x` has been simplified until it lacks that axis."""
    taken = arrays.take(x, indices)
    for axis, index in indices.items():
        if axis not in x.axes and not is_inside(index, axis.length):
            taken = where((index >= 0) & (index < arrays.count(axis)), taken, math.nan)
    return taken


def rebuild(node: Expr, args: Sequence[Expr]) -> Expr:
    """The same operation on other arguments."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    return construct(node.op, args, node.detail)


def construct(op: str, args: Sequence[Expr], detail: Any) -> Expr:
    match op:
        case _ if op in PRIMITIVES:
            return apply(op, *args)
        case "with_partials":
            return attach_partials(*args)
        case "sum" | "max" | "log_sum_exp":
            reduced: Expr = getattr(arrays, op)(args[0], *detail)
            return reduced
        case "cumsum":
            return arrays.cumsum(args[0], *detail)
        case "take":
            return take_or_nan(args[0], dict(zip(detail, args[1:], strict=True)))
        case "scatter_add":
            return arrays.scatter_add(args[0], dict(zip(detail.onto, args[1:], strict=True)), detail.over)
        case "cholesky":
            return arrays.cholesky(args[0], detail.row, detail.col)
        case "solve_triangular":
            return arrays.solve_triangular(args[0], detail.row, detail.col, args[1], detail.transposed)
        case "solve":
            return arrays.solve(args[0], detail.row, detail.col, args[1], detail.transposed)
        case "random":
            return arrays.draw(detail, *args)
        case "result":
            return loop_result(args[0], detail)
        case _:
            return close_loop(detail, args)


def transform(exprs: Sequence[Expr], visit: Callable[[Expr, Expr], Expr]) -> list[Expr]:
    """Rebuilds from the leaves up; `visit(original, rebuilt)` gives the node to use."""
    done: dict[Expr, Expr] = {}
    for node in topological(exprs):
        done[node] = visit(node, rebuild(node, [done[arg] for arg in node.args]))
    return [done[expr] for expr in exprs]


def substitute(exprs: Sequence[Expr], mapping: Mapping[Expr, Expr], *, widen: Axis | None = None) -> list[Expr]:
    """Replaces nodes, all at once. A replacement may bring fresh axes; `widen` is added to every random node."""
    done = dict(mapping)
    for node in topological(exprs, lambda node: () if node in mapping else node.args):
        if node in mapping:
            continue
        args = [done[arg] for arg in node.args]
        if widen is not None and node.op == "random":
            done[node] = arrays.draw(replace(node.detail, axes=node.detail.axes | {widen}), *args)
        else:
            done[node] = rebuild(node, args)
    return [done[expr] for expr in exprs]


def fill_states(exprs: Sequence[Expr], values: Mapping[Expr, Expr]) -> list[Expr]:
    """Replaces placeholders where they are free, leaving alone any finished loop that has the same ones."""
    states = frozenset(values)
    done = dict(values)
    for node in topological(exprs, lambda node: () if states.isdisjoint(node.states) else node.args):
        if node not in done and not states.isdisjoint(node.states):
            done[node] = rebuild(node, [done.get(arg, arg) for arg in node.args])
    return [done.get(expr, expr) for expr in exprs]
