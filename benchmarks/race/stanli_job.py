"""What `bayesdsl run` does, done with stanli and ArviZ: `python stanli_job.py MODEL.stan DATA.csv OUT.nc METRIC`."""

import sys
from typing import Any

import pandas as pd
import stanli


def stan_model(path: str, table: pd.DataFrame) -> Any:
    predictors = table.filter(like="x_")
    data = {name: column.to_numpy() for name, column in table.drop(columns=predictors.columns).items()}
    data["N"] = len(table)
    if len(predictors.columns):
        data |= {"K": len(predictors.columns), "X": predictors.to_numpy()}
    return stanli.Model(stan_file=path, data=data, fast_math=True)


def main(model: str, data: str, out: str, metric: str) -> None:
    fit = stan_model(model, pd.read_csv(data)).sample(seed=1, metric=metric, refresh=0)
    print(fit.summary(), fit.diagnose())
    fit.to_arviz().to_netcdf(out, compress=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
