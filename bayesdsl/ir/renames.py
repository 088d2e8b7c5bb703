"""Removes renaming by making the two axes one, wherever nothing needs to tell them apart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bayesdsl.ir import arrays
from bayesdsl.ir.node import LOOPS, Axis, Expr, data, in_order, topological
from bayesdsl.ir.rewrite import close_loop, construct, placeholder, rebuild


def mergeable_axes(exprs: Sequence[Expr], layouts: Iterable[Sequence[Axis]] = ()) -> dict[Axis, Axis]:
    """For each axis that is only another's second name, the older one."""
    nodes = topological(exprs)
    spans = {node.axes for node in nodes} | {frozenset(layout) for layout in layouts}
    for node in nodes:
        if node.op == "scatter_add":
            spans.add((node.axes - set(node.detail.onto)) | set(node.detail.over))
        elif node.op in ("solve", "solve_triangular"):
            spans.add(node.axes | {node.detail.col})
    spans = {span for span in spans if len(span) > 1}
    groups: dict[Axis, frozenset[Axis]] = {}
    for node in nodes:
        for old, index in (arrays.take_indices(node) or {}).items():
            if index.op == "iota" and index.detail.length == old.length:
                joined = groups.get(old, frozenset([old])) | groups.get(index.detail, frozenset([index.detail]))
                if all(len(span & joined) < 2 for span in spans):
                    groups |= dict.fromkeys(joined, joined)
    return {axis: in_order(group)[0] for axis, group in groups.items() if axis is not in_order(group)[0]}


def merge_axes(exprs: Sequence[Expr], names: Mapping[Axis, Axis]) -> list[Expr]:
    """The same values with the axes of `mergeable_axes` replaced. Symbols keep their own."""
    done: dict[Expr, Expr] = {}
    for node in topological(exprs) if names else ():
        done[node] = _relabelled(node, [done[arg] for arg in node.args], names, done)
    return [done.get(expr, expr) for expr in exprs]


def _relabelled(node: Expr, args: list[Expr], names: Mapping[Axis, Axis], done: Mapping[Expr, Expr]) -> Expr:
    def new(axes: Iterable[Axis]) -> tuple[Axis, ...]:
        return tuple(names.get(axis, axis) for axis in axes)

    detail = node.detail
    match node.op:
        case "iota":
            return arrays.iota(*new([detail]))
        case "symbol":
            return arrays.rename(node, names)
        case "data" if new(node.layout) != node.layout:
            return data(detail.values, new(node.layout))
        case "state":
            return placeholder(new(node.axes))
        case op if op in LOOPS:
            states = tuple(done.get(state, placeholder(new(state.axes))) for state in detail.states)
            return close_loop(replace(detail, states=states, axis=names.get(detail.axis, detail.axis)), args)
        case "sum" | "max" | "log_sum_exp" | "take":
            detail = new(detail)
        case "cumsum":
            detail = (*new(detail[:1]), detail[1])
        case "scatter_add":
            detail = arrays.Scatter(new(detail.onto), new(detail.over))
        case "cholesky" | "solve" | "solve_triangular":
            row, col = new([detail.row, detail.col])
            detail = replace(detail, row=row, col=col)
    return rebuild(node, args) if detail is node.detail else construct(node.op, args, detail)
