"""What the array operations mean in NumPy, where bad input gives NaN and never an exception."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesdsl.ir.node import Axis

LARGEST_COUNT = 9e18


def _is_count(n: Any) -> Any:
    return (n >= 0) & (n < LARGEST_COUNT) & (n == np.floor(n))


# NumPy raises on one bad argument among many, so each kind says which it accepts. The default is positive and finite.
_ACCEPTS: dict[str, Callable[..., Any]] = {
    "standard_gamma": lambda shape: (shape >= 0) & np.isfinite(shape),
    "poisson": lambda rate: (rate >= 0) & (rate < LARGEST_COUNT),
    "binomial": lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
    "geometric": lambda p: (p > 0) & (p <= 1),
    "normal": lambda mu, sigma: np.isfinite(mu) & (sigma >= 0),
    "uniform": lambda low, high: np.isfinite(high - low) & (low <= high),
    "vonmises": lambda mu, kappa: np.isfinite(mu) & (kappa >= 0),
}


def arrange(array: Any, own: Sequence[Axis], layout: Sequence[Axis]) -> Any:
    """A view of an array along `own` with the dimensions of `layout`, of size 1 where it had none."""
    if own == layout:
        return array
    moved = array.transpose([own.index(axis) for axis in layout if axis in own])
    return moved[(*(slice(None) if axis in own else None for axis in layout), ...)]


def largest(array: Any, over: tuple[int, ...]) -> Any:
    return np.max(array, axis=over, initial=-np.inf)


def log_sum_exp(array: Any, over: tuple[int, ...]) -> Any:
    """Over leading dimensions."""
    peak = largest(array, over)
    shift = np.where(np.isfinite(peak), peak, 0.0)
    return np.log(np.exp(array - shift).sum(over)) + shift


def _whole(positions: Sequence[Any], lengths: Sequence[int]) -> tuple[list[Any], Any]:
    """Positions as safe integers, and where all of them were in range."""
    inside = [(position >= 0) & (position < length) for position, length in zip(positions, lengths, strict=False)]
    safe = [np.where(ok, position, 0).astype(np.intp) for ok, position in zip(inside, positions, strict=True)]
    return safe, np.logical_and.reduce(np.broadcast_arrays(*inside))


def take(array: Any, positions: Sequence[Any]) -> Any:
    """Indexes the leading dimensions."""
    safe, inside = _whole(positions, array.shape)
    carried = array.shape[len(positions) :]
    if not array.size:
        return np.full((*inside.shape, *carried), np.nan)
    taken = array[tuple(safe)]
    return taken if inside.all() else np.where(inside.reshape(inside.shape + (1,) * len(carried)), taken, np.nan)


def scatter_add(array: Any, positions: Sequence[Any], kept: int, lengths: tuple[int, ...]) -> Any:
    """Keeps the first `kept` dimensions, sums over the others, and appends dimensions of `lengths`."""
    safe, inside = _whole(positions, lengths)
    batch = array.shape[:kept]
    flat = np.arange(math.prod(batch)).reshape(batch + (1,) * (array.ndim - kept))
    for position, length in zip(safe, lengths, strict=True):
        flat = flat * length + position
    size = math.prod(batch + lengths)
    bins = np.broadcast_to(np.where(inside, flat, size), array.shape)
    return np.bincount(bins.ravel(), array.ravel(), minlength=size + 1)[:size].reshape(batch + lengths)


def draw(rng: np.random.Generator, kind: str, args: Sequence[Any], shape: tuple[int, ...]) -> Any:
    if kind in _ACCEPTS:
        valid = _ACCEPTS[kind](*args)
    else:
        valid = np.logical_and.reduce(np.broadcast_arrays(True, *((arg > 0) & np.isfinite(arg) for arg in args)))
    safe = [np.where(valid, arg, 1.0) for arg in args]
    if kind == "binomial":
        safe[0] = safe[0].astype(np.int64)
    return np.where(valid, getattr(rng, kind)(*safe, size=shape), np.nan)


def _each_matrix(operation: Callable[..., Any], *stacks: Any) -> Any:
    """Applies a LAPACK operation whose result is shaped like its last argument, with NaN for each matrix it refuses."""
    try:
        return operation(*stacks)
    except np.linalg.LinAlgError:
        if stacks[0].ndim == 2:
            return np.full(stacks[-1].shape, np.nan)
        return np.stack([_each_matrix(operation, *parts) for parts in zip(*stacks, strict=True)])


def cholesky(a: Any) -> Any:
    factor = _each_matrix(np.linalg.cholesky, a)
    return np.where(np.isfinite(factor).all((-1, -2), keepdims=True), factor, np.nan)


def solve(a: Any, b: Any, transposed: bool) -> Any:
    return _each_matrix(np.linalg.solve, a.swapaxes(-1, -2) if transposed else a, b)


def solve_triangular(lower: Any, b: Any, transposed: bool) -> Any:
    size = lower.shape[-1]
    x = np.empty(b.shape)
    for i in reversed(range(size)) if transposed else range(size):
        done = slice(i + 1, size) if transposed else slice(i)
        weights = lower[..., done, i] if transposed else lower[..., i, done]
        pivot = lower[..., i, i, None]
        rest = b[..., i, :] - (weights[..., None, :] @ x[..., done, :])[..., 0, :]
        x[..., i, :] = rest / np.where(pivot == 0, np.nan, pivot)
    return x
