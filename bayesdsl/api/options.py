"""The keyword options that several calls share. Each has the meaning of the command's option of that name."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from bayesdsl.errors import ModelError, did_you_mean, listing
from bayesdsl.mcmc.settings import Settings

SEEDS = 10**9
ELSEWHERE = {"by": " Use `model.fit_by(column, data)`.", "out": " Use `.save(folder)` on the result."}


class DataOptions(TypedDict, total=False):
    set: Mapping[str, Any] | None
    drop_missing: bool
    encoding: str | None
    sheet: str | None


class SamplingOptions(TypedDict, total=False):
    seed: int | None
    sampler: str | None
    chains: int | None
    jobs: int | None
    ess: float | None
    max_time: float | None
    draws: int | None
    warmup: int | None
    burn_in: int | None
    thin: int | None
    step: float | None


class FitOptions(DataOptions, SamplingOptions, total=False):
    init: Mapping[str, float | Sequence[float]] | None
    scheduler: str | None


def refuse_unknown(options: Mapping[str, Any], kind: type) -> None:
    known = kind.__annotations__
    for name in options:
        if name not in known:
            hint = (
                ELSEWHERE.get(name)
                or did_you_mean(name, known)
                or f" The options are {listing(known, most=len(known))}."
            )
            raise ModelError(f"there is no option `{name}`.{hint}")


def settings_from(options: Mapping[str, Any]) -> Settings:
    """None leaves an option at its default."""
    given = {name: value for name, value in options.items() if value is not None}
    if "burn_in" in given and given.setdefault("warmup", given["burn_in"]) != given["burn_in"]:
        raise ModelError("`burn_in` is another name for `warmup`. Give only one.")
    if not isinstance(given.get("init", {}), Mapping):
        raise ModelError('`init` gives starting values by name, as in {"theta": 0}.')
    given.setdefault("seed", secrets.randbelow(SEEDS))
    return Settings(**{name: value for name, value in given.items() if name in Settings.__dataclass_fields__})
