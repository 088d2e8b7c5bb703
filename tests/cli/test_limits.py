"""Past a stated limit, the command ends with status 2 before any large allocation."""

import tracemalloc

import pytest
from command_line import Cli

DOUBLING = "def f0(x) = x + 1\n" + "".join(f"def f{i + 1}(x) = f{i}(x) * f{i}(x + 1)\n" for i in range(40))
TOO_MUCH = {
    "unknowns": "a[1:1e9] ~ normal(0, 1)",
    "crossed unknowns": "a[1:100000, 1:100000] ~ normal(0, 1)",
    "a range": "a ~ normal(sum(1:1e12), 1)",
    "a loop": "s[1] ~ normal(0, 1)\nfor t in 2:1e12 { s[t] = s[t - 1] }",
    "nested loops": "a ~ normal(0, 1)\nfor i in 1:1e5 { for j in 1:1e5 { target += a * i * j } }",
    "a matrix": "a ~ normal(sum(identity(1000000)), 1)",
    "an outer product": "a ~ normal(0, 1)\nb = outer(a * (1:100000), 1:100000)",
    "functions that double": DOUBLING + "a ~ normal(0, 1)\ntarget += f40(a)",
    "nesting": "a ~ normal(" + "exp(" * 500 + "0" + ")" * 500 + ", 1)",
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_a_model_past_a_limit(cli: Cli, case: str) -> None:
    cli("check", model="a ~ normal(0, 1)")
    tracemalloc.start()
    try:
        done = cli("run", model=TOO_MUCH[case])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert done.status == 2
    assert "limit" in done.stderr
    assert peak < 100e6


@pytest.mark.parametrize("option", ["--draws", "--chains"])
def test_too_many_draws(cli: Cli, option: str) -> None:
    done = cli("run", option, "10000000000", model="a ~ normal(0, 1); target += -a^4")
    assert done.status == 2
    assert "limit" in done.stderr


def test_too_large_a_file(cli: Cli, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("bayesdsl.data.files.MAX_FILE_BYTES", 100)
    done = cli("run", model="m ~ normal(0, 1); x ~ normal(m, 1)", data="x\n" + "1\n" * 100)
    assert (done.status, done.stderr.partition(" bytes")[0]) == (2, "data.csv: the file is over the limit of 100")
