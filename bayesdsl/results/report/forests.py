"""Forest plots: the intervals of a vector's elements, by label."""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from bayesdsl.results.estimates import Estimate
from bayesdsl.results.report.findings import is_per_row
from bayesdsl.results.report.svg import Chart, fraction, padded, ticks
from bayesdsl.results.run import Quantity, Run, spaced
from bayesdsl.results.summary import summarize

MOST_FORESTS = 16
MOST_LABELLED = 100
MOST_RANKED = 150


@dataclass(frozen=True)
class Row:
    """Places are percentages of the plot's width. Several peaks have an interval each, and no centre."""

    label: str
    estimate: Estimate
    intervals: list[tuple[float, float]]
    centre: float | None


@dataclass(frozen=True)
class Forest:
    """Either `rows` by label, or for a long vector a `ranked` chart with no labels."""

    variable: Quantity
    rows: list[Row]
    ticks: list[tuple[float, str]]
    zero: float | None
    ranked: Markup | None


def forests(run: Run) -> list[Forest]:
    estimates = summarize(run).estimates
    found = []
    for variable, columns in sorted(run.columns(), key=lambda pair: pair[0].size > MOST_LABELLED):
        elements = [each for each in estimates[columns] if math.isfinite(each.upper.value - each.lower.value)]
        is_long = variable.size > MOST_LABELLED or is_per_row(variable)
        if variable.dims and not all(each.is_constant for each in elements) and len(found) < MOST_FORESTS:
            if is_long:
                found.append(Forest(variable, [], [], None, _ranked(variable, elements)))
            elif not variable.is_truth:
                found.append(_labelled(variable, elements))
    return found


def _labelled(variable: Quantity, elements: list[Estimate]) -> Forest:
    intervals = [
        [(peak.lower, peak.upper) for peak in each.peaks] or [(each.lower.value, each.upper.value)] for each in elements
    ]
    extent = padded(min(each[0][0] for each in intervals), max(each[-1][1] for each in intervals), 0.08)

    def place(value: float) -> float:
        return round(100 * float(fraction(value, extent)), 1)

    rows = [
        Row(
            each.name.removeprefix(variable.name)[1:-1],
            each,
            [(place(low), place(high)) for low, high in spans],
            None if each.peaks else place(each.median.value),
        )
        for each, spans in zip(elements, intervals, strict=True)
    ]
    marks = [(place(value), label) for value, label in ticks(*extent, 4, whole=variable.is_discrete)]
    return Forest(variable, rows, marks, place(0) if extent[0] < 0 < extent[1] else None, None)


def _ranked(variable: Quantity, elements: list[Estimate]) -> Markup:
    use_mean = variable.is_truth or variable.is_discrete
    points = np.array(
        [(each.mean.value if use_mean else each.median.value, each.lower.value, each.upper.value) for each in elements]
    )
    ranks = np.unique(np.append(spaced(len(points), MOST_RANKED), len(points) - 1))
    centre, lower, upper = points[np.argsort(points[:, 0])][ranks].T
    extent, across = padded(lower.min(), upper.max()), padded(1, len(points), 0.02)
    chart = Chart(
        f"The elements of {variable.name}, from lowest to highest",
        across,
        extent,
        height=190,
        y_ticks=ticks(*extent, 5, percent=variable.is_truth),
        x_title="from lowest to highest",
    )
    if not variable.is_truth:
        half = 0.35 * len(points) / len(ranks)
        chart.bars(ranks + 1 - half, ranks + 1 + half, lower, upper, "outside")
    chart.line(ranks + 1, centre, "exact")
    return chart.svg(ticks(*across, 5, whole=True))
