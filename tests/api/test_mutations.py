"""Damaged models and tables end in a result, a ModelError or a DataError, and in nothing else."""

import contextlib
import json
import random
from collections import Counter
from pathlib import Path

import mutations
import pytest

from bayesdsl import DataError, Model, ModelError
from bayesdsl.data import load

pytestmark = pytest.mark.filterwarnings("ignore::bayesdsl.UntrustworthyWarning")


@pytest.fixture
def table(tmp_path: Path) -> Path:
    (tmp_path / "whole.csv").write_text(mutations.TABLE, encoding="utf-8")
    return tmp_path / "whole.csv"


@pytest.mark.parametrize("text", mutations.MODELS, ids=lambda text: text[:20])
def test_the_undamaged_models_compile(text: str, table: Path) -> None:
    mutations.compile_and_call(text, table)


def test_damage_is_checked_without_a_crash(tmp_path: Path) -> None:
    endings: Counter[str] = Counter()
    for seed in range(600):
        text, table = mutations.case(seed, tmp_path)
        try:
            Model(text).check(table)
            endings["result"] += 1
        except (ModelError, DataError) as error:
            endings[type(error).__name__] += 1
    assert min(endings[each] for each in ("result", "ModelError", "DataError")) > 20


@pytest.mark.parametrize("seed", range(600, 630))
def test_damage_is_fitted_without_a_crash(seed: int, tmp_path: Path) -> None:
    text, table = mutations.case(seed, tmp_path)
    with contextlib.suppress(ModelError, DataError):
        fit = Model(text).fit(table, seed=seed, sampler="rwm", chains=1, draws=20, warmup=20, max_time=2)
        assert len(fit.summary()) == len(fit.run.names)


def test_damaged_json_is_read_without_a_crash(tmp_path: Path) -> None:
    whole = json.dumps({"N": 2, "y": [1.5, None], "g": ["a", "b"], "X": [[1, 2], [3, 4]]}).encode()
    read = 0
    for seed in range(300):
        (tmp_path / "data.json").write_bytes(mutations.mutated_bytes(random.Random(seed), whole))
        with contextlib.suppress(DataError):
            load(tmp_path / "data.json", wanted={"N", "y", "g", "X"}).to_arrays()
            read += 1
    assert 0 < read < 300
