"""Reverse-mode derivatives, which are more IR."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from bayesdsl.ir import arrays
from bayesdsl.ir.arrays import iota, rename, take
from bayesdsl.ir.elementwise import equal, exp, is_nan, not_equal, times, where
from bayesdsl.ir.intervals import is_finite
from bayesdsl.ir.loops import converge, scan, split_loop
from bayesdsl.ir.node import (
    LOOPS,
    PRIMITIVES,
    Axis,
    Expr,
    Operand,
    as_expr,
    const,
    in_order,
    is_number,
    symbol,
    topological,
)
from bayesdsl.ir.rewrite import fill_states, loop_result, substitute

# An adjoint may lack some of its node's axes, and is then the same all along them.
Flows = Iterable[tuple[Expr, Expr]]


def gradient(scalar: Expr, symbols: Sequence[Expr]) -> list[Expr]:
    """The derivative of `scalar` in each symbol, along (some of) that symbol's axes."""
    if scalar.axes:
        raise ValueError(f"only a scalar has a gradient, and this lies along {in_order(scalar.axes)}")
    return pull_back([(scalar, const(1))], symbols)


def pull_back(seeds: Sequence[tuple[Expr, Expr]], inputs: Sequence[Expr]) -> list[Expr]:
    """The adjoints of `inputs`, which are symbols or placeholders, given those of some nodes."""
    wanted = frozenset(inputs)

    def is_active(node: Expr) -> bool:
        return not (wanted.isdisjoint(node.symbols) and wanted.isdisjoint(node.states))

    def children(node: Expr) -> Sequence[Expr]:
        if not is_active(node):
            return ()
        return split_loop(node, _all_operands)[1] if node.op in LOOPS else node.args

    flows: dict[Expr, list[Expr]] = {}
    results: dict[Expr, dict[int, Expr]] = {}
    for node, adjoint in seeds:
        flows.setdefault(node, []).append(adjoint)
    for node in reversed(topological([node for node, _ in seeds], children)):
        if node in wanted or not is_active(node):
            continue
        passed: Flows = ()
        if node in results:
            passed = (_through_scan if node.op == "scan" else _through_converge)(node, results[node], is_active)
        elif node in flows and node.op == "result":
            results.setdefault(node.args[0], {})[node.detail] = _total(flows.pop(node))
        elif node in flows:
            passed = _through(node, _total(flows.pop(node)), is_active)
        for arg, adjoint in passed:
            if is_active(arg) and not is_number(adjoint, 0):
                flows.setdefault(arg, []).append(adjoint)
    return [_total(flows.get(each, [])) for each in inputs]


def _all_operands(node: Expr) -> Sequence[Expr]:
    return split_loop(node, _all_operands)[1] if node.op in LOOPS else node.args


def _total(terms: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.add, terms, const(0))


def _onto(arg: Expr, adjoint: Expr, axes: frozenset[Axis]) -> tuple[Expr, Expr]:
    """Undoes the broadcasting of `arg` to `axes`."""
    return arg, arrays.sum(adjoint, *(axes - arg.axes))


def _chain(adjoint: Expr, partial: Operand) -> Expr:
    # A zero adjoint marks a branch not taken, whose partial may be NaN.
    partial = as_expr(partial)
    return adjoint * partial if is_finite(partial) else times(adjoint, partial)


def _through(node: Expr, g: Expr, is_active: Callable[[Expr], bool]) -> Flows:
    args, detail = node.args, node.detail
    if node.op in PRIMITIVES or node.op == "with_partials":
        return [_onto(arg, adjoint, node.axes) for arg, adjoint in _elementwise(node, g, is_active)]
    match node.op:
        case "sum":
            return [(args[0], g)]
        case "max":
            is_top = equal(args[0], node)
            return [(args[0], where(is_top, g / arrays.sum(is_top, *detail), 0))]
        case "log_sum_exp":
            return [(args[0], times(g, exp(args[0] - node)))]
        case "cumsum":
            return [_onto(args[0], arrays.cumsum(g, detail[0], not detail[1]), node.axes)]
        case "take":
            over = node.axes - (args[0].axes - set(detail))
            return [(args[0], arrays.scatter_add(g, dict(zip(detail, args[1:], strict=True)), over))]
        case "scatter_add":
            indices = dict(zip(detail.onto, args[1:], strict=True))
            inside = functools.reduce(operator.and_, ((i >= 0) & (i < arrays.count(a)) for a, i in indices.items()))
            axes = (node.axes - set(detail.onto)) | set(detail.over)
            return [_onto(args[0], where(inside, take(g, indices), 0), axes)]
        case "cholesky":
            return [_onto(args[0], _through_cholesky(node, g), node.axes)]
        case "solve" | "solve_triangular":
            return _through_solve(node, g)
        case "symbol" | "state":
            return []
    raise ValueError(f"`{node.op}` has no derivative")


