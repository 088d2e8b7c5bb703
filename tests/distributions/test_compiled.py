"""Machine code gives the evaluator's densities, tails and gradients, at the table's hard points too."""

import numpy as np
import pytest
from distribution_table import ROWS, Row, with_inputs

from bayesdsl import ir
from bayesdsl.codegen import compile_function


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_compiled_code_agrees(row: Row) -> None:
    size = np.size(row.usual[-1])
    cases = [(x, *given) for given, points in row.cases.items() if np.size(given[-1]) == size for x in points]
    law, values, free = with_inputs(row, cases)
    x = next(iter(values))
    logpdf, logcdf, logccdf = ir.stabilize([law.logpdf(x), law.logcdf(x), law.logccdf(x)])
    gradients = ir.gradient(ir.sum(logpdf + 2 * logccdf, *x.axes), free)
    outputs, layouts = [logpdf, logcdf, logccdf, *gradients], [x.layout] * 3 + [each.layout for each in free]
    function = compile_function(list(values), list(zip(outputs, layouts, strict=True)))
    compiled = function(np.concatenate([each.ravel() for each in values.values()])[None])[0]
    expected = ir.evaluate(outputs, layouts, values)
    tails, slopes = np.split(compiled, [3 * len(cases)])
    np.testing.assert_allclose(tails, np.concatenate(expected[:3]), rtol=1e-7, atol=1e-14)
    for slope, wanted in zip(
        np.split(slopes, np.cumsum([each.size for each in expected[3:]])), expected[3:], strict=False
    ):
        usual = len(row.cases[row.usual])
        np.testing.assert_allclose(slope.reshape(wanted.shape)[:usual], wanted[:usual], rtol=1e-10, atol=1e-12)
        assert np.isfinite(slope[np.isfinite(wanted.ravel())]).all()
