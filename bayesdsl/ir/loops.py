"""The two loops: a scan along an axis, and iteration to convergence."""

from collections.abc import Callable, Collection, Sequence

from bayesdsl.ir.arrays import Noise, draw
from bayesdsl.ir.node import LOOPS, Axis, Expr, Operand, as_expr, topological, union
from bayesdsl.ir.rewrite import Loop, close_loop, loop_result, placeholder, transform

Step = Callable[[tuple[Expr, ...]], Sequence[Operand]]
Children = Callable[[Expr], Sequence[Expr]]


def scan(
    axis: Axis,
    initial: Sequence[Operand],
    step: Step,
    *,
    state_axes: Sequence[Collection[Axis]] | None = None,
    reverse: bool = False,
) -> tuple[Expr, ...]:
    """The states after each step, along `axis`. Inside `step`, a value along `axis` means its current element."""
    starts = [as_expr(each) for each in initial]
    if any(axis in start.axes for start in starts):
        raise ValueError(f"an initial state cannot lie along the scan's own axis {axis}")
    given = state_axes or [()] * len(starts)
    states = tuple(placeholder({axis, *start.axes, *axes}) for start, axes in zip(starts, given, strict=True))
    node = close_loop(Loop(states, axis, reverse), [*starts, *_stepped(step, states)])
    for inner in split_loop(node)[0]:
        if axis in bound_axes(inner) and (
            inner.op != "take" or not inner.args[0].states.isdisjoint(node.detail.states)
        ):
            raise ValueError(f"a step sees only the current state, so it cannot `{inner.op}` along {axis}")
    return tuple(loop_result(node, index) for index in range(len(states)))


def converge(
    initial: Sequence[Operand], step: Step, done: Callable[[tuple[Expr, ...]], Operand], max_steps: int
) -> tuple[Expr, ...]:
    """Each element's first state that is `done`, the initial one included; NaN if `max_steps` do not reach one.

    A random node that `step` makes is drawn afresh at each step.
    """
    starts = [as_expr(each) for each in initial]
    states = tuple(placeholder(union(start.axes for start in starts)) for _ in starts)
    began = Noise("", frozenset(), 0).serial

    def tied(_: Expr, node: Expr) -> Expr:
        return draw(node.detail, *node.args, states[0]) if node.op == "random" and node.detail.serial > began else node

    nexts = _stepped(step, states)
    if any(each.is_random for each in nexts):
        nexts = transform(nexts, tied)
    node = close_loop(Loop(states, max_steps=max_steps), [*starts, *nexts, as_expr(done(states))])
    return tuple(loop_result(node, index) for index in range(len(states)))


def _stepped(step: Step, states: tuple[Expr, ...]) -> list[Expr]:
    return [as_expr(each) for each, _ in zip(step(states), states, strict=True)]


def bound_axes(node: Expr) -> tuple[Axis, ...]:
    """The axes along which this node needs more of its arguments than the current element."""
    match node.op:
        case "sum" | "max" | "log_sum_exp" | "take":
            return tuple(node.detail)
        case "scatter_add":
            return (*node.detail.over, *node.detail.onto)
        case "cumsum":
            return (node.detail[0],)
        case "cholesky" | "solve" | "solve_triangular":
            return (node.detail.row, node.detail.col)
        case "scan":
            return (node.detail.axis,)
    return ()


def operands(node: Expr) -> Sequence[Expr]:
    """What must be known before this node can be: for a loop, the values that enter it from outside."""
    if node.op in LOOPS:
        return split_loop(node)[1]
    return node.args[:1] if node.op == "with_partials" else node.args


def split_loop(loop: Expr, children: Children = operands) -> tuple[list[Expr], list[Expr]]:
    """The nodes that depend on the loop's states, in order, and the outer nodes that they and the loop use."""
    states = frozenset(loop.detail.states)
    reached = topological(loop.args, lambda node: () if states.isdisjoint(node.states) else children(node))
    inner = [node for node in reached if not states.isdisjoint(node.states) and node not in states]
    return inner, [node for node in reached if states.isdisjoint(node.states)]