def _elementwise(node: Expr, g: Expr, is_active: Callable[[Expr], bool]) -> Flows:
    args = node.args
    if node.op == "where":
        return [(args[1], where(args[0], g, 0)), (args[2], where(args[0], 0, g))]
    if node.op == "times":
        a, b = args
        return [(a, _chain(g, b)), (b, times(a, g) if is_finite(a) else _zero_for_nan(equal(a, 0), times(g, a)))]
    pairs: Iterable[tuple[Expr, Operand | None]] = ()
    if node.op == "with_partials":
        pairs = zip(args[1::2], args[2::2], strict=True)
    elif partials := PRIMITIVES[node.op].partials:
        pairs = zip(args, partials(node, *args), strict=True)
    return [(arg, _chain(g, partial)) for arg, partial in pairs if partial is not None and is_active(arg)]


def _zero_for_nan(is_unused: Expr, adjoint: Expr) -> Expr:
    # An adjoint that merely happens to be zero still has a derivative, so only NaN is replaced.
    return where(is_unused & is_nan(adjoint), 0, adjoint)


def _unless_unused(g: Expr, adjoint: Expr, *axes: Axis) -> Expr:
    """A matrix that failed to factor is NaN, which must not leak from a branch not taken."""
    return _zero_for_nan(~arrays.max(not_equal(g, 0), *axes), adjoint)


def _through_cholesky(factor: Expr, g: Expr) -> Expr:
    """Murray (2016), arXiv 1602.07527, for a matrix of which only the lower triangle is read."""
    row, col = factor.detail.row, factor.detail.col
    inner = row.spare(factor.axes)
    swap = {row: col, col: row}
    below, on = iota(row) > iota(col), equal(iota(row), iota(col))
    lower = where(iota(row) >= iota(col), g, 0)
    product = arrays.sum(rename(factor, {row: inner, col: row}) * rename(lower, {row: inner}), inner)
    mirrored = where(iota(row) >= iota(col), product, rename(product, swap))
    half = arrays.solve_triangular(factor, row, col, mirrored, transposed=True)
    whole = arrays.solve_triangular(factor, row, col, rename(half, swap), transposed=True)
    return _unless_unused(lower, where(below, whole, where(on, 0.5 * whole, 0)), row, col)


def _through_solve(x: Expr, g: Expr) -> Flows:
    (a, b), matrix = x.args, x.detail
    row, col = matrix.row, matrix.col
    solve = arrays.solve if x.op == "solve" else arrays.solve_triangular
    back = _unless_unused(g, solve(a, row, col, g, not matrix.transposed), row)
    outer = times(rename(back, {row: col}), x) if matrix.transposed else times(back, rename(x, {row: col}))
    change = -arrays.sum(outer, *(x.axes - a.axes - {row}))
    if x.op == "solve_triangular":
        change = where(iota(row) >= iota(col), change, 0)
    return [_onto(a, change, a.axes | {row, col}), _onto(b, back, x.axes)]


def _shifted(x: Expr, axis: Axis, by: int, edge: Operand) -> Expr:
    position = iota(axis) - by
    return where((position >= 0) & (position < arrays.count(axis)), take(x, {axis: position}), edge)


def _opened(
    loop: Expr, is_active: Callable[[Expr], bool], axes: frozenset[Axis]
) -> tuple[list[Expr], dict[Expr, Expr]]:
    """A loop's next states with a fresh symbol, widened by `axes`, for each active value that enters from outside."""
    size = len(loop.detail.states)
    nexts = loop.args[size : 2 * size]
    inner, outer = split_loop(loop, _all_operands)
    used = {*nexts, *(arg for node in inner for arg in _all_operands(node))}
    stand_ins = {
        node: symbol("outer", in_order(node.axes | axes)) for node in outer if node in used and is_active(node)
    }
    return substitute(nexts, stand_ins), stand_ins


