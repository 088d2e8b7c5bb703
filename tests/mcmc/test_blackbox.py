"""A Python function inside the machine-code kernels."""

import os
import signal
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from bayesdsl.errors import ModelError
from bayesdsl.mcmc import BlackBox, Progress, Sampled, Settings, sample
from bayesdsl.mcmc.target import Floats


def walk(function: Callable[[Floats], Any], progress: Any = None, **options: Any) -> Sampled:
    return sample(BlackBox(function, [0.0]), Settings(seed=1, sampler="rwm", **options), progress)


def walk_until(act: Callable[[], object]) -> Sampled:
    """A long run whose density does something, once, when machine code calls it after the first block of draws."""
    pending, armed = [act], []

    def density(x: Floats) -> float:
        if armed and pending:
            pending.pop()()
        return float(-0.5 * x[0] ** 2)

    def progress(news: Progress) -> None:
        if news.phase.startswith("sampling") and news.done > 1:
            armed.append(news)

    return walk(density, progress, draws=10**6)


def test_a_function_that_spoils_its_argument_and_returns_nan_is_sampled_rightly() -> None:
    def half_normal(x: Floats) -> Any:
        x -= 3
        return -0.5 * x**2 if x[0] > 0 else np.nan

    draws = sample(BlackBox(half_normal, [4.0]), Settings(seed=1, sampler="rwm", ess=2000)).quantities
    assert draws.min() > 3
    assert abs(draws.mean() - 3 - np.sqrt(2 / np.pi)) < 5 * np.sqrt(1 - 2 / np.pi) / np.sqrt(2000)


def test_an_exception_reaches_the_caller_with_the_point() -> None:
    with pytest.raises(ZeroDivisionError) as caught:
        walk_until(lambda: 1 / 0)
    assert caught.value.__notes__[0].startswith("The log density was called with [")


def test_ctrl_c_keeps_the_draws_so_far() -> None:
    done = walk_until(lambda: os.kill(os.getpid(), signal.SIGINT))
    assert done.interrupted
    assert 0 < done.quantities.shape[1] < 10**5
    assert np.abs(done.quantities).max() < 10


@pytest.mark.parametrize("value", [None, "1", [1.0, 2.0]])
def test_a_result_that_is_not_one_number_is_refused(value: object) -> None:
    with pytest.raises(ModelError, match="must return one number"):
        walk(lambda x: value)


@pytest.mark.parametrize(("init", "names"), [([], None), ([np.nan], None), ("a", None), ([0, 0], ["a", "a"])])
def test_a_bad_start_or_bad_names_are_refused(init: Any, names: Any) -> None:
    with pytest.raises(ModelError, match="`init`"):
        BlackBox(lambda x: 0.0, init, names)
