"""The findings in plain sentences, and the choice of what a reader meets first."""

import re
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup, escape

from bayesdsl.results.digits import mass, percent, rounded
from bayesdsl.results.estimates import Estimate
from bayesdsl.results.run import Quantity, Run
from bayesdsl.results.summary import chance, shown, summarize

MOST_FINDINGS = 10
MOST_EVENTS = 40
SHORT_VECTOR = 4
FEW_ROWS = 30
"""A table this short is taken to list studies or centres, whose own estimates are the point."""
ROLE_ORDER = {"derived": 0, "predicted": 1}


@dataclass(frozen=True)
class Findings:
    sentences: list[Markup]
    left_out: int
    events: list[Estimate]


def prose(text: str) -> Markup:
    """A message whose names in backticks are set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def foremost(run: Run, most: int, *, longest: int | None = None) -> list[int]:
    """Columns by interest: what the author chose to derive, the other scalars, then the shortest vectors.

    Values that belong to single rows of a large table are about patients, and are never listed.
    """
    estimates = summarize(run).estimates
    variables = [(each, columns) for each, columns in run.columns() if not is_per_row(each)]
    variables.sort(key=lambda pair: (pair[0].size, ROLE_ORDER.get(pair[0].role, len(ROLE_ORDER))))
    chosen = [
        column
        for each, columns in variables
        for column in range(columns.start, columns.stop)
        if longest is None or each.size <= longest or estimates[column].peaks
    ]
    return chosen[:most]


def is_per_row(variable: Quantity) -> bool:
    return any(each.is_rows and len(each.labels) > FEW_ROWS for each in variable.dims)


def findings(run: Run) -> Findings:
    estimates = summarize(run).estimates
    varying = [
        estimates[column]
        for column in foremost(run, len(estimates), longest=SHORT_VECTOR)
        if estimates[column].is_truth or not estimates[column].is_constant
    ]
    events = [estimates[column] for column in foremost(run, len(estimates)) if estimates[column].is_truth]
    sentences = [_sentence(run, each) for each in varying[:MOST_FINDINGS]]
    return Findings(sentences, len(estimates) - len(sentences), events[:MOST_EVENTS])


def _sentence(run: Run, each: Estimate) -> Markup:
    name, prob = Markup("<code>{}</code>").format(each.name), mass(run.record.prob)
    if each.undefined:
        return Markup("{} could not be worked out in {} of the draws.").format(name, percent(each.undefined, 0))
    if each.is_truth:
        how = "" if each.bound is None else f" That is a bound: {'every' if each.mean.value else 'no'} draw shows it."
        return Markup("The probability that {} is true is <b>{}</b>.{}").format(name, chance(each), how)
    if each.peaks:
        peaks = Markup("; ").join(
            Markup("<b>{} to {}</b> with probability {}").format(
                rounded(peak.lower, peak.error), rounded(peak.upper, peak.error), percent(peak.share, peak.share_error)
            )
            for peak in each.peaks
        )
        sentence = Markup("{} has {} separate likely ranges, so its mean would mislead: {}.")
        return sentence.format(name, len(each.peaks), peaks)
    if each.lower.value == each.upper.value:
        series = run.draws[:, :, list(run.names).index(each.name)]
        certainty = max(run.record.prob, float(np.floor(100 * np.mean(series == each.median.value))) / 100)
        sentence = Markup("{} is <b>{}</b>, with at least {} probability.")
        return sentence.format(name, shown(each.median), mass(min(certainty, 0.99)))
    sentence = Markup("{} is about <b>{}</b>, and between <b>{} and {}</b> with {}{} probability.")
    return sentence.format(
        name, shown(each.median), shown(each.lower), shown(each.upper), "at least " * each.is_discrete, prob
    )
