"""Operations along axes: reductions, indexing, linear algebra and random draws."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from bayesdsl.ir.elementwise import log, times
from bayesdsl.ir.node import Axis, Expr, Operand, as_expr, const, in_order, is_number, make, union


@dataclass(frozen=True)
class Scatter:
    onto: tuple[Axis, ...]
    over: tuple[Axis, ...]


@dataclass(frozen=True)
class Matrix:
    row: Axis
    col: Axis
    transposed: bool = False


@dataclass(frozen=True)
class Noise:
    kind: str
    axes: frozenset[Axis]
    arity: int  # Any further argument only ties the draw to a loop's step.
    serial: int = field(default_factory=itertools.count().__next__)


def iota(axis: Axis) -> Expr:
    """0, 1, ... along the axis."""
    return make("iota", (), axis, frozenset([axis]))


def count(*axes: Axis) -> Expr:
    """How many elements these axes span."""
    total = const(1)
    for axis in in_order(axes):
        total *= const(axis.length) if axis.fixed else make("length", (), axis)
    return total


def _reduce(op: str, x: Expr, axes: Collection[Axis]) -> Expr:
    present = x.axes & frozenset(axes)
    return make(op, (x,), in_order(present), x.axes - present) if present else x


def sum(x: Operand, *axes: Axis) -> Expr:
    x = as_expr(x)
    return x if is_number(x, 0) else times(count(*(set(axes) - x.axes)), _reduce("sum", x, axes))


def max(x: Operand, *axes: Axis) -> Expr:
    """The largest element: NaN if any is, and minus infinity if there are none."""
    return _reduce("max", as_expr(x), axes)


def log_sum_exp(x: Operand, *axes: Axis) -> Expr:
    x = as_expr(x)
    return _reduce("log_sum_exp", x, axes) + log(count(*(set(axes) - x.axes)))


def cumsum(x: Operand, axis: Axis, reverse: bool = False) -> Expr:
    x = as_expr(x)
    return make("cumsum", (x,), (axis, reverse), x.axes | {axis})


def take(x: Operand, indices: Mapping[Axis, Operand]) -> Expr:
    """`x` at these positions, all at once. A position outside its axis gives NaN; a fraction is rounded down."""
    x = as_expr(x)
    taken = tuple(axis for axis in in_order(indices) if axis in x.axes and indices[axis] is not iota(axis))
    if not taken:
        return x
    positions = tuple(as_expr(indices[axis]) for axis in taken)
    return make("take", (x, *positions), taken, (x.axes - set(taken)) | union(each.axes for each in positions))


def take_indices(expr: Expr) -> Mapping[Axis, Expr] | None:
    return dict(zip(expr.detail, expr.args[1:], strict=True)) if expr.op == "take" else None


def rename(x: Operand, names: Mapping[Axis, Axis]) -> Expr:
    return take(x, {old: iota(new) for old, new in names.items()})


def scatter_add(x: Operand, indices: Mapping[Axis, Operand], over: Collection[Axis]) -> Expr:
    """The transpose of `take`: sums `x` over `over`, each element into its position. Those outside are dropped."""
    x = as_expr(x)
    if not indices or is_number(x, 0):
        return sum(x, *over)
    onto = in_order(indices)
    positions = tuple(as_expr(indices[axis]) for axis in onto)
    kept = union(each.axes for each in (x, *positions)) - set(over)
    if not kept.isdisjoint(onto):
        raise ValueError(f"cannot scatter onto {onto}: the values lie along it and it is not summed over")
    return make("scatter_add", (x, *positions), Scatter(onto, in_order(set(over))), kept | set(onto))


def cholesky(a: Operand, row: Axis, col: Axis) -> Expr:
    """The lower factor, from the lower triangle of `a`. All of it is NaN unless `a` is positive definite."""
    a = as_expr(a)
    return make("cholesky", (a,), _square(row, col), a.axes | {row, col})


def solve_triangular(lower: Operand, row: Axis, col: Axis, b: Operand, transposed: bool = False) -> Expr:
    """`x` along `row` with L x = b (or L' x = b), where L is the lower triangle of `lower`."""
    return _solve("solve_triangular", as_expr(lower), _square(row, col, transposed), as_expr(b))


def solve(a: Operand, row: Axis, col: Axis, b: Operand, transposed: bool = False) -> Expr:
    """`x` along `row` with A x = b (or A' x = b); NaN if A is singular."""
    return _solve("solve", as_expr(a), _square(row, col, transposed), as_expr(b))


def _square(row: Axis, col: Axis, transposed: bool = False) -> Matrix:
    if row is col or row.length != col.length:
        raise ValueError(f"a square matrix needs two axes of one length, not {row} and {col}")
    return Matrix(row, col, transposed)


def _solve(op: str, a: Expr, matrix: Matrix, b: Expr) -> Expr:
    if matrix.col in b.axes:
        # The right side's columns have nothing to do with the matrix's, so they are kept apart.
        spare = matrix.col.spare(a.axes | b.axes | {matrix.row})
        return rename(_solve(op, a, matrix, rename(b, {matrix.col: spare})), {spare: matrix.col})
    return make(op, (a, b), matrix, (a.axes | b.axes | {matrix.row}) - {matrix.col})


def random(kind: str, axes: Collection[Axis], *args: Operand) -> Expr:
    """Fresh draws by this method of NumPy's generator, independent along `axes` and the arguments' axes."""
    return draw(Noise(kind, frozenset(axes), len(args)), *map(as_expr, args))


def draw(noise: Noise, *args: Expr) -> Expr:
    return make("random", args, noise, noise.axes | union(arg.axes for arg in args))