def _through_scan(loop: Expr, adjoints: dict[int, Expr], is_active: Callable[[Expr], bool]) -> Flows:
    """Only the states' adjoints need a scan, run backwards. The rest follows for all steps at once."""
    states, axis, reverse = loop.detail.states, loop.detail.axis, loop.detail.reverse
    starts, step = loop.args[: len(states)], -1 if reverse else 1
    before = [_shifted(loop_result(loop, i), axis, step, start) for i, start in enumerate(starts)]
    nexts, stand_ins = _opened(loop, is_active, frozenset())
    previous = [symbol("previous", in_order(state.axes)) for state in states]
    nexts = fill_states(nexts, dict(zip(states, previous, strict=True)))
    actual = {stand_in: node for node, stand_in in stand_ins.items()} | dict(zip(previous, before, strict=True))

    def back(later: Sequence[Expr], inputs: Sequence[Expr]) -> list[Expr]:
        seeds = [_onto(nexts[i], adjoints.get(i, const(0)) + later[i], state.axes) for i, state in enumerate(states)]
        # Seeds hold the real graph, which the substitution must not enter.
        held = [symbol("seed", in_order(seed.axes)) for _, seed in seeds]
        pulled = pull_back(list(zip(nexts, held, strict=True)), inputs)
        return substitute(pulled, actual | {name: seed for name, (_, seed) in zip(held, seeds, strict=True)})

    zeros = [0.0] * len(states)
    axes = [state.axes for state in states]
    carried = scan(axis, zeros, lambda later: back(later, previous), state_axes=axes, reverse=not reverse)
    outer = back([_shifted(each, axis, -step, 0) for each in carried], list(stand_ins.values()))
    first = arrays.count(axis) - 1 if reverse else const(0)
    to_starts = [
        _onto(start, where(arrays.count(axis) > 0, take(each, {axis: first}), 0), state.axes - {axis})
        for start, each, state in zip(starts, carried, states, strict=True)
    ]
    return [*zip(stand_ins, outer, strict=True), *to_starts]


def _through_converge(loop: Expr, adjoints: dict[int, Expr], is_active: Callable[[Expr], bool]) -> Flows:
    """Carries a tangent for each active input beside the states, so that no step has to be stored."""
    states = loop.detail.states
    size, starts = len(states), loop.args[: len(states)]
    nexts, stand_ins = _opened(loop, is_active, loop.axes)
    if any(not node.axes <= loop.axes for node in stand_ins):
        raise ValueError("only an elementwise loop to convergence has a derivative")
    inputs = list(dict.fromkeys([*stand_ins, *filter(is_active, starts)]))
    slopes = [pull_back([_onto(new, const(1), new.axes)], [*states, *stand_ins.values()]) for new in nexts]
    actual = {stand_in: node for node, stand_in in stand_ins.items()}

    def step(now: tuple[Expr, ...]) -> list[Expr]:
        stepped = list(loop.args[size : 2 * size])
        for k in range(len(inputs)):
            tangents = now[size * (k + 1) : size * (k + 2)]
            for row in slopes:
                direct = row[size + k] if k < len(stand_ins) else const(0)
                terms = (
                    times(tangent, slope)
                    for tangent, slope in zip(tangents, row, strict=False)
                    if not is_number(slope, 0)
                )
                stepped.append(_total(terms) + direct)
        return fill_states(substitute(stepped, actual), dict(zip(states, now, strict=False)))

    def done(now: tuple[Expr, ...]) -> Expr:
        return fill_states(loop.args[-1:], dict(zip(states, now, strict=False)))[0]

    seeds = [float(start is each) for each in inputs for start in starts]
    tangents = converge([*starts, *seeds], step, done, loop.detail.max_steps)[size:]
    return [
        _onto(each, _total(times(g, tangents[size * k + i]) for i, g in adjoints.items()), loop.axes)
        for k, each in enumerate(inputs)
    ]
