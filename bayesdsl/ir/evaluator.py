"""The NumPy evaluator: the oracle for generated code, and the way to do one-off work over draws."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesdsl.ir import numeric
from bayesdsl.ir.loops import operands, split_loop
from bayesdsl.ir.node import LOOPS, PRIMITIVES, Axis, Expr, Floats, in_order, is_constant, size_of, topological

SMALLEST_CONTRACTION = 4096
TYPICAL_STEPS = 30
COSTLY = 15
CHEAP = frozenset(
    [
        "add",
        "sub",
        "mul",
        "neg",
        "times",
        "where",
        "square",
        "abs",
        "less",
        "less_equal",
        "equal",
        "not_equal",
        "and",
        "or",
        "minimum",
        "maximum",
    ]
)


def evaluate(
    exprs: Sequence[Expr],
    layouts: Sequence[Sequence[Axis]],
    values: Mapping[Expr, ArrayLike] | None = None,
    rng: np.random.Generator | None = None,
) -> list[Floats]:
    """Each expression as a new array with the axes of its layout, given an array for each symbol."""
    machine = _Machine(values or {}, rng)
    order = topological(exprs, _needs)
    uses = Counter([*exprs, *(arg for node in order for arg in _needs(node))])
    with np.errstate(all="ignore"):
        for node in order:
            machine.run(node)
            for arg in _needs(node):
                uses[arg] -= 1
                if not uses[arg]:
                    del machine.known[arg]
    results = []
    for expr, layout in zip(exprs, layouts, strict=True):
        if not expr.axes <= set(layout):
            raise ValueError(f"a value along {in_order(expr.axes)} does not fit the layout {list(layout)}")
        results.append(np.array(machine.full(expr, layout), order="C"))
    return results


def value_of(expr: Expr, layout: Sequence[Axis] = ()) -> Floats:
    """The value of an expression of data alone."""
    return evaluate([expr], [layout])[0]


def work(exprs: Sequence[Expr]) -> float:
    """Roughly how many operations it takes to compute these, once all that depends on data alone is known."""

    def varying(node: Expr) -> Sequence[Expr]:
        return () if is_constant(node) else node.args

    total = 0.0
    for node in topological(exprs, lambda node: varying(node)[: 1 if node.op == "with_partials" else None]):
        if not node.args or not (node.symbols or node.states) or node.op in (*LOOPS, "result", "with_partials"):
            continue
        size = max(size_of(each.axes) for each in (node, *node.args))
        if node.op in ("cholesky", "solve", "solve_triangular"):
            size *= node.detail.row.length if node.op != "solve_triangular" else 1
            size += size_of(node.axes) * node.detail.row.length
        elif node.op in PRIMITIVES and node.op not in CHEAP:
            size *= COSTLY
        total += size
    for node in topological(exprs, varying):
        if node.op == "converge" and not is_constant(node):
            total += TYPICAL_STEPS * sum(size_of(inner.axes) for inner in split_loop(node)[0])
    return total


def _factors(node: Expr) -> list[Expr]:
    """The factors of a product, as far as multiplying them would build something larger than each."""
    factors, stack = [], [node]
    while stack:
        each = stack.pop()
        if (each.op in ("mul", "times") and all(arg.axes < each.axes for arg in each.args)) or (
            each.op == "mul" and each is node
        ):
            stack.extend(each.args)
        else:
            factors.append(each)
    return factors


def _needs(node: Expr) -> Sequence[Expr]:
    if node.op == "sum":
        return _factors(node.args[0])
    return split_loop(node, _needs)[1] if node.op in LOOPS else operands(node)


class _Machine:
    """Holds each node's array, its dimensions in the order of `in_order`. One of size 1 stands for any length."""

    def __init__(self, values: Mapping[Expr, ArrayLike], rng: np.random.Generator | None) -> None:
        self.values, self.rng = values, rng
        self.known: dict[Expr, Any] = {}
        self.current: dict[Axis, int] = {}  # The position of each scan that is under way.
        self.orders: dict[frozenset[Axis], tuple[Axis, ...]] = {}

    def order(self, axes: frozenset[Axis]) -> tuple[Axis, ...]:
        if axes not in self.orders:
            self.orders[axes] = in_order(axes)
        return self.orders[axes]

    def shape(self, layout: Sequence[Axis]) -> tuple[int, ...]:
        return tuple(1 if axis in self.current else axis.length for axis in layout)

    def get(self, node: Expr, layout: Sequence[Axis], whole: Sequence[Axis] = ()) -> Any:
        array, own = self.known[node], self.order(node.axes)
        for axis, position in self.current.items():
            if axis in node.axes and axis not in whole and array.shape[own.index(axis)] > 1:
                array = array[(slice(None),) * own.index(axis) + (slice(position, position + 1),)]
        return numeric.arrange(array, own, layout)

    def full(self, node: Expr, layout: Sequence[Axis]) -> Any:
        return np.broadcast_to(self.get(node, layout), self.shape(layout))

    def run(self, node: Expr) -> None:
        layout = self.order(node.axes)
        if node.op in PRIMITIVES:
            self.known[node] = np.asarray(PRIMITIVES[node.op].compute(*(self.get(arg, layout) for arg in node.args)))
        elif node.op in LOOPS:
            self.known[node] = self.scan(node) if node.op == "scan" else self.converge(node)
        else:
            self.known[node] = np.asarray(self.compute(node, layout), dtype=np.float64)

    def compute(self, node: Expr, layout: tuple[Axis, ...]) -> Any:
        args, detail = node.args, node.detail
        match node.op:
            case "const":
                return detail
            case "length":
                return detail.length
            case "iota":
                return np.arange(detail.length)
            case "data":
                return numeric.arrange(detail.values, node.layout, layout)
            case "symbol":
                given = np.broadcast_to(self.values[node], self.shape(node.layout))
                return numeric.arrange(given, node.layout, layout)
            case "with_partials":
                return self.get(args[0], layout)
            case "result":
                return self.known[args[0]][detail]
            case "sum":
                return self.sum(args[0], layout, detail)
            case "max" | "log_sum_exp":
                reduce = numeric.largest if node.op == "max" else numeric.log_sum_exp
                return reduce(self.full(args[0], (*detail, *layout)), tuple(range(len(detail))))
            case "cumsum":
                place = layout.index(detail[0])
                flip = (slice(None),) * place + (slice(None, None, -1 if detail[1] else 1),)
                return np.cumsum(self.full(args[0], layout)[flip], axis=place)[flip]
            case "take":
                return self.take(node, layout)
            case "scatter_add":
                kept = tuple(axis for axis in layout if axis not in detail.onto)
                source = (*kept, *detail.over)
                positions = [self.get(arg, source) for arg in args[1:]]
                total = numeric.scatter_add(self.full(args[0], source), positions, len(kept), self.shape(detail.onto))
                return numeric.arrange(total, (*kept, *detail.onto), layout)
            case "random":
                if self.rng is None:
                    raise ValueError("random draws need a generator")
                return numeric.draw(
                    self.rng, detail.kind, [self.get(arg, layout) for arg in args[: detail.arity]], self.shape(layout)
                )
            case "cholesky":
                inner = (*self.order(node.axes - {detail.row, detail.col}), detail.row, detail.col)
                return numeric.arrange(numeric.cholesky(self.full(args[0], inner)), inner, layout)
            case "solve" | "solve_triangular":
                return self.solve(node, layout)
        raise ValueError(f"`{node.op}` has no value outside its loop")

    def sum(self, term: Expr, layout: tuple[Axis, ...], over: tuple[Axis, ...]) -> Any:
        factors, inner = _factors(term), self.order(term.axes)
        if len(factors) > 1 and np.prod(self.shape(inner)) >= SMALLEST_CONTRACTION:
            given = [self.full(factor, self.order(factor.axes)) for factor in factors]
            places = [[inner.index(axis) for axis in self.order(factor.axes)] for factor in factors]
            pairs = (each for pair in zip(given, places, strict=True) for each in pair)
            total = np.einsum(*pairs, [inner.index(axis) for axis in layout], optimize=True)
            # Only the long way knows which NaN comes from a zero that `times` should have kept.
            if np.isfinite(total).all():
                return total
        products = topological([term], lambda node: () if node in factors else node.args)
        local = {factor: self.get(factor, inner) for factor in factors}
        for node in products:
            if node not in local:
                local[node] = PRIMITIVES[node.op].compute(*(local[arg] for arg in node.args))
        return np.broadcast_to(local[term], self.shape(inner)).sum(tuple(inner.index(axis) for axis in over))

    def take(self, node: Expr, layout: tuple[Axis, ...]) -> Any:
        source, taken = node.args[0], node.detail
        kept = self.order(source.axes - set(taken))
        array = self.get(source, (*taken, *kept), whole=taken)
        array = np.broadcast_to(array, (*(axis.length for axis in taken), *self.shape(kept)))
        indices = node.args[1:]
        if all(index.op == "iota" for index in indices):
            renamed = (*(index.detail for index in indices), *kept)
            fits = all(
                new.length == old.length and new not in self.current for new, old in zip(renamed, taken, strict=False)
            )
            if fits and len(set(renamed)) == len(renamed):
                return numeric.arrange(array, renamed, layout)
        # Axes that only the source has are carried along as slices, which is far quicker than indexing them.
        indexed = self.order(frozenset().union(*(index.axes for index in indices)))
        shared = [axis for axis in kept if axis in indexed]
        carried = [axis for axis in kept if axis not in indexed]
        array = array.transpose([*range(len(taken)), *(len(taken) + kept.index(axis) for axis in shared + carried)])
        positions = [self.get(index, indexed) for index in indices]
        positions += [numeric.arrange(np.arange(self.shape([axis])[0]), (axis,), indexed) for axis in shared]
        return numeric.arrange(numeric.take(array, positions), (*indexed, *carried), layout)

    def solve(self, node: Expr, layout: tuple[Axis, ...]) -> Any:
        (a, b), matrix = node.args, node.detail
        batch = self.order(a.axes - {matrix.row, matrix.col})
        sides = self.order(b.axes - a.axes - {matrix.row})
        left = self.full(a, (*batch, matrix.row, matrix.col))
        right = self.full(b, (*batch, matrix.row, *sides))
        columns = right.reshape(*left.shape[:-1], int(np.prod(self.shape(sides))))
        solved = (numeric.solve if node.op == "solve" else numeric.solve_triangular)(left, columns, matrix.transposed)
        return numeric.arrange(solved.reshape(right.shape), (*batch, matrix.row, *sides), layout)

    def scan(self, node: Expr) -> list[Any]:
        states, axis = node.detail.states, node.detail.axis
        inner, layouts = split_loop(node, _needs)[0], [self.order(state.axes) for state in states]
        results = [np.empty(self.shape(layout)) for layout in layouts]
        views = [
            np.moveaxis(each[None], 1 + layout.index(axis), 0) for each, layout in zip(results, layouts, strict=True)
        ]
        latest = [self.get(start, layout) for start, layout in zip(node.args, layouts, strict=False)]
        for position in reversed(range(axis.length)) if node.detail.reverse else range(axis.length):
            self.current[axis] = position
            self.known.update(zip(states, latest, strict=True))
            for each in inner:
                self.run(each)
            latest = [self.get(new, layout) for new, layout in zip(node.args[len(states) :], layouts, strict=True)]
            for view, layout, value in zip(views, layouts, latest, strict=True):
                view[position] = value.squeeze(layout.index(axis))
        self.current.pop(axis, None)
        return results

    def converge(self, node: Expr) -> list[Any]:
        states, layout = node.detail.states, self.order(node.axes)
        inner = split_loop(node, _needs)[0]
        latest = [self.full(start, layout) for start in node.args[: len(states)]]
        running = np.ones(self.shape(layout), dtype=bool)
        for _ in range(node.detail.max_steps + 1):
            self.known.update(zip(states, latest, strict=True))
            for each in inner:
                self.run(each)
            running &= self.get(node.args[-1], layout) == 0
            if not running.any():
                break
            stepped = zip(node.args[len(states) : -1], latest, strict=True)
            latest = [np.where(running, self.get(new, layout), old) for new, old in stepped]
        return [np.where(running, np.nan, value) for value in latest]
